"""JAX's arrays, outside its transformations."""

import warnings
from typing import Any

import jax
import numpy as np

from .. import _core
from .._adapters import Adapter, Array
from .._adapters.streams import CallStream, Loan, gpu_of, loans
from .._printing.printer import NO_STORAGE, Excerpt, Printer

_NARROWED = {"int64": "int32", "uint64": "uint32", "float64": "float32", "complex128": "complex64"}
"""What JAX makes of each type, unless jax_enable_x64 is on."""


def _check_narrowing(wide: np.ndarray[Any, Any]) -> None:
    with np.errstate(all="ignore"):
        narrow = wide.astype(_NARROWED[wide.dtype.name])
    is_changed = (narrow != wide) & (wide == wide)
    if not is_changed.any():
        return
    if wide.dtype.kind in "iu":
        raise ValueError(
            f"keyfold: a result of type {wide.dtype} holds {wide[is_changed].flat[0]}, which JAX's"
            f" {narrow.dtype} cannot hold; turn on jax_enable_x64, or pass NumPy arrays"
        )
    # A rounded float is still an answer. The text holds no value, so that it is shown once.
    warnings.warn(
        f"keyfold: JAX rounds a result of type {wide.dtype} to {narrow.dtype}; turn on"
        " jax_enable_x64, or ask for the narrower type",
        stacklevel=5,
    )


@jax.jit
def _copy_and_receipt(array: Array) -> tuple[Array, Array]:
    """The two are ready together, and no user can delete or donate the second."""
    return jax.numpy.copy(array), jax.numpy.copy(array.ravel()[:1])


def own_copy(borrowed: Array, tensor: Any) -> Array:
    """Copy a result into JAX's memory, and keep keyfold's tensor until that is done.

    XLA lets go of a GPU buffer once its last use is queued, on a stream that keyfold never sees.
    """
    with jax.ensure_compile_time_eval():
        copy, receipt = _copy_and_receipt(borrowed)
    loans().put(Loan(receipt.block_until_ready, [tensor]))
    return copy


class JaxAdapter(Adapter):
    holds_int64 = False

    def lend(self, array: Array, stream: CallStream | None) -> Any:
        return _core.borrow_read_only(super().lend(array, stream))

    def adopt(self, tensor: Any) -> Array:
        if not jax.config.jax_enable_x64 and tensor._dtype_name in _NARROWED:
            _check_narrowing(tensor.to(device="cpu").numpy())
        borrowed = jax.numpy.from_dlpack(tensor)
        return borrowed if gpu_of(tensor) is None else own_copy(borrowed, tensor)

    def check_out(self, out: Array, where: str) -> None:
        raise TypeError(f"{where}: out is a JAX array, which cannot change; use the result instead")

    def stand_in(self) -> Any:
        from ._value import JaxValue

        return JaxValue

    def excerpt(self, x: Array, printer: Printer) -> Excerpt:
        if isinstance(x, jax.core.Tracer):
            return x, None
        if x.is_deleted():
            return NO_STORAGE
        if len(x.devices()) == 1:
            return x, None
        shown = printer.cut(x, jax.numpy.concatenate)
        return jax.device_put(shown, x.addressable_shards[0].device), x.shape


ADAPTER = JaxAdapter()
