"""Puts keyfold's kernels in the place of PyTorch's, and takes them out again."""

import threading
import warnings
from collections.abc import Callable
from typing import Any

import torch

from ..._runtime import info
from .. import _private
from .kernels import KERNELS
from .operands import Declined

_lock = threading.Lock()
_libraries: list[Any] = []


def enable() -> None:
    """Run PyTorch's accumulating operators on keyfold, in every thread, until `disable()`.

    They are `index_add`, `scatter_add`, `scatter_reduce`, accumulating `index_put`, `bincount`,
    `cumsum` and the backward pass of `embedding`: in place, with `out=`, and inside backward
    passes. A call that keyfold does not serve, or that is an error, goes to PyTorch's own kernel.
    """
    with _lock:
        if not _libraries:
            _libraries.append(_register())


def disable() -> None:
    """Give the operators back to PyTorch. Call it while no other thread is running one of them."""
    with _lock:
        while _libraries:
            _private.destroy_library(_libraries.pop())


def _register() -> Any:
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
                library.impl(name, _or_else(kernel, original, device), device, with_keyset=True)
    return library


def _or_else(kernel: Callable[..., Any], original: Any, device: str) -> Callable[..., Any]:
    def run(keys: Any, *args: Any, **kwargs: Any) -> Any:
        # Checking the indices waits for the device, which a graph capture forbids.
        if device == "CPU" or not torch.cuda.is_current_stream_capturing():
            try:
                return kernel(*args, **kwargs)
            except (Declined, IndexError, TypeError, ValueError):
                pass  # keyfold has written nothing, and PyTorch words its own errors.
        return original.call_boxed(keys, *args, **kwargs)

    return run
