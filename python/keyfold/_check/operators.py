"""keyfold's operators on one device, for cases that are written with NumPy arrays."""

from importlib import import_module
from typing import Any

import numpy as np

from .._tensor import Tensor


class Operators:
    """Stands for the package or one of its functions, and moves each array that it is given."""

    def __init__(self, device: str, float32_as: str = "float32", target: Any = None) -> None:
        self._device, self._float32_as = device, float32_as
        self._target: Any = target or import_module("keyfold")

    def __getattr__(self, name: str) -> "Operators":
        return Operators(self._device, self._float32_as, getattr(self._target, name))

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        moved = {name: self._move(value) for name, value in options.items()}
        return self._target(*self._move(arguments), **moved)

    def _move(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._move, value))
        if not isinstance(value, np.ndarray):
            return value
        dtype = self._float32_as if value.dtype == np.float32 else None
        return Tensor(value).to(dtype, device=self._device)
