"""Run PyTorch's own accumulating operators on keyfold, without changing their callers."""

from ._override.switch import disable, enable

__all__ = ["disable", "enable"]
