"""The tensors of a file, read through its format's own library and only when they are printed."""

import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._printing import to_string
from .._printing.printer import Printer, read_ends


class Stored(NamedTuple):
    dtype: str
    shape: Sequence[int]
    to_string: Callable[[], str]


Tensors = dict[str, Stored]


@contextmanager
def open_tensors(path: Path) -> Iterator[Tensors]:
    """Yield a file's tensors by name. Whatever is wrong with the file becomes a ValueError."""
    path.open("rb").close()  # For the system's own words on a missing or unreadable file.
    suffix = path.suffix.lower()
    if suffix not in _READERS:
        raise ValueError(f"{path}: the name must end in one of {', '.join(_READERS)}")
    with ExitStack() as stack:
        with _blame(f"{path} is truncated, or not a readable {suffix} file"):
            tensors = _READERS[suffix](path, stack)
        with _blame(str(path)):
            yield tensors


@contextmanager
def _blame(subject: str) -> Iterator[None]:
    try:
        yield
    except (BrokenPipeError, ImportError, MemoryError):
        raise
    except Exception as error:  # Each library has exception types of its own.
        raise ValueError(f"{subject}: {str(error).removeprefix('to_string: ')}") from error


def _read_npy_header(file: Any) -> tuple[Sequence[int], np.dtype[Any]]:
    npy = np.lib.format
    is_first = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)
    return shape, dtype


def _refuse_objects() -> str:
    raise TypeError("it holds Python objects, and unpickling them could run any code")


def _npy(path: Path, stack: ExitStack) -> Tensors:
    with path.open("rb") as file:
        shape, dtype = _read_npy_header(file)
    if dtype.hasobject:
        return {path.stem: Stored(dtype.name, shape, _refuse_objects)}
    array = np.lib.format.open_memmap(path, mode="r")
    return {path.stem: Stored(dtype.name, shape, partial(to_string, array))}


def _npz(path: Path, stack: ExitStack) -> Tensors:
    archive = stack.enter_context(zipfile.ZipFile(path))
    npy = np.lib.format

    def text(member: str) -> str:
        with archive.open(member) as file:
            return to_string(npy.read_array(file, allow_pickle=False))

    def describe(member: str) -> Stored:
        with archive.open(member) as file:
            shape, dtype = _read_npy_header(file)
        return Stored(dtype.name, shape, partial(text, member))

    members = [member for member in archive.namelist() if member.endswith(".npy")]
    if archive.namelist() and not members:
        raise ValueError("it is a zip archive without .npy files")
    return {member.removesuffix(".npy"): describe(member) for member in members}


_SAFETENSORS_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def _safetensors(path: Path, stack: ExitStack) -> Tensors:
    from safetensors import safe_open

    file = stack.enter_context(safe_open(path, framework="numpy"))

    def describe(name: str) -> Stored:
        view = file.get_slice(name)
        dtype = _SAFETENSORS_DTYPES.get(view.get_dtype(), view.get_dtype())
        return Stored(dtype, view.get_shape(), partial(_slice_text, view, dtype))

    names = file.keys()
    return {name: describe(name) for name in names}


def _slice_text(view: Any, dtype: str) -> str:
    if dtype not in _SAFETENSORS_DTYPES.values():
        raise TypeError(f"tensors of type {dtype} cannot be printed")
    if dtype.startswith(("bfloat", "float8")):
        import ml_dtypes

        # safetensors looks for these types in NumPy's namespace.
        vars(np).setdefault(dtype, getattr(ml_dtypes, dtype))
    printer = Printer.current()
    shape = view.get_shape()
    shown = printer.shown_shape(shape)
    elements = np.empty(shown, dtype) if 0 in shown else read_ends(view, shape, shown)
    return printer.dense((elements, shape))


def _onnx(path: Path, stack: ExitStack) -> Tensors:
    import onnx

    from .onnx_tensors import describe_tensors

    model = onnx.load(path, format="protobuf", load_external_data=False)
    if not model.HasField("graph"):
        raise ValueError("it holds no graph")
    return {name: Stored(*parts) for name, parts in describe_tensors(model, path).items()}


_READERS = {".npy": _npy, ".npz": _npz, ".safetensors": _safetensors, ".onnx": _onnx}
