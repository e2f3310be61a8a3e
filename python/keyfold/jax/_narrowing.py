"""What becomes of 64-bit types unless jax_enable_x64 is on."""

import warnings
from typing import Any

import jax
import numpy as np


def held(dtype: Any) -> np.dtype[Any]:
    """Return the type that JAX gives for this one."""
    return jax.dtypes.canonicalize_dtype(jax.numpy.dtype(dtype))


def narrowed(wide: np.ndarray[Any, Any], what: str = "an argument") -> np.ndarray[Any, Any]:
    """Return a copy in the type that JAX holds. Floats are rounded, but integers have to fit."""
    with np.errstate(all="ignore"):
        narrow = wide.astype(held(wide.dtype))
    if wide.dtype.kind in "iu" and (is_changed := narrow != wide).any():
        raise ValueError(
            f"keyfold: {what} of type {wide.dtype} holds {wide[is_changed].flat[0]}, which JAX's"
            f" {narrow.dtype} cannot hold; turn on jax_enable_x64, or pass NumPy arrays"
        )
    return narrow


def check_result(wide: np.ndarray[Any, Any]) -> None:
    if ((narrowed(wide, "a result") != wide) & (wide == wide)).any():
        warn_of_rounding(wide.dtype, stacklevel=7)


def warn_of_rounding(dtype: Any, stacklevel: int) -> None:
    # A rounded float is still an answer. The text holds no value, so that it is shown once.
    warnings.warn(
        f"keyfold: JAX rounds a result of type {dtype} to {held(dtype)}; turn on"
        " jax_enable_x64, or ask for the narrower type",
        stacklevel=stacklevel,
    )
