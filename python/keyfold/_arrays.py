"""What the extension calls for any argument that is not a plain NumPy array."""

from typing import Any

import numpy as np

from ._adapters import Adapter, Array, adapter_named, adapter_of, is_instance
from ._adapters.streams import CallStream

_ADAPTERS: dict[type, Adapter] = {}
"""A call asks several times. No compiler reads this module, so it can keep the answers."""


def _adapter_of(array: Array) -> Adapter:
    return _ADAPTERS.get(type(array)) or _ADAPTERS.setdefault(type(array), adapter_of(array))


def current_stream(array: Array) -> CallStream | None:
    return _adapter_of(array).stream_for(array)


def borrow(
    value: Array, stream: CallStream | None, holds_indices: bool, where: str, argument: str
) -> Any:
    """Return `value` as a plain NumPy array in native byte order, or as a DLPack capsule."""
    try:
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            return _adapter_of(value).lend(value, stream)
        array = np.asarray(value)
    except (AttributeError, BufferError, RuntimeError, TypeError) as error:
        raise TypeError(f"{where}: {argument} cannot be read as a dense array: {error}") from error
    except ValueError as error:
        raise ValueError(f"{where}: {argument} is not a rectangular array: {error}") from error
    if is_instance(value, "numpy.ma", "MaskedArray") and np.ma.is_masked(value):
        raise TypeError(f"{where}: {argument} has masked entries; fill or remove them first")
    if array.dtype == object and not isinstance(value, np.ndarray | list | tuple):
        raise TypeError(f"{where}: {argument} is of type {type(value).__name__}; pass an array")
    if holds_indices and array.size == 0 and isinstance(value, list | tuple):
        return array.astype(np.int64)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def like(model: Array, tensor: Any) -> Array:
    """Return a keyfold Tensor as an array of the model's kind."""
    return _adapter_of(model).adopt(tensor)


def open_out(out: Array, where: str) -> Array:
    """Return what the kernel writes to: `out`, or a stand-in that `close_out` copies back."""
    _adapter_of(out).check_out(out, where)
    if isinstance(out, np.ndarray):
        if not out.flags.writeable:
            raise ValueError(f"{where}: out is read-only; pass a writable array")
        return np.asarray(out) if out.dtype.isnative else np.empty(out.shape, out.dtype.name)
    if hasattr(out, "__dlpack__"):
        return out
    try:
        return np.asarray(memoryview(out))
    except TypeError:
        raise TypeError(f"{where}: out is of type {type(out).__name__}; pass an array") from None


def close_out(out: Array, written: Any) -> Array:
    if isinstance(out, np.ndarray) and not out.dtype.isnative:
        out[...] = written.numpy()
    _adapter_of(out).mark_written(out)
    return out


def dtype_name(dtype: object, where: str, argument: str) -> str:
    """Return NumPy's name for a type given as NumPy or a framework would take it."""
    if isinstance(dtype, str) and dtype.startswith(("bfloat", "float8")):
        return dtype
    try:
        return adapter_named(type(dtype).__module__.partition(".")[0]).dtype_name(dtype)
    except TypeError:
        raise TypeError(f'{where}: {argument} is {dtype!r}; name a type, like "float32"') from None
