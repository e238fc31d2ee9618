"""DICOM files of one frame or several, for the handmade models."""

import numpy as np
from handmade import halves
from pydicom import Dataset, uid

LEFT, RIGHT, CLOSE = (220, 20), (20, 220), (130, 120)


def write_clip(path, pairs, study=None, **tags):
    """A frame for each pair of shades. Returns the path."""
    pixels = np.stack([halves(*pair) for pair in pairs])
    dataset = Dataset()
    dataset.SOPClassUID = uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage
    dataset.StudyInstanceUID = study or uid.generate_uid()
    dataset.set_pixel_data(pixels if len(pairs) > 1 else pixels[0], "MONOCHROME2", 8)
    dataset.update({"WindowCenter": 128, "WindowWidth": 256, **tags})
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path
