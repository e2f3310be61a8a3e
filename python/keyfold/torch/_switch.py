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
    """
    with _lock:
        if not _libraries:
            _libraries.append(register())
            hook.turn_on()


def disable() -> None:
    """Give the operators back to PyTorch. Call it while no other thread is running one of them."""
    with _lock:
        hook.turn_off()
        while _libraries:
            _private.destroy_library(_libraries.pop())


def is_enabled() -> bool:
    """Tell whether `enable()` is in force."""
    return hook.is_on
