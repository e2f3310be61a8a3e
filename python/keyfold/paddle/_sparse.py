"""Paddle's sparse tensors, taken apart and put together."""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor


def selected(tensor: Tensor) -> tuple[Tensor, Tensor]:
    """Return the rows and values of a sparse embedding's gradient."""
    values = paddle.from_dlpack(tensor.get_selected_rows().get_tensor()._to_dlpack())
    return paddle.to_tensor(tensor.rows(), paddle.int64, values.place), values


def parts(tensor: Tensor) -> tuple[str, tuple[Any, ...]]:
    if tensor.is_selected_rows():
        return "rows", (*selected(tensor), tensor.get_selected_rows().height())
    if tensor.is_sparse_csr() and tensor.ndim == 2:
        # Without entries, Paddle may leave the rows' starts unwritten.
        crows = tensor.crows() if tensor.nnz() else paddle.zeros_like(tensor.crows())
        return "csr", (crows, tensor.cols(), tensor.values())
    coo = tensor if tensor.is_sparse_coo() else tensor.to_sparse_coo(tensor.ndim)
    return "coo", (coo.indices(), coo.values())


def made(layout: str, indices: Sequence[Tensor], values: Tensor, shape: Sequence[int]) -> Tensor:
    wide = [each.astype(paddle.int64) for each in indices]
    if layout == "coo":  # The public constructor fails without entries.
        return paddle._C_ops.sparse_sparse_coo_tensor(values, *wide, list(shape))
    if not values.stop_gradient:
        raise ValueError(
            "to_paddle: values needs a gradient, which Paddle's CSR tensors do not pass on; use"
            " to_coo().to_paddle(), or convert under paddle.no_grad()"
        )
    return paddle.sparse.sparse_csr_tensor(*wide, values, shape, place=values.place)
