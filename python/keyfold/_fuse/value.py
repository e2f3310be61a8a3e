"""The stand-in for a NumPy array, and for that of any library without one of its own."""

import functools
from typing import Any

import numpy as np

from .._spec import dtype_named
from . import arithmetic, arrangement
from .arithmetic import UFUNCS
from .extra_methods import EXTRA_KEYWORDS, EXTRA_METHODS
from .graph import Node, graph_of, refuse
from .stand_in import OPERATORS, Function, StandIn, mismatch, recast, refuse_in_place

_SHARED: dict[str, Function] = {
    "sum": arithmetic.total,
    "mean": arithmetic.mean,
    "min": arithmetic.extreme("min"),
    "max": arithmetic.extreme("max"),
    "all": arithmetic.extreme("min", of_truth=True),
    "any": arithmetic.extreme("max", of_truth=True),
    "copy": lambda a: a,
    **{name: getattr(arithmetic, name) for name in ("astype", "clip", "dot")},
    **{name: getattr(arrangement, name) for name in ("ravel", "squeeze", "swapaxes")},
}
"""Each of these is a method, and a function with the same arguments."""

_METHODS: dict[str, Function] = {
    **EXTRA_METHODS,
    **_SHARED,
    "flatten": arrangement.ravel,
    "reshape": lambda a, *shape: arrangement.reshape(a, shape[0] if len(shape) == 1 else shape),
    "transpose": lambda a, *axes: arrangement.transpose(
        a, axes[0] if len(axes) == 1 else axes or None
    ),
}

_ARRANGING = ("broadcast_to", "concatenate", "expand_dims", "flip", "outer", "reshape", "split")
_FUNCTIONS: dict[str, Function] = {
    **_SHARED,
    **{name: getattr(arrangement, name) for name in (*_ARRANGING, "stack", "transpose")},
    "amin": _SHARED["min"],
    "amax": _SHARED["max"],
    "where": arithmetic.where,
    "full_like": arithmetic.full_like,
    **{name: EXTRA_METHODS[name] for name in ("zeros_like", "ones_like")},
    "shape": lambda a: a.shape,
    "ndim": lambda a: a.ndim,
}

CALLS_A_METHOD = {
    *("sum", "mean", "min", "max", "amin", "amax", "all", "any", "clip"),
    *("reshape", "transpose", "squeeze", "swapaxes", "split", "flip"),
}
"""The functions of NumPy's that leave another library's array to its own methods."""


def checked_call(label: str, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs.pop("out", None) is not None or kwargs.pop("inplace", False):
        refuse_in_place(label)
    kwargs = {EXTRA_KEYWORDS.get(key, key): value for key, value in kwargs.items()}
    if (reason := mismatch(function, args, kwargs)) is not None:
        refuse(f"{label} with these arguments ({reason})")
    return function(*args, **kwargs)


def call(label: str, function: Function | None, /, *args: Any, **kwargs: Any) -> Any:
    """Run one of NumPy's functions or methods, on the stand-ins of any library."""
    if function is None:
        refuse(label)
    if args and hasattr(args[0], "__dlpack__"):
        args = (graph_of(*args, *kwargs.values()).node(args[0]), *args[1:])
    named = {key: recast(Value, value) for key, value in kwargs.items()}
    return checked_call(label, function, *recast(Value, args), **named)


def call_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if method != "__call__":
        refuse(f"{ufunc.__name__}.{method}")
    # Anyone can give a ufunc of their own one of these names.
    is_known = ufunc is getattr(np, ufunc.__name__, None) or ufunc.__name__ in ("expit", "clip")
    function = UFUNCS.get(ufunc.__name__) if is_known else None
    if ufunc.__name__ == "expit" and not kwargs:  # SciPy has no loops for small types.
        inputs = tuple(arithmetic.promote(graph_of(*inputs), inputs, ufunc))
    if function is not None and not kwargs:
        return function(*recast(Value, inputs))
    return call(ufunc.__name__, function, *inputs, **kwargs)


def call_function(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    found = _FUNCTIONS.get(function.__name__) if function.__module__ == "numpy" else None
    return call(f"{function.__module__}.{function.__name__}", found, *args, **kwargs)


def operator_behind(ufunc: Any, method: str, inputs: tuple[Any, ...], kwargs: Any) -> str | None:
    """Return the operator whose left operand, one of NumPy's, may have made this ufunc's call.

    With a real array on the right, NumPy would have left that operator to the array's library.
    """
    if method != "__call__" or kwargs or not isinstance(inputs[0], np.ndarray | np.generic):
        return None
    return next((each for each, name in OPERATORS.items() if name == ufunc.__name__), None)


def _is_foreign(operand: Any) -> bool:
    return isinstance(operand, Node) and not isinstance(operand, Value)


class Value(StandIn):
    __slots__ = ()

    def array_class(self) -> type:
        return np.ndarray

    @classmethod
    def operate(cls, operator: str, *operands: Any) -> Any:
        if _is_foreign(operands[-1]):
            return operands[-1].operate(operator, *operands)
        name = OPERATORS[operator]
        if operator == "pow" and type(operands[1]) is int and operands[1] == 2:
            return arithmetic.square(operands[0])  # Unlike power, it gives int8 for bool.
        return UFUNCS[name](*operands) if name in UFUNCS else refuse(name)

    @classmethod
    def method(cls, name: str) -> Function | None:
        return functools.partial(call, f".{name}", _METHODS[name]) if name in _METHODS else None

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(map(_is_foreign, inputs)):
            return NotImplemented
        return call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call_function(function, args, kwargs)

    @property
    def dtype(self) -> Any:
        return dtype_named(self.kind)

    @property
    def T(self) -> Node:
        return arrangement.transpose(self)  # This needs no rank.
