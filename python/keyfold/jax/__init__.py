"""Run JAX's own scatters and running sums on keyfold, without changing their callers."""

from ._switch import disable, enable, is_enabled

__all__ = ["disable", "enable", "is_enabled"]
