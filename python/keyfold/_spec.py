"""What is known of an array without its data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _core

__all__ = ["Spec"]


def dtype_named(name: str) -> Any:
    """Return NumPy's type of that name. Where that needs ml_dtypes and it is absent, the name."""
    if not name.startswith(("bfloat", "float8")):
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        return name
    return np.dtype(getattr(ml_dtypes, name))


@dataclass(frozen=True, init=False, repr=False)
class Spec:
    """The shape and type of an array, for `keyfold.infer`. It is immutable and hashable.

    Args:
        shape: The lengths, with None or -1 for each unknown one; or None if the rank is unknown.
        dtype: Anything that `dtype=` takes. It becomes a NumPy dtype, whose `str` is its name.

    Raises:
        TypeError: keyfold has no such type, or a length is no integer.
        ValueError: A length is below -1, or there are more than 32.

    Examples:
        >>> kf.Spec((-1, 64), np.float32)
        Spec(shape=(None, 64), dtype='float32')
    """

    shape: tuple[int | None, ...] | None
    dtype: Any

    def __init__(self, shape: Sequence[int | None] | None, dtype: Any) -> None:
        lengths, name = _core.spec(shape, dtype)
        object.__setattr__(self, "shape", lengths)
        object.__setattr__(self, "dtype", dtype_named(name))

    def __repr__(self) -> str:
        return f"Spec(shape={self.shape}, dtype='{self.dtype}')"
