"""The shape of the source, as docs/architecture.md gives it."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[2]

# Each row may import only the rows below it, and within a row there is no circle.
LAYERS = [
    "cli __main__",
    "training",
    "predict_files video serving dicom_node evaluation tuning quantizing importing inspection benchmarking",
    "results fitting",
    "inference datasets",
    "model images stats system",
    "errors progress text arrays",
]
ROW = {name: index for index, row in enumerate(LAYERS) for name in row.split()}
COMMANDS = ROW["predict_files"]


def modules():
    """The syntax of each file, by its path within the installed package."""
    files = {path.relative_to(ROOT / "cel_edge"): path for path in (ROOT / "cel_edge").rglob("*.py")}
    files |= {path.relative_to(ROOT): path for path in (ROOT / "training").rglob("*.py")}
    del files[Path("__init__.py")]
    return {name: ast.parse(path.read_text("utf-8")) for name, path in files.items()}


MODULES = modules()


def is_command_line(path):
    return path.parts[0] == "cli" or path.parts[:2] in [("training", "cli.py"), ("training", "cli")]


def part_of(path):
    return "cli" if is_command_line(path) else path.parts[0].removesuffix(".py")


def imports(path):
    package = ".".join(("cel_edge", *path.parent.parts))
    for node in ast.walk(MODULES[path]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def own_imports():
    """Each file, its part of the package, and another part that it imports."""
    for path in MODULES:
        for name in imports(path):
            if name.startswith("cel_edge.") and name.split(".")[1] != part_of(path):
                yield path.as_posix(), part_of(path), name.split(".")[1]


def test_every_part_has_a_layer():
    assert {part_of(path) for path in MODULES} == set(ROW)


def test_nothing_imports_a_layer_above_it():
    assert {(file, other) for file, part, other in own_imports() if ROW.get(other, -1) < ROW[part]} == set()


def test_no_command_imports_another():
    assert {
        (file, other) for file, part, other in own_imports() if ROW[part] == ROW[other] == COMMANDS
    } == set()


def test_the_parts_form_no_circle():
    sorter = TopologicalSorter()
    for _, part, other in own_imports():
        sorter.add(part, other)
    order = list(sorter.static_order())  # raises CycleError
    assert order.index("model") < order.index("inference")


def test_heavy_libraries_have_one_home():
    def users(library):
        return {path for path in MODULES if any(name.split(".")[0] == library for name in imports(path))}

    assert users("onnxruntime") == {Path("inference/sessions.py")}
    assert {path.parts[0] for path in users("torch") | users("timm") | users("sklearn")} == {"training"}
    assert {part_of(path) for path in users("click")} == {"cli"}


def test_only_the_command_line_names_flags():
    flag = re.compile(r"(?<![\w-])--[a-z][a-z-]+")
    named = {
        f"{path.as_posix()}:{node.lineno} {found}"
        for path, tree in MODULES.items()
        if not is_command_line(path)
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        for found in flag.findall(node.value)
    }
    assert not named, "\n".join(sorted(named))


def test_every_setting_that_a_message_names_is_a_keyword_of_some_function_or_class():
    keywords = set()
    named = set()
    for tree in MODULES.values():
        for node in ast.walk(tree):
            if isinstance(node, ast.arg):
                keywords.add(node.arg)
            elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                keywords.add(node.target.id)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                named.update(re.findall(r"`([a-z_]+)=`", node.value))
    assert "overwrite" in named
    assert named - keywords == set()
