"""Sets that have gained files since training, and the rows of sets that hold more than readable images."""

import csv

import pytest
from handmade import write_findings

from cel_edge import OutputError
from cel_edge.datasets import digest
from cel_edge.evaluation import evaluate
from cel_edge.fitting.fitted import with_fitted
from cel_edge.model import read_model, write_model


@pytest.mark.parametrize(
    ("place", "held_out", "new", "set_aside", "scope", "scored"),
    [
        ("", 5, 1, 0, "held_out", 6),
        ("val/", 5, 1, 0, "held_out", 6),
        ("test/", 5, 1, 0, "held_out", 6),
        ("", 5, 5, 0, "all", 5),
        ("", 21, 19, 0, "held_out", 40),
        ("", 21, 20, 0, "all", 20),
        ("", 5, 1, 1, "set_aside", 2),
    ],
)
def test_a_few_new_files_join_the_held_out_images(
    handmade, write_distinct, tmp_path, place, held_out, new, set_aside, scope, scored
):
    counts = {"trained": 3, "calibrated": held_out, "set_aside": set_aside, "new": new}
    roles = [role for role, count in counts.items() for _ in range(count)]
    names = [f"{place}left/{at}.png" for at in range(len(roles))]
    data = write_distinct(names)
    fitted = {role: [] for role in counts}
    for role, name in zip(roles, names, strict=True):
        fitted[role].append(digest(data / name))
    del fitted["new"]
    write_model(with_fitted(read_model(handmade), **fitted), "", tmp_path / "fitted", overwrite=False)

    result = evaluate(tmp_path / "fitted", data)
    assert (result.scope, result.images) == (scope, scored)
    notes = " ".join(result.notes)
    assert ("optimistic" in notes) == (f"also include {new} new image" in notes) == (scope == "held_out")


def test_rows_replace_earlier_rows_but_no_sheet_beside_the_class_folders(handmade, write_distinct):
    data = write_distinct(["left/a.png", "right/b.png"])
    sheet = "path,patient\nleft/a.png,1\nright/b.png,2\n"
    (data / "patients.csv").write_text(sheet)
    with pytest.raises(OutputError, match="is the sheet"):
        evaluate(handmade, data, output=data / "patients.csv", overwrite=True)
    assert (data / "patients.csv").read_text() == sheet
    for _ in range(2):
        assert evaluate(handmade, data, output=data / "rows.csv", overwrite=True).images == 2


@pytest.mark.parametrize("findings", [False, True])
def test_the_row_of_an_unreadable_image_has_its_truth_and_its_columns(
    handmade, write_sheet, tmp_path, findings
):
    sheet = write_sheet(
        [
            {"shades": (200, 0), "label": "left", "View": "AP"},
            {"shades": (0, 200), "label": "right", "View": "PA"},
        ]
    )
    (sheet.parent / "1.png").write_bytes(b"not a picture")
    model = write_findings(tmp_path / "findings") if findings else handmade
    evaluate(model, sheet, by="View", output=tmp_path / "rows.csv")
    _, failed = csv.DictReader((tmp_path / "rows.csv").read_text().splitlines())
    truth = {"true_label(left)": "absent", "true_label(right)": "present"}
    expected = {"status": "error", "View": "PA"} | (truth if findings else {"true_label": "right"})
    assert {column: failed[column] for column in expected} == expected
