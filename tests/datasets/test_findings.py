import numpy as np
import pytest

from cel_edge.datasets import (
    DataSettings,
    Sample,
    fingerprint,
    prepare_training,
    read_for_model,
    read_labelled,
    read_sets,
    targets,
)
from cel_edge.errors import DataError


@pytest.fixture
def sheet(tree):
    """Writes a sheet whose rows are about 0.png, 1.png and so on, from its other cells."""
    root = tree(" ".join(f"images/{n}.png" for n in range(6)))

    def write(header, *rows, name="labels.csv"):
        lines = [f"file,{header}", *(f"{n}.png,{row}" for n, row in enumerate(rows))]
        (root / name).write_text("\n".join(lines), "utf-8")
        return root / name

    return write


@pytest.mark.parametrize(
    "lines",
    [
        ("Finding Labels", "Effusion|Mass", "Mass", "Effusion", "No Finding"),
        ("label", "mass | Effusion", "Mass|Mass", "Effusion", "normal"),
        ("label", "Mass; Effusion", "Mass", "Effusion", "None"),
        ("label", '"Effusion, Mass"', "Mass", "Effusion", "no_finding"),
        ("label", "\"['Mass', 'Effusion']\"", "['Mass']", "['Effusion']", "[]"),
        ("Effusion,Mass", "1.000e+00,1", "0.000e+00,1", "1,0", "0,0"),
        ("Mass,Effusion", "1,1", "1,0", "0,1", "0,0"),
        (
            "Sex,No Finding,Effusion,Mass,notes",
            "1,0,1.0,1.0,",
            "0,0,0.0,1.0,",
            "1,0,1.0,0.0,",
            "0,1,0.0,0.0,",
        ),
        ("Effusion,Mass,Age", "TRUE,yes,1", "FALSE,Y,40", "True,no,7", "false,n,0"),
    ],
)
def test_ways_to_write_the_same_findings(sheet, lines):
    samples = read_labelled(sheet(*lines))
    assert [(s.label, s.findings) for s in samples] == [
        ("Effusion|Mass", {"Effusion": True, "Mass": True}),
        ("Mass", {"Effusion": False, "Mass": True}),
        ("Effusion", {"Effusion": True, "Mass": False}),
        ("No Finding", {"Effusion": False, "Mass": False}),
    ]


def test_blank_and_minus_one_are_unknown(sheet):
    samples = read_labelled(sheet("A,B", "1,", "-1,1", "0,−1.0", "0,0"))
    assert targets(samples, ["A", "B"], findings=True).tolist() == [[1, -1], [-1, 1], [0, -1], [0, 0]]
    assert len({fingerprint([sample], [b""]) for sample in samples}) == 4


@pytest.mark.parametrize(
    ("lines", "labels"),
    [
        (("NORMAL,PNEUMONIA", "1,0", "0,1"), ["NORMAL", "PNEUMONIA"]),
        (("MEL,NV,UNK", "0.0,1.0,0.0", "1.0,0.0,0.0"), ["NV", "MEL"]),
        (("a,b", "1,0", "0,1", "1,0", ",1"), ["a", "b", "a", "b"]),
        (("a,b", "x,", ",x"), ["a", "b"]),
        (("label", "Effusion", "No Finding"), ["Effusion", "No Finding"]),
        (("label", '"otitis, acute"', "otitis", "normal"), ["otitis, acute", "otitis", "normal"]),
        (("label,smoker,diabetic", "a,1,1", "b,0,0"), ["a", "b"]),
    ],
)
def test_sheets_of_one_class_for_each_image(sheet, lines, labels):
    assert [(s.label, s.findings) for s in read_labelled(sheet(*lines))] == [(name, None) for name in labels]


