"""cel-edge beside its peers: the same files, networks and cores, in turn and repeatedly. Linux only.

DATA is a folder of full-size chest radiographs in JPEG, in class folders. Name the PARTS to run, or none for
all: jpeg, int8, heavy and start-up, and a folder of 4-megapixel DICOM files in each of the other forms.
"""

import compileall
import json
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import click
from dicom_folders import SYNTAXES, write_folder
from reporting import print_table

import cel_edge
from cel_edge import Classifier, find_images
from cel_edge.images import decode
from cel_edge.model import read_model
from cel_edge.system.parallel import thread_count

CEL_EDGE = [sys.executable, "-m", "cel_edge"]
OURS = ["cel-edge predict", "cel-edge, one image at a time", "The floor"]
OPENVINO = [
    "OpenVINO",
    "OpenVINO, default precision",
    "OpenVINO, decoding in grey",
    "OpenVINO, with our decoding",
]
PLAIN = ["Plain ONNX Runtime script", "Plain script, all members"]
PYDICOM = ["OpenVINO, pydicom in threads", "OpenVINO, pydicom in processes"]
OPTIONAL = {"ultralytics": "Ultralytics", "timm": "timm in PyTorch"}
PARTS = ["jpeg", "int8", "heavy", *SYNTAXES, "start-up"]
DICOM_FILES = 12


@dataclass(frozen=True)
class Bench:
    data: Path
    model: str
    peers: Path
    work: Path
    rounds: int

    def table(self, title: str, files: list[str], model: Path, names: list[str]) -> None:
        classifier = Classifier.load(model, device="cpu")
        hard = [result.members_run > 1 for result in classifier.predict_many(files)]
        # The floor may know beforehand each file's scale of decoding, and whether it is hard.
        scales = [scale_of(file, classifier.members.size) for file in files] if OURS[2] in names else []
        job = {
            "files": files,
            "threads": thread_count(None),
            "model": str(model),
            "scales": scales,
            "hard": hard,
        }
        (self.work / "job.json").write_text(json.dumps(job))
        results = self.race(names)
        ours = median(run["rate"] for run in results[OURS[0]])
        rows = []
        for name, runs in results.items():
            rates = [run["rate"] for run in runs]
            one = f"{1000 * median(run['one'] for run in runs):.1f}" if runs[0]["one"] else ""
            spread = f"{min(rates):.1f}–{max(rates):.1f}"
            lead = f"{ours / median(rates):.2f}×"
            rows.append([name, f"{median(rates):.1f}", spread, lead, one, f"{runs[-1]['memory']:.0f}"])
        print(f"{sum(hard)} of {len(files)} images ask the complements.\n")
        print_table([title, "Images/s", "Range", "Our lead", "Median ms for one", "Peak MB"], rows)

    def race(self, names: list[str]) -> dict[str, list[dict[str, float]]]:
        script = Path(__file__).with_name("contenders.py")
        processes = {
            name: subprocess.Popen(
                [sys.executable if name in OURS else self.peers, script, self.work / "job.json", name],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            for name in names
        }
        results: dict[str, list[dict[str, float]]] = {name: [] for name in names}
        for _ in range(1 + self.rounds):
            for name, process in processes.items():
                assert process.stdin and process.stdout
                print(file=process.stdin, flush=True)
                results[name].append(json.loads(process.stdout.readline()))
                time.sleep(0.3)  # until its threads stop spinning
        for process in processes.values():
            process.communicate()
        return {name: runs[1:] for name, runs in results.items()}  # The first round warms up.

    def optional_peers(self) -> list[str]:
        script = "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))"
        return [
            name
            for module, name in OPTIONAL.items()
            if subprocess.run([self.peers, "-c", script, module]).returncode == 0
        ]

    def int8_model(self) -> Path:
        model = self.work / f"int8-{read_model(self.model).hash}"
        if not model.exists():
            command = [*CEL_EDGE, "quantize", self.model, self.data, "-o", model, "--force"]
            subprocess.run(command, check=True, stdout=2)
        return model

    def heavy_model(self) -> Path:
        """It is made for its speed alone."""
        model = self.work / "resnet50"
        if not model.exists():
            for folder in (path for path in self.data.iterdir() if path.is_dir()):
                (self.work / "few" / folder.name).mkdir(parents=True, exist_ok=True)
                for file in list(find_images([folder]))[:8]:
                    shutil.copyfile(file, self.work / "few" / folder.name / Path(file).name)
            options = [
                "--backbone=resnet50",
                "--weights=random",
                "--complements=0",
                "--expert=none",
                "--epochs=1",
            ]
            subprocess.run(
                [*CEL_EDGE, "train", self.work / "few", "-o", model, *options], check=True, stdout=2
            )
        return model

    def start_up(self, files: list[str]) -> None:
        results = list(Classifier.load(self.model, device="cpu").predict_many(files[:32]))
        commands = {
            '`python -c "import onnxruntime, cv2"`': [sys.executable, "-c", "import onnxruntime, cv2"]
        }
        for result in results:
            kind = "asks the complements" if result.members_run > 1 else "exits early"
            commands.setdefault(
                f"`cel-edge predict` on one image that {kind}",
                [*CEL_EDGE, "predict", self.model, str(result.path)],
            )
        compileall.compile_dir(Path(cel_edge.__file__).parent, quiet=1)  # as an install does
        times: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(3 * self.rounds):
            for name, command in commands.items():
                start = time.perf_counter()
                subprocess.run(command, check=True, capture_output=True)
                times[name].append(time.perf_counter() - start)
        medians = {name: median(each) for name, each in times.items()}
        imports = next(iter(medians.values()))
        print_table(
            ["Whole process", "Median ms", "Times the imports"],
            ([name, f"{1000 * taken:.0f}", f"{taken / imports:.2f}×"] for name, taken in medians.items()),
        )


def scale_of(file: str, size: int) -> int:
    return round(len(decode(file, grey=True).pixels) / len(decode(file, size=size, grey=True).pixels))


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--peers", required=True, type=Path, help="The Python of the peers' environment.")
@click.option("--model", default="chest-xray")
@click.option("--work", default="build/speed", type=Path, help="Where made files and models are kept.")
@click.option("--rounds", default=5)
@click.option("--most", default=256, help="How many of the images to use.")
def main(data: Path, parts: list[str], peers: Path, model: str, work: Path, rounds: int, most: int) -> None:
    work.mkdir(parents=True, exist_ok=True)
    bench = Bench(data.absolute(), model, peers, work.absolute(), rounds)
    files = list(find_images([data.absolute()]))[:most]
    folder = read_model(model).folder
    for part in parts or PARTS:
        if part == "jpeg":
            bench.table(f"{model}, FP32", files, folder, [*OURS, *OPENVINO, *PLAIN, *bench.optional_peers()])
        elif part == "int8":
            bench.table(f"{model}, INT8", files, bench.int8_model(), [*OURS, *OPENVINO, *PLAIN])
        elif part == "heavy":
            names = [OURS[0], *OPENVINO[:2], PLAIN[0]]
            bench.table("ResNet-50 alone at 224 px, FP32", files[::4], bench.heavy_model(), names)
        elif part == "start-up":
            bench.start_up(files)
        else:
            pictures = files[:: max(1, len(files) // DICOM_FILES)][:DICOM_FILES]
            dicom_files = write_folder(pictures, part, bench.work / part)
            bench.table(f"{model}, DICOM, {part}", dicom_files, folder, [OURS[0], *PYDICOM])


if __name__ == "__main__":
    main()
