"""Arrays that are the same with every NumPy and on every machine."""

import numpy as np


def scrambled(count: int, salt: int) -> np.ndarray:
    """Integers below 2^24 from exact arithmetic alone: NumPy's generators may change."""
    state = (np.arange(count, dtype=np.uint64) + np.uint64(salt << 20)) * np.uint64(2**61 - 1)
    for _ in range(2):
        state = (state ^ state >> np.uint64(29)) * np.uint64(6364136223846793005)
    return (state >> np.uint64(40)).astype(np.int64)


def values(shape: tuple[int, ...], dtype: np.dtype, salt: int) -> np.ndarray:
    numbers = scrambled(int(np.prod(shape)), salt).reshape(shape)
    if dtype.kind in "biu":
        return (numbers % 50 > 0) if dtype.kind == "b" else (numbers - 2**23 | 1).astype(dtype)
    near_one = ((numbers - 2**23) / 2**26 + 1) * (numbers % 2 * 2 - 1)
    if dtype.kind == "c":
        return (near_one + (numbers % 1001 - 500) / 4001 * 1j).astype(dtype)
    return (
        near_one.astype(np.float32).astype(dtype) if dtype.itemsize == 2 else near_one.astype(dtype)
    )


def with_gaps(x: np.ndarray) -> np.ndarray:
    """NaN in place of every fifth value or so, if the type has one."""
    if x.dtype.kind in "biu":
        return x
    return np.where(scrambled(x.size, 15).reshape(x.shape) % 5 == 0, np.nan, x).astype(x.dtype)


def uniform_ids(count: int, keys: int) -> np.ndarray:
    return scrambled(count, 7) % keys


def skewed_ids(count: int, keys: int) -> np.ndarray:
    """Key 0 has about a quarter of the ids, and each later key fewer."""
    return (scrambled(count, 8) % keys) >> (scrambled(count, 9) % (keys.bit_length() + 2))
