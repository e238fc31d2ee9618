import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from handmade import halves, write_handmade
from samples import write_dicom

from cel_edge import Classifier, ModelError
from cel_edge.inference.sessions import Session
from cel_edge.model import read_model


def test_a_file_that_is_no_graph_is_named():
    with pytest.raises(ModelError, match=r"^m/primary\.onnx: ONNX Runtime .* cannot load"):
        Session(b"junk", "m/primary.onnx").run([np.zeros(1)], ["logits"])


@pytest.mark.parametrize("threads", [1, 2])
def test_a_complement_opens_only_when_it_is_asked(tmp_path, monkeypatch, threads):
    loaded, load = [], Session._load
    model = read_model(write_handmade(tmp_path / "model"))
    monkeypatch.setattr(Session, "_load", lambda self, ort: loaded.append(self.name) or load(self, ort))
    assert Classifier(model, device="cpu", threads=threads).predict(halves(0, 255)).members_run == 1
    assert sorted(Path(name).stem for name in loaded) == ["primary"]


def test_a_broken_install_is_explained(handmade, tmp_path):
    (tmp_path / "onnxruntime.py").touch()  # what is left when one of its two packages is removed
    command = [sys.executable, "-m", "cel_edge", "inspect", handmade]
    result = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True, timeout=120
    )
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "uninstall both" in result.stderr


def watch(script, *arguments):
    """The last line that `script` prints, as JSON. It starts with ONNX Runtime's telemetry left on."""
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    command = [sys.executable, "-c", script, *arguments]
    return json.loads(subprocess.check_output(command, env=environment, timeout=300).splitlines()[-1])


def test_the_runtime_stays_light_and_offline(handmade):
    script = """
import json, os, sys
seen = {"sockets": [], "telemetry off": []}
def audit(event, arguments):
    if event.startswith("socket.") and event != "socket.gethostname":
        seen["sockets"].append(event)
    if event == "import" and arguments[0] == "onnxruntime":
        seen["telemetry off"].append(os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(audit)
import numpy
from cel_edge import Classifier
list(Classifier.load(sys.argv[1], threads=1).predict_many([numpy.zeros((9, 9), "uint8")]))
from cel_edge.cli import cli
cli(["--help"], standalone_mode=False)
heavy = "torch onnx pydicom rich matplotlib distributed filelock starlette uvicorn pynetdicom".split()
print(json.dumps(seen | {"heavy": [name for name in heavy if name in sys.modules]}))
"""
    assert watch(script, handmade) == {"sockets": [], "telemetry off": ["1"], "heavy": []}


def test_the_runtime_leaves_its_hosts_settings_alone(handmade, tmp_path):
    """The exceptions are the documented ones: telemetry, and filters that keep DICOM tags out of logs."""
    files = [tmp_path / f"image.{kind}" for kind in ("dcm", "png", "jpg", "tif", "webp")]
    write_dicom(files[0], halves(0, 200))
    for path in files[1:]:
        cv2.imwrite(str(path), halves(0, 200))
    script = """
import json, locale, logging, os, signal, sys, threading, warnings
import cv2, numpy, pydicom
from PIL import Image, ImageFile

def settings():
    return {
        "environment": {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"},
        "hooks": (sys.excepthook, sys.unraisablehook, threading.excepthook, warnings.showwarning),
        "limits": (sys.getrecursionlimit(), sys.getswitchinterval(), locale.setlocale(locale.LC_ALL)),
        "logging": (logging.root.level, list(logging.root.handlers), logging.root.manager.disable),
        "numpy": (numpy.geterr(), numpy.random.get_state()[1].tolist()),
        "opencv": (cv2.getNumThreads(), cv2.useOptimized()),
        "pillow": (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES),
        "pydicom": pydicom.config.settings.reading_validation_mode,
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "streams": (sys.stdout, sys.stderr),
    }

before = settings()
from cel_edge import Classifier
statuses = {result.status for result in Classifier.load(sys.argv[1], threads=2).predict_many(sys.argv[2:])}
changed = [name for name, value in settings().items() if value != before[name]]
# The host's own warnings, even those that it causes in pydicom, must still reach it.
with warnings.catch_warnings(record=True) as caught:
    warnings.warn("the host's")
    pydicom.Dataset().add_new("StudyInstanceUID", "UI", "not a UID")
print(json.dumps({"statuses": sorted(statuses), "changed": changed, "warnings": len(caught)}))
"""
    assert watch(script, handmade, *files) == {"statuses": ["ok"], "changed": [], "warnings": 2}
