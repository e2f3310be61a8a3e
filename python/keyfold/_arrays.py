"""What the extension calls for any argument that is not a plain NumPy array."""

from typing import Any

import numpy as np

from ._adapters import PLAIN, Adapter, Array, adapter_of, adapter_owning, is_instance
from ._adapters.streams import CallStream
from ._lossless import Gaps, Loss, as_array, has_mask

_ADAPTERS: dict[type, Adapter] = {}
"""A call asks several times. No compiler reads this module, so it can keep the answers."""


def _adapter_of(array: Array) -> Adapter:
    return _ADAPTERS.get(type(array)) or _ADAPTERS.setdefault(type(array), adapter_of(array))


def current_stream(array: Array) -> CallStream | None:
    return _adapter_of(array).stream_for(array)


def is_library_array(value: object) -> bool:
    return hasattr(value, "__dlpack__") or _adapter_of(value) is not PLAIN


def has_own_capsule(value: Array) -> bool:
    # Arrow's has no place for bools, and does not say that its memory is read-only.
    is_converted = isinstance(value, np.ndarray) or is_instance(value, "pyarrow", "Array")
    return not is_converted and is_library_array(value)


def _remedy(loss: Loss, where: str, argument: str) -> str:
    if not isinstance(loss, Gaps) or argument != "x":
        return ""
    if where in ("cumulative", "cumsum"):
        return ", or pass floats that are NaN there, with skipna=True"
    takes_gaps = where in ("segment_reduce", "segment_var", "segment_std")
    return f", or pass {loss.remedy}" if takes_gaps else ""


def borrow(
    value: Array, stream: CallStream | None, holds_indices: bool, where: str, argument: str
) -> Any:
    """Return `value` as a plain NumPy array in native byte order, or as its adapter lends it."""
    try:
        if has_own_capsule(value):
            return _adapter_of(value).lend(value, stream)
        array = as_array(value)
    except Loss as loss:
        raise TypeError(f"{where}: {argument} {loss}{_remedy(loss, where, argument)}") from None
    except (AttributeError, BufferError, RuntimeError, TypeError) as error:
        raise TypeError(f"{where}: {argument} cannot be read as a dense array: {error}") from error
    except ValueError as error:
        raise ValueError(f"{where}: {argument} is not a rectangular array: {error}") from error
    if array.dtype == object and not isinstance(value, np.ndarray | list | tuple):
        raise TypeError(
            f"{where}: {argument} is of type {type(value).__name__}; pass an array of numbers"
        )
    if holds_indices and array.size == 0 and isinstance(value, list | tuple):
        return array.astype(np.int64)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def like(model: Array, tensor: Any) -> Array:
    """Return a keyfold Tensor as an array of the model's kind."""
    return _adapter_of(model).adopt_beside(tensor, model)


def _view_of(out: Array) -> np.ndarray[Any, Any]:
    return np.asarray(out if isinstance(out, np.ndarray) else memoryview(out))


def open_out(out: Array, where: str) -> Array:
    """Return what the kernel writes to: `out`, or a stand-in that `close_out` copies back."""
    _adapter_of(out).check_out(out, where)
    if has_own_capsule(out):
        return out
    if has_mask(out):
        raise TypeError(f"{where}: out has masked entries, which would hide results; pass out.data")
    try:
        view = _view_of(out)
    except TypeError:
        raise TypeError(
            f"{where}: out is of type {type(out).__name__}; pass an array that can be written"
        ) from None
    if not view.flags.writeable:
        raise ValueError(f"{where}: out is read-only; pass a writable array")
    return view if view.dtype.isnative else np.empty(view.shape, view.dtype.name)


def close_out(out: Array, written: Any) -> Array:
    if not has_own_capsule(out) and not (view := _view_of(out)).dtype.isnative:
        view[...] = written.numpy()
    _adapter_of(out).mark_written(out)
    return out


def flag(value: Any, where: str, argument: str) -> bool:
    """Refuse text and containers, whose truth says nothing of what was meant."""
    if value is not None and not isinstance(value, int) and not hasattr(value, "__float__"):
        raise TypeError(
            f"{where}: {argument} is of type {type(value).__name__}; pass True or False"
        )
    return bool(value)


def dtype_name(dtype: object, where: str, argument: str) -> str:
    """Return NumPy's name for a type given as NumPy or a framework would take it."""
    if isinstance(dtype, str) and dtype.startswith(("bfloat", "float8")):
        return dtype
    try:
        return adapter_owning(dtype).dtype_name(dtype)
    except TypeError:
        raise TypeError(f'{where}: {argument} is {dtype!r}; name a type, like "float32"') from None
