"""Makes `import torch_scatter` find this package."""

import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import Any

from ._segments import broadcast

_VERSION = "2.1.2"
_SUBMODULES = (
    "composite",
    "composite.logsumexp",
    "composite.softmax",
    "composite.std",
    "scatter",
    "segment_coo",
    "segment_csr",
    "utils",
)


def install() -> None:
    """Make `import torch_scatter` give keyfold's functions, for the rest of this process.

    PyTorch Geometric then uses them, even if it was imported first. Other modules that have
    imported the real package keep it.
    """
    package = sys.modules[__package__]
    if getattr(sys.modules.get("torch_scatter"), "scatter", None) is package.scatter:
        return
    names = {name: getattr(package, name) for name in package.__all__ if name != "install"}
    root = _add_module("torch_scatter", {**names, "__all__": list(names), "__version__": _VERSION})
    for path in _SUBMODULES:
        module = _add_module(f"torch_scatter.{path}", {**names, "broadcast": broadcast})
        parent, _, name = module.__name__.rpartition(".")
        # As in the original, a function hides the submodule of its name.
        vars(sys.modules[parent]).setdefault(name, module)
    _tell_torch_geometric(root)


def _add_module(name: str, contents: dict[str, Any]) -> ModuleType:
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    vars(module).update(contents)
    return module


def _tell_torch_geometric(root: ModuleType) -> None:
    """It looks for the package once, on import, and its modules each keep what it found."""
    for name, module in list(sys.modules.items()):
        if name.startswith("torch_geometric.") and "torch_scatter" in vars(module):
            vars(module)["torch_scatter"] = root
        if name == "torch_geometric.typing":
            vars(module)["WITH_TORCH_SCATTER"] = True
