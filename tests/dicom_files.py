"""Small DICOM files for the decoder's tests."""

import io

import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from cel_edge.images import decode

RAMP = np.arange(4096, dtype=np.uint16).reshape(64, 64)
COMPRESSED = [uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.JPEGLosslessSV1]


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def make(values, photometric="MONOCHROME2", bits=None, **tags):
    dataset = item(SOPClassUID=uid.SecondaryCaptureImageStorage, PatientID="P-17", PatientName="Doe^Jane")
    dataset.set_pixel_data(values, photometric, bits or 8 * values.itemsize)
    dataset.update({"SOPInstanceUID": "1.2.3.4", **tags})
    return dataset


def saved(dataset, syntax=None):
    if syntax == uid.RLELossless:
        dataset.compress(syntax, encoding_plugin="pydicom", generate_instance_uid=False)
    elif syntax in COMPRESSED:
        values = dataset.pixel_array
        frames = values if dataset.get("NumberOfFrames", 1) > 1 else [values]
        return wrapped(dataset, syntax, *(stream(frame, syntax, dataset.BitsStored) for frame in frames))
    elif syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def stream(values, syntax, bits=None):
    codecs = pytest.importorskip("imagecodecs")
    if syntax == uid.JPEG2000Lossless:
        colour = values.ndim == 3
        return codecs.jpeg2k_encode(
            values, codecformat="j2k", reversible=True, bitspersample=bits, mct=colour
        )
    unsigned = values.view(f"u{values.itemsize}")
    if syntax == uid.JPEGLSLossless:
        return codecs.jpegls_encode(unsigned)
    space = "RGB" if values.ndim == 3 else "GRAYSCALE"
    return codecs.jpeg8_encode(
        unsigned, lossless=True, bitspersample=8 * values.itemsize, colorspace=space, outcolorspace=space
    )


def wrapped(dataset, syntax, *frames):
    dataset.PixelData = encapsulate(list(frames))
    dataset["PixelData"].VR = "OB"
    dataset.file_meta.TransferSyntaxUID = syntax
    return saved(dataset)


def lut(entries, first, depth, dtype="<u2"):
    table = item(LUTDescriptor=[len(entries), first, depth])
    table.add_new("LUTData", "OW", np.asarray(entries).astype(dtype).tobytes())
    return [table]


def assert_shows(data, expected, tolerance=0.51, **settings):
    pixels = decode(data, **settings).pixels
    assert pixels.shape == np.shape(expected)
    assert np.abs(pixels.astype(float) - expected).max() <= tolerance
