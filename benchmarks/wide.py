"""Other inputs beside their floors, the cost of the unfamiliar check, other commands, and training.

DATA holds the folders chest_xray and chest_xray_full_size.
"""

import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import click
import cv2
import msgspec
import numpy as np
import onnx
import pydicom
import timm
import timm.optim
import torch
from robustness import deep, dicom, encoded

from cel_edge import Classifier, find_images
from cel_edge.images import decode
from cel_edge.inference.sessions import Session
from cel_edge.model import read_model
from cel_edge.progress import LOGGED
from cel_edge.system.memory import keep_freed_memory
from cel_edge.system.parallel import ordered_map, thread_count
from cel_edge.training import Settings
from cel_edge.training.loop.ranks import Ranks
from cel_edge.training.loop.workspace import Workspace
from cel_edge.training.run import prepare_job
from cel_edge.training.settings import DEFAULT_BACKBONE


def seconds(*works: Callable[[], object], rounds: int = 3) -> list[float]:
    """Each one's median, over rounds in turn."""

    def once(work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return [median(times) for times in zip(*([once(w) for w in works] for _ in range(rounds)), strict=True)]


def imdecode(flag: int, content: bytes) -> Any:
    return cv2.imdecode(np.frombuffer(content, np.uint8), flag)


def compressed(content: bytes, syntax: str) -> bytes:
    data, buffer = pydicom.dcmread(io.BytesIO(content)), io.BytesIO()
    data.compress(syntax)
    data.save_as(buffer)
    return buffer.getvalue()


def beside_floor(name: str, model: str, sources: Sequence[Any], bare: Callable[[Any], Any]) -> None:
    """The floor is the library's own decoding, the cheapest resize, and the primary."""
    classifier = Classifier.load(model, device="cpu", alpha=0.0)
    session, spec = Session(classifier.model.files["primary.onnx"], model), classifier.members.primary_input
    step = min(classifier.members.batch, len(sources) // 16)

    def floor(start: int) -> None:
        small = [cv2.resize(bare(each), (spec.size, spec.size)) for each in sources[start : start + step]]
        pixels = np.stack(small).astype(np.uint8).reshape(len(small), spec.size, spec.size, -1)
        session.run([pixels], ["logits"])

    ours, least = seconds(
        lambda: list(classifier.predict_many(sources, channels="bgr")),
        lambda: list(ordered_map(floor, range(0, len(sources), step))),
    )
    print(
        f"| {name} | {len(sources) / ours:,.0f} | {len(sources) / least:,.0f} | {least / ours:.0%} |",
        flush=True,
    )


def inputs(radiograph: Any) -> None:
    large, photo = (
        cv2.resize(radiograph, (2000, 2000)),
        cv2.cvtColor(cv2.resize(radiograph, (4000, 3000)), cv2.COLOR_GRAY2BGR),
    )
    unchanged, plain = partial(imdecode, cv2.IMREAD_UNCHANGED), dicom(large, inverted=True)
    small = [Path(path).read_bytes() for path in find_images([Path(__file__).parent.parent / "samples"])]
    print("| Input, primary alone | Images/s | Floor | Share |\n|---|--:|--:|--:|")
    beside_floor("28 px PNG, 10,000", "fashion-mnist", small * 500, unchanged)
    beside_floor(
        "12-megapixel colour JPEG",
        "otoscope",
        [encoded(".jpg", photo)] * 64,
        partial(imdecode, cv2.IMREAD_REDUCED_COLOR_8),
    )
    beside_floor("1080p BGR array", "otoscope", [photo[:1080, :1920].copy()] * 256, np.asarray)
    for name, suffix in (("PNG", ".png"), ("TIFF", ".tiff")):
        beside_floor(
            f"16-bit {name}, 4 megapixels", "chest-xray", [encoded(suffix, deep(12, large))] * 32, unchanged
        )
    for name, files in (
        ("DICOM, 4 megapixels", [plain] * 128),
        ("The same in JPEG-LS", [compressed(plain, pydicom.uid.JPEGLSLossless)] * 16),
        ("The same in JPEG 2000", [compressed(plain, pydicom.uid.JPEG2000Lossless)] * 16),
    ):
        beside_floor(
            name, "chest-xray", files, lambda content: pydicom.pixels.pixel_array(io.BytesIO(content))
        )


def unfamiliar_check(files: list[str]) -> None:
    model = read_model("chest-xray")
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(model.files["primary.onnx"]))
    without = onnx.utils.Extractor(graph).extract_model(["pixels"], ["logits"]).SerializeToString()
    bare = model.changed(msgspec.structs.replace(model.manifest, unfamiliar=None), {"primary.onnx": without})
    classifiers = [Classifier(each, device="cpu") for each in (model, bare)]
    checked, unchecked = seconds(*(lambda c=c: list(c.predict_many(files)) for c in classifiers), rounds=15)
    print(f"\nThe unfamiliar check, with its part of the graph, adds {checked / unchecked - 1:.1%}.\n")


def commands(data: Path, work: Path) -> None:
    large, test, out = data / "chest_xray_full_size", data / "chest_xray" / "test", work / "out"
    print("| Whole command, with chest-xray | Seconds |\n|---|--:|")
    for name, words in {
        "`predict`, 256 full-size": ["predict", large],
        "`predict --heatmaps`, the same": ["predict", large, "--heatmaps", work / "heatmaps", "--overwrite"],
        "`evaluate`, 624 at 224 px": ["evaluate", test],
        "`evaluate --report`, the same": ["evaluate", test, "--report", work / "report.html", "--overwrite"],
        "`tune`, the same": ["tune", test, "-o", out, "--overwrite"],
        "`quantize`, the same": ["quantize", test, "-o", out, "--overwrite", "--force"],
        "`inspect`": ["inspect"],
    }.items():
        command = [sys.executable, "-m", "cel_edge", words[0], "chest-xray", *words[1:]]
        (taken,) = seconds(partial(subprocess.run, command, check=True, capture_output=True), rounds=1)
        print(f"| {name} | {taken:.1f} |", flush=True)


def training(large: Path, work: Path, epochs: int = 5) -> None:
    """Ours includes the audit, cache, validation and checkpoints; timm's only its loader and steps."""
    keep_freed_memory()
    settings = Settings(complements=0, size=224, epochs=epochs, device="cpu")

    def ours() -> None:
        with Workspace(work / "model", resume=False, overwrite=True) as workspace:
            prepare_job(large, settings, torch.device("cpu"), Ranks(), LOGGED).train(workspace)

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
    print(
        f"\nAn epoch on full-size images at 224 px: {ours_taken:.2f} s, and {theirs_taken:.2f} s with timm."
    )


@click.command(help=__doc__)
@click.argument("data", type=Path)
def main(data: Path) -> None:
    cv2.setNumThreads(0)  # as the command does
    files = list(find_images([data / "chest_xray_full_size"]))
    inputs(decode(files[0], grey=True).pixels)
    unfamiliar_check(files)
    with tempfile.TemporaryDirectory() as work:
        commands(data, Path(work))
        training(data / "chest_xray_full_size", Path(work))


if __name__ == "__main__":
    main()
