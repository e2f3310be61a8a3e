"""Ids that are checked and grouped once, for many calls."""

from typing import Any

import numpy as np

from . import _core, _key_columns
from ._adapters import PLAIN, Array, Grouping, adapter_of, adapter_owning
from ._key_columns import KeyColumn
from ._types import Invalid


class Plan:
    """Ids that are checked and grouped once, for many calls. A Plan stands wherever `ids` does.

    It keeps its own copy of what it needs and never changes, so threads may share it. Its arrays
    are new ones, of the kind and on the device of the ids.

    Args:
        ids: Integers of any shape, in any order.
        num_segments: By default the largest id + 1.
        rows: Shaped like the ids. `segment_reduce` then works as if it were given those rows.
        invalid: For an id out of range or a negative row, "raise" IndexError or "drop" it.

    Raises:
        IndexError: An id or row is out of range, and `invalid` is "raise".
        TypeError: A type or device is wrong.
        ValueError: A shape or an option is wrong.

    Examples:
        >>> plan = kf.Plan([2, 0, 2])
        >>> plan.counts, kf.segment_reduce([5, 1, 2], plan)
        (array([1, 0, 2]), array([1, 0, 7]))
    """

    _product: Grouping | None = None  # The same Plan with its rows.
    _keys: tuple[KeyColumn, ...] = ()

    def __init__(
        self,
        ids: Array,
        num_segments: int | None = None,
        *,
        rows: Array | None = None,
        invalid: Invalid = "raise",
    ) -> None:
        self._grouping = adapter_of(ids).plan(ids, num_segments, invalid)
        self._add_rows(rows, invalid)

    @classmethod
    def from_offsets(cls, offsets: Array, *, rows: Array | None = None) -> "Plan":
        """Make the Plan whose segment `s` holds positions `offsets[s]` to `offsets[s + 1] - 1`.

        Args:
            offsets: A vector of integers that starts at 0 and never decreases.
            rows: A row for each position, as for a Plan of ids.

        Returns:
            The Plan.

        Raises:
            IndexError: A row is negative.
            TypeError: The offsets or rows are not integers.
            ValueError: The offsets are not as described.

        Examples:
            >>> kf.segment_reduce([5, 1, 2], kf.Plan.from_offsets([0, 2, 2, 3]))
            array([6, 0, 2])
        """
        plan = cls._of(adapter_of(offsets).plan_from_offsets(offsets))
        plan._add_rows(rows, "raise")
        return plan

    @classmethod
    def from_keys(cls, *columns: Array) -> "Plan":
        """Make the Plan whose segments are the distinct tuples of the columns, in ascending order.

        Args:
            *columns: Vectors of one length, of any type that NumPy sorts. A position is dropped
                if one of its keys is NaN, NaT or None.

        Returns:
            The Plan, whose `keys` tell which tuple each segment has.

        Raises:
            TypeError: A column cannot be sorted, or is being traced.
            ValueError: The columns are not vectors of one length.

        Examples:
            >>> plan = kf.Plan.from_keys([2**62, -7, 2**62], ["a", "b", "a"])
            >>> plan.keys[1], plan.counts
            (array(['b', 'a'], dtype=object), array([1, 2]))
        """
        native, keys = _key_columns.group(columns)
        adapter = adapter_of(columns[0])
        if adapter is PLAIN:
            return cls._of(Grouping(adapter, native), None, keys)
        # A framework keeps the ids too, for its graphs.
        ids = adapter.adopt_beside(native.part("keys", None), columns[0])
        return cls._of(adapter.plan(ids, native.num_segments, "drop"), None, keys)

    @classmethod
    def _of(
        cls, grouping: Grouping, product: Grouping | None = None, keys: tuple[KeyColumn, ...] = ()
    ) -> "Plan":
        plan = object.__new__(cls)
        plan._grouping, plan._product, plan._keys = grouping, product, keys
        return plan

    def _add_rows(self, rows: Array | None, invalid: Invalid) -> None:
        if rows is None:
            return
        adapter = self._grouping.adapter
        if adapter is PLAIN and not adapter_of(rows).has_data(rows):
            adapter = adapter_of(rows)
        self._product = adapter.plan_rows(self._grouping, rows, invalid)

    @property
    def _native(self) -> Any:
        """What the extension reads."""
        return (self._product or self._grouping).native

    @property
    def num_segments(self) -> int:
        """The length of a result's segment axis."""
        return self._grouping.num_segments

    @property
    def counts(self) -> Array:
        """Each segment's size, as int64."""
        return self._grouping.part("counts")

    @property
    def offsets(self) -> Array:
        """Where each segment starts in `order`, and where the last one ends, as int64."""
        return self._grouping.part("offsets")

    @property
    def order(self) -> Array:
        """The flat positions in stable order of their ids, dropped ones last, as int64."""
        return self._grouping.part("order")

    @property
    def keys(self) -> tuple[Array, ...]:
        """For each column of `from_keys`, an array with each segment's key."""
        if not self._keys:
            raise AttributeError(
                "only a Plan from Plan.from_keys has keys; here, segment s has id s"
            )
        return tuple(column.export() for column in self._keys)

    def to(self, device: Any, *, non_blocking: bool = False) -> "Plan":
        """Return this Plan on another device, with its rows and keys.

        Args:
            device: A name like "cpu" or "cuda:0", or a framework's object for a device.
            non_blocking: Has no effect, because the ids are grouped again on that device.

        Returns:
            A new Plan, or this one if it is there already.

        Raises:
            TypeError: This build or machine lacks the device.

        Examples:
            >>> plan = kf.Plan([1, 0])
            >>> plan.to("cpu") is plan
            True
        """
        adapter = self._grouping.adapter
        if adapter is PLAIN:
            adapter = adapter_owning(device)
        keys = self._grouping.part("keys")
        moved = adapter.moved(keys, device)
        if moved is keys:
            return self
        rows = self._product and adapter.moved(self._product.part("rows"), device)
        plan = Plan(moved, self.num_segments, rows=rows, invalid="drop")
        plan._keys = tuple(column.on(_core.Tensor(moved).device) for column in self._keys)
        return plan

    def __deepcopy__(self, _memo: object) -> "Plan":
        return Plan._of(self._grouping, self._product, self._keys)  # None ever changes.

    def __reduce__(self) -> tuple[Any, ...]:
        rows = self._product and _packed(self._product.part("rows"))
        ids = _packed(self._grouping.part("keys"))
        return restore, (ids, self.num_segments, rows, *(each.packed() for each in self._keys))

    def __repr__(self) -> str:
        rows = "" if self._product is None else ", with rows"
        return f"Plan(shape={self._grouping.shape}, num_segments={self.num_segments}{rows})"


