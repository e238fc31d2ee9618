import os
import shutil
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"

import pytest
from click.testing import CliRunner
from handmade import write_handmade
from hypothesis import HealthCheck, settings
from reference import train_model
from samples import write_set

from cel_edge.cli import cli
from cel_edge.system.gpu import find_gpu

# On another platform, which has no PyTorch: the folder that tests/reference.py wrote on x86-64 Linux.
REFERENCE = os.environ.get("CEL_EDGE_REFERENCE")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (problem := find_gpu().problem):
        pytest.skip(problem)
    if item.get_closest_marker("posix") and sys.platform == "win32":
        pytest.skip("Windows lacks what this test uses")
    for marker in item.iter_markers("needs"):
        for program in marker.args:
            if not shutil.which(program):
                pytest.skip(f"needs the program {program}")


@pytest.fixture(scope="session")
def training_set(tmp_path_factory):
    """360 images with no split. Do not change it."""
    return write_set(tmp_path_factory.mktemp("training-set"), 120)


@pytest.fixture(scope="session")
def other_set(tmp_path_factory):
    """240 more images of the same kind. Do not change it."""
    return write_set(tmp_path_factory.mktemp("other-set"), 80, seed=1)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, training_set):
    """The folder of a real model with two complements, trained on `training_set`. Do not change it."""
    folder = tmp_path_factory.mktemp("trained") / "model"
    if REFERENCE:
        return shutil.copytree(Path(REFERENCE, "trained"), folder)
    pytest.importorskip("torch", reason="needs the train extra")
    train_model(training_set, folder)
    return folder


@pytest.fixture
def run():
    """Run a cel-edge command in this process."""
    return lambda *words, **options: CliRunner().invoke(
        cli, [str(word) for word in words], catch_exceptions=False, **options
    )


@pytest.fixture
def handmade(tmp_path):
    return write_handmade(tmp_path / "handmade")
