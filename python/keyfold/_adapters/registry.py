"""The frameworks that have an adapter. Each is loaded when it is first needed.

Dynamo traces these functions. It follows an import statement, but neither importlib nor a cache.
"""

import sys
import warnings
from typing import Any

from numpy import ndarray

from .. import _core
from .arrival import when_imported
from .protocol import Adapter, Array


def _torch() -> Adapter:
    import keyfold.torch._adapter as module

    return module.ADAPTER


def _jax() -> Adapter:
    import keyfold.jax._adapter as module

    return module.ADAPTER


def _cupy() -> Adapter:
    import keyfold._cupy as module

    return module.ADAPTER


_FRAMEWORKS = {"torch": ("Tensor", _torch), "jax": ("Array", _jax), "cupy": ("ndarray", _cupy)}
"""For each library's module: its class of arrays, and what loads its adapter."""


class _OwnTensors(Adapter):
    def adopt(self, tensor: Any) -> Array:
        return tensor


PLAIN = Adapter()
"""For NumPy's arrays, lists, and the arrays of libraries without an adapter."""
_OWN = _OwnTensors()


def is_instance(value: object, module: str, name: str) -> bool:
    """Test for a library's class without importing the library."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, getattr(library, name, ()))


def adapter_of(array: object) -> Adapter:
    if type(array) in (ndarray, list, int, float):
        return PLAIN
    for module, (name, load) in _FRAMEWORKS.items():
        if is_instance(array, module, name):
            return load()
    return _OWN if isinstance(array, _core.Tensor) else PLAIN


def adapter_named(module: str) -> Adapter:
    return _FRAMEWORKS[module][1]() if module in _FRAMEWORKS else PLAIN


def loaded_adapters() -> list[Adapter]:
    """Return the adapters of the frameworks that the process has imported."""
    return [adapter_named(module) for module in _FRAMEWORKS if sys.modules.get(module) is not None]


def register_with_frameworks() -> None:
    """PyTorch must know keyfold's operators and Plan before it opens a file that holds them."""

    def register() -> None:
        try:
            _torch().register()
        except Exception as error:  # This must not break the import of either library.
            warnings.warn(f"keyfold cannot register with this PyTorch: {error!r}", stacklevel=2)

    when_imported("torch", register)


def is_compiling() -> bool:
    """Tell whether some framework's compiler is reading this code."""
    return bool([adapter for adapter in loaded_adapters() if adapter.is_reading_python()])
