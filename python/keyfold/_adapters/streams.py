"""The CUDA stream that a call runs on, and the arrays that queued work still reads."""

import atexit
import contextlib
import functools
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, NamedTuple

from .. import _core

_DLPACK_GPU_DEVICES = (2, 13)

Block = tuple[int, Any]
"""The address of some GPU memory, and the object that frees it as it goes."""


class Loan(NamedTuple):
    """Objects that must live until `wait` has returned."""

    wait: Callable[[], object]
    objects: list[Any]


def _wait_for(loan: Loan | None) -> bool:
    if loan is not None:
        # The call itself has raised any such error, or the next one will.
        with contextlib.suppress(RuntimeError):
            loan.wait()
    return loan is not None


@functools.cache
def _loans(_process: int) -> SimpleQueue[Loan | None]:
    loans: SimpleQueue[Loan | None] = SimpleQueue()

    def serve() -> None:
        while _wait_for(loans.get()):
            pass

    thread = threading.Thread(target=serve, name="keyfold-gpu-loans", daemon=True)
    thread.start()
    atexit.register(thread.join)
    atexit.register(loans.put, None)
    return loans


def loans() -> SimpleQueue[Loan | None]:
    """Return the queue of a thread that waits in the caller's place. `__del__` may put to it."""
    return _loans(os.getpid())


class CallStream(int):
    """The handle of the stream that one call runs on. It lives as long as that call.

    A library reuses an array's memory in the order of its own stream. So an array from any library
    but this stream's is kept, past the call, until the GPU has finished with it.
    """

    adapter: object = None
    owner: Any = None  # CuPy destroys a stream with its last reference.
    allocate: Callable[[int, int], Block | None] | None = None
    """Takes a GPU and a size in bytes, and returns None if too little memory is left. Without it,
    results and scratch come from keyfold's pool."""
    _kept: list[Any] | None = None

    @classmethod
    def of(cls, adapter: object, owner: Any, handle: int) -> "CallStream":
        """Wrap the stream `owner` of that adapter's library."""
        stream = cls(handle)
        stream.adapter, stream.owner = adapter, owner
        return stream

    def keep(self, gpu: int, array: Any) -> None:
        if self._kept is None:  # A call refuses any array on another GPU than its first.
            self._loans, self._gpu, self._kept = loans(), gpu, []
        self._kept.append(array)

    def __del__(self) -> None:
        if self._kept is None:
            return
        # The mark is set here, since the handle of a per-thread stream means another one elsewhere.
        with contextlib.suppress(RuntimeError, TypeError):  # The call has raised the same.
            self._loans.put(Loan(_core.mark_stream(self._gpu, int(self)), self._kept))


def gpu_of(array: Any) -> int | None:
    kind, index = array.__dlpack_device__()
    return int(index) if int(kind) in _DLPACK_GPU_DEVICES else None
