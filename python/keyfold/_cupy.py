"""CuPy's arrays."""

from typing import Any

import cupy

from ._adapters import Adapter, Array
from ._adapters.streams import Block, CallStream


def _allocate(gpu: int, size: int) -> Block | None:
    try:
        with cupy.cuda.Device(gpu):
            memory = cupy.cuda.alloc(size)
    except MemoryError:
        return None
    return memory.ptr, memory


class CupyAdapter(Adapter):
    def adopt(self, tensor: Any) -> Array:
        return cupy.from_dlpack(tensor)

    def stream_on(self, gpu: int) -> CallStream:
        stream = cupy.cuda.get_current_stream(gpu)
        call = CallStream.of(self, stream, stream.ptr)
        # CuPy's pool would hand out a graph's scratch again between its replays.
        if not stream.is_capturing():
            call.allocate = _allocate
        return call

    def stream_for(self, array: Array) -> CallStream:
        return self.stream_on(array.device.id)


ADAPTER = CupyAdapter()
