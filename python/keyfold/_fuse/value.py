"""The stand-in for an array, which hands NumPy's and PyTorch's calls to the graph."""

import functools
import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from numpy.lib.mixins import NDArrayOperatorsMixin

from .._spec import dtype_named
from . import arithmetic, arrangement
from .arithmetic import UFUNCS
from .graph import Node, refuse

Function = Callable[..., Any]

_METHODS: dict[str, Function] = {
    "sum": arithmetic.total,
    "mean": arithmetic.mean,
    "min": arithmetic.extreme("min"),
    "max": arithmetic.extreme("max"),
    "all": arithmetic.extreme("min", of_truth=True),
    "any": arithmetic.extreme("max", of_truth=True),
    "copy": lambda a: a,
    "flatten": arrangement.ravel,
    **{name: getattr(arithmetic, name) for name in ("astype", "clip", "dot")},
    **{name: getattr(arrangement, name) for name in ("ravel", "squeeze", "swapaxes")},
}

_ARRANGING = ("broadcast_to", "concatenate", "expand_dims", "flip", "outer", "reshape", "split")
_NUMPY: dict[str, Function] = {
    **_METHODS,
    **{name: getattr(arrangement, name) for name in (*_ARRANGING, "stack", "transpose")},
    "amin": _METHODS["min"],
    "amax": _METHODS["max"],
    "where": arithmetic.where,
    "full_like": arithmetic.full_like,
    "zeros_like": lambda a, dtype=None: arithmetic.full_like(a, 0, dtype),
    "ones_like": lambda a, dtype=None: arithmetic.full_like(a, 1, dtype),
    "shape": lambda a: a.shape,
    "ndim": lambda a: a.ndim,
}


def _linear(input: Any, weight: Any, bias: Any = None) -> Any:
    product = arithmetic.matmul(input, weight.T)
    return product if bias is None else UFUNCS["add"](product, bias)


# PyTorch's names, where they mean what a NumPy function does.
_TORCH_ALIASES = {
    **{"sub": "subtract", "mul": "multiply", "div": "divide", "floordiv": "floor_divide"},
    **{"pow": "power", "neg": "negative", "abs": "absolute", "sigmoid": "expit", "clamp": "clip"},
    **{"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater"},
    **{"ge": "greater_equal", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"},
}
_TORCH_SHARED = (
    "sum",
    "mean",
    "amin",
    "amax",
    "where",
    "stack",
    "zeros_like",
    "ones_like",
    "outer",
)
_TORCH: dict[str, Function] = {
    **{name: function for name, function in UFUNCS.items() if name != "equal"},
    **{alias: UFUNCS[name] for alias, name in _TORCH_ALIASES.items()},
    **{name: _NUMPY[name] for name in _TORCH_SHARED},
    "cat": arrangement.concatenate,
    "unsqueeze": arrangement.expand_dims,
    "to": arithmetic.astype,
    "relu": lambda x, inplace=False: UFUNCS["maximum"](x, 0),
    "silu": lambda x, inplace=False: x * UFUNCS["expit"](x),
    "softplus": lambda x: arithmetic.logaddexp(x, 0),
    "linear": _linear,
}
_TORCH_KEYWORDS = {"dim": "axis", "keepdim": "keepdims"}

_signature = functools.cache(inspect.signature)


def _call(label: str, function: Function | None, /, *args: Any, **kwargs: Any) -> Any:
    if function is None:
        refuse(label)
    if kwargs.get("out") is not None or kwargs.get("inplace"):
        refuse(f"{label} in place", "make a new value, as in h = h + x")
    kwargs = {_TORCH_KEYWORDS.get(key, key): kwargs[key] for key in kwargs if key != "out"}
    try:
        _signature(function).bind(*args, **kwargs)
    except TypeError as error:
        refuse(f"{label} with these arguments ({error})")
    return function(*args, **kwargs)


class Value(Node, NDArrayOperatorsMixin):
    __slots__ = ()

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        function = UFUNCS.get(ufunc.__name__)
        if method != "__call__":
            refuse(f"{ufunc.__name__}.{method}")
        if function is not None and not kwargs:
            return function(*inputs)
        return _call(ufunc.__name__, function, *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        found = _NUMPY.get(function.__name__) if function.__module__ == "numpy" else None
        return _call(f"{function.__module__}.{function.__name__}", found, *args, **kwargs)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        name = function.__name__
        found = _TORCH.get(name.removeprefix("__").removesuffix("__"))
        return _call(f"torch.{name}", found, *args, **(kwargs or {}))

    def __getattr__(self, name: str) -> Any:
        function = _METHODS.get(name) or _TORCH.get(name)
        if function is None or name == "where":
            raise AttributeError(
                f"fuse: cannot compile .{name}; rewrite it, or leave the body unfused"
            )
        return functools.partial(_call, f".{name}", function, self)

    @property
    def shape(self) -> tuple[int | None, ...]:
        return tuple(None if length < 0 else length for length in self.known_lengths())

    @property
    def size(self) -> int | None:
        return None if -1 in self.known_lengths() else math.prod(self.known_lengths())

    @property
    def dtype(self) -> Any:
        return dtype_named(self.kind)

    @property
    def T(self) -> Node:
        return arrangement.transpose(self)

    @property
    def mT(self) -> Node:
        return arrangement.swapaxes(self, -1, -2)

    def reshape(self, *shape: Any) -> Node:
        return arrangement.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Node:
        return arrangement.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def __getitem__(self, key: Any) -> Node:
        return arrangement.index(self, key)

    def __len__(self) -> int:
        if self.ndim == 0 or self.known_lengths()[0] < 0:
            refuse(f"the length of a value of shape {self.shape}")
        return self.known_lengths()[0]

    def __iter__(self) -> Iterator[Node]:
        return (self[position] for position in range(len(self)))

    def __repr__(self) -> str:
        return f"<traced {self.kind} {'of any shape' if self.lengths is None else self.shape}>"

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        refuse("assignment to elements", "make a new value with where or concatenate")

    def __bool__(self) -> NoReturn:
        refuse("a branch on a traced value (if, while, and, or, min, max)", "use numpy.where")

    def __float__(self) -> NoReturn:
        refuse("a Python number from a traced value", "use NumPy's functions, not those of math")

    __int__ = __index__ = __complex__ = __float__

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        refuse("an array from a traced value", "use operators and NumPy's functions, such as stack")
