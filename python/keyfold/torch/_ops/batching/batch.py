"""One call's arguments under vmap, and the steps that the rules share."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from ..._watching import is_recorded
from .. import keys, operators
from ..library import Operator

Result = tuple[Any, Any]
"""What the operator returned, and the axis of the batch in it."""


class Batch:
    """`call` has the arguments by name. In those that vary, the batch is the first axis."""

    def __init__(
        self, operator: Operator, size: int, axes: Sequence[Any], arguments: Sequence[Any]
    ) -> None:
        self.operator, self.size = operator, size
        self._arguments = dict(zip(operator.names, arguments, strict=True))
        named_axes = zip(operator.names, axes, strict=True)
        self._varying = {name: axis for name, axis in named_axes if isinstance(axis, int)}
        for name, axis in self._varying.items():
            self._arguments[name] = self._arguments[name].movedim(axis, 0)
        self.call = SimpleNamespace(**self._arguments)

    def varies(self, *names: str) -> bool:
        return any(name in self._varying for name in names)

    def shape(self, name: str) -> tuple[int, ...]:
        """Return the shape of one item's argument."""
        return tuple(self._arguments[name].shape[self.varies(name) :])

    def whole(self, name: str) -> Any:
        """Return the argument with a first axis for the batch; None stays None."""
        value = self._arguments[name]
        if value is None or self.varies(name):
            return value
        return repeated(value.unsqueeze(0), 0, self.size)

    def item(self, name: str) -> Tensor:
        """Return a meta tensor like one item's argument."""
        return torch.empty(self.shape(name), dtype=self._arguments[name].dtype, device="meta")

    def check(self, **changes: Any) -> Any:
        """Raise what an item's call would for its shapes and types, or return its meta result."""
        given = self._arguments.items()
        item = {name: self.item(name) for name, value in given if isinstance(value, Tensor)}
        return self.operator.fake(*{**self._arguments, **item, **changes}.values())

    def run(self, **changes: Any) -> Any:
        return self.operator(*{**self._arguments, **changes}.values())

    def keys(
        self, name: str, limit: int, invalid: str, where: str = "", among: Tensor | None = None
    ) -> Tensor:
        """Return all items' keys for those indices, with -1 for each dropped one."""
        where = where or self.operator.name
        return keys.to_keys(self.whole(name), 0, limit, False, invalid, among, where, name)

    def apart(self, item_keys: Tensor, limit: int) -> Tensor:
        """Move item b's keys, which lie below `limit`, up by b * limit."""
        if isinstance(limit, int) and isinstance(self.size, int) and limit * self.size >= 2**63:
            raise MemoryError(f"{self.operator.name}: vmap needs {self.size} times {limit} rows")
        return torch.where(item_keys < 0, -1, item_keys + self.starts(item_keys, limit))

    def starts(self, like: Tensor, limit: int, axis: int = 0) -> Tensor:
        """Return b * limit, shaped to broadcast along that axis of `like`."""
        starts = torch.arange(self.size, device=like.device) * limit
        return starts.reshape(self.size, *[1] * (like.dim() - 1 - axis))

    def table(self, name: str, axis: int, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return one table for all items, and their rows in it. `rows` are keys along `axis`."""
        values = self._arguments[name]
        if not self.varies(name):
            return values, rows
        return joined(values, axis), self.apart(rows, self.shape(name)[axis])


def rule_of(*targets: Operator) -> Callable[[Callable[[Batch], Result]], None]:
    def attach(rule: Callable[[Batch], Result]) -> None:
        for each in targets:
            each.vectorize(lambda *given, target=each: rule(Batch(target, *given)))

    return attach


def repeated(values: Tensor, axis: int, length: int) -> Tensor:
    """Stretch an axis of length 1. The gradient of `expand` would be a sum in PyTorch's order."""
    if is_recorded([values]):
        zeros = torch.zeros(length, dtype=torch.int8, device=values.device)
        return operators.take(values, zeros, axis)
    return values.expand(*values.shape[:axis], length, *values.shape[axis + 1 :])


def joined(values: Tensor, axis: int) -> Tensor:
    """Lay the items end to end along their `axis`."""
    return values.movedim(0, axis).flatten(axis, axis + 1)
