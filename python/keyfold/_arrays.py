"""Arrays of other libraries on their way in and out. Plain NumPy arrays never come through here."""

import sys
from typing import Any

import numpy as np

from . import _streams

Array = Any
"""A NumPy, PyTorch, JAX or CuPy array, anything with DLPack or a buffer, or a nested list."""

_ARRAY_CLASSES = (
    ("torch", "Tensor"),
    ("jax", "Array"),
    ("cupy", "ndarray"),
    ("keyfold._core", "Tensor"),
)

current_stream = _streams.current_stream
stream_of_kind = _streams.stream_of_kind


def is_instance(value: object, module: str, name: str) -> bool:
    """Test for a library's class without importing the library."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, getattr(library, name, ()))


def _is_dense_on_cpu(tensor: Any) -> bool:
    strided = tensor.layout is sys.modules["torch"].strided
    return bool(strided and tensor.is_cpu and not (tensor.is_nested or tensor.is_quantized))


def adopt(value: Array, stream: int | None, holds_indices: bool, where: str, argument: str) -> Any:
    """Return `value` as a plain NumPy array in native byte order, or as a DLPack capsule."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        if value.is_conj() or value.is_neg():
            value = value.resolve_conj().resolve_neg()
        if type(value) in (torch.Tensor, torch.nn.Parameter) and _is_dense_on_cpu(value):
            return torch.to_dlpack(value)  # Ten times as fast as the protocol's checks.
        value = value.detach()
    if is_instance(value, "numpy.ma", "MaskedArray") and np.ma.is_masked(value):
        raise TypeError(f"{where}: {argument} has masked entries; fill or remove them first")
    try:
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            return _streams.export(value, stream)
        array = np.asarray(value)
    except (AttributeError, BufferError, RuntimeError, TypeError) as error:
        raise TypeError(f"{where}: {argument} cannot be read as a dense array: {error}") from error
    except ValueError as error:
        raise ValueError(f"{where}: {argument} is not a rectangular array: {error}") from error
    if array.dtype == object and not isinstance(value, np.ndarray | list | tuple):
        raise TypeError(f"{where}: {argument} is of type {type(value).__name__}; pass an array")
    if holds_indices and array.size == 0 and isinstance(value, list | tuple):
        return array.astype(np.int64)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def kind_of(array: Array) -> str:
    """Name the library whose arrays a result takes after."""
    for library, name in _ARRAY_CLASSES:
        if is_instance(array, library, name):
            return library
    return "numpy"


def as_kind(kind: str, tensor: Any) -> Array:
    """Return a keyfold Tensor as an array of that library, without a copy."""
    if kind == "numpy" and not _streams.is_on_gpu(tensor):
        return tensor.numpy()
    if kind in ("numpy", "keyfold._core"):
        return tensor
    if kind == "torch" and not _streams.is_on_gpu(tensor):
        return sys.modules["torch"].from_dlpack(tensor.__dlpack__())
    return sys.modules["jax.numpy" if kind == "jax" else kind].from_dlpack(tensor)


def like(model: Array, tensor: Any) -> Array:
    return as_kind(kind_of(model), tensor)


def open_out(out: Array, where: str) -> Array:
    """Return what the kernel writes to: `out`, or a stand-in that `close_out` copies back."""
    if is_instance(out, "jax", "Array"):
        raise TypeError(f"{where}: out is a JAX array, which cannot change; use the result instead")
    if isinstance(out, np.ndarray):
        if not out.flags.writeable:
            raise ValueError(f"{where}: out is read-only; pass a writable array")
        return np.asarray(out) if out.dtype.isnative else np.empty(out.shape, out.dtype.name)
    if is_instance(out, "torch", "Tensor") and (out.is_conj() or out.is_neg()):
        raise ValueError(f"{where}: out is a lazily conjugated view; pass a plain tensor")
    if hasattr(out, "__dlpack__"):
        return out
    try:
        return np.asarray(memoryview(out))
    except TypeError:
        raise TypeError(f"{where}: out is of type {type(out).__name__}; pass an array") from None


def close_out(out: Array, written: Any) -> Array:
    if isinstance(out, np.ndarray) and not out.dtype.isnative:
        out[...] = written.numpy()
    elif is_instance(out, "torch", "Tensor") and not out.is_inference():
        # Autograd must learn that a tensor it may have saved has changed.
        sys.modules["torch"].autograd.graph.increment_version(out)
    return out


def dtype_name(dtype: object, where: str, argument: str) -> str:
    """Return NumPy's name for a type given as NumPy, PyTorch or JAX would take it."""
    if is_instance(dtype, "torch", "dtype"):
        return str(dtype).removeprefix("torch.")
    if isinstance(dtype, str) and dtype.startswith(("bfloat", "float8")):
        return dtype
    try:
        return str(np.dtype(dtype).name)  # type: ignore[call-overload]
    except TypeError:
        raise TypeError(f'{where}: {argument} is {dtype!r}; name a type, like "float32"') from None
