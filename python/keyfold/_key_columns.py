"""Columns of keys of any type: grouping them as integers, and keeping the distinct ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._adapters import Array, adapter_named, adapter_of, library_of
from ._arrays import has_own_capsule
from ._lossless import Loss, as_array

_Vector = np.ndarray[Any, Any]
_WHERE = "Plan.from_keys"
_PLAIN_KINDS = "biufcmMSU"


class KeyColumn(NamedTuple):
    """One column's key for each segment. A library's array also has its module, type and device."""

    values: _Vector
    origin: tuple[str, str, str] | None = None

    def export(self) -> Array:
        if self.origin is None:
            return self.values.copy()
        module, dtype, device = self.origin
        tensor = _core.Tensor(self.values).to(dtype, device=device, copy=True)
        return adapter_named(module).adopt(tensor)

    def on(self, device: str) -> "KeyColumn":
        return self._replace(origin=self.origin and (*self.origin[:2], device))

    def packed(self) -> tuple[Any, ...]:
        """Return it without a NumPy array where that can be, since `torch.load` takes none."""
        values = self.values
        if values.dtype.kind in _PLAIN_KINDS:
            return values.dtype.str, values.tobytes().decode("latin-1"), self.origin
        return None, values.tolist() if values.dtype == object else values, self.origin

    @classmethod
    def unpacked(cls, dtype: str | None, values: Any, origin: Any) -> "KeyColumn":
        if dtype is not None:
            values = np.frombuffer(values.encode("latin-1"), dtype)
        elif isinstance(values, list):
            values = np.fromiter(values, object, len(values))
        return cls(values, origin)


def group(columns: Sequence[Array]) -> tuple[Any, tuple[KeyColumn, ...]]:
    """Return the extension's Plan for these columns, and their keys."""
    if not columns:
        raise ValueError(f"{_WHERE}: there is no column; pass one vector of keys or more")
    read = [_read(index, column) for index, column in enumerate(columns)]
    arrays, origins = zip(*read, strict=True)
    for index, array in enumerate(arrays):
        if array.ndim != 1 or array.shape != arrays[0].shape:
            raise ValueError(
                f"{_WHERE}: columns[{index}] has the shape {tuple(array.shape)}; the columns must"
                " be vectors of one length"
            )
    device = origins[0][2] if origins[0] else "cpu"
    if all(origin and origin[2] == device and _is_whole(origin[1]) for origin in origins):
        native = _core.plan_from_keys(columns)
        keys = [_on_host(each) for each in native.key_columns(None)]
    else:
        native, keys = _group_on_host([_on_host(each) for each in arrays], device)
    return native, tuple(map(KeyColumn, keys, origins))


def _is_whole(dtype: str) -> bool:
    return dtype.startswith(("int", "uint", "bool"))


def _read(index: int, column: Array) -> tuple[Any, tuple[str, str, str] | None]:
    if not adapter_of(column).has_data(column):
        raise TypeError(
            f"{_WHERE}: columns[{index}] is traced, but the number of segments depends on its"
            " values; make the Plan outside, and pass it in"
        )
    if has_own_capsule(column):
        tensor = _core.Tensor(column)
        return tensor, (library_of(column), str(tensor.dtype), tensor.device)
    try:
        array = as_array(column)
    except Loss as loss:
        raise TypeError(f"{_WHERE}: columns[{index}] {loss}") from None
    if array.dtype.kind == "U" and isinstance(column, list | tuple):
        array = np.array(column, object)  # NumPy would turn a NaN or a number into text.
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("=")), None


def _on_host(array: Any) -> _Vector:
    if isinstance(array, np.ndarray):
        return array
    dtype = str(array.dtype)
    is_exotic = dtype.startswith("bfloat")
    return np.asarray(array.to("float32" if is_exotic else None, device="cpu").numpy())


def _group_on_host(columns: list[_Vector], device: str) -> tuple[Any, list[_Vector]]:
    gaps = [each for each in map(_gaps, columns) if each is not None and each.any()]
    kept = ~np.logical_or.reduce(gaps) if gaps else None
    if kept is not None:
        columns = [each[kept] for each in columns]
    native = _core.plan_from_keys([_as_integers(*each) for each in enumerate(columns)])
    firsts = native.part("firsts", None).numpy()
    keys = [_with_one_zero(each[firsts]) for each in columns]
    if kept is None and device == "cpu":
        return native, keys
    ids = native.part("keys", None).numpy()
    if kept is not None:
        ids, of_kept = np.full(len(kept), -1), ids
        ids[kept] = of_kept
    return _core.plan(_core.Tensor(ids).to(device=device), native.num_segments, "drop"), keys


def _with_one_zero(keys: _Vector) -> _Vector:
    """Adding makes -0 into +0."""
    is_inexact = keys.dtype.kind in "fc" or "float" in keys.dtype.name  # Those of ml_dtypes too.
    return keys + keys.dtype.type(0) if is_inexact else keys


def _is_gap(key: object) -> bool:
    same = key is not None and key == key
    return not (isinstance(same, bool | np.bool_) and same)  # pandas.NA gives itself.


def _gaps(column: _Vector) -> _Vector | None:
    if column.dtype.kind in "biuSU":
        return None
    if column.dtype == object or hasattr(column.dtype, "na_object"):
        return np.fromiter(map(_is_gap, column), bool, len(column))
    return np.asarray(column != column)


def _as_integers(index: int, column: _Vector) -> _Vector:
    """Return integers that sort as the keys do."""
    if column.dtype.kind in "biu":
        return column
    if column.dtype.kind in "mM":
        return column.view(np.int64)
    if column.dtype in (np.float16, np.float32, np.float64):
        bits = _with_one_zero(column).view(f"i{column.itemsize}")
        return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)
    try:
        return np.unique(column, return_inverse=True)[1]
    except TypeError as error:
        raise TypeError(
            f"{_WHERE}: columns[{index}] cannot be sorted: {error}; give its keys one type"
        ) from None
