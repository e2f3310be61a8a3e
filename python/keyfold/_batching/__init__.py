"""The operators' rules for vmap, written once for all frameworks.

Each rule makes one call of a whole batch, in which every item has the bits of a call of its own.
Where the items share their indices, the batch is one more axis of the values. Otherwise each item's
keys are checked, and then moved into a range of their own.
"""

from collections.abc import Callable

from . import cumulative, scatters, segments
from .batch import Batch, Result

__all__ = ["RULES", "Batch", "Result"]

RULES: dict[str, Callable[[Batch], Result]] = {
    **segments.RULES,
    **scatters.RULES,
    **cumulative.RULES,
}
"""By the name of the operator in keyfold._derivatives.toolkit.Operators."""
