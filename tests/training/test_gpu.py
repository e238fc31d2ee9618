"""Training on a GPU: all of it on a simulated one, and the choice of device."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from cel_edge.errors import DeviceError
from cel_edge.progress import LOGGED
from cel_edge.system.gpu import Gpu
from cel_edge.training import train
from cel_edge.training.loop import device


@pytest.fixture(scope="module")
def simulated(small_set, tmp_path_factory):
    script = Path(__file__).with_name("on_simulated_gpu.py")
    command = [sys.executable, script, small_set, tmp_path_factory.mktemp("simulated")]
    return json.loads(subprocess.check_output(command, timeout=550))


def test_a_whole_run_learns_in_mixed_precision_with_its_expert_on_the_device(simulated):
    result = simulated["whole_run"]
    assert result["accuracy"] > 0.8
    assert result["experts_on"] == ["sim"]
    assert result["half_convolutions"] > 100


def test_no_recipe_mixes_devices(simulated):
    assert list(simulated["recipes"]) == ["standard", "rotate-flip", "cached trunk", "independent"]


def test_a_run_resumes_on_another_device(simulated):
    assert min(simulated["moved_between_devices"]) > 0.7


def test_a_batch_that_is_too_large_runs_in_parts_or_ends_with_advice(simulated):
    result = simulated["small_memory"]
    assert result["accuracy"] > 0.7
    assert [note[-17:] for note in result["notes"]] == ["as run in 4 parts"]
    assert "`batch=`" in result["error"]


def test_a_step_that_overflows_is_taken_again(simulated):
    result = simulated["overflowing_scale"]
    assert result["scale"] < 2**22
    assert result["steps"] == 72 / 8


def test_the_simulation_catches_a_tensor_that_is_left_on_the_cpu(simulated):
    assert "two devices" in simulated["planted_fault"]


@pytest.fixture
def unusable_gpu(monkeypatch):
    """The driver lists a GPU, but PyTorch has no kernels for it."""

    def ones(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore text")

    monkeypatch.setattr(device, "find_gpu", lambda: Gpu(True, None))
    monkeypatch.setattr(torch.version, "cuda", "12.8")
    monkeypatch.setattr(torch, "ones", ones)


def test_a_gpu_that_pytorch_cannot_use_gets_a_note_and_the_cpu(unusable_gpu, caplog):
    assert device.choose_device("auto", LOGGED).type == "cpu"
    (note,) = caplog.messages
    assert "no kernel image" in note
    assert "More text" not in note


def test_it_is_an_error_if_cuda_was_asked_for_or_other_ranks_may_have_it(unusable_gpu, monkeypatch):
    with pytest.raises(DeviceError, match="no kernel image"):
        device.choose_device("cuda", LOGGED)
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(DeviceError, match="no kernel image"):
        device.choose_device("auto", LOGGED)


@pytest.mark.gpu
def test_training_on_cuda(training_set, tmp_path, tiny_experts):
    summary = train(
        training_set, tmp_path / "m", epochs=8, expert="test_convnext", test_share=0.2, device="cuda"
    )
    assert summary.test.whole.accuracy > 0.85
