import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from cel_edge import Classifier
from cel_edge.progress import Progress

if not (find_spec("pynetdicom") and find_spec("highdicom")):
    collect_ignore_glob = ["test_*.py"]  # they need the dicom-node extra


class Notes(Progress, list):
    def note(self, message):
        self.append(message)

    def count_of(self, text):
        return sum(text in message for message in self)


@pytest.fixture
def spool(tmp_path):
    return tmp_path / "spool"


@pytest.fixture
def dcmtk():
    """The path of one of dcmtk's programs. pynetdicom installs others under the same names."""
    if not (known := shutil.which("dcmconv")):
        pytest.skip("needs dcmtk")
    return lambda name: Path(known).with_name(name)


@pytest.fixture
def archive():
    from dicom_peers import Archive

    archive = Archive()
    archive.start()
    yield archive
    archive.stop()


@pytest.fixture
def node(handmade, spool, archive):
    """`with node(...) as running:` serves on a thread of this process, and sends results to `archive`."""
    from dicom_peers import PATIENCE, eventually

    from cel_edge.dicom_node.node import DicomNode

    @contextmanager
    def start(model=handmade, on_row=None, **settings):
        running = SimpleNamespace(rows=[], notes=Notes(), port=None)
        classifier = Classifier.load(model, device="cpu", threads=2)
        settings = {"port": 0, "send_to": archive.address, "progress": running.notes, **settings}
        made = DicomNode(classifier, spool, **settings)
        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            ready = lambda port: setattr(running, "port", port)  # noqa: E731
            running.end = pool.submit(made.run, on_row or running.rows.append, stop, ready)
            try:
                eventually(lambda: running.port or running.end.done())
                if running.port:
                    yield running
            finally:
                stop.set()
            running.end.result(PATIENCE)

    return start
