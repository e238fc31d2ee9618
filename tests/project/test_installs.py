"""The installs that list dependencies by hand keep up with pyproject.toml."""

import re
import shlex
from pathlib import Path

import pytest
from packaging.requirements import Requirement

tomllib = pytest.importorskip("tomllib", reason="needs Python 3.11")

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
REQUIRED = {each.name: each.specifier for each in map(Requirement, PROJECT["dependencies"])}
DEVICES = (ROOT / "docs/devices.md").read_text("utf-8")


def installed_under(heading):
    section = DEVICES.split(f"## {heading}\n")[1].replace("\\\n", " ")
    words = shlex.split(re.search(r"pip install (.*)", section)[1])
    return {each.name: each.specifier for each in (Requirement(word) for word in words if "/" not in word)}


def test_the_lean_install_lacks_only_the_gpu_package():
    assert set(installed_under("A lean install")) == set(REQUIRED) - {"onnxruntime-gpu"}


def test_the_jetson_install_upgrades_whatever_jetpack_has_too_old():
    listed = installed_under("Jetson")
    assert set(REQUIRED) - set(listed) == {"onnxruntime", "onnxruntime-gpu"}
    assert all(set(REQUIRED[name]) <= set(specifier) for name, specifier in listed.items())


def test_the_oldest_versions_that_are_tested_are_the_oldest_that_are_allowed():
    pinned = dict(line.split("==") for line in (ROOT / "tests/oldest.txt").read_text("utf-8").split())
    for name, (lowest,) in REQUIRED.items():
        assert f"{pinned[name]}.".startswith(f"{lowest.version}."), name


def test_every_extra_for_users_is_explained():
    explained = re.findall(
        r"^\| `([a-z-]+)` \|", DEVICES.split("## Extras")[1].split("\n## ")[0], re.MULTILINE
    )
    assert set(explained) == set(PROJECT["optional-dependencies"]) - {"dev", "test"}
