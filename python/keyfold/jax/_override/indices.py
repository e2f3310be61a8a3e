"""Arithmetic on XLA's indices, which may have any integer type."""

from typing import Any

import numpy as np
from jax import lax


def widened(indices: Any) -> Any:
    """Return them in at least 32 bits, since keyfold has no 4-bit integers."""
    return lax.convert_element_type(indices, np.int32) if indices.dtype.itemsize < 4 else indices


def clipped(indices: Any, last: int) -> Any:
    scalar = indices.dtype.type
    return lax.clamp(scalar(0), indices, scalar(min(last, np.iinfo(indices.dtype).max)))
