"""CUDA without a GPU: sessions that compute on the CPU in its name, and a stub of NVIDIA's driver."""

import dataclasses
import os
import subprocess
import sys

import numpy as np
import pytest
from handmade import PRIMARY, graph, halves, write_handmade
from onnx import TensorProto, helper, load_from_string, numpy_helper

from cel_edge import Classifier, DeviceError, find_images
from cel_edge.inference import placement
from cel_edge.inference.providers import PROVIDERS
from cel_edge.inference.sessions import Session, runtime
from cel_edge.model import read_model
from cel_edge.system.gpu import Gpu, find_gpu

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
without_gpu = pytest.mark.skipif(not find_gpu().problem, reason="this machine has a working GPU")


@pytest.fixture
def cuda(monkeypatch):
    """The class of every session from now on. Its `opened` are those that were asked to run on CUDA."""
    ort = runtime()

    class Simulated(ort.InferenceSession):
        opened = ()
        error = 0.0  # added to every logit on CUDA
        loads = True

        def __init__(self, content, options, providers, **keywords):
            super().__init__(content, options, [CPU], **keywords)
            self.on_cuda = providers[0][0] == CUDA
            self.shapes = set()
            self.asked = set()
            if self.on_cuda:
                assert providers[0][1]["use_tf32"] == "0"
                Simulated.opened += (self,)

        def get_providers(self):
            return [CUDA, CPU] if self.on_cuda and self.loads else [CPU]

        def run(self, names, feed):
            self.shapes.add(tuple(array.shape for array in feed.values()))
            self.asked.update(names)
            error = self.error if self.on_cuda else 0
            results = super().run(names, feed)
            return [
                each + error if name == "logits" else each for name, each in zip(names, results, strict=True)
            ]

    row = PROVIDERS["cuda"]
    accelerator = dataclasses.replace(row.accelerator, find=lambda: Gpu(True, None, (99, 0)))
    monkeypatch.setitem(PROVIDERS, "cuda", dataclasses.replace(row, accelerator=accelerator))
    monkeypatch.setattr(ort, "InferenceSession", Simulated)
    monkeypatch.setattr(ort, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(ort, "preload_dlls", lambda: None, raising=False)
    monkeypatch.setattr(ort, "cuda_version", "13.0", raising=False)
    placement._warn_once.cache_clear()
    return Simulated


@pytest.mark.parametrize(("count", "sizes"), [(1, [1]), (2, [8]), (8, [8]), (9, [32]), (67, [32, 8])])
def test_a_padded_batch_gives_the_same_rows(cuda, count, sizes):
    pixels = np.random.default_rng(0).integers(0, 256, (count, 8, 8, 1), np.uint8)
    plain, padded = (
        Session(graph(PRIMARY, 8), "", device).run([pixels], ["logits"]) for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(padded["logits"], plain["logits"], atol=1e-5)
    assert [session.shapes for session in cuda.opened] == [{((size, 8, 8, 1),)} for size in sizes]


@pytest.mark.parametrize("tail", [False, True])
def test_no_session_sees_two_shapes_and_none_opens_after_loading(cuda, tmp_path, tail):
    model = write_handmade(tmp_path / "model", tail=tail)
    images = [halves(*shades) for shades in np.random.default_rng(0).integers(0, 256, (200, 2))]
    on_gpu = Classifier.load(model, threads=2)
    assert (on_gpu.provider, len(cuda.opened)) == (CUDA, 2 * 3)
    ours = [on_gpu.predict(images[0]), *on_gpu.predict_many(images[1:])]
    theirs = list(Classifier.load(model, device="cpu").predict_many(images))
    assert {result.members_run for result in ours} == {1, 2}
    for one, other in zip(ours, theirs, strict=True):
        assert one.probabilities == pytest.approx(other.probabilities, abs=1e-5)
    assert [len(session.shapes) for session in cuda.opened] == [1] * (2 * 3)


def test_heatmap_graphs_stay_on_the_cpu(cuda):
    classifier = Classifier.load("fashion-mnist", device="cuda", keep_unfamiliar=True)
    assert classifier.predict(halves(9, 200), heatmap=True).heatmap.max() == 1
    assert not any("heatmap" in session.asked for session in cuda.opened)


@pytest.mark.parametrize("known_answers", [True, False])
def test_a_gpu_that_gives_wrong_answers_is_never_used(cuda, tmp_path, caplog, known_answers):
    model = write_handmade(tmp_path / "model", test=known_answers)
    assert Classifier.load(model).provider == CUDA
    cuda.error = 0.5
    with pytest.raises(DeviceError, match=f"fails its self-test on {CUDA}") as refusal:
        Classifier.load(model, device="cuda")
    assert refusal.value.cause == "self_test"
    for _ in range(2):
        assert Classifier.load(model).provider == CPU
    assert caplog.text.count("running on the CPU although there is an NVIDIA GPU") == 1


def test_auto_keeps_an_int8_model_on_the_cpu(cuda, tmp_path, caplog):
    model = read_model(write_handmade(tmp_path / "model", test=False))
    network = load_from_string(model.files["primary.onnx"])
    (matrix,) = (tensor for tensor in network.graph.initializer if tensor.name == "matrix")
    matrix.CopyFrom(numpy_helper.from_array(np.array(PRIMARY, np.int8), "integers"))
    network.graph.initializer.append(helper.make_tensor("scale", TensorProto.FLOAT, [], [1]))
    network.graph.node.insert(0, helper.make_node("DequantizeLinear", ["integers", "scale"], ["matrix"]))
    int8 = model.changed(model.manifest, {"primary.onnx": network.SerializeToString()})
    assert (Classifier(int8).provider, cuda.opened, caplog.text) == (CPU, (), "")
    assert Classifier(int8, device="cuda").provider == CUDA


@pytest.mark.parametrize(
    ("printed", "advice"), [("Failed to load libcublas", "needs the cuda extra"), ("", "update the driver")]
)
def test_a_provider_that_does_not_load_is_never_passed_off_as_cuda(
    cuda, handmade, monkeypatch, capsys, printed, advice
):
    monkeypatch.setattr(runtime(), "preload_dlls", lambda: print(printed))
    cuda.loads = False
    with pytest.raises(DeviceError, match=f"cannot run on CUDA: .*{advice}"):
        Classifier.load(handmade, device="cuda")
    assert Classifier.load(handmade).provider == CPU
    assert capsys.readouterr().out == ""


def test_a_failure_of_nvidias_libraries_is_cut_down_to_its_cause(cuda, handmade, monkeypatch):
    def fail(*_):
        raise RuntimeError(
            "/src/cuda_call.cc:129 std::conditional_t<THRW, void, Status> CudaCall(ERRTYPE) [with ...]\n"
            "CUDA failure 2: out of memory ; GPU=0 ; hostname=ward ; expr=cudaMalloc((void**)&p, size);"
        )

    monkeypatch.setattr(cuda, "run", fail)
    with pytest.raises(DeviceError, match=r"cannot run it \(CUDA failure 2: out of memory\)"):
        Classifier.load(handmade, device="cuda")


def test_a_forked_worker_is_told_that_it_cannot_use_its_parents_gpu(cuda):
    session, pixels = Session(graph(PRIMARY, 8), "graph", "cuda"), np.zeros((1, 8, 8, 1), np.uint8)
    session.run([pixels], ["logits"])
    session._abandon()
    with pytest.raises(DeviceError, match="spawn"):
        session.run([pixels], ["logits"])


@without_gpu
def test_without_a_gpu_auto_is_silent_and_cuda_says_what_is_missing(handmade, run):
    assert "GPU" not in run("inspect", handmade).stderr
    result = run("inspect", handmade, "--device", "cuda")
    assert result.exit_code == 2
    assert "cannot run on CUDA" in result.stderr
    assert "NVIDIA driver" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="builds a Linux library")
@pytest.mark.needs("cc")
def test_an_old_driver_gets_one_line_that_names_the_version_needed(handmade, tmp_path):
    built_with = getattr(runtime(), "cuda_version", None)
    if not built_with:
        pytest.skip("this ONNX Runtime names no CUDA version")
    (tmp_path / "driver.c").write_text(
        "int cuInit(unsigned flags) { return 0; }\n"
        "int cuDriverGetVersion(int *version) { *version = 11040; return 0; }\n"
    )
    subprocess.run(["cc", "-shared", "-fPIC", "driver.c", "-o", "libcuda.so.1"], cwd=tmp_path, check=True)
    for device, status in [("cuda", 2), ("auto", 0)]:
        result = subprocess.run(
            [sys.executable, "-m", "cel_edge", "inspect", handmade, "--device", device],
            env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)},
            capture_output=True,
            text=True,
            timeout=120,
        )
        (line,) = result.stderr.splitlines()
        assert result.returncode == status
        assert f"needs CUDA {built_with[:2]}, but the NVIDIA driver supports only CUDA 11.4" in line
        assert {"12": "version 525", "13": "version 580"}.get(built_with[:2], "update the driver") in line


@pytest.mark.gpu
def test_cuda_gives_the_cpus_results(trained, other_set):
    if CUDA not in runtime().get_available_providers():
        pytest.skip("this ONNX Runtime is built without CUDA")
    paths = list(find_images([other_set]))
    on_gpu = Classifier.load(trained, device="cuda", full=True, keep_unfamiliar=True)
    on_cpu = Classifier.load(trained, device="cpu", full=True, keep_unfamiliar=True)
    assert on_gpu.provider == CUDA
    assert max(on_gpu.self_test().values()) < 1e-3
    assert on_gpu.predict(paths[0], heatmap=True).heatmap.shape == (28, 28)
    for ours, theirs in zip(on_gpu.predict_many(paths), on_cpu.predict_many(paths), strict=True):
        assert ours.probabilities == pytest.approx(theirs.probabilities, abs=1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["chest-xray", "fashion-mnist", "otoscope"])
def test_a_shipped_model_passes_its_self_test_on_cuda(name):
    if CUDA not in runtime().get_available_providers():
        pytest.skip("this ONNX Runtime is built without CUDA")
    assert max(Classifier.load(name, device="cuda").self_test().values()) < 1e-3
