"""The extension module's functions, each under its name in PyTorch's profiler."""

from collections.abc import Callable
from typing import Any

import torch

from .. import _core


def __getattr__(name: str) -> Callable[..., Any]:
    if name.startswith("_"):
        raise AttributeError(name)
    function = getattr(_core, name)

    def run(*arguments: Any) -> Any:
        with torch.profiler.record_function(f"keyfold::{name}"):
            return function(*arguments)

    return run
