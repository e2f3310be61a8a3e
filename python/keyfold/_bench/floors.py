"""Bare loops that read a job's inputs on keyfold's threads, and do nothing with them."""

import numpy as np

from .. import _core
from .case import Call


def streamed(*arrays: np.ndarray) -> Call:
    """Return a call that reads those contiguous arrays from end to end."""
    flat = [array.reshape(-1).view(np.uint8) for array in arrays]
    return lambda: _core.bare_read(flat)


def gathered(x: np.ndarray, rows: np.ndarray) -> Call:
    """Return a call that reads `x[rows]`, one row after another."""
    table, narrow = x.reshape(len(x), -1).view(np.uint8), rows.astype(np.uint32)
    return lambda: _core.bare_gather(table, narrow)
