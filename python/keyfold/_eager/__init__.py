"""Gradients for a framework that runs eagerly, and lets Python add a node to its tape.

Such a framework subclasses EagerAdapter. `calls` and `loops` then run the extension's functions,
and attach the rules of keyfold._derivatives to their results.
"""

from .adapter import EagerAdapter
from .framework import Arithmetic, Backward

__all__ = ["Arithmetic", "Backward", "EagerAdapter"]
