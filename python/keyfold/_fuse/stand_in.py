"""What the stand-ins for all libraries' arrays have in common."""

import functools
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from .._adapters import adapter_named
from . import arrangement
from .graph import Node, refuse

Function = Callable[..., Any]

OPERATORS = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide"},
    **{"floordiv": "floor_divide", "mod": "remainder", "pow": "power", "matmul": "matmul"},
    **{"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"},
    **{"lshift": "left_shift", "rshift": "right_shift", "divmod": "divmod"},
    **{"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal"},
    **{"gt": "greater", "ge": "greater_equal"},
    **{"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"},
}
"""Python's operators, and the ufunc of each."""


def mismatch(function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> str | None:
    """Return why the function does not take these arguments, or None if it does."""
    return _mismatch(function, len(args), *kwargs)


@functools.cache
def _mismatch(function: Function, count: int, *names: str) -> str | None:
    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(names))
    except TypeError as error:
        return str(error)
    return None


def refuse_in_place(label: str) -> NoReturn:
    refuse(f"{label} in place", "make a new value, as in h = h + x")


def recast(node_class: type[Node], value: Any) -> Any:
    """Return the value with each of its nodes, in lists and tuples too, as one of that class."""
    if isinstance(value, Node):
        return node_class.of(value)
    if type(value) in (list, tuple):
        return type(value)(recast(node_class, each) for each in value)
    return value


class StandIn(Node):
    """A library's subclass gives operators, methods and functions the meaning they have there."""

    __slots__ = ()

    def array_class(self) -> type:
        """Return the class that it stands in for."""
        raise NotImplementedError

    @classmethod
    def context(cls, arrays: Sequence[Any]) -> Any:
        """Return what `graph.context` is to hold in a scan of these arrays."""
        return None

    @classmethod
    def is_parameter(cls, array: Any) -> bool:
        """Tell whether an array is one that training updates between scans."""
        return False

    @classmethod
    def operate(cls, operator: str, *operands: Any) -> Any:
        """Apply one of OPERATORS."""
        raise NotImplementedError

    @classmethod
    def method(cls, name: str) -> Function | None:
        """Return the method of that name, unbound, if it can be compiled."""
        raise NotImplementedError

    def as_results(self) -> tuple[Any, ...]:
        """Return what a body that returns only this value has returned."""
        return (self,)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        return adapter_named("torch").stand_in().__torch_function__(function, types, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        method = None if name.startswith("_") else self.method(name)
        if method is not None:
            return functools.partial(method, self)
        if name.startswith("_") or not hasattr(self.array_class(), name):
            raise AttributeError(f"{self.array_class().__name__} has no attribute {name!r}")
        if not callable(getattr(self.array_class(), name)):
            refuse(f".{name}")
        if name.endswith("_"):
            return lambda *args, **kwargs: refuse_in_place(f".{name}")
        return lambda *args, **kwargs: refuse(f".{name}")

    @property
    def shape(self) -> tuple[int | None, ...]:
        return tuple(None if length < 0 else length for length in self.known_lengths())

    @property
    def size(self) -> int | None:
        return None if -1 in self.known_lengths() else math.prod(self.known_lengths())

    @property
    def T(self) -> Any:
        return self.transpose(tuple(reversed(range(self.ndim))))

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)

    def __getitem__(self, key: Any) -> Any:
        return self.of(arrangement.index(self, key))

    def __len__(self) -> int:
        if self.ndim == 0 or self.known_lengths()[0] < 0:
            refuse(f"the length of a value of shape {self.shape}")
        return self.known_lengths()[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __repr__(self) -> str:
        shape = "of any shape" if self.lengths is None else tuple(self.shape)
        return f"<traced {self.kind} {shape}>"

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        refuse("assignment to elements", "make a new value with where or concatenate")

    def __bool__(self) -> NoReturn:
        refuse("a branch on a traced value (if, while, and, or, min, max)", "use where")

    def __float__(self) -> NoReturn:
        refuse("a Python number from a traced value", "use array functions, not those of math")

    __int__ = __index__ = __complex__ = __float__

    def __round__(self, digits: int | None = None) -> NoReturn:
        refuse("round")

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        refuse("an array from a traced value", "use operators and functions such as stack")


def _define(operator: str, ufunc: str) -> None:
    def forward(self: StandIn, *other: Any) -> Any:
        return self.operate(operator, self, *other)

    def reflected(self: StandIn, other: Any) -> Any:
        return self.operate(operator, other, self)

    setattr(StandIn, f"__{operator}__", forward)
    if hasattr(int, f"__r{operator}__") or operator == "matmul":
        setattr(StandIn, f"__r{operator}__", reflected)
        setattr(StandIn, f"__i{operator}__", lambda self, other: refuse_in_place(ufunc))


for _operator, _ufunc in OPERATORS.items():
    _define(_operator, _ufunc)
