"""The PyTorch adapter: the extension module's functions, as `torch.library` operators.

`functions` prepares a call for one of the `operators`, or for its ONNX form. Importing the
gradient modules attaches their formulas to those operators.
"""

from . import cumulative_gradients, plans, scatter_gradients, segment_gradients
from .functions import (
    bincount,
    cumsum,
    cumulative,
    gather_elements,
    gather_nd,
    int_bincount,
    plan,
    plan_from_offsets,
    plan_part,
    scatter_elements,
    scatter_nd,
    segment_reduce,
    segment_softmax,
    segment_var,
    unsorted_segment_max,
    unsorted_segment_min,
    unsorted_segment_prod,
    unsorted_segment_sum,
)
from .loop import scan
from .operators import take

__all__ = [
    "bincount",
    "cumsum",
    "cumulative",
    "cumulative_gradients",
    "gather_elements",
    "gather_nd",
    "int_bincount",
    "plan",
    "plan_from_offsets",
    "plan_part",
    "plans",
    "scan",
    "scatter_elements",
    "scatter_gradients",
    "scatter_nd",
    "segment_gradients",
    "segment_reduce",
    "segment_softmax",
    "segment_var",
    "take",
    "unsorted_segment_max",
    "unsorted_segment_min",
    "unsorted_segment_prod",
    "unsorted_segment_sum",
]
