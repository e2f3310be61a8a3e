"""Turns a Python body into a program for the native interpreter, by calling it on stand-ins."""

from .graph import PlainSpec, describe
from .trace import Body, Fused, Trace, as_tuple

__all__ = ["Body", "Fused", "PlainSpec", "Trace", "as_tuple", "describe"]
