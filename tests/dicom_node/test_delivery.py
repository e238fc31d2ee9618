import os
import stat

import pytest
from dicom_peers import eventually, files_in, groups, image, store
from pydicom import uid

from cel_edge import DeviceError, OutputError
from cel_edge.dicom_node.ledger import Ledger
from cel_edge.dicom_node.report import ReportWriter
from cel_edge.dicom_node.spool import Spool, open_spool
from cel_edge.inference.queue import PredictionQueue

KEY, RESULT_KEY = "a" * 32, "b" * 32


def raising(error):
    def fail(*arguments, **keywords):
        raise error

    return fail


def test_results_wait_for_an_archive_that_is_down_and_outlast_a_restart(node, archive, spool):
    archive.stop()
    with node() as first:
        assert store(first.port, image(1), image(2)) == [0, 0]
        eventually(lambda: len(first.rows) == 2 and first.notes.count_of("does not answer"))
    assert [path.name for path in files_in(spool)] == ["report.dcm"] * 2
    with node() as second:
        eventually(lambda: second.notes.count_of("does not answer"))
        archive.start()
        eventually(lambda: not files_in(spool))
    assert sorted(each.SOPInstanceUID for each in archive.objects) == sorted(r["report"] for r in first.rows)
    assert second.rows == []
    assert second.notes.count_of("2 results to deliver") == second.notes.count_of("answers again") == 1


def test_a_result_that_the_archive_refuses_is_kept_and_holds_up_no_other(node, archive, spool):
    archive.answer = lambda result: 0xA700 if result.InstanceNumber == 1 else 0xB000
    with node() as running:
        store(running.port, image(1))
        eventually(lambda: running.notes.count_of("status A700"))
        store(running.port, image(2))
        assert [each.InstanceNumber for each in archive.wait_for(1)] == [2]
        archive.answer = lambda result: 0
        eventually(lambda: not files_in(spool))
    assert [each.InstanceNumber for each in archive.objects] == [2, 1]


def test_a_damaged_result_holds_up_no_other_and_can_be_given_up(node, archive, spool):
    with open_spool(spool, 1 << 20) as made:
        made.add_results(RESULT_KEY, {"report.dcm": b"junk"})
    (damaged,) = files_in(spool)
    with node() as running:
        store(running.port, image())
        archive.wait_for(1)
        assert running.notes.count_of(f"{damaged} cannot be read") == 1
        damaged.unlink()
        eventually(lambda: not damaged.parent.exists())


def test_an_archive_that_takes_no_reports_is_named_as_such(node, archive, spool):
    archive.stop()
    archive.start([uid.SecondaryCaptureImageStorage])
    with node() as running:
        store(running.port, image())
        eventually(lambda: running.notes.count_of("takes no Comprehensive SR"))
    assert len(files_in(spool)) == 1


def test_a_full_spool_refuses_images_until_results_are_delivered(node, archive, spool):
    archive.stop()
    images = [image(number) for number in range(1, 9)]
    with node(spool_size=20e-6) as running:  # room for four files of one block
        statuses = store(running.port, *images)
        assert set(statuses) == {0, 0xA700}
        archive.start()
        for each, status in zip(images, statuses, strict=True):
            if status:
                eventually(lambda each=each: store(running.port, each) == [0])
        eventually(lambda: not files_in(spool))
    assert sorted(each.InstanceNumber for each in archive.objects) == list(range(1, 9))
    assert running.notes.count_of("has reached `spool_size=`")


@pytest.mark.parametrize(
    ("owner", "step"), [(Spool, "add_results"), (Ledger, "add"), (Spool, "remove_image")], ids=str
)
def test_a_stop_before_any_step_loses_nothing_and_doubles_no_report(
    node, archive, spool, monkeypatch, owner, step
):
    with monkeypatch.context() as patch, pytest.raises(SystemExit), node() as first:
        patch.setattr(owner, step, raising(SystemExit))
        archive.answer = lambda result: 0xA700
        assert store(first.port, image()) in ([0], [None])
        eventually(first.end.done)
    archive.answer = lambda result: 0
    with node() as second:
        eventually(lambda: second.rows and not files_in(spool))
    assert [each.SOPInstanceUID for each in archive.objects] == [second.rows[0]["report"]]


def test_a_failing_device_or_output_stops_the_node_and_is_not_laid_to_the_image(node, spool, monkeypatch):
    with open_spool(spool, 1 << 30) as made:
        image().save_as(spool.parent / "a.dcm", enforce_file_format=True)
        made.add_image(KEY, (spool.parent / "a.dcm").read_bytes(), RESULT_KEY)
    for _ in range(3):
        with pytest.raises(BrokenPipeError), node(send_to=None, on_row=raising(BrokenPipeError)) as running:
            eventually(running.end.done)
        with monkeypatch.context() as patch:
            patch.setattr(PredictionQueue, "answer", raising(DeviceError("gone")))
            with pytest.raises(DeviceError), node(send_to=None) as running:
                eventually(running.end.done)
    with node(send_to=None) as running:
        assert eventually(lambda: running.rows)[0]["status"] == "ok"


def test_an_unexpected_exception_is_one_images_error_and_its_text_stays_private(node, archive, monkeypatch):
    with node() as running:
        with monkeypatch.context() as patch:
            patch.setattr(PredictionQueue, "answer", raising(KeyError("Smith")))
            store(running.port, image(1))
            archive.wait_for(1)
        store(running.port, image(2))
        failed, answered = archive.wait_for(2)
    assert "an unexpected KeyError" in groups(failed)[0]["Comment"]
    assert groups(answered)[0]["Finding"] == "left"
    assert "Smith" not in str([running.rows, running.notes, str(failed)])


def test_an_image_that_can_get_no_report_is_set_aside_and_not_lost(node, spool, monkeypatch):
    with node() as running:
        monkeypatch.setattr(ReportWriter, "write", raising(ValueError))
        store(running.port, image())
        assert eventually(lambda: running.rows)[0]["status"] == "error"
    (kept,) = files_in(spool)
    assert kept.parent.name == "set-aside"
    assert image().PixelData in kept.read_bytes()


def test_the_spool_sweeps_cut_off_writes_and_leaves_other_folders_alone(spool, tmp_path):
    with open_spool(spool, 1 << 20):
        (spool / "images" / ".0123.partial").write_bytes(b"half")
        (spool / "results" / f".{KEY}.partial").mkdir()
        (spool / "results" / f".{KEY}.partial" / "report.dcm").write_bytes(b"half")
    with open_spool(spool, 1 << 20) as again:
        assert again.counts == (0, 0)
    assert not list(spool.glob("*/*"))

    before = tmp_path.stat().st_mode
    with pytest.raises(OutputError, match="holds other files"), open_spool(tmp_path, 1 << 20):
        pass
    assert (tmp_path.stat().st_mode, os.listdir(tmp_path)) == (before, ["spool"])  # noqa: PTH208


@pytest.mark.posix
def test_a_folder_that_was_made_for_the_spool_becomes_private(spool):
    spool.mkdir(mode=0o755)
    with open_spool(spool, 1 << 20):
        assert stat.S_IMODE(spool.stat().st_mode) == 0o700


def test_the_ledger_forgets_its_oldest_keys_first(tmp_path):
    ledger = Ledger(tmp_path / "done", most_keys=2)
    for key in ("01", "02", "02", "03"):
        ledger.add(key)
    assert [key in ledger for key in ("01", "02", "03")] == [False, True, True]
    ledger.close()
