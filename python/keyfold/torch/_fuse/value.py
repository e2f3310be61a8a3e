"""The stand-in for a tensor, which hands PyTorch's calls to the graph."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from ..._fuse import value as numpy_rules
from ..._fuse.graph import Node, graph_of, refuse
from ..._fuse.stand_in import OPERATORS, Function, StandIn, mismatch, recast, refuse_in_place
from ..._fuse.value import Value
from .. import _private
from .._watching import has_plain_data
from . import arrangement, elementwise, layers, reductions

FUNCTIONS = {
    **elementwise.FUNCTIONS,
    **reductions.FUNCTIONS,
    **arrangement.FUNCTIONS,
    **layers.FUNCTIONS,
}
_METHODS = {
    **FUNCTIONS,
    "where": lambda input, condition, other: elementwise.where(condition, input, other),
}
_BY_OPERATOR = {**FUNCTIONS, "equal": FUNCTIONS["eq"]}
_KEYWORDS = {
    **{"axis": "dim", "keepdims": "keepdim", "x1": "input", "x2": "other", "a": "input"},
    **{"x": "input", "split_size_or_sections": "split_size"},
}
_NEUTRAL = {"out": None, "inplace": False, "requires_grad": False, "layout": torch.strided}
"""Keywords that change nothing when they have these values."""
_IGNORED = ("memory_format", "_stacklevel")


class _Context(NamedTuple):
    device: torch.device
    has_grad: bool


def _call(name: str, is_method: bool, /, *args: Any, **kwargs: Any) -> Any:
    label = f".{name}" if is_method else f"torch.{name}"
    function = (_METHODS if is_method else FUNCTIONS).get(name)
    if kwargs.get("out") is not None or kwargs.get("inplace") or name.endswith("_"):
        refuse_in_place(label)
    if function is None:
        refuse(label)
    named = {
        _KEYWORDS.get(key, key): value
        for key, value in kwargs.items()
        if key not in _IGNORED and not (key in _NEUTRAL and value is _NEUTRAL[key])
    }
    if (reason := mismatch(function, args, named)) is not None:
        if is_method and (as_numpy := Value.method(name)) is not None:
            return recast(TorchValue, as_numpy(*args, **kwargs))
        refuse(f"{label} with these arguments ({reason})")
    args, named = _with_captures(args, named)
    result = function(*args, **named)
    if isinstance(result, reductions.WithIndices):
        return _Extremes.pair(*result)
    return recast(TorchValue, result)


def _with_captures(args: Sequence[Any], named: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Give the first argument a stand-in, if it is a tensor from outside the body."""
    given = (*args, *named.values())
    graph = graph_of(
        *given, *(part for each in given if type(each) in (list, tuple) for part in each)
    )
    if args and isinstance(args[0], Tensor):
        return (TorchValue.of(graph.node(args[0])), *args[1:]), named
    if isinstance(named.get("input"), Tensor):
        return args, {**named, "input": TorchValue.of(graph.node(named["input"]))}
    return args, named


class _Size(int):
    """Called, it is PyTorch's `size`. As a number, it is NumPy's."""

    shape: torch.Size

    def __call__(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]


