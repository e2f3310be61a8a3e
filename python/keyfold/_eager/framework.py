"""What the shared gradients need of a framework, besides its adapter's usual methods."""

import abc
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._adapters import Adapter, Array

Backward = Callable[[Sequence[Array], Sequence[Array | None]], list[Array]]
"""(the saved tensors, each result's gradient or None) to each input's gradient."""


def is_inexact(dtype: str) -> bool:
    return "float" in dtype or "complex" in dtype


class Arithmetic(Adapter, abc.ABC):
    """A library that can compute with its tensors. New ones are on the device of `like`."""

    tensor_class: Any
    functions: Any
    """Has NumPy's broadcast_to, imag, real, stack, transpose and where, and PyTorch's complex."""

    def apply(self, function: Callable[..., Array], *tensors: Array) -> Array:
        """Run one of `functions`, or one of Python's operators."""
        return function(*tensors)

    def unbind(self, tensor: Array) -> Sequence[Array]:
        return self.functions.unbind(tensor)

    @abc.abstractmethod
    def astype(self, tensor: Array, dtype: str) -> Array: ...

    @abc.abstractmethod
    def detached(self, tensor: Array) -> Array: ...

    @abc.abstractmethod
    def zeros(self, shape: Sequence[int], dtype: str, like: Array) -> Array: ...

    def arange(self, length: int, like: Array) -> Array:
        return self.own(np.arange(length), like)

    def own(self, value: Any, like: Array) -> Array:
        """Return a tensor as it is, and anything else as a copy that its owner cannot change."""
        if isinstance(value, self.tensor_class):
            return value
        return self.moved(self.adopt(_core.Tensor(value).to(copy=True)), like.device)

    def is_tracked(self, value: object) -> bool:
        """Tell whether a call on this value has to be recorded."""
        return False


class Framework(Arithmetic):
    """One with a tape."""

    name: str

    @abc.abstractmethod
    def is_recording(self) -> bool: ...

    @abc.abstractmethod
    def needs_gradient(self, tensor: Array) -> bool: ...

    @abc.abstractmethod
    def record(
        self,
        inputs: Sequence[Array],
        results: Sequence[Array],
        saved: Sequence[Array],
        backward: Backward,
    ) -> Sequence[Array]:
        """Return the results, which are new and inexact, as those of one node."""

    @abc.abstractmethod
    def version(self, tensor: Array) -> int:
        """Return a number that each change in place raises."""

    @abc.abstractmethod
    def overwrite(self, out: Array, result: Array, where: str) -> None:
        """Give `out` the result's values and history."""

    @abc.abstractmethod
    def copied(self, tensor: Array) -> Array: ...

    def for_backward(self, tensor: Array) -> tuple[Arithmetic, Array]:
        """Return who computes gradients, and the tensor as one of theirs."""
        return self, tensor

    def is_tracked(self, value: Any) -> bool:
        return (
            isinstance(value, self.tensor_class)
            and self.is_recording()
            and self.needs_gradient(value)
            and is_inexact(self.dtype_name(value.dtype))
        )

    def check_not_leaf(self, out: Array, is_leaf: bool, where: str) -> None:
        if is_leaf and self.is_tracked(out):
            raise ValueError(
                f"{where}: out is a leaf that needs a gradient; change it while none is recorded,"
                " or use the result instead"
            )
