"""Gets between Inductor and its graphs, without importing it: that would take seconds.

Inductor's settings would not do. They belong to one thread, and a user's own passes replace them.
"""

import functools
import importlib.abc
import importlib.machinery
import sys
import warnings
from collections.abc import Sequence
from types import ModuleType
from typing import Any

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
    if _INDUCTOR not in sys.modules:
        sys.meta_path.insert(0, _ImportWatcher())
        return
    if _wrap(sys.modules[_INDUCTOR]):
        from . import inductor

        inductor.forget_compiled_code()  # It has no guard yet.


def _wrap(module: ModuleType) -> bool:
    original = getattr(module, _ENTRY, None)
    if original is None:
        warnings.warn(
            f"keyfold.torch.enable: this PyTorch has no {_INDUCTOR}.{_ENTRY}, so code from"
            " torch.compile keeps PyTorch's own order of summation; install a newer keyfold",
            stacklevel=1,
        )
        return False

    def compile_graph(*arguments: Any, **options: Any) -> Any:
        from . import backend

        return backend.compile_graph(original, is_on, *arguments, **options)

    setattr(module, _ENTRY, compile_graph)
    return True


class _ImportWatcher(importlib.abc.MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != _INDUCTOR:
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        run = spec.loader.exec_module

        def run_and_wrap(module: ModuleType) -> None:
            run(module)
            _wrap(module)

        spec.loader.exec_module = run_and_wrap
        return spec
