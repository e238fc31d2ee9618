import csv
from types import SimpleNamespace

import cv2
import msgspec
import numpy as np
import pytest
from handmade import halves, write_handmade

from cel_edge import Classifier
from cel_edge.model import read_model, write_model
from cel_edge.model.manifest import Promise


@pytest.fixture
def write_halves(tmp_path):
    """Write a set for the handmade model from {relative path: the shades of the left and right half}."""

    def write(images):
        for name, shades in images.items():
            path = tmp_path / "data" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(cv2.imencode(".png", halves(*shades))[1].tobytes())
        return tmp_path / "data"

    return write


@pytest.fixture
def write_distinct(write_halves):
    """Write a set with these relative paths, in which no image is a near copy of another."""

    def write(names):
        data = write_halves(dict.fromkeys(names, (0, 0)))
        rng = np.random.default_rng(0)
        for name in names:
            cv2.imwrite(str(data / name), rng.integers(0, 256, (32, 32), np.uint8))
        return data

    return write


@pytest.fixture
def altered(tmp_path, trained):
    """Write the trained model with other fields in its manifest."""

    def write(**fields):
        model = read_model(trained)
        manifest = msgspec.structs.replace(model.manifest, **fields)
        write_model(model.changed(manifest, {}), "", tmp_path / "altered", overwrite=True)
        return tmp_path / "altered"

    return write


@pytest.fixture
def write_sheet(write_halves):
    """Write images and their sheet from rows that have `shades`, for the two halves, and other columns."""

    def write(rows):
        rows = [{"path": f"{at}.png"} | row for at, row in enumerate(rows)]
        sheet = write_halves({row["path"]: row.pop("shades") for row in rows}) / "labels.csv"
        with sheet.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        return sheet

    return write


@pytest.fixture
def clinic(tmp_path, write_sheet):
    """A model that says "sick" where the right half is brighter, a sheet, and the rows of `predict`.

    On AP views the right half is too bright, so that many healthy images are called sick.
    """
    rng = np.random.default_rng(0)
    rows = []
    for at in range(160):
        sick, view = at % 5 < 2, "AP" if at % 2 else "PA"
        right = rng.normal(175 if sick else 130 if view == "AP" else 40, 45)
        shades = (int(rng.integers(100, 140)), int(np.clip(right, 0, 255)))
        rows.append(
            {"shades": shades, "label": "sick" if sick else "normal", "View": view, "Age": 20 + at % 61}
        )
    sheet = write_sheet(rows)
    promise = Promise(rate=0.95, ok_from=(0.5, 0.5))
    model = write_handmade(
        tmp_path / "screening",
        classes=("normal", "sick"),
        weights=(0.9, 0.1),
        promise=promise,
        intended_use="Tests.",
    )
    predicted = list(Classifier.load(model).predict_many(sheet.parent / f"{at}.png" for at in range(160)))
    return SimpleNamespace(
        model=model,
        sheet=sheet,
        sick=np.array([row["label"] == "sick" for row in rows]),
        view=np.array([row["View"] for row in rows]),
        flagged=np.array([row.label == "sick" for row in predicted]),
        scores=np.array([row.probabilities["sick"] for row in predicted]),
        ok=np.array([row.status == "ok" for row in predicted]),
    )
