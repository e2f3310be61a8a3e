"""The switch between PyTorch's accumulating operators and keyfold's."""

import threading
from typing import Any

from . import _private
from ._compile import hook
from ._override.register import register

_lock = threading.Lock()
_libraries: list[Any] = []


def enable() -> None:
    """Run PyTorch's accumulating operators on keyfold, in every thread, until `disable()`.

    They are `index_add`, `scatter_add`, `scatter_reduce`, accumulating `index_put` and `put`,
    `bincount`, `cumsum` and the backward pass of `embedding`: in place, with `out=`, and inside
    backward passes. A call that keyfold does not serve, or that is an error, goes to PyTorch's own
    kernel. `torch.compile` also fuses them with the gathers before them.

    Raises:
        ImportError: This PyTorch lacks a name that keyfold needs.

    Examples:
        >>> import torch
        >>> kf.torch.enable()
        >>> torch.zeros(2).index_add(0, torch.tensor([1, 1]), torch.ones(2)).tolist()
        [0.0, 2.0]
        >>> kf.torch.disable()
    """
    with _lock:
        if not _libraries:
            _libraries.append(register())
            hook.turn_on()


def disable() -> None:
    """Give the operators back to PyTorch. Call it while no other thread is running one of them.

    Examples:
        >>> kf.torch.disable()  # It does no harm if keyfold is not enabled.
    """
    with _lock:
        hook.turn_off()
        while _libraries:
            _private.destroy_library(_libraries.pop())


def is_enabled() -> bool:
    """Tell whether `enable()` is in force.

    Examples:
        >>> kf.torch.is_enabled()
        False
    """
    return hook.is_on
