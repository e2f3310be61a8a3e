"""Reduce, scatter, count and scan tensors by key, with the same bits on any thread count."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from . import _adapters, _core, _plan, infer
from ._count import bincount, int_bincount
from ._cumulative import cumsum, cumulative
from ._plan import Plan
from ._printing import printoptions, set_printoptions, to_string
from ._runtime import get_num_threads, info, set_num_threads
from ._scan import fuse, scan
from ._scatter import gather_elements, gather_nd, scatter_elements, scatter_nd
from ._segment import (
    sampled_dot,
    segment_reduce,
    segment_softmax,
    segment_std,
    segment_var,
    unsorted_segment_max,
    unsorted_segment_min,
    unsorted_segment_prod,
    unsorted_segment_sum,
)
from ._sparse import COO, CSR, SelectedRows
from ._spec import Spec
from ._tensor import Tensor

__all__ = [
    "COO",
    "CSR",
    "Plan",
    "SelectedRows",
    "Spec",
    "Tensor",
    "bincount",
    "cumsum",
    "cumulative",
    "fuse",
    "gather_elements",
    "gather_nd",
    "get_num_threads",
    "infer",
    "info",
    "int_bincount",
    "printoptions",
    "sampled_dot",
    "scan",
    "scatter_elements",
    "scatter_nd",
    "segment_reduce",
    "segment_softmax",
    "segment_std",
    "segment_var",
    "set_num_threads",
    "set_printoptions",
    "to_string",
    "unsorted_segment_max",
    "unsorted_segment_min",
    "unsorted_segment_prod",
    "unsorted_segment_sum",
]
__version__: str = _core.version


def __getattr__(name: str) -> _ModuleType:
    # The integrations import their frameworks, so they load on first use.
    if name in ("compat", "distributed", "jax", "onnx", "torch"):
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


_adapters.register_with_frameworks(Plan, _plan.restore)
