"""The functions and types that the derivative rules expect in `Toolkit.xp`, for Operands."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .operand import Operand, computed, moved, promoted

_PARTS = {"complex64": "float32", "complex128": "float64"}


class Elementwise:
    bool, int8, uint8, int64 = "bool", "int8", "uint8", "int64"
    float32, float64 = "float32", "float64"
    promote_types = staticmethod(promoted)
    finfo = staticmethod(np.finfo)

    def where(self, mask: Operand, chosen: Any, other: Any) -> Operand:
        a, b = (chosen if isinstance(chosen, Operand) else other).matched(chosen, other)
        shape = np.broadcast_shapes(mask.shape, a.shape, b.shape)
        parts = [each.broadcast_to(shape) for each in (mask, a.movable(), b.movable())]
        return computed(a.library.functions.where, parts, shape, a.dtype).astype(a.dtype)

    def maximum(self, a: Operand, b: Any) -> Operand:
        return self.where((a >= b) | (a != a), a, b)

    def minimum(self, a: Operand, b: Any) -> Operand:
        return self.where((a <= b) | (a != a), a, b)

    def clip(self, values: Operand, low: float, high: float | None) -> Operand:
        values = self.where(values < low, low, values)
        return values if high is None else self.where(values > high, high, values)

    def real(self, values: Operand) -> Operand:
        return self._part("real", values) if values.dtype in _PARTS else values

    def imag(self, values: Operand) -> Operand:
        return self._part("imag", values)

    def _part(self, name: str, values: Operand) -> Operand:
        function = getattr(values.library.functions, name)
        return computed(function, [values], values.shape, _PARTS[values.dtype])

    def complex(self, real: Operand, imaginary: Operand) -> Operand:
        dtype = promoted(real.dtype, "complex64")
        return computed(real.library.functions.complex, [real, imaginary], real.shape, dtype)

    def conj(self, values: Operand) -> Operand:
        if values.dtype not in _PARTS:
            return values
        return self.complex(self.real(values), -self.imag(values))

    def stack(self, parts: Sequence[Operand]) -> Operand:
        stack = parts[0].library.functions.stack
        return moved(lambda *tensors: stack(tensors), parts, (len(parts), *parts[0].shape))

    def moveaxis(self, values: Operand, sources: Sequence[int], targets: Sequence[int]) -> Operand:
        # The lengths of this array name its axes.
        order = np.moveaxis(np.empty(range(values.ndim)), sources, targets).shape
        if list(order) == sorted(order):
            return values
        shape = [values.shape[axis] for axis in order]
        transpose = values.library.functions.transpose
        return moved(lambda tensor: transpose(tensor, order), [values], shape)
