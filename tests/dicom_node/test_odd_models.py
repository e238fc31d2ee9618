"""Models and images that are unusual, but must not stop the node or spoil a report."""

import io

import pytest
from dicom_peers import eventually, files_in, groups, image, store
from handmade import write_handmade

from cel_edge import Classifier, ModelError
from cel_edge.dicom_node.origin import read_origin
from cel_edge.inference.queue import PredictionQueue


def not_finite(*arguments, **keywords):
    raise ModelError("primary.onnx: gives values that are not finite, so it cannot be used")


@pytest.mark.parametrize("self_test", [True, False])
def test_an_image_on_which_the_model_fails_holds_up_no_other(node, archive, tmp_path, monkeypatch, self_test):
    with node(model=write_handmade(tmp_path / "odd", test=self_test)) as running:
        with monkeypatch.context() as patch:
            patch.setattr(PredictionQueue, "answer", not_finite)
            store(running.port, image(1))
            archive.wait_for(1)
        store(running.port, image(2))
        failed, answered = archive.wait_for(2)
    assert groups(failed)[0]["Status of the result"] == "error"
    assert groups(answered)[0]["Finding"] == "left"
    assert running.notes.count_of("has no self-test") == (0 if self_test else 1)


def test_a_model_that_also_fails_its_self_test_stops_the_node(node, spool, monkeypatch):
    def fail_after_the_start():
        with node(send_to=None) as running:
            monkeypatch.setattr(PredictionQueue, "answer", not_finite)
            monkeypatch.setattr(Classifier, "self_test", not_finite)
            store(running.port, image())
            eventually(running.end.done)

    with pytest.raises(ModelError):
        fail_after_the_start()
    assert [path.parent.name for path in files_in(spool)] == ["images"]


@pytest.mark.parametrize(("given", "kept"), [(b"2147483647  ", 2**31 - 1), (b"202401021015", 1)])
def test_an_instance_number_that_dicom_forbids_is_not_copied(given, kept):
    file = io.BytesIO()
    image(InstanceNumber="+00000000007").save_as(file, enforce_file_format=True)
    assert read_origin(file.getvalue().replace(b"+00000000007", given)).number == kept
