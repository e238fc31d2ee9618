import subprocess
import sys
import tempfile

import msgspec
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from samples import GROUP, write_set

from cel_edge import Classifier, DeviceError, find_images
from cel_edge.inference.members import Members
from cel_edge.inference.providers import REFERENCE
from cel_edge.inference.self_test import all_logits, run_self_test, synthetic_pictures
from cel_edge.model import read_model, write_model
from cel_edge.quantizing import conversion, quantize


@pytest.fixture(scope="module")
def made(trained, other_set, tmp_path_factory):
    folder = tmp_path_factory.mktemp("int8") / "model"
    return folder, quantize(trained, other_set, folder, group=GROUP, threads=1)


def predictions(model, images, **options):
    return list(Classifier.load(model, threads=1, keep_unfamiliar=True).predict_many(images, **options))


def test_it_answers_like_the_original_on_new_images(trained, made, tmp_path):
    images = find_images([write_set(tmp_path, 30, seed=7)])
    old, new = (predictions(model, images, heatmap=True) for model in (trained, made[0]))
    pairs = list(zip(old, new, strict=True))
    assert sum(a.label != b.label for a, b in pairs) <= 2
    assert 0 < np.mean([abs(a.confidence - b.confidence) for a, b in pairs]) < 0.02
    assert np.median([np.corrcoef(a.heatmap.ravel(), b.heatmap.ravel())[0, 1] for a, b in pairs]) > 0.98
    assert sum(result.status == "unfamiliar" for result in new) <= 4
    foreign = synthetic_pictures(28, grey=True)
    assert {result.status for result in predictions(made[0], foreign)} == {"unfamiliar"}


def test_the_files_are_small_and_portable(trained, made):
    old, new = read_model(trained), read_model(made[0])
    assert new.cascade == old.cascade
    assert made[1].judgement.int8.size < made[1].judgement.original.size
    assert (trained / "README.md").read_text("utf-8") in (made[0] / "README.md").read_text("utf-8")
    for member in new.manifest.members:
        graph = onnx.load_from_string(new.files[member.file])
        onnx.checker.check_model(graph, full_check=True)
        assert (graph.ir_version, [(o.domain, o.version) for o in graph.opset_import]) == (8, [("", 18)])
        assert "QuantizeLinear" in {node.op_type for node in graph.graph.node}
        assert f"{tempfile.gettempdir()}/".encode() not in new.files[member.file]


def test_the_self_test_passes_here_and_fails_where_large_products_are_cut_off(made):
    model = read_model(made[0])
    Classifier(model, device="cpu").self_test()
    with np.load(made[0] / model.manifest.self_test.file) as stored:
        assert np.array_equal(stored["logits"], all_logits(Members(model, REFERENCE, 1), stored["pictures"]))
    graph = onnx.load_from_string(model.files["primary.onnx"])
    for tensor in graph.graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT8:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).clip(-40, 40), tensor.name))
    faulty = model.changed(model.manifest, {"primary.onnx": graph.SerializeToString()})
    with pytest.raises(DeviceError, match="fails its self-test"):
        run_self_test(model, Members(faulty, "cpu", 1))


def test_another_process_makes_the_same_folder_without_torch(trained, other_set, made, tmp_path):
    program = "import sys; sys.modules['torch'] = None; from cel_edge.cli import main; main()"
    words = ["quantize", trained, other_set, "-o", tmp_path / "new", "--group", GROUP, "--threads", "2"]
    result = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, check=True)
    assert f"Wrote model {made[1].model}".encode() in result.stdout
    assert not result.stderr
    assert all(path.read_bytes() == (tmp_path / "new" / path.name).read_bytes() for path in made[0].iterdir())


def test_a_worse_model_is_refused_unless_forced(trained, other_set, tmp_path, run, monkeypatch):
    monkeypatch.setattr(conversion, "matched_shift", lambda *_: np.array([100.0, 0, 0]))
    words = ["quantize", trained, other_set, "-o", tmp_path / "new", "--threads", 1]
    refused = run(*words)
    assert refused.exit_code == 2
    assert "Accuracy: 33.3%" in refused.stderr
    assert "INT8 loses accuracy" in refused.stderr
    assert not list(tmp_path.iterdir())
    assert run(*words, "--force").exit_code == 0
    assert "Forced, although INT8 loses accuracy" in (tmp_path / "new" / "README.md").read_text("utf-8")


def test_a_bare_tuned_model_keeps_its_operating_point(trained, tmp_path):
    model = read_model(trained)
    manifest = msgspec.structs.replace(
        model.manifest,
        offset=(0.0, 1.5, 0.0),
        alpha=0.1,
        unfamiliar=None,
        checks=None,
        heatmaps=None,
        self_test=None,
    )
    write_model(model.changed(manifest, {}), "", tmp_path / "bare", overwrite=False)
    result = quantize(
        tmp_path / "bare", write_set(tmp_path / "few", 15), tmp_path / "new", force=True, threads=1
    )
    assert read_model(tmp_path / "new").cascade == read_model(tmp_path / "bare").cascade
    assert result.forced
    assert "cel-edge tune" in " ".join(result.lines)


def test_refusals(trained, made, handmade, training_set, other_set, tmp_path, run):
    sides = write_set(tmp_path / "sides", 80, classes=("left", "ring"))
    (sides / "ring").rename(sides / "right")
    for model, data, options, cause in [
        (made[0], other_set, [], "already quantised"),
        (trained, training_set, [], "too few to judge by"),  # all but its held-out images flatter it
        (trained, other_set, ["--device", "cuda"], "made for the CPU"),
        (handmade, sides, ["--group", GROUP], "no layer"),
    ]:
        result = run("quantize", model, data, "-o", tmp_path / "new", *options)
        assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr
        assert not (tmp_path / "new").exists()


def test_the_extra_is_named(handmade, tmp_path, run, monkeypatch):
    monkeypatch.setattr("cel_edge.errors.find_spec", lambda _: None)
    assert '".[onnx]"' in run("quantize", handmade, tmp_path, "-o", tmp_path / "new").stderr