class TorchValue(StandIn):
    __slots__ = ()

    def array_class(self) -> type:
        return Tensor

    @classmethod
    def context(cls, arrays: Sequence[Any]) -> _Context:
        device = next(each.device for each in arrays if isinstance(each, Tensor))
        return _Context(device, torch.is_grad_enabled())

    @classmethod
    def is_parameter(cls, array: Any) -> bool:
        is_leaf = isinstance(array, Tensor) and array.requires_grad and array.is_leaf
        return is_leaf and has_plain_data(array)

    @classmethod
    def of(cls, node: Node) -> Self:
        """Every result comes through here, and so learns whether autograd was switched off."""
        context = node.graph.context
        if context is not None and context.has_grad and not torch.is_grad_enabled():
            # The forward pass of a Function is the one place that switches both modes off.
            op = "no_grad" if _private.is_forward_grad_enabled() else "opaque"
            node = node.graph.explain(node, op, node)
        return super().of(node)

    @classmethod
    def operate(cls, operator: str, *operands: Any) -> Any:
        function = _BY_OPERATOR.get(OPERATORS[operator]) or refuse(OPERATORS[operator])
        return cls.of(function(*operands))

    @classmethod
    def method(cls, name: str) -> Function | None:
        if name in _METHODS:
            return functools.partial(_call, name, True)
        as_numpy = None if hasattr(Tensor, name) else Value.method(name)
        return as_numpy and (lambda *args, **kwargs: recast(cls, as_numpy(*args, **kwargs)))

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        name, module = function.__name__, getattr(function, "__module__", None) or "torch"
        operator = name.removeprefix("__").removesuffix("__")
        if name != operator:
            return cls._operate_by_name(operator, *args)
        # Another library's function, or a custom operator, may have one of PyTorch's names.
        if module.partition(".")[0] != "torch" or module.startswith("torch._ops"):
            refuse(f"{module}.{name}")
        is_method = getattr(function, "__qualname__", "").startswith(("Tensor.", "TensorBase."))
        return _call(name, is_method, *args, **(kwargs or {}))

    @classmethod
    def _operate_by_name(cls, operator: str, *operands: Any) -> Any:
        if operator in OPERATORS:
            return cls.operate(operator, *operands)
        if operator.startswith("r") and operator[1:] in OPERATORS:
            return cls.operate(operator[1:], *reversed(operands))
        if operator == "getitem":
            refuse("indexing with a traced value", "use numbers, slices or where")
        refuse_in_place(f"Tensor.__{operator}__")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if operator := numpy_rules.operator_behind(ufunc, method, inputs, kwargs):
            # NumPy makes an array of a scalar before it compares.
            left = inputs[0][()] if inputs[0].ndim == 0 else inputs[0]
            return self.operate(operator, left, *inputs[1:])
        return self.of(numpy_rules.call_ufunc(ufunc, method, inputs, kwargs))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = numpy_rules.call_function(function, args, kwargs)
        stays_tensor = function.__name__ in numpy_rules.CALLS_A_METHOD
        return recast(TorchValue, result) if stays_tensor else result

    @property
    def shape(self) -> Any:
        return torch.Size(self.known_lengths())

    @property
    def size(self) -> Any:
        size = _Size(math.prod(self.shape))
        size.shape = self.shape
        return size

    @property
    def dtype(self) -> torch.dtype:
        return getattr(torch, self.kind)

    @property
    def device(self) -> torch.device:
        return torch.device("cpu") if self.graph.context is None else self.graph.context.device


class _Extremes(TorchValue):
    """What `max(dim)` returns: values and indices. Used as an operand, it is the values."""

    __slots__ = ("_find_indices", "values")
    values: TorchValue
    _find_indices: Function

    @classmethod
    def pair(cls, values: Node, find_indices: Function) -> "_Extremes":
        own = TorchValue.of(values)
        pair = cls(own.graph, own.number, own.lengths, own.kind)
        pair.values, pair._find_indices = own, functools.cache(find_indices)
        return pair

    @classmethod
    def of(cls, node: Node) -> Any:
        return TorchValue.of(node)

    @property
    def indices(self) -> TorchValue:
        return TorchValue.of(self._find_indices())

    def as_results(self) -> tuple[Any, ...]:
        return self.values, self.indices

    def __getitem__(self, key: Any) -> Any:
        if type(key) is int and key in (0, -2):
            return self.values
        is_of_pair = type(key) is int or isinstance(key, slice)
        return self.as_results()[key] if is_of_pair else self.values[key]

    def __len__(self) -> int:
        return 2

    def __iter__(self) -> Iterator[Any]:
        return iter(self.as_results())
