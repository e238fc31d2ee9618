from pathlib import Path

import pytest

from cel_edge.datasets import DataSettings, read_labelled
from cel_edge.errors import DataError

CLEAN = "path,label,group,split\nx/a.png,1,7,train\nx/b.png,no,7,train\nx/c.png,1,p,test\n"
READ = [("x/a.png", "1", "7", "train"), ("x/b.png", "no", "7", "train"), ("x/c.png", "1", "p", "test")]


@pytest.fixture
def read(tree, notes):
    root = tree("x/a.png x/b.png x/c.png")

    def run(text, **options):
        (root / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        samples = read_labelled(root / "labels.csv", DataSettings(**options), notes)
        assert all(sample.source == str(root / sample.name) for sample in samples)
        return [(s.name, s.label, s.group, s.split) for s in samples]

    return run


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", "\n,,,\n", ",,\n")),
        "\ufeff" + CLEAN,
        "Labels, by ward, May, 2024, final\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "\n".join('"' + line.replace(",", '";"') + '"' for line in CLEAN.split()),
        CLEAN + CLEAN,
        "```\n" + CLEAN + "```",
        CLEAN + "Total,3",
        CLEAN.replace("a.png,1,7", 'a.png,1,"0,007"'),
        CLEAN.replace("x/", ".\\x\\"),
        CLEAN.replace("a.png,1,7", "a.png,1.0,007"),
        CLEAN.replace("p,test", "P,TEST"),
        CLEAN.replace("path,label,group,split", "File Name,Diagnosis,Patient_ID,SET"),
        *(CLEAN.replace("group", name) for name in ("MRN", "Patient Number", "patient_no", "Subject #")),
        CLEAN.replace("\nx", "\nz,x").replace("path", "image,path"),
        "split,group,label,path\ntest,p,1,x/c.png\ntrain,7,no,x/b.png\ntrain,7,1,x/a.png",
    ],
)
def test_forms_of_one_table(read, text):
    assert read(text) == READ


def test_options_name_columns(read):
    text = CLEAN.replace("path,label,group,split", "Bild,Befund,Fall,Teil")
    assert (
        read(text, path_column="bild", label_column="Befund", group_column="Fall", split_column="Teil")
        == READ
    )


@pytest.mark.parametrize(("typed", "stored"), [("\u00e9", "e\u0301"), ("e\u0301", "\u00e9")])
def test_accents_in_paths_match_in_either_form(tree, typed, stored):
    root = tree(f"{stored}.png")
    (root / "labels.csv").write_text(f"path,label\n{typed}.png,a", encoding="utf-8")
    [sample] = read_labelled(root / "labels.csv")
    assert (root / f"{stored}.png").samefile(sample.source)


def test_only_a_path_makes_a_row_of_totals(read):
    assert read("label,path\nTotal,x/a.png") == [("x/a.png", "Total", None, None)]


def test_labels_take_the_usual_spelling_and_blank_groups_stand_alone(read, notes):
    rows = read("path,label,group\nx/a.png,NONE,\nx/b.png,None,n/a\nx/c.png,None,0")
    assert [row[1:] for row in rows] == [("None", None, None), ("None", None, None), ("None", "0", None)]
    assert "No patient is given for 2 images" in notes.text


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            "Title\n\npath,label\nx/a.png,\nx/b.png,#N/A\nx/c.png",
            {},
            "row 4: no label in .label.; row 5.*row 6",
        ),
        ("path,label\nx/a.png,a\n./x/a.png,b", {}, "row 3: x/a.png is 'b' here but 'a' in row 2"),
        ("path,label\n,a", {}, "row 2: no path"),
        ("path,label\nx/a.png,otitis, acute", {}, "row 2: more cells than the header"),
        ("path,label,\nx/a.png,otitis, acute", {}, "row 2: more cells than the header"),
        ('path,label,note\nx/a.png,a,"big\nx/b.png,b,', {}, "row 2 is not valid CSV"),
        (CLEAN.replace("test", "tset"), {}, "row 4: the split 'tset'"),
        (CLEAN.replace("7", "1.23E+11"), {}, "row 2: a spreadsheet has rounded the group"),
        (CLEAN.replace("test", ""), {}, "row 4: the split ''"),
        (CLEAN.replace("label", "seen"), {}, "no column .label..*seen.*`label_column=`"),
        (CLEAN, {"group_column": "mrn"}, "no column 'mrn'"),
        ("path,class,diagnosis\nx/a.png,a,b", {}, "'class' and 'diagnosis' could each be the label"),
        (
            "path,label,Group,Patient ID\nx/a.png,a,placebo,1\nx/b.png,b,placebo,2",
            {},
            "'Group' and 'Patient ID' could each be the patient; choose with `group_column=`",
        ),
        (CLEAN.encode("utf-16-le"), {}, "not UTF-8"),
        ("path,label\nx/a.png,é".encode("cp1252"), {}, "not UTF-8"),
        ("x/a.png,a\nx/b.png,b", {}, "no column 'path'"),
        ("path,label\nz,b", {}, "none of its images exists"),
        ("path,label\n", {}, "no rows"),
        ("", {}, "no header"),
        (CLEAN.encode("utf-16"), {}, "not UTF-8"),
    ],
)
def test_faults_are_named(read, text, options, message):
    with pytest.raises(DataError, match=message):
        read(text, **options)


