"""Chooses who runs a call: the extension module, or an adapter with the same functions."""

from types import ModuleType

from . import _core


def route(*arrays: object) -> ModuleType:
    """Return the module that serves a call on these arrays, the first array first."""
    return _core
