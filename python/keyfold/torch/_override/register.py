"""Puts keyfold's kernels in the place of PyTorch's."""

import warnings
from collections.abc import Callable
from typing import Any

import torch

from ..._runtime import info
from .kernels import KERNELS
from .operands import Declined
from .shortcuts import SHORTCUTS

Kernel = Callable[..., Any]


def register() -> Any:
    """Return the library that holds the kernels. Destroying it takes them out again."""
    if not hasattr(torch.library, "get_kernel"):
        raise ImportError(
            f"keyfold.torch.enable: PyTorch is version {torch.__version__}, which has no "
            "torch.library.get_kernel; install a newer one"
        )
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for device in ["CPU", "CUDA"] if info()["cuda"]["devices"] else ["CPU"]:
            for name, kernel in KERNELS.items():
                original = torch.library.get_kernel(f"aten::{name}", device)
                shortcut = SHORTCUTS.get(name) if device == "CPU" else None
                run = _or_else(shortcut, kernel, original, device)
                library.impl(name, run, device, with_keyset=True)
    return library


def _or_else(shortcut: Kernel | None, kernel: Kernel, original: Any, device: str) -> Kernel:
    def run(keys: Any, *args: Any, **kwargs: Any) -> Any:
        # Checking the indices waits for the device, which a graph capture forbids.
        if device == "CPU" or not torch.cuda.is_current_stream_capturing():
            try:
                result = shortcut and shortcut(*args, **kwargs)
                return kernel(*args, **kwargs) if result is None else result
            except (Declined, IndexError, TypeError, ValueError):
                pass  # keyfold has written nothing, and PyTorch words its own errors.
        return original.call_boxed(keys, *args, **kwargs)

    return run
