"""Each kind of input beside its floor, for wide.py.

A floor is the fastest library's bare decoding, a bilinear resize and the primary, on every core. It skips
work that a right answer needs, such as a DICOM file's window and the averaging of every pixel.
"""

import io
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import cv2
import imagecodecs
import numpy as np
import pydicom
from dicom_folders import clip, detector_values, radiograph
from PIL import Image, ImageCms
from pydicom.encaps import generate_frames
from reporting import print_table

from cel_edge import Classifier, find_images
from cel_edge.images import Pixels
from cel_edge.inference.sessions import Session
from cel_edge.system.parallel import ordered_map


class Input(NamedTuple):
    name: str
    model: str
    source: Any
    count: int
    bare: Callable[[Any], Any]
    frames: Callable[[Any], Iterable[Any]] | None = None  # cuts a clip into what `bare` decodes


def seconds(*works: Callable[[], object], rounds: int = 3) -> list[float]:
    """Each one's median, over rounds in turn."""

    def once(work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return [median(times) for times in zip(*([once(w) for w in works] for _ in range(rounds)), strict=True)]


def inputs(part: str, picture: Pixels, share: float) -> None:
    kinds = _pictures(picture) if part == "pictures" else _dicom_files(picture, share)
    print_table(
        ["Input, primary alone", "Images/s", "Floor", "Share"], [_beside_floor(each, share) for each in kinds]
    )


def _beside_floor(each: Input, share: float) -> list[str]:
    classifier = Classifier.load(each.model, device="cpu", alpha=0.0)
    session = Session(classifier.model.files["primary.onnx"], each.model)
    size = classifier.members.primary_input.size
    sources = [each.source] * max(1, round(each.count * share))
    items = list(each.frames(each.source)) * len(sources) if each.frames else sources
    step = max(1, min(classifier.members.batch, len(items) // 16))

    def floor(start: int) -> None:
        small = [cv2.resize(each.bare(item), (size, size)) for item in items[start : start + step]]
        session.run([np.stack(small).astype(np.uint8).reshape(len(small), size, size, -1)], ["logits"])

    def classify() -> None:
        for result in classifier.predict_many(sources, channels="bgr"):
            assert result.error is None, result.error

    ours, least = seconds(classify, lambda: list(ordered_map(floor, range(0, len(items), step))))
    return [each.name, f"{len(items) / ours:,.0f}", f"{len(items) / least:,.0f}", f"{least / ours:.0%}"]


def _imdecode(flag: int, content: bytes) -> Any:
    return cv2.imdecode(np.frombuffer(content, np.uint8), flag)


def _by_opencv(suffix: str, pixels: Any) -> bytes:
    return cv2.imencode(suffix, pixels)[1].tobytes()


def _by_pillow(pixels: Pixels, kind: str, **settings: object) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **settings)
    return file.getvalue()


def _averaged(frame: Pixels) -> Any:
    """The cheapest steps that use every pixel of a 1080p frame."""
    for _ in range(3):
        frame = cv2.resize(frame, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return frame


def _pictures(picture: Pixels) -> Iterator[Input]:
    unchanged = partial(_imdecode, cv2.IMREAD_UNCHANGED)
    eighth = partial(_imdecode, cv2.IMREAD_REDUCED_COLOR_8)
    sample = Path(next(iter(find_images([Path(__file__).parent.parent / "samples"]))))
    yield Input("28 px PNG", "fashion-mnist", sample.read_bytes(), 10_000, unchanged)

    photo = cv2.cvtColor(cv2.resize(picture, (4000, 3000)), cv2.COLOR_GRAY2BGR)
    yield Input("12-megapixel colour JPEG", "otoscope", _by_opencv(".jpg", photo), 64, eighth)
    # sRGB with two primaries swapped takes the same work as a phone's wide gamut.
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    profiled = _by_pillow(photo, "JPEG", icc_profile=profile, quality=95)
    yield Input("The same with a colour profile", "otoscope", profiled, 64, eighth)

    frame = photo[:1080, :1920].copy()
    yield Input("1080p BGR array", "otoscope", frame, 512, np.asarray)
    yield Input("The same, against a floor that uses every pixel", "otoscope", frame, 512, _averaged)
    yield Input("1080p WebP", "otoscope", _by_pillow(frame, "WEBP"), 64, unchanged)
    avif = _by_pillow(frame, "AVIF", speed=10)
    yield Input("1080p AVIF", "otoscope", avif, 64, imagecodecs.avif_decode)

    deep = np.rint(cv2.resize(picture, (2000, 2000)) * (4095 / 255)).astype(np.uint16)
    yield Input("16-bit PNG, 4 megapixels", "chest-xray", _by_opencv(".png", deep), 32, unchanged)
    yield Input("16-bit TIFF, 4 megapixels", "chest-xray", _by_opencv(".tiff", deep), 32, unchanged)


def _streams(content: bytes) -> Iterator[bytes]:
    dataset = pydicom.dcmread(io.BytesIO(content))
    return generate_frames(dataset.PixelData, number_of_frames=dataset.get("NumberOfFrames", 1))


def _eighth_of_jpeg_2000(stream: bytes) -> Any:
    image = Image.open(io.BytesIO(stream))
    image.reduce = 3
    return np.asarray(image)


def _dicom_files(picture: Pixels, share: float) -> Iterator[Input]:
    values = detector_values(picture)
    plain = radiograph(values, "uncompressed")
    yield Input(
        "DICOM, 4 megapixels", "chest-xray", plain, 256, lambda c: pydicom.pixels.pixel_array(io.BytesIO(c))
    )
    for name, syntax, count, codec in (
        ("lossless JPEG", "lossless-jpeg", 48, imagecodecs.jpeg8_decode),
        ("JPEG-LS", "jpeg-ls", 32, imagecodecs.jpegls_decode),
        ("JPEG 2000", "jpeg-2000", 96, _eighth_of_jpeg_2000),
    ):
        content = radiograph(values, syntax)
        yield Input(
            f"The same in {name}", "chest-xray", content, count, lambda c, f=codec: f(next(_streams(c)))
        )
    frame = cv2.cvtColor(cv2.resize(picture, (640, 480)), cv2.COLOR_GRAY2RGB)
    content = clip(frame, max(2, round(500 * share)), compressed=True)
    half = partial(_imdecode, cv2.IMREAD_REDUCED_COLOR_2)
    yield Input("A DICOM clip in JPEG, 640×480", "otoscope", content, 1, half, _streams)
