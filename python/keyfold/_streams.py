"""Which CUDA stream a call runs on, and handing arrays over to it."""

import atexit
import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, NamedTuple

from . import _core

_DLPACK_GPU_DEVICES = (2, 13)
_DLPACK_DEFAULT_STREAM = 1


class _Loan(NamedTuple):
    """Arrays that a stream's queued work still reads."""

    gpu: int
    stream: int
    objects: list[Any]


def _wait_for(loan: _Loan | None) -> bool:
    if loan is not None:
        # The call itself has raised any such error, or the next one will.
        with contextlib.suppress(RuntimeError, TypeError, ValueError):
            _core.wait_for_stream(loan.gpu, loan.stream)
    return loan is not None


@functools.cache
def _loans(_process: int) -> SimpleQueue[_Loan | None]:
    """Start the thread that waits in the caller's place. `__del__` may use a SimpleQueue."""
    loans: SimpleQueue[_Loan | None] = SimpleQueue()

    def serve() -> None:
        while _wait_for(loans.get()):
            pass

    thread = threading.Thread(target=serve, name="keyfold-gpu-loans", daemon=True)
    thread.start()
    atexit.register(thread.join)
    atexit.register(loans.put, None)
    return loans


class CallStream(int):
    """The handle of the stream that one call runs on. It lives as long as that call.

    A library reuses an array's memory in the order of its own stream. So an array from any library
    but this stream's is kept, past the call, until the GPU has finished with it.
    """

    kind = ""
    owner: Any = None  # CuPy destroys a stream with its last reference.
    _loan: _Loan | None = None

    def keep(self, gpu: int, array: Any) -> None:
        if self._loan is None:  # A call refuses any array on another GPU than its first.
            self._loans = _loans(os.getpid())
            self._loan = _Loan(gpu, int(self), [self.owner])
        self._loan.objects.append(array)

    def __del__(self) -> None:
        if self._loan is not None:
            self._loans.put(self._loan)


def gpu_of(array: Any) -> int | None:
    kind, index = array.__dlpack_device__()
    return int(index) if int(kind) in _DLPACK_GPU_DEVICES else None


def is_on_gpu(array: Any) -> bool:
    return gpu_of(array) is not None


def _is(array: Any, library: str, name: str) -> bool:
    return isinstance(array, getattr(sys.modules.get(library), name, ()))


def stream_of_kind(kind: str, gpu: int | None) -> CallStream | None:
    """Return the stream that a library is using on that GPU, or None on the CPU."""
    if gpu is None:
        return None
    if kind == "torch":
        owner = sys.modules["torch"].cuda.current_stream(gpu)
        stream = CallStream(owner.cuda_stream)
    elif kind == "cupy":
        owner = sys.modules["cupy"].cuda.get_current_stream(gpu)
        stream = CallStream(owner.ptr)
    else:
        return CallStream()
    stream.kind, stream.owner = kind, owner
    return stream


def current_stream(array: Any) -> CallStream | None:
    """Return the stream for a call whose first array this is."""
    if _is(array, "torch", "Tensor"):
        return stream_of_kind("torch", array.device.index if array.is_cuda else None)
    if _is(array, "cupy", "ndarray"):
        return stream_of_kind("cupy", array.device.id)
    return CallStream()


def _capsule(dlpack: Callable[..., Any], **options: Any) -> Any:
    try:
        return dlpack(max_version=(1, 1), **options)
    except TypeError:  # A producer older than DLPack 1.0.
        return dlpack(**options)


def export(array: Any, stream: int | None) -> Any:
    """Return the array's DLPack capsule, with its pending work ordered before `stream`."""
    kind = getattr(stream, "kind", "")
    is_torch = _is(array, "torch", "Tensor")
    if kind == "torch" and is_torch:  # Already on that stream, and __dlpack__ is slow.
        return sys.modules["torch"].utils.dlpack.to_dlpack(array)
    gpu = gpu_of(array)
    if gpu is None:
        return _capsule(array.__dlpack__)
    if isinstance(stream, CallStream) and not (kind == "cupy" and _is(array, kind, "ndarray")):
        stream.keep(gpu, array)
    # PyTorch exports from its current GPU only.
    with sys.modules["torch"].cuda.device(gpu) if is_torch else contextlib.nullcontext():
        return _capsule(array.__dlpack__, stream=int(stream or _DLPACK_DEFAULT_STREAM))
