"""The parts of an adapter that follow from its Framework's methods."""

import functools
from typing import Any

from .._adapters import Array
from .calls import Calls
from .framework import Framework


class EagerAdapter(Framework):
    @functools.cached_property
    def _calls(self) -> Any:
        return Calls(self)

    def operators_for(self, arrays: tuple[object, ...], is_loop: bool) -> Any:
        if is_loop and self.is_recording():
            return self._calls
        return self._calls if any(map(self.is_tracked, arrays)) else None

    def lost_in_list(self, array: Array) -> str | None:
        if self.is_tracked(array):
            return "gradient"
        dtype = self.dtype_name(array.dtype)
        return f"type, {dtype}," if dtype.startswith(("bfloat", "float8")) else None
