"""A model's file that exists only in memory, and only while ONNX Runtime reads it.

A session would keep a model's bytes for ever, but of a file it keeps only the name. To point it at
the weights in the user's own file would be cheaper, but it would then follow changes to that file.
"""

import ctypes
import os
import weakref
from concurrent.futures import Future, ThreadPoolExecutor, wait

from . import _wire
from ._files import Source, pieces_of

_PIECES_PER_WRITE = 256


class MemoryFile:
    def __init__(self) -> None:
        self._descriptor = descriptor = os.memfd_create("keyfold.onnx")
        weakref.finalize(self, os.close, descriptor)
        self.path = f"/proc/self/fd/{descriptor}"
        self._copying: list[Future[None]] = []
        self._early: set[str] = set()
        self._is_needless = False

    def begin(self, source: Source) -> None:
        """Copy the main graph's weights on another thread, while the rest is being rewritten."""
        originals = {t.name: source.original_of(t) for t in source.model.graph.initializer}
        early = {name: x for name, x in originals.items() if isinstance(x, memoryview)}
        self._early = set(early)
        self._is_needless = False
        pool = ThreadPoolExecutor(1)
        weights = _wire.model_of_initializers(early.values())
        self._copying = [pool.submit(self._append, weights)]
        pool.shutdown(wait=False)

    def finish(self, source: Source) -> None:
        """Append the rest of the model. A parser merges the two."""
        initializers = source.model.graph.initializer
        for index in reversed(range(len(initializers))):
            if initializers[index].name in self._early:
                del initializers[index]
        pieces = pieces_of(source)
        self._copying.pop().result()
        self._append(pieces)

    def clear(self) -> None:
        self._is_needless = True
        wait(self._copying)
        os.ftruncate(self._descriptor, 0)
        os.lseek(self._descriptor, 0, os.SEEK_SET)
        # The C library would keep what the rewrite has freed.
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)

    def _append(self, pieces: list[_wire.Chunk]) -> None:
        """Each system call waits for Python's lock again, so one writes many pieces."""
        for first in range(0, len(pieces), _PIECES_PER_WRITE):
            batch = pieces[first : first + _PIECES_PER_WRITE]
            if not self._is_needless and os.writev(self._descriptor, batch) < sum(map(len, batch)):
                raise MemoryError("keyfold.onnx.session: no memory is left for the model")
