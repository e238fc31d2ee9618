"""Other inputs beside their floors, the memory of clips, the unfamiliar check, other commands, and training.

DATA holds the folders chest_xray and chest_xray_full_size. Name the PARTS to run, or none for all.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import click
import cv2
import msgspec
from dicom_folders import clip
from floors import inputs, seconds
from reporting import print_table

from cel_edge import Classifier, find_images
from cel_edge.images import Pixels, decode
from cel_edge.model import read_model
from cel_edge.progress import LOGGED
from cel_edge.system.memory import keep_freed_memory
from cel_edge.system.parallel import thread_count

PARTS = ["pictures", "dicom", "clips", "unfamiliar", "commands", "training"]
CEL_EDGE = [sys.executable, "-m", "cel_edge"]
# Linux counts a parent's memory in its child's peak, so the command reads its own as it ends.
WITH_PEAK = (
    "import atexit; from cel_edge.cli import main; from cel_edge.system.memory import peak_memory_mb;"
    "atexit.register(lambda: print(peak_memory_mb())); main()"
)


def clips(picture: Pixels, work: Path, share: float) -> None:
    frame = cv2.cvtColor(cv2.resize(picture, (320, 240)), cv2.COLOR_GRAY2RGB)
    rows = []
    for compressed in (False, True):
        for count in (round(200 * share), round(2000 * share)):
            (work / "clip.dcm").write_bytes(clip(frame, count, compressed))
            words = ["predict", "fashion-mnist", work / "clip.dcm", "-o", work / "rows.jsonl", "--overwrite"]
            output = subprocess.run(
                [sys.executable, "-c", WITH_PEAK, *words], check=True, capture_output=True
            )
            rows.append(
                ["JPEG" if compressed else "Uncompressed", f"{count:,}", f"{float(output.stdout):.0f}"]
            )
    print_table(["`predict` on a DICOM clip of 320×240 in colour", "Frames", "Peak MB"], rows)


def unfamiliar_check(files: list[str]) -> None:
    import onnx

    model = read_model("chest-xray")
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(model.files["primary.onnx"]))
    without = onnx.utils.Extractor(graph).extract_model(["pixels"], ["logits"]).SerializeToString()
    manifest = msgspec.structs.replace(model.manifest, unfamiliar=None, checks=None)
    bare = model.changed(manifest, {"primary.onnx": without})
    classifiers = [Classifier(each, device="cpu") for each in (model, bare)]
    checked, unchecked = seconds(*(lambda c=c: list(c.predict_many(files)) for c in classifiers), rounds=15)
    print(f"The unfamiliar check, with its part of the graph, adds {checked / unchecked - 1:.1%}.\n")


def commands(large: Path, test: Path, picture: Pixels, work: Path) -> None:
    out = work / "out"
    frame = cv2.cvtColor(cv2.resize(picture, (640, 480)), cv2.COLOR_GRAY2RGB)
    (work / "clip.dcm").write_bytes(clip(frame, 100, compressed=True))
    rows = []
    for name, words in {
        "`predict`, full-size images": ["predict", large],
        "`predict --per folder`, the same": ["predict", large, "--per", "folder"],
        "`predict --heatmaps`, the same": ["predict", large, "--heatmaps", work / "heatmaps", "--overwrite"],
        "`predict --per file`, a DICOM clip of 100 frames": ["predict", work / "clip.dcm", "--per", "file"],
        "`stream`, the same clip": ["stream", work / "clip.dcm"],
        "`evaluate`, the test split at 224 px": ["evaluate", test],
        "`evaluate --report`, the same": ["evaluate", test, "--report", work / "report.html", "--overwrite"],
        "`tune`, the same": ["tune", test, "-o", out, "--overwrite"],
        "`quantize`, the same": ["quantize", test, "-o", out, "--overwrite", "--force"],
        "`inspect`": ["inspect"],
    }.items():
        command = [*CEL_EDGE, words[0], "chest-xray", *words[1:]]
        (taken,) = seconds(partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL), rounds=1)
        rows.append([name, f"{taken:.1f}"])
    print_table(["Whole command, with chest-xray", "Seconds"], rows)


def training(large: Path, work: Path, epochs: int = 5) -> None:
    """Ours includes the audit, cache, validation and checkpoints; timm's only its loader and steps."""
    import timm
    import timm.optim
    import torch

    from cel_edge.training import Settings
    from cel_edge.training.loop.ranks import Ranks
    from cel_edge.training.loop.workspace import Workspace
    from cel_edge.training.preparation import prepare_job
    from cel_edge.training.settings import DEFAULT_BACKBONE

    keep_freed_memory()
    settings = Settings(complements=0, expert="none", size=224, epochs=epochs, device="cpu")

    def ours() -> None:
        workspace = Workspace(work / "model", resume=False, overwrite=True)
        with workspace.claimed():
            prepare_job([large], settings, torch.device("cpu"), Ranks(), LOGGED).train(workspace)

    def theirs() -> None:
        network = timm.create_model(DEFAULT_BACKBONE, pretrained=True, num_classes=2)
        network.to(memory_format=torch.channels_last)
        optimizer = timm.optim.create_optimizer_v2(network, "adamw", lr=4e-4)
        images = timm.data.create_dataset("", str(large))
        images.reader.samples = [each for index, each in enumerate(images.reader.samples) if index % 7]
        loader = timm.data.create_loader(
            images, (3, 224, 224), 27, is_training=True, use_prefetcher=False, num_workers=thread_count(None)
        )
        for _ in range(epochs):
            for batch, labels in loader:
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(network(batch), labels).backward()
                optimizer.step()

    ours_taken, theirs_taken = (taken / epochs for taken in seconds(ours, theirs, rounds=1))
    print(f"An epoch on full-size images at 224 px: {ours_taken:.2f} s, and {theirs_taken:.2f} s with timm.")


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--share", default=1.0, help="The share of the usual number of inputs and frames to time.")
def main(data: Path, parts: list[str], share: float) -> None:
    cv2.setNumThreads(0)  # as the command does
    large = data / "chest_xray_full_size"
    files = list(find_images([large]))
    picture = decode(files[0], grey=True).pixels
    for part in parts or PARTS:
        with tempfile.TemporaryDirectory() as name:
            if part in ("pictures", "dicom"):
                inputs(part, picture, share)
            elif part == "clips":
                clips(picture, Path(name), share)
            elif part == "unfamiliar":
                unfamiliar_check(files[: round(len(files) * share)])
            elif part == "commands":
                commands(large, data / "chest_xray" / "test", picture, Path(name))
            else:
                training(large, Path(name))


if __name__ == "__main__":
    main()
