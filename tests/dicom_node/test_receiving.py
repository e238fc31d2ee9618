import json
import socket

import pytest
from dicom_peers import HOST, NAME, PATIENT_ID, eventually, files_in, groups, image, store
from handmade import halves, write_handmade
from pydicom import uid
from pynetdicom import build_context

from cel_edge import Classifier, OutputError, SettingError
from cel_edge.dicom_node import receiver
from cel_edge.dicom_node.node import DicomNode


def test_an_image_gets_one_report_and_the_row_of_predict(node, archive, spool, handmade, tmp_path):
    image().save_as(tmp_path / "a.dcm", enforce_file_format=True)
    expected = Classifier.load(handmade).predict(tmp_path / "a.dcm").as_dict()
    with node() as running:
        assert store(running.port, image()) == [0]
        (report,) = archive.wait_for(1)
        eventually(lambda: not files_in(spool))
    added = {"path": None, "uid": "2.25.1001", "study": "2.25.1", "report": report.SOPInstanceUID}
    assert running.rows == [expected | added]
    assert groups(report)[0]["Finding"] == "left"
    left_behind = b"".join(path.read_bytes() for path in spool.rglob("*") if path.is_file())
    for secret in (NAME, PATIENT_ID, "ACC-1"):
        assert secret not in json.dumps([running.rows, running.notes], ensure_ascii=False)
        assert secret.encode("latin-1") not in left_behind
    assert b"2.25.1001" not in left_behind


