"""The arithmetic of MindSpore's gradients, which NumPy does on the same memory.

MindSpore's kernels flush subnormals on some of their threads, so their bits vary from run to run.
The arrays here are keyfold's Tensors, which can hold bfloat16.
"""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from .. import _core
from .._adapters import Array
from .._eager import Arithmetic


def _complex(real: Array, imaginary: Array) -> Array:
    return np.stack([real, imaginary], -1).view(np.result_type(real, np.complex64))[..., 0]


class Host(Arithmetic):
    tensor_class = _core.Tensor
    functions = SimpleNamespace(
        **{name: getattr(np, name) for name in ("broadcast_to", "stack", "transpose", "where")},
        **{"real": np.real, "imag": np.imag, "complex": _complex},
    )

    def adopt(self, tensor: Any) -> Array:
        return tensor

    def dtype_name(self, dtype: Any) -> str:
        return str(dtype)

    def apply(self, function: Callable[..., Array], *tensors: Array) -> Array:
        with np.errstate(all="ignore"):
            return _core.Tensor(np.asarray(function(*[each.numpy() for each in tensors])))

    def unbind(self, tensor: Array) -> Sequence[Array]:
        values = tensor.numpy()
        return [_core.Tensor(values[row, ...]) for row in range(len(values))]

    def astype(self, tensor: Array, dtype: str) -> Array:
        return tensor.to(dtype)

    def detached(self, tensor: Array) -> Array:
        return tensor

    def zeros(self, shape: Sequence[int], dtype: str, like: Array) -> Array:
        return _core.Tensor(np.broadcast_to(np.int8(0), shape)).to(dtype, copy=True)


HOST = Host()
