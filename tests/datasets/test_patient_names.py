import pytest

from cel_edge.datasets import DataSettings, Sample, prepare_training, read_labelled
from cel_edge.datasets.patient_names import with_inferred_patients
from cel_edge.errors import DataError


def inferred(names, notes):
    samples = []
    for name in names:
        split = next((split for split in ("train", "val", "test") if name.startswith(split)), None)
        samples.append(Sample(name, name, name.split("/")[1 if split else 0], split))
    return [sample.group for sample in with_inferred_patients(samples, notes)]


def parts(groups):
    return [groups.index(group) for group in groups]


def two_classes(template, patients=9):
    """Names for two images of each patient, who is number `p` of all and `q` of the class."""
    return [
        f"{label}/" + template.format(p=start + q, q=q, i=i, n=2 * (start + q) + i, c=start // 20, side=side)
        for label, start in (("a", 0), ("b", 20))
        for q in range(patients)
        for i, side in enumerate(("left", "right"))
    ]


@pytest.mark.parametrize(
    "template",
    [
        "person{p}_bacteria_{n}.jpeg",
        "Patient-{p:02}-{side}.png",
        "patient{p}img{i}.png",
        "patient-0ring{p:03}_{i}.png",
        "patient-0right{p:03}_{i}.png",
        "patient_{c}_{q}_{i}.png",
        "scan_subject_id_{p}_{n}.png",
        "subject 01-{p:03}_{side}.png",
        "sub-{p:02}/ses-{i}/t1.png",
        "case{p}_{n}.png",
        "patient{p:05}/study{i}/view1_frontal.jpg",
        "IM-{p:04}-000{i}.jpeg",
        "NORMAL2-IM-{p:04}-0001-000{i}.jpeg",
        "{p:08}_00{i}.png",
        "CNV-10160{p}-{i}.jpeg",
        "{p}_{side}.jpeg",
        "clip{p}_frame{i}.png",
        "P{p}/{n}.png",
        "{p}/IM-0001-000{i}.dcm",
        "batch{c}/{p:04}/{n}",
    ],
)
def test_paths_that_plainly_give_patients(notes, template):
    assert parts(inferred(two_classes(template), notes)) == [n - n % 2 for n in range(36)]
    assert "36 of 36 images name 18 patients" in notes.text


@pytest.mark.parametrize(
    "template",
    [
        "{n}.png",
        "image_{n:04}.jpg",
        "case_{q}{i}.png",
        "{c}_{n:03}.png",
        "{c}_{q}{i}.png",
        "{q}{i}_{c}.png",
        "type{i}_{q}.png",
        "run{q}_{n:04}.png",
        "IMG_2024010{q}_000{i}.jpg",
        "pattern{p}x{i}.png",
        "pt{c}_{n}.png",
        "batch_{p}/{n}.png",
        "2024-03-0{q}/{n}.png",
        "{side}/{n}.png",
    ],
)
def test_running_numbers_prefixes_and_batches_are_not_patients(notes, template):
    assert set(inferred(two_classes(template), notes)) == {None}
    assert "kept together" not in notes.text


def test_folders_without_numbers_count_only_if_there_are_many(notes):
    def names(folders):
        return [f"{label}/{label}{folder}/{n}.png" for label in "ab" for folder in folders for n in (1, 2)]

    assert set(inferred(names("klm"), notes)) == {None}
    assert "If each is a patient, give `group=`" in notes.text
    assert len(set(inferred(names("klmnopqr"), notes))) == 16


def test_the_folder_that_holds_the_whole_set_is_no_patient(notes):
    samples = [Sample(f"/data/subjects/patient1/{n}.png", "", "ab"[n % 2]) for n in range(9)]
    assert {sample.group for sample in with_inferred_patients(samples, notes)} == {None}


def test_classes_may_be_named_in_different_ways(notes):
    names = two_classes("IM-{p:04}-000{i}.jpeg")[:18] + two_classes("person{p}_virus_{n}.jpeg")[18:]
    assert parts(inferred(names, notes)) == [n - n % 2 for n in range(36)]


@pytest.mark.parametrize(
    ("held_out", "expected"),
    [
        (["patient2_right.png"], [1]),
        (["patient2_virus.png"], [4]),
        (["patient2_left.png"], [4]),
        (["patient1_7.png", "patient2_8.png"], [4, 5]),
        (["patient1_7.png", "patient3_8.png"], [0, 2]),
    ],
    ids=["a leak", "another series", "the same path", "counted afresh", "drawn by image"],
)
def test_a_number_in_two_splits(notes, held_out, expected):
    names = [f"train/a/patient{n}_left.png" for n in (1, 2, 3, 4)] + [f"test/a/{name}" for name in held_out]
    assert parts(inferred(names, notes)) == [0, 1, 2, 3, *expected]


def test_a_guess_never_makes_a_set_unsplittable(tmp_path, scene, saved, notes):
    names = [f"a/patient{n // 2}_{n}.png" for n in range(14)] + [f"b/patient9_{n}.png" for n in range(7)]
    for number, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        saved(name, scene(number, 64))
    result = prepare_training(read_labelled(tmp_path), seed=0, progress=notes)
    held = [result.survey.samples[row] for row in result.validation]
    assert [sample.label for sample in held] == ["a", "a", "b"]
    assert held[0].group == held[1].group is not None
    assert "Too few patients of their own were found for b" in notes.text
    with pytest.raises(DataError, match="'b' is too small to split"):
        prepare_training(read_labelled(tmp_path, DataSettings(group=r"patient\d+")), seed=0)


@pytest.mark.parametrize(
    ("heading", "settings"), [("MRN", {}), ("Fall", {"group_column": "fall"})], ids=["usual", "named"]
)
def test_a_sheet_beside_class_folders_gives_patients_and_columns(tree, notes, heading, settings):
    root = tree("a/x.png a/y.png b/z.png b/w.png LICENSE.txt")
    (root / "about.csv").write_text(
        f"image,{heading},view\nx,7,AP\ny.png,8,PA\nb/z.png,007,AP\nq,9,AP", "utf-8"
    )
    samples = read_labelled(root, DataSettings(**settings), notes)
    assert [(s.name, s.label, s.group, s.columns.get("view")) for s in samples] == [
        ("a/x.png", "a", "7", "AP"),
        ("a/y.png", "a", "8", "PA"),
        ("b/w.png", "b", None, None),
        ("b/z.png", "b", "7", "AP"),
    ]
    assert f"the column '{heading}' of about.csv, which names 2" in notes.text
    assert "No patient is given for 1 image" in notes.text


def test_a_sheet_about_something_else_does_not_stop_the_folders(tree, notes):
    root = tree("a/x.png b/z.png")
    (root / "classes.csv").write_text("class,meaning\na,well", "utf-8")
    (root / "trial.csv").write_text("file,Group\nx.png,placebo\nz.png,drug", "utf-8")
    assert [sample.group for sample in read_labelled(root, progress=notes)] == [None, None]
    with pytest.raises(DataError, match="no sheet that names its images and has a column 'MRN'"):
        read_labelled(root, DataSettings(group_column="MRN"))