def test_only_allowed_titles_may_call_and_only_by_the_nodes_title(node):
    with node(allow=["SCANNER", " PACS "]) as running:
        assert store(running.port, image(1), caller="STRANGER") is None
        assert store(running.port, image(1), caller="STRANGER") is None
        assert store(running.port, image(2), called="OTHER") is None
        assert store(running.port, image(3), caller="PACS") == [0]
        eventually(lambda: running.rows)
    assert [row["uid"] for row in running.rows] == ["2.25.1003"]
    assert running.notes.count_of("refused STRANGER at 127.0.0.1: calling ae title not recognised") == 1
    assert running.notes.count_of("called ae title") == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"host": "0.0.0.0"}, "`allow=`"),
        ({"host": "::"}, "`allow=`"),
        ({"host": "0.0.0.0", "allow": [" "]}, "AE title of 1 to 16"),
        ({"allow": "PACS"}, "a list"),
        ({"ae_title": "A" * 17}, "AE title of 1 to 16"),
        ({"send_to": "127.0.0.1:104"}, "AE@HOST:PORT"),
        ({"send_to": "PACS@127.0.0.1:70000"}, "AE@HOST:PORT"),
        ({"send_to": "CEL_EDGE@127.0.0.1:11112"}, "own AE title"),
        ({"send_to": "A@[::1]:104", "codes": {"middle": "SCT:1"}}, "it has left, right"),
        ({"send_to": "A@[::1]:104", "codes": {"left": "233604007"}}, "SCHEME:VALUE"),
        ({"heatmaps": True}, "`send_to=`"),
        ({"spool_size": float("nan")}, "gigabytes"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_opened(handmade, spool, settings, message):
    with pytest.raises(SettingError, match=message):
        DicomNode(Classifier.load(handmade), spool, **settings)
    assert not spool.exists()


def test_a_port_or_a_spool_that_is_in_use_is_refused(node):
    with socket.create_server((HOST, 0)) as taken, pytest.raises(SettingError, match="cannot listen"):
        node(port=taken.getsockname()[1]).__enter__()
    with node(), pytest.raises(OutputError, match="another run"):
        node().__enter__()


def test_nothing_is_answered_twice_even_after_a_restart(node, archive, spool):
    with node() as first:
        assert store(first.port, image(), image(), image()) == [0, 0, 0]
        (report,) = archive.wait_for(1)
        eventually(lambda: not files_in(spool))
    with node() as second:
        # The same instance UID in another study is another image.
        assert store(second.port, image(), report, image(StudyInstanceUID="2.25.9")) == [0, 0, 0]
        archive.wait_for(2)
        eventually(lambda: not files_in(spool))
    assert [row["study"] for row in first.rows + second.rows] == ["2.25.1", "2.25.9"]
    assert len({each.SOPInstanceUID for each in archive.objects}) == len(archive.objects) == 2


def test_another_model_gives_another_report(node, archive, spool, tmp_path):
    for model in ({}, {"model": write_handmade(tmp_path / "other", classes=("a", "b"))}):
        with node(**model) as running:
            store(running.port, image())
            eventually(lambda: running.rows and not files_in(spool))
    old, new = archive.objects
    for keyword in ("SOPInstanceUID", "SeriesInstanceUID", "DeviceUID"):
        assert old[keyword].value != new[keyword].value


def test_an_image_that_got_only_a_row_gets_its_report_once_there_is_an_archive(node, archive, spool):
    with node(send_to=None) as running:
        store(running.port, image(), image())
        eventually(lambda: running.rows and not files_in(spool))
    assert [(row["label"], row["report"]) for row in running.rows] == [("left", None)]
    with node() as running:
        store(running.port, image())
        assert groups(archive.wait_for(1)[0])[0]["Finding"] == "left"


def test_a_damaged_image_is_reported_once_and_a_sound_copy_is_still_answered(node, archive, spool):
    damaged = image()
    damaged.PixelData = damaged.PixelData[:100]
    with node() as running:
        for each in (damaged, damaged, image(), damaged):
            assert store(running.port, each) == [0]
            eventually(lambda: not files_in(spool))
    assert [row["status"] for row in running.rows] == ["error", "ok"]
    assert [groups(each)[0]["Status of the result"] for each in archive.objects] == ["error", "ok"]
    assert archive.objects[0].SOPInstanceUID != archive.objects[1].SOPInstanceUID
    assert running.rows[0]["uid"] == "2.25.1001"
    assert spool.name not in str(archive.objects[0]) + str(running.rows)


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_other_objects_are_dropped_and_images_that_cannot_be_filed_are_refused(node, spool):
    others = [
        image(1, SOPClassUID=uid.SegmentationStorage),
        image(2, SOPClassUID=uid.GrayscaleSoftcopyPresentationStateStorage),
        image(3, Manufacturer="cel-edge"),
        image(4, StudyInstanceUID=None),
        image(5, SeriesInstanceUID="../Smith"),
    ]
    with node() as running:
        assert store(running.port, *others, image(6)) == [0, 0, 0, 0xA900, 0xA900, 0]
        eventually(lambda: running.rows and not files_in(spool))
    assert [row["uid"] for row in running.rows] == ["2.25.1006"]
    assert running.notes.count_of("StudyInstanceUID is missing") == 1
    assert not running.notes.count_of("Smith")


def test_an_object_over_the_limit_ends_its_association_and_no_other(node, monkeypatch):
    monkeypatch.setattr(receiver, "MAX_BYTES", 1 << 20)
    with node() as running:
        assert store(running.port, image(1, halves(255, 0, 2048))) == [None]
        # The limit is on each object, and not on an association's sum.
        assert store(running.port, *(image(n, halves(255, 0, 800)) for n in (2, 3))) == [0, 0]
        eventually(lambda: len(running.rows) == 2)
    assert running.notes.count_of("over the limit of 1 MiB") == 1


def test_a_silent_or_garbled_connection_holds_up_no_sender(node):
    with node() as running, socket.create_connection((HOST, running.port)) as garbled:
        garbled.sendall(b"GET / HTTP/1.1\r\n\r\n")
        with socket.create_connection((HOST, running.port)) as silent:
            silent.sendall(b"\x01\x00\x00\x00\x01\x00")  # a request's header, and none of its body
            assert store(running.port, image()) == [0]


@pytest.mark.parametrize(
    ("offers", "first"),
    [
        ([[uid.JPEGBaseline8Bit, uid.ImplicitVRLittleEndian]], uid.JPEGBaseline8Bit),
        ([[uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit]], uid.ExplicitVRLittleEndian),
        ([[uid.ImplicitVRLittleEndian], [uid.RLELossless, uid.ImplicitVRLittleEndian]], uid.RLELossless),
        ([[uid.MPEG2MPML, uid.ImplicitVRLittleEndian]], uid.ImplicitVRLittleEndian),
        ([[uid.MPEG2MPML]], uid.MPEG2MPML),
    ],
)
def test_the_senders_first_readable_syntax_is_chosen(offers, first):
    (context,) = receiver.choose_contexts(build_context(uid.CTImageStorage, offer) for offer in offers)
    assert context.transfer_syntax[0] == first