def test_the_columns_of_findings_can_be_chosen(sheet):
    path = sheet("A,B,smoker", "1,1,0", "0,0,1")
    assert read_labelled(path, DataSettings(label_column="a, B"))[0].findings == {"A": True, "B": True}
    assert [sample.label for sample in read_labelled(path, DataSettings(label_column="A"))] == ["1", "0"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (("label", "A|B", "No Finding|A"), "row 3: 'No Finding.A' names a finding, and also"),
        (("label", "A|B", ""), "row 3: no label"),
        (("A,B", "1,1", "0,0", "1,l"), "row 4: 'l' under 'B' is not 1, 0, -1 or blank"),
        (("A,B", "1,0", "0,1", "1,0", "0,"), "row 5: an image has one class here"),
        (("A,a", "1,1", "0,1"), "2 columns are called 'a'"),
        (("A", "1", "0"), "no column 'label'"),
    ],
)
def test_unclear_findings_are_refused(sheet, lines, message):
    with pytest.raises(DataError, match=message):
        read_labelled(sheet(*lines))


def test_a_sheet_that_names_some_of_a_models_findings(sheet, notes):
    classes = ["Effusion", "Mass", "Pleural_Thickening"]
    path = sheet("label", "pleural thickening", "Effusion", "Hernia", "No Finding")
    samples = read_for_model(path, classes, True, progress=notes)
    assert targets(samples, classes, True).tolist() == [[0, -1, 1], [1, -1, 0], [0, -1, 0], [0, -1, 0]]
    assert "no such finding: Hernia" in notes.text
    assert "does not say whether these findings are present: Mass" in notes.text
    with pytest.raises(DataError, match="none of the model's findings, which are Edema, Nodule"):
        read_for_model(path, ["Edema", "Nodule"], True)


def test_a_sheet_whose_cells_for_the_models_findings_are_all_unknown(sheet):
    path = sheet("Effusion,Mass,Edema", "-1,1,0", ",0,1")
    with pytest.raises(DataError, match="says of no image whether it has Effusion"):
        read_for_model(path, ["Effusion"], True)


def test_a_class_folder_says_nothing_of_other_findings(tree):
    samples = read_for_model(tree("A/1.png normal/2.png"), ["A", "B"], True)
    assert targets(samples, ["A", "B"], True).tolist() == [[1, -1], [0, 0]]


def test_a_model_of_classes_refuses_findings(sheet):
    with pytest.raises(DataError, match="row 3: an image has one class"):
        read_for_model(sheet("A,B", "1,0", "1,1"), ["A", "B"], False)
    with pytest.raises(DataError, match=r"no class 'A\|B'"):
        read_for_model(sheet("label", "A", "A|B"), ["A", "B"], False)


def test_what_one_of_several_sets_does_not_name_is_unknown_there(sheet):
    first = sheet("label", "Edema|Mass", "Mass", name="first.csv")
    second = sheet("label", "mass", "No Finding", name="second.csv")
    samples = read_sets([first, second])
    assert [sample.site for sample in samples] == ["first.csv"] * 2 + ["second.csv"] * 2
    assert targets(samples, ["Edema", "Mass"], True).tolist() == [[1, 1], [0, 1], [-1, 1], [-1, 0]]


