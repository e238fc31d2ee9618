import csv
import io
import json
import os
import signal
import subprocess
import sys
import time

import cv2
import pytest
from handmade import halves, write_handmade

from cel_edge import Classifier
from cel_edge.inference import request
from cel_edge.predict_files import predict_files

COMMAND = [sys.executable, "-m", "cel_edge", "predict"]


def png(left, right):
    return cv2.imencode(".png", halves(left, right))[1].tobytes()


@pytest.fixture
def scans(tmp_path):
    folder = tmp_path / "scans"
    folder.mkdir()
    for index in range(12):
        (folder / f"{index:02}.png").write_bytes(png(20 * index, 110) if index != 3 else b"")
    return folder


def test_jsonl_has_the_documented_fields_and_a_bad_file_does_not_stop_the_rest(handmade, scans, run):
    (scans / "notes.txt").write_text("no image")
    result = run("predict", handmade, scans, "--format", "jsonl")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.exit_code == 1
    assert "12 images: 11 ok, 1 error" in result.stderr
    assert [row["path"] for row in rows] == [str(scans / f"{index:02}.png") for index in range(12)]
    fields = "path status label confidence primary_margin members_run probabilities error model distance"
    assert " ".join(rows[0]) == fields
    assert (rows[0]["label"], rows[-1]["label"], rows[3]["label"]) == ("right", "left", None)
    assert "empty" in rows[3]["error"]


def test_csv_is_chosen_by_the_extension_and_holds_the_same_figures(handmade, scans, tmp_path, run):
    run("predict", handmade, scans, "-o", tmp_path / "out.CSV")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "out.CSV").read_text())))
    expected = Classifier.load(handmade).predict(scans / "00.png")
    assert float(rows[0]["p(right)"]) == pytest.approx(expected.probabilities["right"])
    assert (len(rows), rows[3]["status"], rows[3]["p(left)"]) == (12, "error", "")


def test_paths_come_from_standard_input(handmade, scans, run):
    result = run("predict", handmade, "-", input=f"{scans / '11.png'}\r\n\n{scans / '00.png'}\n")
    assert [line.split()[1] for line in result.stdout.splitlines()] == ["label", "left", "right"]


def test_no_images_is_status_2_and_touches_no_output(handmade, tmp_path, run):
    (tmp_path / "empty").mkdir()
    (tmp_path / "out").write_text("mine")
    result = run("predict", handmade, tmp_path / "empty", "-o", tmp_path / "out", "--overwrite")
    assert (result.exit_code, (tmp_path / "out").read_text()) == (2, "mine")


@pytest.mark.posix
def test_names_stay_text(tmp_path, run, monkeypatch):
    model = write_handmade(tmp_path / "model", classes=("=1+1", "\x1b[31m[red]"))
    names = ["@SUM(1).png", "a\x1b[2J\n\u202e.png", os.fsdecode(b"\xff.png"), "耳.png"]
    monkeypatch.chdir(tmp_path)
    for name in names:
        (tmp_path / name).write_bytes(png(250, 0))
    outputs = {
        kind: run("predict", model, *names, "--format", kind).stdout for kind in ("table", "csv", "jsonl")
    }
    for text in (*outputs.values(), run("inspect", model).stdout):
        assert not set(text) & set("\x1b\u202e")
    assert len(outputs["table"].splitlines()) == 5
    assert [json.loads(line)["path"] for line in outputs["jsonl"].splitlines()] == names
    rows = list(csv.reader(io.StringIO(outputs["csv"])))
    assert (rows[1][0], rows[1][2], rows[4][0]) == ("'@SUM(1).png", "'=1+1", "耳.png")


@pytest.mark.parametrize("options", [[], ["--resume"]])
def test_someone_elses_file_is_not_touched(handmade, scans, tmp_path, run, options):
    (tmp_path / "out").write_text("mine")
    assert run("predict", handmade, scans, "-o", tmp_path / "out", *options).exit_code == 2
    assert (tmp_path / "out").read_text() == "mine"


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("scans", "is a folder"),
        (".", "is a folder"),
        ("scans/00.png/out", "cannot be written"),
        pytest.param("/dev/full", "cannot be written", marks=pytest.mark.posix),
        ("rows.json", "name a .csv file, or a .jsonl"),
        ("rows.PDF", "not written as .pdf"),
        ("rows.xlsx", "workbooks are not written"),
    ],
)
def test_an_unwritable_output_fails_before_the_work(
    handmade, scans, tmp_path, run, monkeypatch, output, message
):
    monkeypatch.setattr(request, "frames", lambda *_, **__: pytest.fail("an image was read"))
    monkeypatch.chdir(tmp_path)
    result = run("predict", handmade, scans, "-o", output)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.posix
