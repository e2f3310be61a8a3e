"""Threads, and what this build and machine offer."""

from typing import Any

from . import _core


def set_num_threads(n: int) -> None:
    """Set the most threads that a CPU operator uses. No result depends on it."""
    _core.set_num_threads(n)


def get_num_threads() -> int:
    """Return the thread limit: at first KEYFOLD_NUM_THREADS, else OpenMP's default."""
    return int(_core.get_num_threads())


def info() -> dict[str, Any]:
    """Return "version", "isa", "isas", "num_threads" and "cuda" (what was built and found)."""
    return dict(_core.info())
