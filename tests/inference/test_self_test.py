import json

import numpy as np
import pytest

from cel_edge import Classifier, DeviceError
from cel_edge.inference.sessions import runtime


def test_every_member_passes(trained, run):
    errors = json.loads(run("inspect", trained, "--json").stdout)["self_test"]
    assert list(errors) == ["primary.onnx", "complement-1.onnx", "complement-2.onnx"]
    assert max(errors.values()) < 1e-3


@pytest.mark.parametrize(("size", "member"), [(8, "primary.onnx"), (16, "complement-1.onnx")])
def test_a_kernel_that_saturates_is_caught(handmade, monkeypatch, run, size, member):
    session = runtime().InferenceSession
    real = session.run

    def saturating(self, names, feed):
        pixels = feed["pixels"]
        return real(self, names, {"pixels": np.minimum(pixels, 200) if pixels.shape[1] == size else pixels})

    monkeypatch.setattr(session, "run", saturating)
    with pytest.raises(DeviceError, match=f"{member}: fails its self-test on CPUExecutionProvider"):
        Classifier.load(handmade, device="cpu").self_test()
    assert run("inspect", handmade).exit_code == 2