def _packed(indices: Array) -> tuple[Any, ...]:
    """Return them as text, if NumPy can hold them.

    `torch.load` takes no NumPy array by default, and may fill a tensor only after `restore`.
    """
    model, array = adapter_of(indices).for_pickle(indices)
    if not isinstance(array, np.ndarray):
        return (array,)
    narrow = array.astype("<i4")
    array = narrow if (narrow == array).all() else array
    return model, array.shape, array.dtype.str, array.tobytes().decode("latin-1")


def _unpacked(packed: tuple[Any, ...]) -> Array:
    if len(packed) == 1:
        return packed[0]
    model, shape, dtype, text = packed
    array = np.frombuffer(text.encode("latin-1"), dtype).astype(np.int64).reshape(shape)
    if model is None:
        return array
    if hasattr(model, "device"):
        return adapter_of(model).moved(array, model.device)
    return adapter_owning(model).moved(array, model)


def restore(
    keys: tuple[Any, ...],
    num_segments: int,
    rows: tuple[Any, ...] | None,
    *columns: tuple[Any, ...],
) -> Plan:
    """Pickles name this function, so its name and arguments must stay."""
    plan = Plan(_unpacked(keys), num_segments, rows=rows and _unpacked(rows), invalid="drop")
    plan._keys = tuple(KeyColumn.unpacked(*column) for column in columns)
    return plan


def product_of(ids: Array | Plan, rows: Array | None) -> Grouping | None:
    """Return the grouping of a Plan that has rows, after checking that the call has none."""
    product = ids._product if isinstance(ids, Plan) else None
    if product is not None and rows is not None:
        raise ValueError(
            "segment_reduce: rows was given, but the Plan has rows of its own; leave out one"
        )
    return product


def sampled_rows(a_rows: Array | Plan, b_rows: Array | None) -> Grouping | None:
    """Return the grouping whose rows stand for an absent `b_rows`."""
    if b_rows is not None:
        return None
    if (product := product_of(a_rows, None)) is None:
        raise TypeError(
            "sampled_dot: b_rows is missing; pass an array, or a Plan with rows as a_rows"
        )
    return product


def strict(invalid: Invalid) -> Invalid:
    """Return the rule for a Plan's own rows, which no call may drop."""
    return "raise" if invalid == "drop" else invalid


def take_out_rows(
    ids: Array | Plan, rows: Array | None, invalid: Invalid
) -> tuple[Any, Any, Invalid]:
    """Return the `ids`, `rows` and `invalid` of the same call, with no rows inside a Plan."""
    product = product_of(ids, rows)
    if product is None:
        return ids, rows, invalid
    kept = Plan._of(Grouping(product.adapter, product.native.kept))
    return kept, product.part("rows"), strict(invalid)
