"""The values of a Scan body while it is lowered, and one node's view of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import NodeProto

from ._graphs import Scope, attributes_of


@dataclass(frozen=True)
class Value:
    """A value of a fused program. An operand may be a Python number, which takes its type."""

    builder: Any
    number: int

    @staticmethod
    def of(builder: Any, item: "Item | None") -> "Value":
        if isinstance(item, Value):
            return item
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

    def __add__(self, other: "Value | float") -> "Value":
        return self.apply("add", other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self.apply("subtract", other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self.apply("multiply", other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return self.apply("divide", other)


Item = Value | np.ndarray | list[Value]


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
        self._shape = scope.shape(node.input[0]) if node.input else None

    def __getitem__(self, index: int) -> Value:
        return Value.of(self._builder, self.items[index])

    def operands(self) -> list[Value]:
        return [self[index] for index in range(len(self.items))]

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

    def shape(self) -> tuple[int | None, ...]:
        """Return what is known of the first input's shape."""
        if self._shape is None:
            raise ValueError("the rank of its input is unknown")
        return self._shape

    def length(self, axis: int) -> int:
        length = self.shape()[axis]
        if length is None:
            raise ValueError(f"the length of axis {axis} of its input is unknown")
        return length
