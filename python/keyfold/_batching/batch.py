"""One call's arguments under vmap, and the steps that the rules share."""

import abc
import math
from types import SimpleNamespace
from typing import Any

from .._adapters import Array
from .._derivatives import Toolkit

Result = tuple[Any, Any]
"""What the operator returned, and the axis of the batch in it."""


class Batch(abc.ABC):
    """`call` has the arguments by name. In those that vary, the batch is the first axis."""

    tools: Toolkit
    """Its `xp` also has `broadcast_to` and `iinfo`."""

    def __init__(
        self, name: str, size: int, arguments: dict[str, Any], axes: dict[str, Any]
    ) -> None:
        self.name, self.size = name, size
        self._varying = {each: axis for each, axis in axes.items() if isinstance(axis, int)}
        self._arguments = dict(arguments)
        for each, axis in self._varying.items():
            self._arguments[each] = self.moved(arguments[each], axis, 0)
        self.call = SimpleNamespace(**self._arguments)

    @abc.abstractmethod
    def run(self, **changes: Any) -> Any:
        """Call the operator with these arguments changed."""

    @abc.abstractmethod
    def check(self, **changes: Any) -> Any:
        """Raise what an item's call would for its shapes and types, or describe its result."""

    @abc.abstractmethod
    def to_keys(self, ids: Array, *rule: Any) -> Array:
        """The rule is low, limit, wrap, invalid, among, where and argument."""

    @abc.abstractmethod
    def may_have_gradient(self, values: Array) -> bool: ...

    def segment_keys(self, invalid: str, where: str, argument: str) -> tuple[Array, int]:
        """Return each item's checked ids, and the number of segments that they lie below."""
        count = self.call.num_segments
        keys = self.to_keys(self.whole("ids"), 0, count, False, invalid, None, where, argument)
        return keys, count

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
        return self.repeated(value.reshape((1, *value.shape)), 0, self.size)

    def aligned(self, name: str, rank: int) -> Array:
        """Return an argument that broadcasts, with the batch in front of `rank` axes."""
        shape = self.shape(name)
        return self.whole(name).reshape((self.size, *[1] * (rank - len(shape)), *shape))

    def keys(
        self, name: str, limit: int, invalid: str, where: str = "", among: Array | None = None
    ) -> Array:
        """Return all items' keys for those indices, with -1 for each dropped one."""
        where = where or self.name
        return self.to_keys(self.whole(name), 0, limit, False, invalid, among, where, name)

    def check_room(self, limit: int) -> None:
        """Raise unless the keys' type can number `limit` rows for each item."""
        xp = self.tools.xp
        is_known = isinstance(limit, int) and isinstance(self.size, int)
        if is_known and limit * self.size > xp.iinfo(xp.int64).max:
            raise MemoryError(
                f"{self.name}: vmap needs {self.size} times {limit} rows, which"
                f" {xp.iinfo(xp.int64).bits}-bit indices cannot number"
            )

    def apart(self, item_keys: Array, limit: int) -> Array:
        """Move item b's keys, which lie below `limit`, up by b * limit."""
        self.check_room(limit)
        return self.tools.xp.where(item_keys < 0, -1, item_keys + self.starts(item_keys, limit))

    def starts(self, like: Array, limit: int, axis: int = 0) -> Array:
        """Return b * limit, shaped to broadcast along that axis of `like`."""
        starts = self.tools.arange(self.size, like) * limit
        return starts.reshape((self.size, *[1] * (like.ndim - 1 - axis)))

    def table(self, name: str, axis: int, rows: Array) -> tuple[Array, Array]:
        """Return one table for all items, and their rows in it. `rows` are keys along `axis`."""
        values = self._arguments[name]
        if not self.varies(name):
            return values, rows
        return self.joined(values, axis), self.apart(rows, self.shape(name)[axis])

    def moved(self, values: Array, source: int, target: int) -> Array:
        return self.tools.moveaxis(values, [source], [target])

    def repeated(self, values: Array, axis: int, length: int) -> Array:
        """Stretch an axis of length 1. A broadcast's gradient is a sum in the framework's order."""
        tools = self.tools
        if self.may_have_gradient(values):
            return tools.ops.take(values, tools.zeros((length,), tools.xp.int8, values), axis)
        return tools.xp.broadcast_to(values, _replaced(values.shape, axis, 1, length))

    def joined(self, values: Array, axis: int) -> Array:
        """Lay the items end to end along their `axis`."""
        moved = self.moved(values, 0, axis)
        return moved.reshape(_replaced(moved.shape, axis, 2, math.prod(moved.shape[axis:][:2])))

    def parted(self, values: Array, axis: int, length: int) -> Array:
        """Cut that axis into the items, each of that length."""
        return values.reshape(_replaced(values.shape, axis, 1, self.size, length))


def _replaced(shape: Any, axis: int, count: int, *lengths: int) -> tuple[int, ...]:
    return (*shape[:axis], *lengths, *shape[axis + count :])
