"""Rules for the sources that no compiler or linter checks."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
DECLARATION = re.compile(
    r"^namespace ([\w:]+) \{|^(?:struct|class) (?:alignas\(\w+\) |KEYFOLD_API )?([\w:]+)[^;<]*?\{",
    re.MULTILINE,
)


def test_no_two_headers_define_the_same_type():
    """The linker would merge their inline members in silence."""
    types = Counter()
    for header in [*(ROOT / "include").rglob("*.h"), *(ROOT / "src").rglob("*.h")]:
        namespace = ""
        for opened, name in DECLARATION.findall(header.read_text()):
            namespace = opened or namespace
            types[namespace, name] += bool(name)
    assert types["keyfold::cpu", "Rows"] == 1
    assert [each for each, count in types.items() if count > 1] == []


OWN_FOLDERS = {"keyfold", *(folder.name for folder in (ROOT / "src").iterdir())}
LIBRARIES = {
    "highway": r"hwy/.*",
    "openmp": r"omp\.h",
    "toolkit": r"cub/.*|cuda\w*\.h",
    "onnxruntime": r"onnxruntime.*",
    "jaxlib": r"xla/ffi/.*",
    "nanobind": r"nanobind/.*",
}
MAY_INCLUDE = {
    "include": {"keyfold"},
    "src/core": {"keyfold", "core"},
    "src/cpu": {"keyfold", "core", "cpu", "highway", "openmp"},
    "src/cuda": {"keyfold", "core", "cuda", "toolkit"},
    "src/ops": {"keyfold", "core", "ops"},
    "src/print": {"keyfold", "core", "ops", "print"},
    "src/onnx": {"keyfold", "core", "ops", "onnx", "onnxruntime"},
    "src/xla": {"keyfold", "core", "ops", "xla", "jaxlib"},
    "python/bindings": {"keyfold", "core", "ops", "print", "nanobind"},
}
MEETS_THE_BACK_ENDS = {ROOT / "src/ops/backends.cpp": {"cpu", "cuda"}}


def cpp_files(*folders):
    paths = (path for folder in folders for path in (ROOT / folder).rglob("*"))
    return [path for path in paths if path.suffix in (".h", ".cpp", ".cu")]


def layers_included(path):
    for header in re.findall(r'^#include [<"](.*)[>"]', path.read_text(), re.MULTILINE):
        assert ".." not in header, path
        yield from {header.split("/")[0]} & OWN_FOLDERS
        yield from (name for name, form in LIBRARIES.items() if re.fullmatch(form, header))


def test_every_folder_has_a_layer():
    assert {f"src/{folder}" for folder in OWN_FOLDERS - {"keyfold"}} <= MAY_INCLUDE.keys()


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_includes_run_one_way(folder):
    used = set()
    for path in cpp_files(folder):
        included = set(layers_included(path)) - MEETS_THE_BACK_ENDS.get(path, set())
        assert included <= MAY_INCLUDE[folder], path
        used |= included
    assert used == MAY_INCLUDE[folder]


def test_no_switch_over_a_reduction_has_a_default():
    """With one, the compiler would not report a new reduction that the switch forgets."""
    switch = re.compile(r"^( *)switch \(.*?^\1\}", re.MULTILINE | re.DOTALL)
    switches = [
        (path, found[0])
        for path in cpp_files("src", "python/bindings")
        for found in switch.finditer(path.read_text())
        if re.search(r"case (Reduce|Combine|Term|Finish|ResultType|Running)::", found[0])
    ]
    assert len(switches) >= 4
    assert [path for path, text in switches if "default:" in text] == []


def private_pytorch_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Attribute):
            names = [ast.unparse(node)]
        elif isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            names = [f"{getattr(node, 'module', '')}.{each.name}" for each in node.names]
        else:
            continue
        pattern = r"\.?(torch|Tensor|forward_ad|dist)(\.\w+)*\._[a-zA-Z]"
        yield from (name for name in names if re.match(pattern, name))


def test_private_names_of_pytorch_stand_in_two_files():
    package = ROOT / "python/keyfold"
    users = [path for path in package.rglob("*.py") if any(private_pytorch_names(path))]
    assert sorted(users) == [package / "torch/_compile/inductor.py", package / "torch/_private.py"]
