"""DICOM files in each common transfer syntax, made from ordinary pictures."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from cel_edge.images import Pixels, decode

SIDE = 2048
_WHITE = 4095
_NOISE = 4  # Of 4,095. An enlarged picture without a detector's noise would decode unrealistically fast.

SYNTAXES: dict[str, tuple[uid.UID, Callable[[Any], bytes] | None]] = {
    "uncompressed": (uid.ExplicitVRLittleEndian, None),
    "lossless-jpeg": (
        uid.JPEGLosslessSV1,
        lambda values: imagecodecs.jpeg8_encode(values, lossless=True, predictor=1, bitspersample=12),
    ),
    "jpeg-ls": (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
    "jpeg-2000": (
        uid.JPEG2000Lossless,
        lambda values: imagecodecs.jpeg2k_encode(
            values, codecformat="j2k", bitspersample=12, reversible=True
        ),
    ),
    "lossy-jpeg-2000": (
        uid.JPEG2000,
        lambda values: imagecodecs.jpeg2k_encode(
            values, level=60, codecformat="j2k", bitspersample=12, reversible=False
        ),
    ),
    "rle": (uid.RLELossless, None),
}


def detector_values(pixels: Pixels, side: int = SIDE) -> Any:
    """A grey picture as a square of 12-bit values with noise."""
    values = cv2.resize(
        pixels.astype(np.float32) * (_WHITE / 255), (side, side), interpolation=cv2.INTER_CUBIC
    )
    values += _NOISE * np.random.default_rng(0).standard_normal(values.shape, np.float32)
    return np.rint(values).clip(0, _WHITE).astype(np.uint16)


def radiograph(values: Any, syntax: str) -> bytes:
    """A MONOCHROME1 file with a window, as consoles write them, that shows 12-bit `values`."""
    stored = _WHITE - values
    dataset = Dataset()
    dataset.SOPClassUID = uid.ComputedRadiographyImageStorage
    dataset.set_pixel_data(stored, "MONOCHROME1", 12)
    dataset.WindowCenter = (_WHITE + 1) // 2
    dataset.WindowWidth = _WHITE + 1
    transfer_syntax, encode = SYNTAXES[syntax]
    if transfer_syntax == uid.RLELossless:
        dataset.compress(transfer_syntax, encoding_plugin="pydicom")
    elif encode:
        _set_streams(dataset, transfer_syntax, [bytes(encode(stored))])
    return _saved(dataset)


def clip(frame: Pixels, count: int, compressed: bool) -> bytes:
    """An ultrasound clip that repeats an RGB frame, uncompressed or in baseline JPEG."""
    dataset = Dataset()
    dataset.SOPClassUID = uid.UltrasoundMultiFrameImageStorage
    dataset.set_pixel_data(frame, "RGB", 8)
    dataset.NumberOfFrames = count
    if compressed:
        dataset.PhotometricInterpretation = "YBR_FULL_422"
        _set_streams(
            dataset, uid.JPEGBaseline8Bit, [cv2.imencode(".jpg", frame[..., ::-1])[1].tobytes()] * count
        )
    else:
        dataset.PixelData = frame.tobytes() * count
    return _saved(dataset)


def write_folder(pictures: Sequence[str], syntax: str, folder: Path) -> list[str]:
    """A 4-megapixel radiograph for each picture. Those that are there already are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{Path(picture).stem}.dcm" for picture in pictures]
    for picture, path in zip(pictures, paths, strict=True):
        if not path.exists():
            path.write_bytes(radiograph(detector_values(decode(picture, grey=True).pixels), syntax))
    return list(map(str, paths))


def _set_streams(dataset: Dataset, syntax: uid.UID, streams: list[bytes]) -> None:
    dataset.PixelData = encapsulate(streams)
    dataset["PixelData"].VR = "OB"
    dataset.file_meta.TransferSyntaxUID = syntax


def _saved(dataset: Dataset) -> bytes:
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()
