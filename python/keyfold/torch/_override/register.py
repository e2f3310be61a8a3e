"""Puts keyfold's kernels in the place of PyTorch's."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch

from ... import _core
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
    serves_gpu.cache_clear()
    # Looking would start the driver, which a forked child could then not use.
    if torch.cuda.is_initialized():
        serves_gpu(torch.cuda.current_device())
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for device in ["CPU", "CUDA"] if torch.backends.cuda.is_built() else ["CPU"]:
            for name, kernel in KERNELS.items():
                original = torch.library.get_kernel(f"aten::{name}", device)
                shortcut = SHORTCUTS.get(name) if device == "CPU" else None
                run = _or_else(shortcut, kernel, original, device)
                library.impl(name, run, device, with_keyset=True)
    return library


@functools.cache
def serves_gpu(gpu: int) -> bool:
    """Tell whether keyfold can use that GPU, and say why not once."""
    try:
        _core.require_gpu(gpu)
    except (RuntimeError, TypeError) as error:
        warnings.warn(
            f"keyfold.torch.enable: sums on cuda:{gpu} stay PyTorch's, and may change from run to"
            f" run: {error}",
            RuntimeWarning,
            stacklevel=4,
        )
        return False
    return True


def _or_else(shortcut: Kernel | None, kernel: Kernel, original: Any, device: str) -> Kernel:
    def run(keys: Any, *args: Any, **kwargs: Any) -> Any:
        if device == "CPU" or (args[0].is_cuda and serves_gpu(args[0].get_device())):
            try:
                result = shortcut and shortcut(*args, **kwargs)
                return kernel(*args, **kwargs) if result is None else result
            except (Declined, IndexError, TypeError, ValueError):
                pass  # keyfold has written nothing, and PyTorch words its own errors.
        return original.call_boxed(keys, *args, **kwargs)

    return run
