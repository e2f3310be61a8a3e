"""Run PyTorch's own accumulating operators on keyfold, with no change to the code that calls them."""

from ._switch import disable, enable

__all__ = ["disable", "enable"]
