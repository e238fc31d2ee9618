"""Whether the shipped medical models withhold `ok` from changed and foreign images, and how copies agree.

DATA holds the folders chest_xray, chest_xray_full_size, chest_findings, caltech10 and otoscope. EARS is the
sheet that otoscope_split.py writes.
"""

import io
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import changes
import click
import cv2
import numpy as np
from dicom_folders import radiograph
from foreign_chests import foreign_chests
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from reporting import print_table

from cel_edge import Classifier, Prediction, find_images
from cel_edge.datasets import Sample, read_labelled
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
    "DICOM, lossless JPEG 2000": lambda pixels: radiograph(deep(12, pixels), "jpeg-2000"),
}


def chances(results: Iterable[Prediction]) -> Any:
    return np.array([list((result.probabilities or {}).values()) for result in results])


def print_changes(classifier: Classifier, samples: list[Sample], kinds: dict[str, changes.Change]) -> None:
    originals = [decode(sample.source).pixels for sample in samples]
    truth = np.array([sample.label for sample in samples])
    rows = []
    unchanged = None
    for name, change in kinds.items():
        pictures = (np.clip(change(pixels), 0, 255).astype(np.uint8) for pixels in originals)
        results = list(classifier.predict_many(pictures, channels="rgb"))
        said = np.array([result.label for result in results])
        ok = np.array([result.status == "ok" for result in results])
        unchanged = said if unchanged is None else unchanged
        shares = (said == truth, ok, ok & (said != truth), ok & (said != unchanged))
        rows.append([name, *(f"{share.mean():.1%}" for share in shares)])
    print_table([f"{len(samples)} images", "Right", "`ok`", "`ok` and wrong", "`ok`, another label"], rows)


def print_foreign(classifier: Classifier, data: Path, own: list[Sample]) -> None:
    radiographs = [decode(sample.source, grey=True).pixels for sample in own]
    kinds: dict[str, Iterable[Source]] = {
        "Its own test images": radiographs,
        "Test images at full size": find_images([data / "chest_xray_full_size"]),
        "NIH patients that it was not fitted against": foreign_chests(data / "chest_findings")[1],
        "Caltech 101, ten classes": find_images([data / "caltech10"]),
        "Otoscope frames": find_images([data / "otoscope"]),
        "Blank frames of every shade": (np.full((224, 224), shade, np.uint8) for shade in range(256)),
        "Test images as negatives": (255 - pixels for pixels in radiographs),
        "Test images on their side": (np.rot90(pixels) for pixels in radiographs),
        "Test images upside down": (np.rot90(pixels, 2) for pixels in radiographs),
    }
    rows = []
    for name, sources in kinds.items():
        statuses = np.array([result.status for result in classifier.predict_many(sources)])
        shares = (f"{np.mean(statuses == status):.1%}" for status in ("ok", "uncertain", "unfamiliar"))
        rows.append([name, f"{len(statuses):,}", *shares])
    print_table(["Images", "Count", "`ok`", "`uncertain`", "`unfamiliar`"], rows)


def print_copies(full: Classifier, large: list[str]) -> None:
    original = chances(full.predict_many(large))
    whole = [decode(path, grey=True).pixels for path in large]
    rows = []
    for name, copy in COPIES.items():
        gaps = np.abs(chances(full.predict_many(map(copy, whole))) - original).max(axis=1)
        rows.append([name, f"{(gaps <= 0.05).mean():.1%}", f"{gaps.max():.3f}"])
    print_table(["Copy of a full-size JPEG", "Within 0.05", "Largest gap"], rows)


PARTS = ("chests", "ears", "foreign", "copies")


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.argument("ears", type=Path)
@click.option("--part", "parts", multiple=True, type=click.Choice(PARTS), default=PARTS)
@click.option("--chest-model", default="chest-xray")
@click.option("--ear-model", default="otoscope")
@click.option("--threads", type=int)
def main(
    data: Path, ears: Path, parts: list[str], chest_model: str, ear_model: str, threads: int | None
) -> None:
    load = partial(Classifier.load, keep_unfamiliar=True, threads=threads)
    chests = read_labelled(data / "chest_xray" / "test")
    if "chests" in parts:
        print_changes(load(chest_model), chests, changes.FOR_ALL | changes.DESTROYING)
    if "ears" in parts:
        frames = [sample for sample in read_labelled(ears) if sample.split == "test"]
        print_changes(load(ear_model), frames, changes.FOR_ALL | changes.FOR_COLOUR | changes.DESTROYING)
    if "foreign" in parts:
        print_foreign(load(chest_model), data, chests)
    if "copies" in parts:
        print_copies(load(chest_model, full=True), list(find_images([data / "chest_xray_full_size"])))


if __name__ == "__main__":
    main()
