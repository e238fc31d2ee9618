"""What `pip install .` gives. Every install in the Makefile is editable, and would hide a missing file."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PLACES = {"cel_edge": "cel_edge", "training": "cel_edge/training", "models": "cel_edge/models"}


def files_in(folder):
    paths = [path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    return {path.relative_to(folder).as_posix() for path in paths}


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    for name in (*PLACES, "samples"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def installed(clone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    command = [sys.executable, "-m", "pip", "install", "--quiet", *offline, "--target", folder, clone]
    subprocess.run(command, check=True, timeout=300)
    return folder


def python(installed, folder, *arguments):
    """With -S, Python reads no .pth file, and so cannot reach an editable install of this checkout."""
    path = os.pathsep.join([str(installed), sysconfig.get_path("purelib"), sysconfig.get_path("platlib")])
    environment = os.environ | {"PYTHONPATH": path}
    result = subprocess.run(
        [sys.executable, "-S", *arguments],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_it_holds_every_module_model_and_template(clone, installed):
    expected = {f"{place}/{name}" for source, place in PLACES.items() for name in files_in(clone / source)}
    assert {"cel_edge/models/otoscope/primary.onnx", "cel_edge/evaluation/report/page.html.jinja"} <= expected
    assert {f"cel_edge/{name}" for name in files_in(installed / "cel_edge")} == expected
    assert sorted(path.name.split("-")[0] for path in installed.iterdir()) == ["bin", "cel_edge", "cel_edge"]


def test_its_command_finds_every_subcommand_and_a_shipped_model(installed, tmp_path):
    assert "train" in python(installed, tmp_path, installed / "bin/cel-edge", "--help")
    assert "passed" in python(installed, tmp_path, installed / "bin/cel-edge", "inspect", "fashion-mnist")


@pytest.mark.parametrize("in_clone", [True, False], ids=["in the clone", "elsewhere"])
def test_the_readmes_python_example_runs(clone, installed, tmp_path, in_clone):
    (example, *_) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    shutil.copytree(clone / "samples", tmp_path / "samples")
    script = f"{example}\nimport cel_edge; print(cel_edge.__file__)"
    *printed, source = python(installed, clone if in_clone else tmp_path, "-c", script).splitlines()
    assert printed
    assert Path(source).is_relative_to(clone if in_clone else installed)
