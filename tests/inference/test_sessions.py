import os
import subprocess
import sys

import numpy as np
import pytest
from handmade import PRIMARY, graph, halves

from cel_edge import Classifier, DeviceError, ModelError, find_images
from cel_edge.inference import sessions
from cel_edge.system.gpu import Gpu, find_gpu

without_gpu = pytest.mark.skipif(not find_gpu().problem, reason="this machine has a working GPU")


@without_gpu
def test_cuda_without_a_gpu_says_what_is_missing(handmade, run):
    result = run("inspect", handmade, "--device", "cuda")
    assert result.exit_code == 2
    assert "cannot run on CUDA" in result.stderr
    assert "NVIDIA driver" in result.stderr


@without_gpu
def test_a_gpu_that_onnx_runtime_cannot_use_is_never_passed_off_as_cuda(handmade, monkeypatch, caplog):
    Classifier.load(handmade)
    assert not caplog.records
    monkeypatch.setattr(sessions, "find_gpu", lambda: Gpu(present=True, problem=None))
    with pytest.raises(DeviceError, match="cannot run on CUDA"):
        Classifier.load(handmade, device="cuda")
    for _ in range(2):
        assert Classifier.load(handmade).provider == "CPUExecutionProvider"
    assert caplog.text.count("although there is an NVIDIA GPU") == 1


@pytest.mark.parametrize(("count", "padded"), [(1, 1), (2, 8), (8, 8), (9, 32)])
def test_batches_padded_as_for_cuda_give_the_same_rows(monkeypatch, count, padded):
    session = sessions.Session(graph(PRIMARY, 8), "graph")
    pixels = np.random.default_rng(0).integers(0, 256, (count, 8, 8, 1), np.uint8)
    plain = session.run([pixels], ["logits"])["logits"]
    session.batch_sizes, seen, real = sessions.CUDA_BATCHES, [], session._session.run
    monkeypatch.setattr(
        session._session, "run", lambda names, feed: seen.append(len(feed["pixels"])) or real(names, feed)
    )
    np.testing.assert_allclose(session.run([pixels], ["logits"])["logits"], plain, atol=1e-5)
    assert seen == [padded]


def test_a_file_that_is_no_graph_is_named():
    with pytest.raises(ModelError, match=r"^m/primary\.onnx: ONNX Runtime .* cannot load"):
        sessions.Session(b"junk", "m/primary.onnx")


def test_a_broken_install_is_explained(handmade, tmp_path):
    (tmp_path / "onnxruntime.py").touch()  # what is left when one of its two packages is removed
    command = [sys.executable, "-m", "cel_edge", "inspect", handmade]
    result = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "uninstall both" in result.stderr


def test_the_runtime_stays_light_offline_and_out_of_its_hosts_settings(handmade):
    script = f"""
import os, sys
def watch(event, arguments):
    assert not event.startswith("socket."), event
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ["ORT_DISABLE_TELEMETRY"])
sys.addaudithook(watch)
import cv2, numpy
threads = cv2.getNumThreads()
from cel_edge import Classifier
list(Classifier.load({str(handmade)!r}, threads=1).predict_many([numpy.zeros((9, 9), "uint8")]))
print(cv2.getNumThreads() == threads)
from cel_edge.cli import cli
cli(["--help"], standalone_mode=False)
print(sorted({{"torch", "onnx", "pydicom", "rich", "matplotlib", "distributed"}} & set(sys.modules)))
"""
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    lines = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).splitlines()
    assert (lines[0], lines[1], lines[-1]) == ("1", "True", "[]")


@pytest.mark.gpu
def test_cuda_gives_the_cpus_results(trained, other_set):
    if "CUDAExecutionProvider" not in sessions.runtime().get_available_providers():
        pytest.skip("this ONNX Runtime is built without CUDA")
    paths = list(find_images([other_set]))
    on_gpu = Classifier.load(trained, device="cuda", full=True, keep_unfamiliar=True)
    on_cpu = Classifier.load(trained, device="cpu", full=True, keep_unfamiliar=True)
    assert on_gpu.provider == "CUDAExecutionProvider"
    assert max(on_gpu.self_test().values()) < 1e-3
    assert on_gpu.predict(halves(9, 9), heatmap=True).heatmap.shape == (28, 28)
    for ours, theirs in zip(on_gpu.predict_many(paths), on_cpu.predict_many(paths), strict=True):
        assert ours.probabilities == pytest.approx(theirs.probabilities, abs=1e-3)


@without_gpu
def test_what_onnx_runtime_prints_about_cuda_stays_out_of_the_results(handmade, monkeypatch, capsys):
    monkeypatch.setattr(sessions, "find_gpu", lambda: Gpu(present=True, problem=None))
    monkeypatch.setattr(sessions.runtime(), "preload_dlls", lambda: print("Failed to load"), raising=False)
    monkeypatch.setattr(sessions, "_warn_once", lambda _: None)
    Classifier.load(handmade)
    assert capsys.readouterr().out == ""
