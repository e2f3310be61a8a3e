"""CuPy's arrays."""

from typing import Any

import cupy

from ._adapters import Adapter, Array
from ._adapters.streams import CallStream


class CupyAdapter(Adapter):
    def adopt(self, tensor: Any) -> Array:
        return cupy.from_dlpack(tensor)

    def stream_on(self, gpu: int) -> CallStream:
        stream = cupy.cuda.get_current_stream(gpu)
        return CallStream.of(self, stream, stream.ptr)

    def stream_for(self, array: Array) -> CallStream:
        return self.stream_on(array.device.id)


ADAPTER = CupyAdapter()
