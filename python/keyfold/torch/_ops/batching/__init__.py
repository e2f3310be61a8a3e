"""The operators' rules for vmap. Importing this attaches them.

Each rule makes one call of a whole batch, in which every item has the bits of a call of its own.
Where the items share their indices, the batch is one more axis of the values. Otherwise each item's
keys are checked, and then moved into a range of their own.
"""

from . import cumulative, planning, scatters, segments

__all__ = ["cumulative", "planning", "scatters", "segments"]
