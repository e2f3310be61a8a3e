"""The CUDA stream that a call runs on, and the arrays that its queued work still reads."""

import atexit
import contextlib
import functools
import os
import threading
from queue import SimpleQueue
from typing import Any, NamedTuple

from .. import _core

_DLPACK_GPU_DEVICES = (2, 13)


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

    adapter: object = None
    owner: Any = None  # CuPy destroys a stream with its last reference.
    _loan: _Loan | None = None

    @classmethod
    def of(cls, adapter: object, owner: Any, handle: int) -> "CallStream":
        """Wrap the stream `owner` of that adapter's library."""
        stream = cls(handle)
        stream.adapter, stream.owner = adapter, owner
        return stream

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
