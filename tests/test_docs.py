"""The manual's examples, run as a reader would run them.

A page's `sh` blocks run in order in one new folder, and then its `python` blocks. Blocks that need more than
that folder has are `console` and `py`: there, the commands, options and imports must exist.
"""

import ast
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import click
import cv2
import numpy as np
import pytest
from samples import picture, write_dicom, write_set

from cel_edge import Classifier
from cel_edge.cli import cli

ROOT = Path(__file__).parent.parent
PAGES = [
    path.relative_to(ROOT).as_posix()
    for path in [
        ROOT / "README.md",
        *sorted(ROOT.glob("docs/*.md")),
        *sorted(ROOT.glob("models/*/README.md")),
    ]
]
# The labelled sets that pages name, each with its images per class and its seed.
SETS = {"scans": (40, 2), "my-images": (14, 0), "site-images": (40, 3), "other-images": (20, 4)}


def blocks(page, *languages):
    found = re.findall(
        r"^ *```(\w*)\n(.*?)^ *```$", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE
    )
    return [textwrap.dedent(code) for language, code in found if language in languages]


def write_inputs(folder, code, request):
    """The files of a reader that `code` names."""
    rng = np.random.default_rng(0)
    for name in ("samples", "models"):
        if name in code:
            shutil.copytree(ROOT / name, folder / name)
    for name, (per_class, seed) in SETS.items():
        if name in code:
            style = {"size": 12, "noise": 2} if name == "my-images" else {}
            write_set(folder / name, per_class, seed, **style)
    if "my-model" in code and not re.search(r"(-o|--output) my-model(?![\w-])", code):
        shutil.copytree(request.getfixturevalue("trained"), folder / "my-model")
    cv2.imwrite(str(folder / "image.png"), picture("ring", rng))
    write_dicom(folder / "scan.dcm", picture("ring", rng))
    write_dicom(folder / "clip.dcm", np.stack([picture("ring", rng) for _ in range(5)]))
    video = cv2.VideoWriter(str(folder / "exam.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 10, (28, 28))
    for _ in range(20):
        video.write(cv2.cvtColor(picture("ring", rng), cv2.COLOR_GRAY2BGR))
    video.release()


def run_shell(script, folder):
    """Installs are left out here, since tests/project/test_wheel.py tests them."""
    python = shlex.quote(sys.executable)
    prelude = f"""
        cel-edge() {{ {python} -m cel_edge "$@"; }}
        python() {{ {python} "$@"; }}
        pip() {{ :; }}
        make() {{ :; }}
        trap 'echo "Failed: $BASH_COMMAND" >&2' ERR
    """
    result = subprocess.run(
        ["bash", "-e", "-c", prelude + script],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=500,
    )
    assert result.returncode == 0, result.stderr


@pytest.fixture
def follow(tmp_path, monkeypatch, request):
    """Run a page's examples, and return the variables of its Python."""

    def follow(page):
        shell, python = "".join(blocks(page, "sh")), "".join(blocks(page, "python"))
        if re.search(r"cel-edge train|cel_edge\.training", shell + python):
            pytest.importorskip("torch", reason="needs the train extra")
        write_inputs(tmp_path, shell + python, request)
        run_shell(shell, tmp_path)
        monkeypatch.chdir(tmp_path)
        variables = {"__name__": "__main__"}
        exec(compile(python, page, "exec"), variables)
        return variables

    return follow


@pytest.mark.posix
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh", "python")])
def test_the_examples_run(follow, page):
    follow(page)


@pytest.mark.posix
def test_the_port_to_another_language_gives_our_answer(follow):
    ported = follow("docs/model-format.md")
    ours = Classifier.load("fashion-mnist").predict(ported["image"])
    assert (ported["label"], ported["status"], ours.members_run) == (ours.label, ours.status, 2)
    assert ported["answer"] == pytest.approx(list(ours.probabilities.values()), abs=1e-5)
    assert ported["distance"] == pytest.approx(ours.distance, rel=1e-3)


def options_of(name):
    command = cli.get_command(click.Context(cli), name)
    assert command, f"there is no command {name}"
    return {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)} | {"--help"}


def test_the_commands_that_cannot_be_run_here_exist_with_their_options():
    shown = []
    for page in PAGES:
        script = "".join(blocks(page, "console")).replace("\\\n", " ")
        shown += [
            (page, *found) for found in re.findall(r"^\$ .*?\bcel-edge ([a-z-]+)([^|#;&\n]*)", script, re.M)
        ]
    assert shown
    for page, name, rest in shown:
        if not name.startswith("-"):
            assert set(re.findall(r" (--?[a-z][a-z-]*)", rest)) <= options_of(name), (page, name)


def test_python_that_cannot_be_run_here_compiles_and_imports_what_exists():
    for page in PAGES:
        for code in blocks(page, "py"):
            for node in ast.walk(ast.parse(code, page)):
                if isinstance(node, ast.ImportFrom) and node.module.startswith("cel_edge"):
                    for alias in node.names:
                        assert pkgutil.resolve_name(f"{node.module}.{alias.name}") is not None


def test_no_example_escapes_under_another_name():
    assert [page for page in PAGES if blocks(page, "bash", "shell", "python3", "pycon")] == []


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text("utf-8")):
            target = (ROOT / page).parent / file if file else ROOT / page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page}: {file}#{anchor}")
    assert not broken, "\n".join(broken)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
