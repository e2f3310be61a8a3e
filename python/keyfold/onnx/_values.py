"""The values of a loop's body while it is lowered, and one node's view of them."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import NodeProto

from ._graphs import attributes_of
from ._scope import Scope


@dataclass(frozen=True)
class Value:
    """A value of a fused program. An operand may be a Python number, which takes its type."""

    builder: Any
    number: int

    @staticmethod
    def of(builder: Any, item: "Item | None") -> "Value":
        if isinstance(item, Value):
            return item
        if isinstance(item, Lengths):
            raise ValueError("it needs a length that is unknown until the model runs")
        if not isinstance(item, np.ndarray):
            raise TypeError("a tensor was expected")
        return Value(builder, builder.constant(item))

    @property
    def dtype(self) -> str:
        return str(self.builder.dtype(self.number))

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    def like(self, operand: "Value | float") -> "Value":
        if isinstance(operand, Value):
            return operand
        if not self.is_float and operand != int(operand):
            raise TypeError(f"{self.dtype} cannot hold {operand}")
        # onnx imports ml_dtypes, so NumPy knows bfloat16 by name.
        return Value.of(self.builder, np.array(operand).astype(self.dtype))

    def apply(self, op: str, *others: "Value | float") -> "Value":
        operands = [self.number, *(self.like(other).number for other in others)]
        return Value(self.builder, self.builder.apply(op, operands, []))

    def arrange(self, op: str, *attributes: int) -> "Value":
        """Apply a reduction or a rearrangement."""
        return Value(self.builder, self.builder.apply(op, [self.number], list(attributes)))

    def cast(self, dtype: str) -> "Value":
        if dtype == self.dtype:
            return self
        return Value(self.builder, self.builder.cast(self.number, dtype))

    def widened(self) -> "Value":
        """Return a 16-bit float as float32, for an operator that rounds only its result."""
        return self.cast("float32") if "float16" in self.dtype else self

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, first: "Value", *others: Any
    ) -> "Value":
        return first.apply(ufunc.__name__, *others)

    def __abs__(self) -> "Value":
        return self.apply("absolute")

    def __add__(self, other: "Value | float") -> "Value":
        return self.apply("add", other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self.apply("subtract", other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self.apply("multiply", other)

    def __rmul__(self, other: float) -> "Value":
        return self * other

    def __truediv__(self, other: "Value | float") -> "Value":
        return self.apply("divide", other)


@dataclass(frozen=True)
class Lengths:
    """A shape, with -1 for each length that is unknown. Only Gather and Slice take it."""

    values: np.ndarray

    @staticmethod
    def of(lengths: Any) -> "Lengths | np.ndarray":
        if isinstance(lengths, tuple):
            lengths = np.array([-1 if each is None else each for each in lengths], np.int64)
        return Lengths(lengths) if (lengths < 0).any() else lengths


Item = Value | np.ndarray | list[Value] | Lengths

Lowering = Callable[["Call"], Item | tuple[Item, ...]]


class Call:
    """One node of a body, with its inputs lowered."""

    def __init__(
        self, builder: Any, node: NodeProto, items: list[Item | None], scope: Scope, opset: int
    ) -> None:
        self.attributes = attributes_of(node)
        self.items = items
        self.opset = opset
        self.output_count = len(node.output)
        self._builder = builder
        self._shapes = [scope.shape(name) if name else None for name in node.input]

    def __getitem__(self, index: int) -> Value:
        return Value.of(self._builder, self.items[index])

    def operands(self) -> list[Value]:
        return [self[index] for index in range(len(self.items))]

    def widened(self) -> "Call":
        """Return the same call, with float32 for its float16 operands."""
        wide = copy.copy(self)
        wide.items = [
            self[index].widened() if getattr(item, "dtype", None) == "float16" else item
            for index, item in enumerate(self.items)
        ]
        return wide

    def has(self, index: int) -> bool:
        return index < len(self.items) and self.items[index] is not None

    def constant(self, index: int) -> np.ndarray:
        item = self.items[index]
        if not isinstance(item, np.ndarray):
            raise ValueError(f"input {index} is not a constant")
        return item

    def integers(self, name: str, index: int) -> list[int]:
        """Return a list that early opsets pass as an attribute, and later ones as an input."""
        if self.has(index):
            return [int(value) for value in self.constant(index).flat]
        return list(self.attributes.get(name, []))

    def known_shape(self, index: int = 0) -> tuple[int | None, ...] | None:
        return self._shapes[index]

    def shape(self) -> tuple[int | None, ...]:
        """Return what is known of the first input's shape, which must include its rank."""
        if (shape := self._shapes[0]) is None:
            raise ValueError("the rank of its input is unknown")
        return shape

    def length(self, axis: int) -> int:
        length = self.shape()[axis]
        if length is None:
            raise ValueError(f"the length of axis {axis} of its input is unknown")
        return length
