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
    """Set the most threads that a CPU operator uses. No result depends on it.

    Args:
        n: From 1 to 1024.

    Raises:
        ValueError: `n` is out of that range.

    Examples:
        >>> kf.set_num_threads(3)
        >>> kf.get_num_threads()
        3
    """
    _core.set_num_threads(n)


def get_num_threads() -> int:
    """Tell how many threads a CPU operator may use.

    Returns:
        What `set_num_threads` or KEYFOLD_NUM_THREADS has set, and otherwise OpenMP's number.

    Examples:
        >>> kf.get_num_threads() >= 1
        True
    """
    return int(_core.get_num_threads())


def info() -> dict[str, Any]:
    """Describe this build of keyfold, and what it found on this machine.

    Returns:
        A dict with the "version", the instruction set "isa" that is in use, all usable "isas",
        "num_threads", and under "cuda" what was built and which GPUs were found.

    Examples:
        >>> "baseline" in kf.info()["isas"]
        True
    """
    return dict(_core.info())
