"""Reduce and count rows that are spread over ranks, with the bits of one process."""

from ._count import int_bincount
from ._segment import segment_reduce

__all__ = ["int_bincount", "segment_reduce"]
