"""The frameworks that have an adapter. Each is loaded when it is first needed.

Dynamo traces these functions. It follows an import statement, but neither importlib nor a cache.
"""

import sys
import warnings
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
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


_OLDEST = {"paddle": (3, 3), "mindspore": (2, 9)}
"""The tensors of earlier releases are read as those of any library without an adapter."""


def _is_too_old(module: str) -> bool:
    if sys.modules.get(module) is None:
        return False
    major, minor, *_ = sys.modules[module].__version__.split(".")
    return (0, 0) < (int(major), int(minor)) < _OLDEST[module]  # A development build is 0.0.


def _paddle() -> Adapter:
    if _is_too_old("paddle"):
        return PLAIN
    import keyfold.paddle._adapter as module

    return module.ADAPTER


def _mindspore() -> Adapter:
    if _is_too_old("mindspore"):
        return PLAIN
    import keyfold.mindspore._adapter as module

    return module.ADAPTER


def _cupy() -> Adapter:
    import keyfold._cupy as module

    return module.ADAPTER


_FRAMEWORKS = {
    "torch": ("Tensor", _torch),
    "jax": ("Array", _jax),
    "cupy": ("ndarray", _cupy),
    "paddle": ("Tensor", _paddle),
    "paddle.pir": ("Value", _paddle),
    "mindspore": ("Tensor", _mindspore),
}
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
            adapter = load()
            if adapter is PLAIN:
                _warn_of_age(module.partition(".")[0])
            return adapter
    return _OWN if isinstance(array, _core.Tensor) else PLAIN


def _warn_of_age(module: str) -> None:
    oldest = ".".join(map(str, _OLDEST[module]))
    warnings.warn(
        f"keyfold: {module} is {sys.modules[module].__version__}, so results are NumPy arrays and"
        f" pass on no gradient; install {oldest} or later",
        RuntimeWarning,
        stacklevel=1,
    )


def library_of(array: object) -> str:
    """Return the name under which `adapter_named` finds the array's adapter."""
    found = (
        module for module, (name, _) in _FRAMEWORKS.items() if is_instance(array, module, name)
    )
    return next(found, "keyfold" if isinstance(array, _core.Tensor) else "numpy")


def adapter_named(module: str) -> Adapter:
    if module == "keyfold":
        return _OWN
    return _FRAMEWORKS[module][1]() if module in _FRAMEWORKS else PLAIN


def adapter_owning(thing: object) -> Adapter:
    """Return the adapter of the library that a dtype or a device comes from."""
    return adapter_named(type(thing).__module__.partition(".")[0])


def loaded_adapters() -> list[Adapter]:
    """Return the adapters of the frameworks that the process has imported."""
    return [adapter_named(module) for module in _FRAMEWORKS if sys.modules.get(module) is not None]


def register_with_frameworks(plan_class: type, restore_plan: Callable[..., Any]) -> None:
    """PyTorch may open a file that holds a Plan or keyfold's operators before keyfold is called."""
    # No adapter loads here: it may be the one that is importing PyTorch.
    when_imported("torch", lambda torch: torch.serialization.add_safe_globals([restore_plan]))
    # PyTorch imports this when it first compiles, exports or loads a program.
    when_imported("torch._dynamo", lambda _module: _torch().register())
    when_imported("jax", lambda jax: _make_pytree(plan_class, jax))
    when_imported("mindspore.graph._utils.check_jit_forbidden_api", _keep_out_of_graphs)
    when_imported("paddle", _prepare_paddle)


def _prepare_paddle(_paddle: Any) -> None:
    """Paddle's translator must know of keyfold before it meets a call."""
    if not _is_too_old("paddle"):
        # If the adapter is the one that is importing Paddle, this does nothing.
        import_module("keyfold.paddle._adapter")


def _keep_out_of_graphs(forbidden: Any) -> None:
    """Make MindSpore's compiler refuse keyfold by name, and not stumble over its source."""
    for name in [*sys.modules]:
        if name.startswith("keyfold."):
            forbidden.add_jit_forbidden_module(name)


def _make_pytree(plan_class: type, jax: Any) -> None:
    """A Plan may be the argument of a jitted function that has not called keyfold yet."""
    adapter: Any = _jax
    jax.tree_util.register_pytree_node(
        plan_class,
        lambda plan: adapter().flatten_plan(plan),
        lambda context, leaves: adapter().unflatten_plan(context, leaves),
    )


def tracing_operators() -> ModuleType | None:
    """JAX may trace only a call's indices, so it is asked whatever the values are."""
    return None if sys.modules.get("jax") is None else _jax().operators_for((), False)


def is_compiling() -> bool:
    """Tell whether some framework's compiler is reading this code."""
    return True in [adapter.is_reading_python() for adapter in loaded_adapters()]
