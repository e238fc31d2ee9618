"""Every Python name that the manual shows can be reached where it says."""

import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def documented():
    names = set()
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        text = page.read_text("utf-8")
        names.update(re.findall(r"`(cel_edge(?:\.\w+)+)", text))
        for module, imported in re.findall(r"^from (cel_edge[\w.]*) import (.+)$", text, re.MULTILINE):
            names.update(f"{module}.{name.strip()}" for name in imported.split(","))
    return sorted(names)


def test_the_manual_shows_names():
    assert {"cel_edge.Classifier", "cel_edge.tuning.tune", "cel_edge.training.train"} <= set(documented())


@pytest.mark.parametrize("name", documented())
def test_a_documented_name_resolves(name):
    assert pkgutil.resolve_name(name) is not None
