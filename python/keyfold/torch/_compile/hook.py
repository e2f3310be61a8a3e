"""Gets between Inductor and its graphs, without importing it: that would take seconds.

Inductor's settings would not do. They belong to one thread, and a user's own passes replace them.
"""

import contextlib
import functools
import sys
import warnings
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
        raise ImportError(_unsupported(f"it has no {_ENTRY}"))
    original = getattr(module, _ENTRY)

    def compile_graph(*arguments: Any, **options: Any) -> Any:
        try:
            from . import backend

            if "get_decomp_fn" not in options:
                raise ImportError(f"its {_ENTRY} takes other arguments")
        except ImportError as error:
            if is_on:
                warnings.warn(_unsupported(str(error)), RuntimeWarning, stacklevel=1)
            return original(*arguments, **options)
        return backend.compile_graph(original, is_on, *arguments, **options)

    setattr(module, _ENTRY, compile_graph)
    if may_have_run:
        with contextlib.suppress(ImportError):  # Compiling will say so.
            from . import inductor

            inductor.forget_compiled_code()  # It has no guard yet.


def _unsupported(cause: str) -> str:
    return (
        "keyfold.torch.enable: code from torch.compile keeps PyTorch's own order of summation,"
        f" since keyfold does not know this PyTorch's Inductor ({cause}); install the PyTorch that"
        " keyfold's docs/torch.md names"
    )
