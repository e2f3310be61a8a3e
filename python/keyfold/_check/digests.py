"""A result's digest, and those that the package ships."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from .. import _core
from .._tensor import Tensor


def digest(result: Any) -> str:
    """Hash the type, shape and bits, but not a NaN's payload, which is outside the promise."""
    tensor = Tensor(result).to(device="cpu")
    is_bfloat16 = str(tensor.dtype) == "bfloat16"
    array = np.array((tensor.to("float32") if is_bfloat16 else tensor).numpy(), order="C", ndmin=1)
    if array.dtype.kind in "fc":
        array = array.view(array.real.dtype)
        array[np.isnan(array)] = np.nan
    if is_bfloat16:
        array = (array.view(np.uint32) >> 16).astype(np.uint16)
    content = f"{tensor.dtype}{tensor.shape}".encode() + array.tobytes()
    return hashlib.sha256(content).hexdigest()[:16]


def recorded(group: str) -> dict[str, str]:
    lines = Path(_core.__file__).with_name("digests.txt").read_text().splitlines()
    return {name: value for owner, name, value in map(str.split, lines) if owner == group}
