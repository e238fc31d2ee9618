"""cel-edge beside its peers: the same JPEG files, networks and cores, in turn and repeatedly. Linux only."""

import compileall
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import click

import cel_edge
from cel_edge import Classifier, find_images
from cel_edge.images import decode
from cel_edge.model import read_model
from cel_edge.system.parallel import thread_count
from cel_edge.training.settings import DEFAULT_BACKBONE

CEL_EDGE = str(Path(sys.executable).with_name("cel-edge"))
OURS = ["cel-edge predict", "cel-edge, one image at a time", "The floor"]
OPENVINO = ["OpenVINO", "OpenVINO, decoding in grey", "OpenVINO, with our decoding"]
PLAIN = ["Plain ONNX Runtime script", "Plain script, all members"]


def make_models(data: Path, work: Path) -> dict[str, tuple[Path, str, list[str]]]:
    """Each table's model, backbone and contenders. Two models are made here, for their speed alone."""
    shipped = read_model("chest-xray")
    int8, heavy = work / f"int8-{shipped.hash}", work / "resnet50"
    if not int8.exists():
        subprocess.run(
            [CEL_EDGE, "quantize", "chest-xray", data, "-o", int8, "--force"], check=True, stdout=2
        )
    if not heavy.exists():
        for folder in (path for path in data.iterdir() if path.is_dir()):
            (work / "few" / folder.name).mkdir(parents=True, exist_ok=True)
            for file in list(find_images([folder]))[:8]:
                shutil.copyfile(file, work / "few" / folder.name / Path(file).name)
        options = ["--backbone=resnet50", "--weights=random", "--complements=0", "--epochs=1"]
        subprocess.run([CEL_EDGE, "train", work / "few", "-o", heavy, *options], check=True, stdout=2)
    return {
        "chest-xray, FP32": (
            shipped.folder,
            DEFAULT_BACKBONE,
            [*OURS, *OPENVINO, *PLAIN, "Ultralytics", "timm in PyTorch"],
        ),
        "chest-xray, INT8": (int8, DEFAULT_BACKBONE, [*OURS, *OPENVINO, *PLAIN]),
        "ResNet-50 alone at 224 px, FP32": (heavy, "resnet50", [OURS[0], OPENVINO[0], PLAIN[0]]),
    }


def write_job(files: list[str], model: Path, backbone: str, work: Path) -> Path:
    """What the floor may know beforehand: each file's scale of decoding, and whether it is hard."""
    classifier = Classifier.load(model, device="cpu")
    facts = {
        "backbone": backbone,
        "scales": [
            round(
                len(decode(f, grey=True).pixels)
                / len(decode(f, size=classifier.members.size, grey=True).pixels)
            )
            for f in files
        ],
        "hard": [result.members_run > 1 for result in classifier.predict_many(files)],
    }
    job = work / "job.json"
    job.write_text(json.dumps({"files": files, "threads": thread_count(None), "models": {str(model): facts}}))
    return job


def race(job: Path, model: Path, names: list[str], peers: Path, rounds: int) -> dict[str, list[list[float]]]:
    script = Path(__file__).with_name("contenders.py")
    processes = {
        name: subprocess.Popen(
            [sys.executable if name in OURS else peers, script, job, name, model],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for name in names
    }
    results: dict[str, list[list[float]]] = {name: [] for name in names}
    for _ in range(1 + rounds):
        for name, process in processes.items():
            assert process.stdin and process.stdout
            print(file=process.stdin, flush=True)
            results[name].append(json.loads(process.stdout.readline()))
            time.sleep(0.3)  # until its threads stop spinning
    for process in processes.values():
        process.communicate()
    return {name: runs[1:] for name, runs in results.items()}  # the first round warms up


def start_up(file: str, rounds: int) -> None:
    commands = {
        "`cel-edge predict` on one image": [CEL_EDGE, "predict", "chest-xray", file],
        '`python -c "import onnxruntime, cv2"`': [sys.executable, "-c", "import onnxruntime, cv2"],
    }
    compileall.compile_dir(Path(cel_edge.__file__).parent, quiet=1)  # as an install does
    times: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(3 * rounds):
        for name, command in commands.items():
            start = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            times[name].append(time.perf_counter() - start)
    ours, imports = map(median, times.values())
    print(
        "; ".join(f"{name}: {1000 * median(each):.0f} ms" for name, each in times.items()),
        f"({ours / imports:.2f}×)",
    )


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--peers", required=True, type=Path, help="The Python of the peers' environment.")
@click.option("--work", default="build/speed", type=Path)
@click.option("--rounds", default=7)
def main(data: Path, peers: Path, work: Path, rounds: int) -> None:
    work.mkdir(parents=True, exist_ok=True)
    every = list(find_images([data.absolute()]))
    for title, (model, backbone, names) in make_models(data, work.absolute()).items():
        files = every[::4] if backbone == "resnet50" else every
        results = race(write_job(files, model, backbone, work), model, names, peers, rounds)
        rates = {name: sorted(len(files) / run[0] for run in runs) for name, runs in results.items()}
        print(f"| {title} | Images/s | Range | Our lead | Median ms for one | Peak MB |")
        print("|---|--:|--:|--:|--:|--:|")
        for name, runs in results.items():
            one = f"{1000 * median(run[2] for run in runs):.1f}" if runs[0][2] else ""
            lead = median(rates[OURS[0]]) / median(rates[name])
            spread = f"{rates[name][0]:.0f}–{rates[name][-1]:.0f}"
            print(
                f"| {name} | {median(rates[name]):.0f} | {spread} | {lead:.2f}× | {one} | {runs[-1][1]:.0f} |"
            )
        print(flush=True)
    start_up(every[0], rounds)


if __name__ == "__main__":
    main()
