"""What keyfold needs of a framework, and how it finds the adapter that provides it."""

from .protocol import Adapter, Array, Grouping
from .registry import (
    PLAIN,
    adapter_named,
    adapter_of,
    adapter_owning,
    is_compiling,
    is_instance,
    library_of,
    loaded_adapters,
    register_with_frameworks,
    tracing_operators,
)

__all__ = [
    "PLAIN",
    "Adapter",
    "Array",
    "Grouping",
    "adapter_named",
    "adapter_of",
    "adapter_owning",
    "is_compiling",
    "is_instance",
    "library_of",
    "loaded_adapters",
    "register_with_frameworks",
    "tracing_operators",
]
