"""Write what the tests on other platforms need from x86-64 Linux: python tests/reference.py PLATFORMS

PLATFORMS/reference gets a trained model, since they have no PyTorch, and the answers that theirs must equal.
"""

import json
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
from samples import CLASSES, GROUP, picture, write_dicom, write_set

from cel_edge import Classifier, find_images
from cel_edge.quantizing import quantize
from cel_edge.training import train

ROOT = Path(__file__).parent.parent
# Each model, and the folder of images that it answers. The medical models are slow under emulation.
QUESTIONS = {
    "trained": "shapes",
    "int8": "shapes",
    "fashion-mnist": "clothes",
    "chest-xray": "few",
    "otoscope": "few",
}


def train_model(data, folder):
    train(data, folder, epochs=5, complements=2, group=GROUP, device="cpu", threads=1)


def answers(folder, name):
    model = folder / name if (folder / name).exists() else name
    classifier = Classifier.load(model, device="cpu", threads=1, keep_unfamiliar=True)
    return {
        Path(result.path).relative_to(folder).as_posix(): {
            field: getattr(result, field) for field in ("status", "label", "members_run", "probabilities")
        }
        for result in classifier.predict_many(find_images([folder / QUESTIONS[name]]))
    }


def write_shapes(folder, count):
    """Pictures that must be enlarged, taken as they are and reduced, in each kind of file."""
    rng = np.random.default_rng(5)
    folder.mkdir()
    for index in range(count):
        pixels = picture(CLASSES[index % len(CLASSES)], rng)
        size = (28, 24, 28, 100, 450)[index % 5]
        pixels = cv2.resize(pixels, (size, size), interpolation=cv2.INTER_NEAREST)
        path = folder / f"{index:02}{('.png', '.jpg', '.dcm', '.tif')[index % 4]}"
        if path.suffix == ".dcm":
            write_dicom(path, pixels)
        else:
            cv2.imwrite(str(path), pixels)


def write_reference(folder):
    shutil.rmtree(folder, ignore_errors=True)
    train_model(write_set(folder / "training-set", 120), folder / "trained")
    quantize(folder / "trained", write_set(folder / "other-set", 80, seed=1), folder / "int8", group=GROUP)
    shutil.copytree(ROOT / "samples", folder / "clothes")
    write_shapes(folder / "shapes", 60)
    write_shapes(folder / "few", 5)
    (folder / "answers.json").write_text(json.dumps({name: answers(folder, name) for name in QUESTIONS}))


if __name__ == "__main__":
    write_reference(Path(sys.argv[1], "reference"))
