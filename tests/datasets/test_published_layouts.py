"""Sheets and file names as publishers, cameras and augmenting tools write them."""

import pytest

from cel_edge.datasets import Sample, read_labelled
from cel_edge.datasets.path_clues import find_clues
from cel_edge.errors import DataError


@pytest.fixture
def read(tree, notes):
    def read(text, files="a.png b.png c.png d.png"):
        sheet = tree(files) / "labels.csv"
        sheet.write_text(text, encoding="utf-8")
        return read_labelled(sheet, progress=notes)

    return read


def test_the_sheets_folder_may_have_been_renamed(read):
    samples = read("path,label\nv1/train/1.png,x\nv1/train/2.png,y\n", "train/1.png train/2.png")
    assert [sample.name for sample in samples] == ["train/1.png", "train/2.png"]


@pytest.mark.parametrize(
    "rows", ["old/1.png,x\nold/2.png,y", "north/train/1.png,x\nsouth/train/2.png,y", "a/b/1.png,x"]
)
def test_a_namesake_is_not_taken_for_a_renamed_folders_file(read, rows):
    with pytest.raises(DataError, match="none of its images"):
        read(f"path,label\n{rows}\n", "1.png 2.png train/1.png train/2.png other/b/1.png")


def test_pictures_names_go_before_a_column_called_id(read):
    samples = read("ID,Scan,label\n1,2.png,x\n2,1.png,y\n", "1.png 2.png")
    assert [(sample.name, sample.label) for sample in samples] == [("1.png", "y"), ("2.png", "x")]
    with pytest.raises(DataError, match="'Left' and 'Right' could each be the path"):
        read("ID,Left,Right,label\n1,a.png,b.png,x\n")


def test_masks_and_addresses_are_not_taken_for_the_images(read):
    (sample,) = read("id,mask,source,label\na,b.png,https://example.org/c.png,x\n")
    assert sample.name == "a.png"


def test_a_diagnosis_beside_a_target(read, notes):
    assert read("image,diagnosis,target\na,nevus,0\nb,melanoma,1\n")[0].label == "nevus"
    assert "from the column 'diagnosis', not 'target'" in notes.text
    with pytest.raises(DataError, match="'diagnosis' and 'target' could each be the label"):
        read("image,diagnosis,target\na,unknown,0\nb,melanoma,1\nc,unknown,0\n")


@pytest.mark.parametrize(
    "cells",
    [
        ["[Mass, Scar]", "[Mass]", "[Scar]", "[]"],
        ["('Mass', 'Scar')", "('Mass',)", "('Scar',)", "()"],
        ["Mass Scar", "Mass", "Scar", "No Finding"],
        ["Mass\N{FULLWIDTH COMMA}Scar", "Mass", "Scar", "normal"],
    ],
)
def test_other_ways_to_list_findings(read, cells):
    rows = "".join(f'{name},"{cell}"\n' for name, cell in zip("abcd", cells, strict=True))
    labels = [sample.label for sample in read(f"image,labels\n{rows}")]
    assert labels == ["Mass|Scar", "Mass", "Scar", "No Finding"]


@pytest.mark.parametrize(
    "cells",
    [["[1, 0, 0]", "[0, 1, 0]", "[0, 0, 1]"], ["acute otitis", "chronic otitis", "otitis", "acute"]],
)
def test_classes_that_only_look_like_lists(read, cells):
    rows = "".join(f'{name},"{cell}"\n' for name, cell in zip("abcd", cells, strict=False))
    assert [(sample.label, sample.findings) for sample in read(f"image,label\n{rows}")] == [
        (cell, None) for cell in cells
    ]


def patients(template):
    """How many are found among two classes, which each have six images for each `g` from 1 to 9."""
    samples = [
        Sample(f"{label}/" + template.format(label=label, g=g, k=k), "", label)
        for label in ("car", "person")
        for g in range(1, 10)
        for k in range(6)
    ]
    return len({clue.patient for clue in find_clues(samples).values()})


@pytest.mark.parametrize(
    "template",
    [
        "{label}_{g}{k}.jpg",
        "IMG_2024010{g}_12345{k}.jpg",
        "photo_201{g}-01-05_{k}.jpg",
        "0{g}-01-2024_{k}.jpg",
        "0{g}012024_{k}.jpg",
        "0{g}.01.2024/{k}.jpg",
        "2024/01/0{g}/{k}.jpg",
        "2024-01-0{g} clinic/{k}.jpg",
        "10{g}CANON/{k}.jpg",
        "New folder ({g})/{k}.jpg",
        "aug_{g}_{k}.jpg",
        "rot{g}0/{k}.jpg",
        "category_{g}_{k}.jpg",
    ],
)
def test_dates_copies_and_a_cameras_folders_are_not_patients(template):
    assert patients(template) == 0


@pytest.mark.parametrize(
    "template",
    ["{g}_aug{k}.jpg", "2024-01-05 P{g}/{k}.jpg", "2024/01/05/P{g}/{k}.jpg", "P{g}_2024-01-1{k}.jpg"],
)
def test_patients_are_found_beside_dates_and_copies(template):
    assert patients(template) == 9