def test_a_full_disk_leaves_whole_rows_that_are_resumed(handmade, scans, tmp_path, run):
    resource, output = pytest.importorskip("resource"), tmp_path / "out.jsonl"
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        assert run("predict", handmade, scans, "-o", output).exit_code == 2
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert 0 < len([json.loads(line) for line in output.read_bytes().splitlines()]) < 12
    run("predict", handmade, scans, "-o", output, "--resume")
    paths = [json.loads(line)["path"] for line in output.read_bytes().splitlines()]
    assert paths == sorted(map(str, scans.iterdir()))


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_resume_from_any_point_loses_doubles_and_recomputes_no_row(
    handmade, scans, tmp_path, monkeypatch, name
):
    loaded, output, journal = (
        Classifier.load(handmade, threads=1),
        tmp_path / name,
        tmp_path / f".{name}.resume",
    )
    monkeypatch.setattr(loaded.members, "batch", 1)  # a batch's size can move the last digits
    counts = predict_files(loaded, [scans], output)
    whole, records = output.read_bytes(), journal.read_bytes()
    read, real = [], request.frames
    monkeypatch.setattr(request, "frames", lambda path, **options: read.append(path) or real(path, **options))
    for cut in [*range(0, len(whole), 53), whole.index(b"\n") + 1, len(whole) - 1, len(whole)]:
        done = max(0, whole[:cut].count(b"\n") - name.endswith("csv"))
        for ahead in (0, 5, 17):  # how much of the next row's record had been written
            output.write_bytes(whole[:cut])
            journal.write_bytes(records[: 32 + 17 * done + ahead])
            read.clear()
            assert predict_files(loaded, [scans], output, resume=True) == counts
            assert (output.read_bytes(), len(read)) == (whole, 12 - done)


@pytest.mark.parametrize(
    "change", ["--full", "--format=table", "--crop=square", "--per=file", "model", "edit", "add", "remove"]
)
def test_resume_refuses_a_changed_run(handmade, scans, tmp_path, run, change):
    output = tmp_path / "out.csv"
    run("predict", handmade, scans, "-o", output)
    before = output.read_bytes()
    if change == "model":
        handmade = write_handmade(tmp_path / "other", weights=(0.7, 0.3))
    elif change == "remove":
        (scans / "11.png").unlink()
    elif change in ("edit", "add"):
        (scans / ("03.png" if change == "edit" else "03b.png")).write_bytes(png(1, 2))
    options = [change] if change.startswith("--") else []
    result = run("predict", handmade, scans, "-o", output, "--resume", *options)
    assert (result.exit_code, output.read_bytes()) == (2, before)
    assert "have changed" in result.stderr


@pytest.mark.posix
@pytest.mark.parametrize(("how", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_a_killed_process_is_resumed(handmade, scans, tmp_path, run, how, status):
    listing, output = f"{scans / '00.png'}\n{scans / '11.png'}\n" * 300, tmp_path / "out.jsonl"
    process = subprocess.Popen(
        [*COMMAND, handmade, "-", "-o", output, "--threads", "2"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    process.stdin.write(listing[: len(listing) * 2 // 3])  # the rest never comes, so the run cannot finish
    process.stdin.flush()
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline and not (output.exists() and output.stat().st_size):
        time.sleep(0.001)
    process.send_signal(getattr(signal, how))
    assert process.wait(120) == status
    assert "Traceback" not in process.communicate()[1]
    assert run("predict", handmade, "-", "-o", output, "--resume", input=listing).exit_code == 0
    assert [json.loads(line)["label"] for line in output.read_text().splitlines()] == ["right", "left"] * 300


def test_a_reader_that_leaves_ends_the_run_quietly(handmade, scans):
    words = [*COMMAND, handmade, *["scans"] * 300]
    process = subprocess.Popen(words, cwd=scans.parent, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize("target", ["scans/00.png", "handmade/manifest.json", "handmade/primary.onnx"])
def test_overwrite_replaces_no_image_and_no_model(handmade, scans, tmp_path, run, target):
    before = (tmp_path / target).read_bytes()
    assert run("predict", handmade, scans, "-o", tmp_path / target, "--overwrite").exit_code == 2
    assert (tmp_path / target).read_bytes() == before


def test_a_mistyped_input_replaces_no_results_but_is_a_row_among_others(handmade, scans, tmp_path, run):
    (tmp_path / "out").write_text("mine")
    result = run("predict", handmade, "scnas", "-o", tmp_path / "out", "--overwrite")
    assert (result.exit_code, (tmp_path / "out").read_text()) == (2, "mine")
    assert "scnas does not exist" in result.stderr
    rows = run("predict", handmade, "scnas", scans / "00.png").stdout.splitlines()
    assert [row.split()[0] for row in rows] == ["status", "error", "ok"]


@pytest.mark.parametrize("name", ["out.csv", "out.txt"])
def test_resume_keeps_a_line_that_the_user_added(handmade, scans, tmp_path, run, name):
    output = tmp_path / name
    run("predict", handmade, scans, "-o", output)
    output.write_bytes(output.read_bytes() + b"checked on Monday\n")
    assert "edited" in run("predict", handmade, scans, "-o", output, "--resume").stderr
    assert output.read_text().endswith("Monday\n")


def test_a_second_run_on_the_same_file_is_refused(handmade, scans, tmp_path, run):
    output, second = tmp_path / "out.csv", []

    def inputs():
        yield scans / "00.png"
        second.append(run("predict", handmade, scans, "-o", output, "--overwrite"))
        yield scans / "01.png"

    predict_files(Classifier.load(handmade, threads=1), inputs(), output)
    assert "another run" in second[0].stderr
    assert len(output.read_text().splitlines()) == 3


def test_standard_input_may_have_a_byte_order_mark_but_not_be_an_image(handmade, scans, run):
    assert run("predict", handmade, "-", input=f"\ufeff{scans / '00.png'}\n").exit_code == 0
    assert "list of paths" in run("predict", handmade, "-", input=png(1, 2)).stderr
