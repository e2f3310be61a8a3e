"""The table of reductions in src/core/reductions/table.h, as the package reads it."""

from collections.abc import Callable
from typing import NamedTuple

from . import _core

BLOCK: int = _core.block
"""So many contributions are folded by a plain loop."""


class Reduction(NamedTuple):
    """result = finish(combine over term(x, center), divided by n if it averages, center)"""

    name: str
    alias: str
    center: str | None
    has_term: bool
    combine: str | None
    averages: bool
    by_weights: bool
    picks: bool
    is_discrete: bool
    has_finish: bool
    is_inexact: bool
    gives_positions: bool
    runs: bool

    @property
    def is_linear(self) -> bool:
        return self.combine == "sum" and not (self.has_term or self.has_finish)

    @property
    def needs_formula(self) -> bool:
        """Whether its gradient depends on the values."""
        return self.combine is not None and not (self.is_linear or self.is_discrete)


REDUCTIONS = {
    name: Reduction(**row)
    for row in _core.reductions
    for name in (row["name"], row["alias"])
    if name
}
"""By name and by alias."""


def names_of(test: Callable[[Reduction], object]) -> tuple[str, ...]:
    """Return the names and aliases of the reductions that pass the test."""
    return tuple(name for name, reduction in REDUCTIONS.items() if test(reduction))
