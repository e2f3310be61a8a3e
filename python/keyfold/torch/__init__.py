"""Run PyTorch's own accumulating operators on keyfold, without changing their callers."""

from ._switch import disable, enable, is_enabled

__all__ = ["disable", "enable", "is_enabled"]
