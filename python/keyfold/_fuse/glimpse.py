"""A look at an array that a body reads from outside, to tell later whether it has changed."""

import contextlib
from typing import Any

from .. import _core
from .._adapters import adapter_of

_ELEMENTS = 4096


class Glimpse:
    def __init__(self, array: Any, kind: str) -> None:
        self._array = array
        self._kind = kind
        self._tensor: Any = None
        # A Spec has no data, nor has a tensor that its framework is tracing.
        with contextlib.suppress(TypeError):
            self._tensor = _core.Tensor(array) if adapter_of(array).has_data(array) else None
        # Reading a GPU's memory waits for the GPU, so that is put off.
        is_near = self._tensor is not None and self._tensor.device == "cpu"
        self.seen = self._read() if is_near else None

    def _read(self) -> bytes:
        tensor = self._tensor if self._tensor.device == "cpu" else self._tensor.to(device="cpu")
        if self._kind.startswith(("bfloat", "float8")):  # NumPy alone has no such type.
            tensor = tensor.to("float32")
        return bytes(tensor.numpy().flat[:_ELEMENTS].tobytes())

    def is_stale(self) -> bool:
        """Tell whether the array has been written to since."""
        return self.seen is not None and self.seen != self._read()

    def matches(self, other: "Glimpse") -> bool | None:
        """Tell whether both saw the same values. None means that they cannot be read."""
        if self.seen is not None or other.seen is not None:
            return self.seen == other.seen
        if self._array is other._array:
            return True
        if self._tensor is None or other._tensor is None:
            return None
        return self._read() == other._read()
