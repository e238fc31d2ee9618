"""Small pictures and labelled sets that a small network learns in seconds."""

import cv2
import numpy as np

CLASSES = ("across", "down", "ring")


def picture(label, rng, size=28, noise=25):
    """A grey picture of a bar or a ring, anywhere near the middle, on a noisy ground."""
    pixels = np.zeros((size, size), np.uint8)
    x, y = (int(v) for v in rng.integers(size * 3 // 8, size * 5 // 8, 2))
    reach, width = int(rng.integers(size // 5, size // 3)), max(1, size // 14)
    shade = int(rng.integers(20, 180))
    if label == "ring":
        cv2.circle(pixels, (x, y), reach, shade, width)
    else:
        dx, dy = (reach, 0) if label == "across" else (0, reach)
        cv2.line(pixels, (x - dx, y - dy), (x + dx, y + dy), shade, width)
    return np.clip(pixels + rng.normal(50, noise, pixels.shape), 0, 255).astype(np.uint8)


def write_set(folder, per_class, seed=0, classes=CLASSES, **style):
    """A folder for each class, of PNG files named for patients with two images each."""
    rng = np.random.default_rng(seed)
    for label in classes:
        (folder / label).mkdir(parents=True)
        for index in range(per_class):
            name = f"patient-{seed}{label}{index // 2:03}_{index % 2}.png"
            cv2.imwrite(str(folder / label / name), picture(label, rng, **style))
    return folder


def write_dicom(path, pixels):
    """An uncompressed DICOM file of an 8-bit grey picture, or of a stack of them."""
    from pydicom import Dataset, uid

    dataset = Dataset()
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.StudyInstanceUID = uid.generate_uid()
    dataset.SeriesInstanceUID = uid.generate_uid()
    dataset.set_pixel_data(pixels, "MONOCHROME2", 8)
    dataset.save_as(path, enforce_file_format=True)


GROUP = r"patient-[^_]+"
