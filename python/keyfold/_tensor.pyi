from collections.abc import Sequence
from typing import Any

import numpy as np

__all__ = ["Tensor"]

class Tensor:
    """A strided array that owns or borrows its memory, and speaks DLPack both ways.

    Results on a GPU are Tensors when the first array is of no framework that keyfold knows.

    Args:
        data: An array, whose memory is borrowed, or a list. Without it there is no storage.

    Raises:
        TypeError: `data` is no array of a type that keyfold has.

    Examples:
        >>> kf.Tensor([1.5, 2.5]).to("float16").numpy()
        array([1.5, 2.5], dtype=float16)
    """

    def __init__(self, data: Any = None) -> None:
        """Borrow an array's memory, or copy a list. Without `data` there is no storage."""
    @staticmethod
    def from_dlpack(data: Any) -> Tensor:
        """Borrow another library's array."""
    @staticmethod
    def empty(shape: Sequence[int], dtype: Any = "float32", device: str = "cpu") -> Tensor:
        """Allocate a tensor whose elements are unspecified."""
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]:
        """The distance between neighbours along each axis, in bytes."""
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def dtype(self) -> Any:
        """A NumPy dtype, as a Spec has."""
    @property
    def device(self) -> str:
        """Either "cpu" or a GPU, like "cuda:0"."""
    def to(self, dtype: Any = None, *, device: str | None = None, copy: bool = False) -> Tensor:
        """Return a row-major tensor of that type, on that device: a copy if needed or asked for."""
    def reshape(self, shape: Sequence[int]) -> Tensor:
        """Return a view in another shape, or a copy where the strides allow none."""
    def numpy(self) -> np.ndarray[Any, Any]:
        """Return a NumPy array that shares the memory, which must be on the CPU."""
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]: ...
    def __dlpack__(self, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