def test_two_numbers_for_each_patient_are_no_conflict(read):
    rows = read("path,label,MRN,patient id\nx/a.png,a,11,p\nx/b.png,a,11,p\nx/c.png,a,12,q")
    assert [row[2] for row in rows] == ["11", "11", "12"]


def test_other_cells_are_kept_by_heading(tree):
    root = tree("a.png")
    (root / "s.csv").write_text("Age,file,class,split\n61,a.png,x,test", "utf-8")
    assert read_labelled(root / "s.csv")[0].columns == {"Age": "61", "split": "test"}


def names_read(root, *names):
    (root / "s.csv").write_text("\n".join(["image,label", *(f"{name},x" for name in names)]), "utf-8")
    samples = read_labelled(root / "s.csv")
    assert all(Path(sample.source) == root / sample.name for sample in samples)
    return [sample.name for sample in samples]


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ("images/a.png", "a.png"),
        ("part1/images/a.png", "a"),
        ("a.JPG a/b.png", "a"),
        ("1.2.840.7.dcm 1.2.840.dcm", "1.2.840.7"),
        ("images/a.jpg", "a.png"),
        ("images/a.png images/a.jpg", "a.png"),
        ("images/0017.png", "17"),
        ("images/17.png images/017.png", "17"),
        ("a.png masks/a.png", "a"),
        ("train/a.png valid/a.png", "set/train/a.png"),
        ("images/a.png masks/a.png", "D:\\study\\images\\a.png"),
        ("images/x/a.png images/y/a.png", "X/A.PNG"),
    ],
)
def test_a_name_finds_its_file(tree, files, name):
    assert names_read(tree(files), name) == files.split()[:1]


@pytest.mark.parametrize("files", ["images/a.png masks/a.png", "a.png a.jpg"])
def test_a_name_that_fits_two_files_is_refused(tree, files):
    with pytest.raises(DataError, match=f"'a' could be {' or '.join(sorted(files.split()))}"):
        names_read(tree(files), "a")


def test_a_missing_file_is_not_replaced_by_a_namesake(tree):
    root = tree("a.png b.png c.png e.png f.png masks/d.png sick/1.png")
    names = ["a.png", "b.png", "c.png", "d.png", "e.jpg", "f.png", "well/1.png"]
    assert names_read(root, *names) == names
    assert names_read(root, "a", "well/1") == ["a.png", "well/1"]


def test_images_outside_the_sheets_folder_need_no_extension(tree):
    root = tree("images/a.png labels/")
    assert names_read(root / "labels", "../images/a") == ["../images/a.png"]


def test_a_workbook_reads_as_its_csv_does(tree):
    openpyxl = pytest.importorskip("openpyxl")
    root = tree("x/a.png x/b.png x/c.png")
    book = openpyxl.Workbook()
    book.active.append(["About these labels"])
    sheet = book.create_sheet("Labels")
    for row in (
        [],
        [None, "path", "label", "group", "split"],
        [None, "x/a.png", 1, 7, "train"],
        [None, "x/b.png", "no", None, "train"],
        [None, "x/c.png", 1.0, "p", "test"],
    ):
        sheet.append(row)
    sheet.merge_cells("D3:D4")
    book.save(root / "labels.xlsx")
    assert [(s.name, s.label, s.group, s.split) for s in read_labelled(root / "labels.xlsx")] == READ

    book.copy_worksheet(sheet).title = "Older"
    book.save(root / "labels.xlsx")
    with pytest.raises(DataError, match="the worksheets 'Labels' and 'Older' could each"):
        read_labelled(root / "labels.xlsx")

    book["Older"].sheet_state = "hidden"
    sheet["C5"] = None
    book.save(root / "labels.xlsx")
    with pytest.raises(DataError, match="row 5: no label"):
        read_labelled(root / "labels.xlsx")
