"""A look at an array that a body reads from outside, to tell later whether it has changed."""

import contextlib
from typing import Any

from .. import _core
from .._adapters import adapter_of

_ELEMENTS = 4096


class Glimpse:
    def __init__(self, array: Any, kind: str, is_parameter: bool = False) -> None:
        self._array = array
        self._kind = kind
        self._tensor: Any = None
        self.seen: bytes | None = None
        if not is_parameter:
            self.look()
        # Training changes a parameter's values between scans, which says nothing about the body.
        self.token = id(array) if is_parameter else self.seen
        """Equal in two traces if the body has read the same thing. None if that is unknown."""

    def look(self) -> None:
        """Read the array, unless that has been done."""
        if self._tensor is not None:
            return
        # A Spec has no data, nor has a tensor that its framework is tracing.
        with contextlib.suppress(TypeError, ValueError):
            has_data = adapter_of(self._array).has_data(self._array)
            self._tensor = _core.Tensor(self._array) if has_data else None
        # Reading a GPU's memory waits for the GPU, so that is put off.
        if self._tensor is not None and self._tensor.device == "cpu":
            self.seen = self._read()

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
