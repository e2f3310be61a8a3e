"""Makes a NumPy array of anything, and refuses where `np.asarray` would lose a value."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ._adapters import adapter_of, is_instance

_NUMBERS = (float, complex, bool, np.floating, np.complexfloating, np.bool_)
_MOST_AXES = 64
_LEAST_ROUNDED = 2**53
"""Smaller integers survive in any float type that NumPy promotes them to."""


class Loss(TypeError):
    """Its text follows the argument's name."""


class Gaps(Loss):
    """Some entries have no value. `remedy` tells how an operator that takes gaps can get them."""

    def __init__(self, text: str, remedy: str) -> None:
        super().__init__(text)
        self.remedy = remedy


def as_array(value: Any) -> np.ndarray[Any, Any]:
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8)
    if isinstance(value, list | tuple):
        return _of_list(value)
    if hasattr(value, "__dask_graph__"):  # Its own conversion drops a mask.
        value = value.compute()
    array = np.asanyarray(value)
    if has_mask(array):
        raise Gaps(
            "has masked entries; fill or remove them first",
            "x.data with where=~x.mask, or x.filled(np.nan) with skipna=True",
        )
    if array.dtype.kind in "fcO" and not isinstance(value, np.ndarray | np.generic):
        columns = _columns(value)
        if not columns:
            _check_missing(value, array)
        for column in columns:
            _check_integers(as_array(column), array.dtype)
    return np.asarray(array)


def has_mask(array: Any) -> bool:
    return is_instance(array, "numpy.ma", "MaskedArray") and bool(np.ma.is_masked(array))


def _of_list(values: Any) -> np.ndarray[Any, Any]:
    # Arrays come first: NumPy would warn about a masked one, and turn it into NaN.
    parts = [_of_part(part) for part in _leaves(values, (*_NUMBERS, int, np.integer, str))]
    array = np.asarray(values)
    if array.dtype.kind in "fc" and (np.abs(array.real) >= np.float64(_LEAST_ROUNDED)).any():
        integers = [
            each for each in _leaves(values, _NUMBERS) if isinstance(each, int | np.integer)
        ]
        for part in (*parts, *map(np.asarray, integers)):
            _check_integers(part, array.dtype)
    return array


def _of_part(part: Any) -> np.ndarray[Any, Any]:
    if lost := adapter_of(part).lost_in_list(part):
        raise Loss(f"is a list of tensors, whose {lost} would be lost; stack them first")
    return as_array(part)


def _leaves(values: Any, skipped: tuple[type, ...]) -> Iterator[Any]:
    """Yield what nested lists hold, but for those types. A level of only numbers costs little."""
    for _ in range(_MOST_AXES):  # A list may hold itself.
        types = set(map(type, values))
        nested = {each for each in types if issubclass(each, list | tuple)}
        wanted = {each for each in types - nested if not issubclass(each, skipped)}
        if wanted:
            yield from (each for each in values if type(each) in wanted)
        if not nested:
            return
        lists = values if types == nested else [each for each in values if type(each) in nested]
        values = list(itertools.chain.from_iterable(lists))


def _columns(table: Any) -> list[Any]:
    if is_instance(table, "pandas", "DataFrame"):
        return [column for _, column in table.items()]
    if is_instance(table, "pyarrow", "Table") or is_instance(table, "pyarrow", "RecordBatch"):
        return list(table.columns)
    return table.get_columns() if is_instance(table, "polars", "DataFrame") else []


def _check_missing(column: Any, array: np.ndarray[Any, Any]) -> None:
    """A column of integers or bools becomes one of floats or objects if a value is missing."""
    declared = repr(getattr(column, "dtype", getattr(column, "type", ""))).lower()
    if not re.search(r"int\d|bool", declared) or re.search("float|double|list", declared):
        return
    if array.dtype == object or np.isnan(array).any():
        raise Gaps(
            "has missing values, which its type cannot hold in an array; fill or drop them first",
            "it filled, with where= telling which values are present, "
            "or as floats with skipna=True",
        )


def _check_integers(part: np.ndarray[Any, Any], common: np.dtype[Any]) -> None:
    if part.dtype.kind not in "iu" or common.kind not in "fc":
        return
    large = part[np.abs(part.astype(float)) >= _LEAST_ROUNDED]
    for given, held in zip(large.tolist(), large.astype(common).real.tolist(), strict=True):
        if given != held:
            raise Loss(
                f"holds {given} beside values that make it {common}, which would round that;"
                " give all its values one type"
            )
