"""Chooses who runs a call: the extension module, or a framework's module with the same functions.

Dynamo traces these functions, so they stay plain Python.
"""

from types import ModuleType

from numpy import ndarray

from . import _arrays, _core
from ._adapters import adapter_of, tracing_operators

_core.set_array_helpers(_arrays)


def route(*arrays: object, is_loop: bool = False) -> ModuleType:
    """Return the module that serves a call on these arrays."""
    asked: type = ndarray
    for array in arrays:
        if array is not None and type(array) is not ndarray and type(array) is not asked:
            asked = type(array)
            operators = adapter_of(array).operators_for(arrays, is_loop)
            if operators is not None:
                return operators
    return tracing_operators() or _core
