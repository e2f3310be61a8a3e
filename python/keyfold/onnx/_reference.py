"""keyfold's operators for ONNX's reference evaluator, which finds them by their class names."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx.reference.op_run import OpRun
from onnx.reference.ops import load_op

from .. import _core
from .._cumulative import cumsum
from .._scan import scan
from .._scatter import gather_elements, gather_nd, scatter_elements, scatter_nd
from .._types import ReduceName
from ._graphs import DTYPE_NAMES

_DTYPES = {*DTYPE_NAMES.values(), "complex64", "complex128"}

Arrays = Sequence[np.ndarray]


class _Indexing(OpRun):
    """Types that keyfold lacks, such as strings, go to ONNX's own operator."""

    def _run(self, data: np.ndarray, *others: np.ndarray, **attributes: Any) -> Arrays:
        if data.dtype.name in _DTYPES:
            return (self.compute(data, *others, **attributes),)
        name = "ScatterElements" if self.op_type == "Scatter" else self.op_type
        standard = load_op("", name)(self.onnx_node, self.run_params)
        return standard._run(data, *others, **attributes)

    compute: Callable[..., np.ndarray]


class ScatterND(_Indexing):
    def compute(self, *arrays: np.ndarray, reduction: ReduceName = "none") -> np.ndarray:
        data, indices, updates = arrays
        if reduction == "mean":
            return _core.scatter_mean(data, indices, updates, None)
        return scatter_nd(data, indices, updates, reduction)


class ScatterElements(_Indexing):
    def compute(self, *arrays: np.ndarray, axis: int, reduction: ReduceName = "none") -> np.ndarray:
        data, indices, updates = arrays
        if reduction == "mean":
            return _core.scatter_mean(data, indices, updates, axis)
        return scatter_elements(data, indices, updates, reduction, axis=axis)


class Scatter(ScatterElements):
    pass


class GatherND(_Indexing):
    def compute(self, data: np.ndarray, indices: np.ndarray, batch_dims: int) -> np.ndarray:
        return gather_nd(data, indices, batch_dims=batch_dims)


class GatherElements(_Indexing):
    def compute(self, data: np.ndarray, indices: np.ndarray, axis: int) -> np.ndarray:
        return gather_elements(data, indices, axis=axis)


class CumSum(OpRun):
    def _run(self, x: np.ndarray, axis: np.ndarray, exclusive: int, reverse: int) -> Arrays:
        position = np.asarray(axis).item()
        return (cumsum(x, position, exclusive=bool(exclusive), reverse=bool(reverse)),)


class _Slot:
    """Carries one state or sequence through `scan`: as it is, or as numbers in a table."""

    def __init__(self, dtype: np.dtype) -> None:
        self._dtype = np.dtype(object) if dtype.kind == "U" else dtype
        # Number 0 is what the body sees when a scan of no steps tries it on zeros.
        self._table: list[Any] = ["" if self._dtype.kind == "O" else 0]

    def pack(self, array: np.ndarray) -> np.ndarray:
        if self._dtype.name in _DTYPES:
            return array
        first = len(self._table)
        self._table.extend(array.flat)
        return np.arange(first, len(self._table)).reshape(array.shape)

    def unpack(self, array: np.ndarray) -> np.ndarray:
        if self._dtype.name in _DTYPES:
            return array
        return np.array([self._table[n] for n in array.flat], self._dtype).reshape(array.shape)


class Scan(OpRun):
    def need_context(self) -> bool:
        return True

    def _run(self, *arrays: np.ndarray, num_scan_inputs: int, **given: Any) -> Arrays:
        extra = {key: given[key] for key in ("attributes", "bindings") if given.get(key)}

        def body(*values: np.ndarray) -> Arrays:
            feeds = given["context"] | dict(zip(self.body.input_names, values, strict=True))
            return [np.asarray(result) for result in self._run_body(feeds, **extra)]

        if self.run_params["opsets"][""] < 9:
            reverse = _flags(given.get("directions"))
            return _scan_batches(body, arrays[0], arrays[1:], num_scan_inputs, reverse)
        return _scan(
            body,
            arrays,
            num_scan_inputs,
            input_axes=given["scan_input_axes"] or 0,
            input_reverse=_flags(given["scan_input_directions"]),
            output_axes=given["scan_output_axes"] or 0,
            output_reverse=_flags(given["scan_output_directions"]),
        )


def _flags(directions: list[int] | None) -> list[bool] | bool:
    if set(directions or ()) - {0, 1}:
        raise ValueError(f"Scan: the directions are {directions}; each must be 0 or 1")
    return [bool(direction) for direction in directions] if directions else False


def _scan(body: Callable[..., Arrays], arrays: Arrays, sequences: int, **options: Any) -> Arrays:
    states = len(arrays) - sequences
    inputs = [_Slot(array.dtype) for array in arrays]
    outputs = inputs[:states]

    def step(*values: np.ndarray) -> Arrays:
        results = body(*map(_Slot.unpack, inputs, map(np.asarray, values)))
        outputs.extend(_Slot(result.dtype) for result in results[len(outputs) :])
        return tuple(map(_Slot.pack, outputs, results))

    packed = list(map(_Slot.pack, inputs, arrays))
    final, stacked = scan(step, packed[:states], packed[states:], **options)
    return tuple(map(_Slot.unpack, outputs, (*final, *stacked)))


def _scan_batches(
    body: Callable[..., Arrays],
    lengths: np.ndarray | None,
    arrays: Arrays,
    sequences: int,
    reverse: list[bool] | bool,
) -> Arrays:
    """Opset 8: axis 0 is a batch, each row has its own length, and outputs are padded with 0."""
    states = len(arrays) - sequences
    batch, steps = arrays[-1].shape[:2]
    rows = []
    for row in range(batch):
        length = steps if lengths is None else int(lengths[row])
        cut = [a[row, ...] for a in arrays[:states]] + [a[row, :length] for a in arrays[states:]]
        results = _scan(body, cut, sequences, input_reverse=reverse)
        padding = [np.zeros_like(r, shape=(steps - length, *r.shape[1:])) for r in results[states:]]
        padded = map(np.concatenate, zip(results[states:], padding, strict=True))
        rows.append([*results[:states], *padded])
    return tuple(np.stack(column) for column in zip(*rows, strict=True))


OPERATORS = (CumSum, GatherElements, GatherND, Scan, Scatter, ScatterElements, ScatterND)
