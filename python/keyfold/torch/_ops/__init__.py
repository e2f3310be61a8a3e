"""The extension module's functions, as `torch.library` operators.

`functions` prepares a call for one of the `operators`, or for its ONNX form. Importing
`gradients` attaches the rules of keyfold._derivatives to those operators, and importing
`batching` their rules for vmap. `containers` registers the Plan.
"""

from . import batching, containers, gradients, plans, products
from .functions import (
    bincount,
    cumsum,
    cumulative,
    gather_elements,
    gather_nd,
    int_bincount,
    plan,
    plan_rows,
    sampled_dot,
    scatter_elements,
    scatter_nd,
    segment_reduce,
    segment_softmax,
    segment_std,
    segment_var,
    unsorted_segment_max,
    unsorted_segment_min,
    unsorted_segment_prod,
    unsorted_segment_sum,
)
from .loop import scan

__all__ = [
    "batching",
    "bincount",
    "containers",
    "cumsum",
    "cumulative",
    "gather_elements",
    "gather_nd",
    "gradients",
    "int_bincount",
    "plan",
    "plan_rows",
    "plans",
    "products",
    "sampled_dot",
    "scan",
    "scatter_elements",
    "scatter_nd",
    "segment_reduce",
    "segment_softmax",
    "segment_std",
    "segment_var",
    "unsorted_segment_max",
    "unsorted_segment_min",
    "unsorted_segment_prod",
    "unsorted_segment_sum",
]