@pytest.fixture
def chests(scene):
    """120 patients with two images each. Findings go from common to too rare, and a fifth of B is unknown."""
    random = np.random.default_rng(0)
    samples = []
    for n in range(240):
        findings = {"A": random.random() < 0.4, "B": random.random() < 0.2, "C": n < 20, "D": n % 100 == 0}
        findings["B"] = None if n % 5 == 0 else findings["B"]
        samples.append(Sample(str(n), scene(n, 32), str(findings), group=str(n // 2), findings=findings))
    return samples


@pytest.mark.parametrize("seed", range(3))
def test_findings_are_split_by_patient_with_each_on_every_side(chests, notes, seed):
    result = prepare_training(chests, seed=seed, test_share=0.2, progress=notes)
    assert (result.classes, result.findings) == (("A", "B", "C"), True)
    assert "Left out as too rare" in notes.text
    assert "D (present in 3)" in notes.text
    sides = (result.train, result.validation, result.set_aside)
    assert sorted(np.concatenate(sides)) == list(range(240))
    assert sum(len(set(rows // 2)) for rows in sides) == 120
    for rows, share in zip(sides, (0.8 * 6 / 7, 0.8 / 7, 0.2), strict=True):
        assert len(rows) == pytest.approx(240 * share, abs=8)
        for head in result.targets[rows].T:
            assert {0, 1} <= set(head)


def test_ticks_without_zeros_cannot_be_learned(scene):
    samples = [Sample(str(n), scene(n, 32), "", findings={"A": n % 2 == 0 or None}) for n in range(12)]
    with pytest.raises(DataError, match=r"A \(absent in 0\).*a blank cell is unknown"):
        prepare_training(samples, seed=0)


ABC = ["Effusion", "Mass", "Nodule"]


@pytest.mark.parametrize(
    ("lines", "classes", "expected"),
    [
        (("label", '"Effusion, Mass"', '"Mass, Nodule"', "normal"), ABC, [[1, 1, 0], [0, 1, 1], [0, 0, 0]]),
        (("label", "Effusion Mass", "Nodule"), ABC, [[1, 1, 0], [0, 0, 1]]),
        (("label", "A|B", "Unknown", "A?|B", "-1"), ["A", "B"], [[1, 1], [-1, -1], [-1, 1], [-1, -1]]),
        (("label", "No Finding", "normal", "unknown"), ["A", "B"], [[0, 0], [0, 0], [-1, -1]]),
        (("Category,Effusion,Mass", "adult,1,0", "child,0,1"), ABC[:2], [[1, 0], [0, 1]]),
        (("No Finding,A,B", "1,,", ",1,", "1,,-1"), ["A", "B"], [[0, 0], [1, -1], [0, -1]]),
        (("label", "A", "No Finding", "A?"), ["No Finding", "A"], [[0, 1], [1, 0], [-1, -1]]),
    ],
)
def test_a_finding_is_absent_only_where_the_sheet_says_so(sheet, lines, classes, expected):
    assert targets(read_for_model(sheet(*lines), classes, True), classes, True).tolist() == expected


@pytest.mark.parametrize(
    ("lines", "labels"),
    [
        (('"3,0"', '"0,3"', "0", "3"), ["0|3", "0|3", "0", "3"]),
        (("[1]", '"[0, 1]"', '"[1, 2]"'), ["1", "0|1", "1|2"]),
        (('"Fracture, rib|Mass"', "No Finding"), ["Fracture, rib|Mass", "No Finding"]),
        (("ER+;Mass", "ER-", "No Finding"), ["ER+|Mass", "ER-", "No Finding"]),
    ],
)
def test_marks_inside_names_and_numbers_for_names(sheet, lines, labels):
    assert [sample.label for sample in read_labelled(sheet("label", *lines))] == labels


def test_what_may_be_several_findings_is_never_one_in_silence(sheet, notes):
    with pytest.raises(DataError, match=r"row 3: \[0, 1, 1\] does not say which findings"):
        read_labelled(sheet("target", '"[1, 0, 0]"', '"[0, 1, 1]"'))
    path = sheet("label", "Effusion/Mass", "Effusion", "No Finding")
    with pytest.raises(DataError, match="'Effusion/Mass' may name several findings"):
        read_for_model(path, ABC, True)
    read_labelled(path, progress=notes)
    assert "Read as one class each: 'Effusion/Mass'" in notes.text
    read_labelled(sheet("Category,Effusion,Mass", "adult,1,0", "child,0,1"), progress=notes)
    assert "are the findings, list them" in notes.text


def test_minus_one_is_unknown_in_a_single_chosen_column(sheet):
    samples = read_labelled(sheet("A,B", "1,1", "0,0", "-1,0", ",1"), DataSettings(label_column="A"))
    assert [sample.findings for sample in samples] == [{"A": True}, {"A": False}, {"A": None}, {"A": None}]
