"""Which CUDA stream a call runs on, and handing arrays over to it."""

import sys
from typing import Any

_DLPACK_GPU_DEVICES = (2, 13)
_DLPACK_DEFAULT_STREAM = 1


def is_on_gpu(array: Any) -> bool:
    return int(array.__dlpack_device__()[0]) in _DLPACK_GPU_DEVICES


def stream_of_kind(kind: str, gpu: int | None) -> int | None:
    """Return the stream that a library is using on that GPU, or None for the default one."""
    if gpu is not None and kind == "torch":
        return int(sys.modules["torch"].cuda.current_stream(gpu).cuda_stream)
    if gpu is not None and kind == "cupy":
        return int(sys.modules["cupy"].cuda.get_current_stream(gpu).ptr)
    return None


def current_stream(array: Any) -> int | None:
    """Return the stream that the array's library is using, or None for the default one."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        return stream_of_kind("torch", array.device.index if array.is_cuda else None)
    cupy = sys.modules.get("cupy")
    if cupy is not None and isinstance(array, cupy.ndarray):
        return stream_of_kind("cupy", array.device.id)
    return None


def export(array: Any, stream: int | None) -> Any:
    """Return the array's DLPack capsule, with its pending work ordered before `stream`."""
    options = {"stream": stream or _DLPACK_DEFAULT_STREAM} if is_on_gpu(array) else {}
    try:
        return array.__dlpack__(max_version=(1, 1), **options)
    except TypeError:  # A producer older than DLPack 1.0.
        return array.__dlpack__(**options)
