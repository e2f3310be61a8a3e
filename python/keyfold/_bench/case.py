"""What a suite hands to the harness."""

import importlib.util
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

Call = Callable[[], Any]
"""Does the job once, allocation included, and returns the result when it is complete."""


@dataclass(frozen=True)
class Config:
    device: str = "cpu"
    scale: float = 1.0
    patterns: tuple[str, ...] = ("*",)

    def wants(self, name: str) -> bool:
        """Ask before making a case's data, which may be large."""
        return any(fnmatchcase(name, pattern) for pattern in self.patterns)

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.scale))


def installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def to_numpy(result: Any) -> np.ndarray:
    if hasattr(result, "detach"):
        result = result.detach().cpu()
        return np.asarray(result.float() if "bfloat" in str(result.dtype) else result)
    return np.asarray(result.get() if hasattr(result, "get") else result)


def close_to(expected: Any, tolerance: float = 1e-3) -> Callable[[Any], bool]:
    """Return a check that allows each element to be off by `tolerance` of the largest one."""
    wanted = to_numpy(expected)
    bound = tolerance * float(np.abs(wanted).max(initial=0))

    def check(result: Any) -> bool:
        got = to_numpy(result)
        return got.shape == wanted.shape and bool(np.abs(got - wanted).max(initial=0) <= bound)

    return check


@dataclass(frozen=True)
class Case:
    name: str
    group: str
    """Cases of one group share a geometric mean."""
    keyfold: Call
    peers: Mapping[str, Call]
    """The libraries to beat. The fastest one whose result passes `check` sets the ratio."""
    check: Callable[[Any], bool]
    """Judges a result against something that keyfold did not compute."""
    extras: Mapping[str, Call] = field(default_factory=dict)
    """Checked and timed but not raced: a planned call, a reference loop."""
    floor: Call | None = None
    """A bare loop that only reads what the job must read."""
    release: Call | None = None
    """If given, peak memory is measured too. It frees whatever the calls keep between them."""
    is_kept: bool = False
    """If set, the memory that is measured is what the result holds, and not the peak."""
