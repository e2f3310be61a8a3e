"""Threads, and what this build and machine offer."""

import os
from importlib.util import find_spec
from typing import Any

from . import _core

# Where pip puts NVRTC 13 and 12. The loader looks in neither place.
_core.set_nvrtc_folders(
    [
        os.path.join(folder, package, "lib")
        for folder in getattr(find_spec("nvidia"), "submodule_search_locations", None) or ()
        for package in ("cu13", "cuda_nvrtc")
    ]
)


def set_num_threads(n: int) -> None:
    """Set the most threads that a CPU operator uses. No result depends on it."""
    _core.set_num_threads(n)


def get_num_threads() -> int:
    """Return the thread limit: at first KEYFOLD_NUM_THREADS, else OpenMP's default."""
    return int(_core.get_num_threads())


def info() -> dict[str, Any]:
    """Return "version", "isa", "isas", "num_threads" and "cuda" (what was built and found)."""
    return dict(_core.info())
