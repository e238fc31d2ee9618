"""Whether a chest model's answers survive other sizes and formats, and whether it refuses foreign images.

DATA holds the folders chest_xray, chest_xray_full_size, caltech10 and otoscope.
"""

import io
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from cel_edge import Classifier, Prediction, find_images
from cel_edge.images import Pixels, Source, decode


def encoded(suffix: str, pixels: Any, *options: int) -> bytes:
    return cv2.imencode(suffix, pixels, options)[1].tobytes()


def deep(bits: int, pixels: Pixels, marker: bool = False) -> Any:
    values = np.rint(pixels * ((2**bits - 1) / 255)).astype(np.uint16)
    if marker:  # on the brightest pixels, so that the picture stays the same
        values.flat[np.argpartition(pixels, -300, axis=None)[-300:]] = 65535
    return values


def by_pillow(image: Image.Image, kind: str, orientation: int = 1) -> bytes:
    buffer, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = orientation
    image.save(buffer, kind, exif=exif, quality=98, compress_level=1)
    return buffer.getvalue()


def dicom(pixels: Pixels, inverted: bool) -> bytes:
    data, buffer = Dataset(), io.BytesIO()
    data.file_meta, data.SOPClassUID = FileMetaDataset(), uid.ComputedRadiographyImageStorage
    data.set_pixel_data(deep(12, 255 - pixels if inverted else pixels), f"MONOCHROME{2 - inverted}", 12)
    data.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


COPIES: dict[str, Callable[[Pixels], Source]] = {
    "An array": lambda pixels: pixels,
    "PNG": partial(encoded, ".png"),
    "BMP, grey stored as colour": lambda pixels: encoded(".bmp", np.dstack([pixels] * 3)),
    "PNG with a palette": lambda pixels: by_pillow(Image.fromarray(pixels).convert("P"), "PNG"),
    "PNG with alpha": lambda pixels: by_pillow(Image.fromarray(pixels).convert("LA"), "PNG"),
    "WebP, quality 95": lambda pixels: encoded(".webp", pixels, cv2.IMWRITE_WEBP_QUALITY, 95),
    "JPEG, quality 98, stored sideways": lambda pixels: by_pillow(
        Image.fromarray(np.rot90(pixels)), "JPEG", 6
    ),
    "10-bit TIFF": lambda pixels: encoded(".tiff", deep(10, pixels), cv2.IMWRITE_TIFF_COMPRESSION, 1),
    "12-bit PNG with a marker at 65535": lambda pixels: encoded(".png", deep(12, pixels, marker=True)),
    "16-bit TIFF": lambda pixels: encoded(".tiff", deep(16, pixels), cv2.IMWRITE_TIFF_COMPRESSION, 1),
    "DICOM, MONOCHROME1": partial(dicom, inverted=True),
    "DICOM, MONOCHROME2": partial(dicom, inverted=False),
}


def chances(results: Iterable[Prediction]) -> Any:
    return np.array([list((result.probabilities or {}).values()) for result in results])


def accuracy(results: list[Prediction]) -> float:
    return float(np.mean([result.label == Path(result.path or "").parent.name for result in results]))


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.option("--model", default="chest-xray")
def main(data: Path, model: str) -> None:
    cascade, full = (Classifier.load(model, full=each, keep_unfamiliar=True) for each in (False, True))
    test, large = (list(find_images([data / name])) for name in ("chest_xray/test", "chest_xray_full_size"))
    default, summed = list(cascade.predict_many(test)), list(full.predict_many(test))
    hard = np.array([result.members_run > 1 for result in default])
    differing = sum(a.label != b.label for a, b in zip(default, summed, strict=True))
    gap = np.abs(chances(default) - chances(summed))[hard].max()
    print(f"Test split: {accuracy(default):.1%} right, with {1 - hard.mean():.1%} early exits.")
    print(f"Against --full: {differing} labels differ, and the other images' probabilities by {gap:.1g}.")
    stems = {Path(path).stem for path in large}
    small = [result for result in default if Path(result.path or "").stem in stems]
    print(f"Full size: {accuracy(list(cascade.predict_many(large))):.1%} right.")
    print(f"Their {len(small)} small copies: {accuracy(small):.1%} right.")

    print("\n| Images | Count | Unfamiliar |\n|---|--:|--:|")
    radiographs = [decode(path, grey=True).pixels for path in test]
    foreign: dict[str, Iterable[Source]] = {
        "Test split": test,
        "Test images at full size": large,
        "Caltech 101, ten classes": find_images([data / "caltech10"]),
        "Otoscope frames": find_images([data / "otoscope"]),
        "Blank frames of every shade": (np.full((224, 224), shade, np.uint8) for shade in range(256)),
        "Test images as negatives": (255 - pixels for pixels in radiographs),
        "Test images on either side": (np.rot90(pixels, turn) for pixels in radiographs for turn in (1, 3)),
        "Test images upside down": (np.rot90(pixels, 2) for pixels in radiographs),
    }
    for name, sources in foreign.items():
        flags = [result.status == "unfamiliar" for result in cascade.predict_many(sources)]
        print(f"| {name} | {len(flags):,} | {np.mean(flags):.1%} |", flush=True)

    print("\n| Test images | Right | Status ok | Right when ok |\n|---|--:|--:|--:|")
    truth = np.array([Path(path).parent.name for path in test])
    grain = np.random.default_rng(0).normal
    changes = {
        "As they are": lambda pixels: pixels,
        "Dimmed to 60%": lambda pixels: pixels * 0.6,
        "Blurred, σ = 1.5 px of 224": lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 1.5),
        "With grain, σ = 8 of 255": lambda pixels: pixels + grain(0, 8, pixels.shape),
        "With grain, σ = 16": lambda pixels: pixels + grain(0, 16, pixels.shape),
    }
    for name, change in changes.items():
        results = list(cascade.predict_many(change(p).clip(0, 255).astype(np.uint8) for p in radiographs))
        right, ok = truth == [r.label for r in results], np.array([r.status == "ok" for r in results])
        print(f"| {name} | {right.mean():.1%} | {ok.mean():.1%} | {right[ok].mean():.1%} |")

    print("\n| Copy of a full-size JPEG | Within 0.05 | Largest gap |\n|---|--:|--:|")
    original, whole = chances(full.predict_many(large)), [decode(path, grey=True).pixels for path in large]
    for name, copy in COPIES.items():
        gaps = np.abs(chances(full.predict_many(map(copy, whole))) - original).max(axis=1)
        print(f"| {name} | {(gaps <= 0.05).mean():.1%} | {gaps.max():.3f} |", flush=True)


if __name__ == "__main__":
    main()
