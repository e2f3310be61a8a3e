"""Paddle's tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import paddle
from paddle import Tensor

from .. import _core
from .._adapters import Array
from .._adapters.streams import CallStream, gpu_of
from .._eager import Backward, EagerAdapter
from .._printing.printer import NO_STORAGE, Printer
from . import _sparse, _translator


class KeyfoldNode(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, parts: dict[str, Any], _inputs: list[Tensor]) -> tuple[Tensor, ...]:
        ctx.pull_back = parts["backward"]
        ctx.save_for_backward(*parts["saved"])
        ctx.set_materialize_grads(len(parts["results"]) == 1)
        return tuple(parts["results"])

    @staticmethod
    def backward(ctx: Any, *seeds: Tensor | None) -> tuple[list[Tensor]]:
        with paddle.amp.auto_cast(enable=False):
            return (_translator.untranslated(ctx.pull_back, ctx.saved_tensor(), seeds),)


def _problem(tensor: Any) -> str | None:
    """Say why a tensor has no values to lend."""
    if not (paddle.in_dynamic_mode() and isinstance(tensor, paddle.base.core.eager.Tensor)):
        return (
            "Paddle is making a static graph, which cannot hold keyfold's operators; use dynamic"
            " mode, or paddle.jit.to_static with full_graph=False"
        )
    if tensor.is_dist():
        return "it is distributed; pass paddle.distributed.unshard_dtensor of it"
    if not tensor.is_dense():
        return "it is sparse; pass its to_dense(), or see keyfold.COO.from_paddle"
    return None if _has_storage(tensor) else "it has not been initialized"


def _has_storage(tensor: Tensor) -> bool:
    return bool(tensor._is_dense_tensor_hold_allocation() or 0 in tensor.shape)


def _is_part_of_another(tensor: Tensor) -> bool:
    size = tensor.size * tensor.element_size()
    return bool(not tensor.is_contiguous() or tensor._offset() or tensor._holder_size() > size)


class PaddleAdapter(EagerAdapter):
    name = "Paddle"
    tensor_class = (Tensor, paddle.pir.Value)
    functions = paddle

    def lend(self, array: Tensor, stream: CallStream | None) -> Any:
        if problem := _problem(array):
            raise BufferError(problem)
        if not array.place.is_gpu_place() or (stream is not None and stream.adapter is self):
            return paddle.utils.dlpack.to_dlpack(array)  # No stream has to wait.
        with paddle.device.device_guard(array.place):  # Paddle waits for its current GPU only.
            return super().lend(array.detach(), stream)

    def adopt(self, tensor: Any) -> Tensor:
        return paddle.from_dlpack(tensor.__dlpack__() if gpu_of(tensor) is None else tensor)

    def moved(self, array: Array, device: Any) -> Tensor:
        tensor = array if isinstance(array, Tensor) else self.adopt(_core.Tensor(array))
        moved = tensor.to(device.replace("cuda", "gpu") if isinstance(device, str) else device)
        return tensor if moved.place == tensor.place else moved

    def for_pickle(self, array: Tensor) -> tuple[Any, Array]:
        return array.device, array.numpy()  # paddle.load would give a tensor back as a tuple.

    def mark_written(self, out: Tensor) -> None:
        out._bump_inplace_version()

    def dtype_name(self, dtype: Any) -> str:
        if isinstance(dtype, paddle.dtype):
            return str(dtype.name).lower()
        return super().dtype_name(dtype)

    def stream_on(self, gpu: int) -> CallStream:
        stream = paddle.device.current_stream(paddle.CUDAPlace(gpu))
        return CallStream.of(self, stream, stream.stream_base.raw_stream)

    def stream_for(self, array: Tensor) -> CallStream | None:
        is_on_gpu = paddle.in_dynamic_mode() and array.place.is_gpu_place()
        return self.stream_on(array.place.gpu_device_id()) if is_on_gpu else None

    def run_unseen(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return _translator.untranslated(function, *arguments)

    def is_recording(self) -> bool:
        return bool(paddle.is_grad_enabled())

    def needs_gradient(self, tensor: Tensor) -> bool:
        return not tensor.stop_gradient

    def record(
        self,
        inputs: Sequence[Tensor],
        results: Sequence[Tensor],
        saved: Sequence[Tensor],
        backward: Backward,
    ) -> Sequence[Tensor]:
        # Paddle takes the tensors in a list for inputs, but not those in a dictionary.
        parts = {"results": results, "saved": saved, "backward": backward}
        # Of separate inputs, paddle.grad would refuse the gradients that it has no use for.
        return KeyfoldNode.apply(parts, list(inputs))

    def version(self, tensor: Tensor) -> int:
        return int(tensor.inplace_version)

    def overwrite(self, out: Tensor, result: Tensor, where: str) -> None:
        self.check_not_leaf(out, out.is_leaf, where)
        if _is_part_of_another(out):
            raise ValueError(
                f"{where}: out is a view, and Paddle would not pass the gradient on to the whole"
                " tensor; assign the result to that part instead"
            )
        if not out.stop_gradient:
            result.stop_gradient = False  # Otherwise `out` would keep its former history.
        paddle.assign(result, out)

    def detached(self, tensor: Tensor) -> Tensor:
        return tensor.detach()

    def copied(self, tensor: Tensor) -> Tensor:
        return tensor.clone()

    def astype(self, tensor: Tensor, dtype: str) -> Tensor:
        return tensor.astype(dtype)

    def zeros(self, shape: Sequence[int], dtype: str, like: Tensor) -> Tensor:
        return paddle.zeros(shape, dtype, device=like.place)

    def arange(self, length: int, like: Tensor) -> Tensor:
        return paddle.arange(length, dtype=paddle.int64, device=like.place)

    def sparse_parts(self, tensor: Tensor) -> tuple[str, tuple[Tensor, ...]]:
        return _sparse.parts(tensor)

    def make_sparse(self, layout: str, arrays: tuple[Array, ...], shape: tuple[int, ...]) -> Tensor:
        *indices, values = (self.as_own(each, Tensor) for each in arrays)
        return _sparse.made(layout, indices, values, shape)

    def to_string(self, x: Tensor, printer: Printer) -> str:
        if not paddle.in_dynamic_mode() or x.is_dist():
            return super().to_string(x, printer)  # It says why not.
        if x.is_sparse_coo():
            return printer.coo(x.shape, (x.indices(), None), x.values())
        if x.is_sparse_csr():
            return printer.csr(x.shape, x.crows(), x.cols(), x.values())
        if x.is_selected_rows():
            return printer.selected_rows(*_sparse.selected(x))
        return printer.dense((x, None) if _has_storage(x) else NO_STORAGE)


ADAPTER = PaddleAdapter()
_translator.break_graphs_at_keyfold()
