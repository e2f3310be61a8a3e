"""Reduce, scatter, count and scan tensors by key, with the same bits on any thread count."""

import importlib
from types import ModuleType

from . import infer
from ._count import bincount, int_bincount
from ._cumulative import *
from ._plan import Plan
from ._printing import *
from ._runtime import get_num_threads, info, set_num_threads
from ._scan import *
from ._scatter import gather_elements, gather_nd, scatter_elements, scatter_nd
from ._segment import (
    segment_reduce,
    segment_softmax,
    segment_var,
    unsorted_segment_max,
    unsorted_segment_min,
    unsorted_segment_prod,
    unsorted_segment_sum,
)
from ._sparse import *
from ._spec import *
from ._tensor import *

__version__ = "0.1.0"


def __getattr__(name: str) -> ModuleType:
    # The integrations import their frameworks, so they load on first use.
    if name in ("compat", "distributed", "onnx", "torch"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
