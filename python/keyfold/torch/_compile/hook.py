"""Gets between Inductor and its graphs, without importing it: that would take seconds.

Inductor's settings would not do. They belong to one thread, and a user's own passes replace them.
"""

import functools
import sys
from types import ModuleType
from typing import Any

from ..._adapters.arrival import when_imported
from . import groupings

_INDUCTOR, _ENTRY = "torch._inductor.compile_fx", "_compile_fx_main"

is_on = False
"""Compiled code is guarded on this, so each state of the switch has code of its own."""


def turn_on() -> None:
    global is_on
    _install()
    is_on = True


def turn_off() -> None:
    global is_on
    is_on = False
    groupings.forget()


@functools.cache
def _install() -> None:
    when_imported(_INDUCTOR, functools.partial(_wrap, may_have_run=_INDUCTOR in sys.modules))


def _wrap(module: ModuleType, may_have_run: bool) -> None:
    if not hasattr(module, _ENTRY):
        raise ImportError(
            f"this PyTorch has no {_ENTRY}, so code from torch.compile keeps PyTorch's own order"
            " of summation; install a newer keyfold"
        )
    original = getattr(module, _ENTRY)

    def compile_graph(*arguments: Any, **options: Any) -> Any:
        from . import backend

        return backend.compile_graph(original, is_on, *arguments, **options)

    if may_have_run:
        from . import inductor

        inductor.forget_compiled_code()  # It has no guard yet.
    setattr(module, _ENTRY, compile_graph)
