"""Other packages' interfaces, on keyfold's operators."""

import importlib
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if name == "torch_scatter":
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
