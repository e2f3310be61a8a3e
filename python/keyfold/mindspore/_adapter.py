"""MindSpore's tensors, on the CPU."""

import contextlib
import io
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NoReturn

import mindspore
import numpy as np
from mindspore import Tensor, ops
from mindspore.common._grad_function import _Function
from mindspore.graph.api import _pynative_executor
from mindspore.graph.jit_context import jit_context

from .. import _core
from .._adapters import Array
from .._adapters.streams import CallStream, gpu_of
from .._eager import Arithmetic, Backward, EagerAdapter
from ._host import HOST

# Beside NumPy 2, MindSpore 2.10 fails once, at the first call of a method like this one. That must
# not be a call in a backward pass.
with contextlib.suppress(SystemError), contextlib.redirect_stderr(io.StringIO()):
    Tensor([0]).reshape(())


def _view_of(tensor: Tensor, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    """`asnumpy` copies a view. It also wakes a thread that spins, and so does `to_dlpack`."""
    if tensor.has_init:
        tensor.init_data()
    _pynative_executor.sync()
    interface = {
        "version": 3,
        "data": (tensor.data_ptr(), False),
        "typestr": dtype.str,
        "shape": tensor.shape,
        "strides": tuple(stride * dtype.itemsize for stride in tensor.stride()),
    }
    # Assigning to a tensor may give it new memory, so the storage is what must be kept.
    return np.asarray(SimpleNamespace(__array_interface__=interface, kept=tensor.untyped_storage()))


def _refuse_second_derivative(*_arguments: object) -> NoReturn:
    raise NotImplementedError(
        "keyfold: its gradients cannot be differentiated again in MindSpore, whose eager mode"
        " silently drops terms of second derivatives; take first derivatives only"
    )


class KeyfoldNode(_Function):
    @staticmethod
    def forward(ctx: Any, parts: SimpleNamespace, *_inputs: Tensor) -> tuple[Tensor, ...]:
        ctx.pull_back = parts.backward
        ctx.save_for_backward(*parts.saved)
        ctx.set_materialize_grads(len(parts.results) == 1)
        return tuple(parts.results)

    @staticmethod
    def backward(ctx: Any, *seeds: Tensor | None) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        found = [ADAPTER.adopt(each.to()) for each in ctx.pull_back(saved, seeds)]
        # MindSpore may add to a gradient in place, and cannot know that it shares a seed's memory.
        taken = {each.data_ptr() for each in seeds if each is not None}
        gradients: Sequence[Tensor] = [
            ADAPTER.copied(each) if each.data_ptr() in taken else each for each in found
        ]
        # After any error under mindspore.grad, every later backward pass is recorded. So only the
        # use of that record is refused.
        sources = [each for each in (*seeds, *saved) if ADAPTER.is_tracked(each)]
        if sources:
            gradients = ADAPTER.record(sources, gradients, (), _refuse_second_derivative)
        return None, *gradients


class MindSporeAdapter(EagerAdapter):
    name = "MindSpore"
    tensor_class = Tensor
    functions = ops  # They only arrange the steps of a plain scan.

    def lend(self, array: Tensor, stream: CallStream | None) -> Any:
        if jit_context() is not None:
            raise BufferError(
                "MindSpore is tracing a graph, which cannot hold keyfold's operators; call it"
                ' outside mindspore.jit, or use capture_mode="bytecode"'
            )
        if array.device != "CPU":
            raise BufferError(f'it is on {array.device}, where keyfold cannot run; pass .to("CPU")')
        if array.dtype == mindspore.bfloat16:  # NumPy has no such type.
            return mindspore.utils.to_dlpack(array)
        return _view_of(array, np.dtype(self.dtype_name(array.dtype)))

    def adopt(self, tensor: Any) -> Tensor:
        if gpu_of(tensor) is not None:
            raise TypeError(f"keyfold: MindSpore cannot take an array on {tensor.device}")
        # Some of MindSpore's operators refuse to change a tensor that came through DLPack.
        if tensor._dtype_name == "bfloat16":
            return mindspore.utils.from_dlpack(tensor.__dlpack__())
        return Tensor.from_numpy(tensor.numpy())

    def moved(self, array: Array, device: Any) -> Tensor:
        if device not in ("cpu", "CPU"):
            raise ValueError(f'Plan.to: device is {device!r}; with MindSpore it must be "cpu"')
        return array if isinstance(array, Tensor) else self.adopt(_core.Tensor(array))

    def for_pickle(self, array: Tensor) -> tuple[Tensor, Array]:
        return self.zeros((0,), "int64", array), array.asnumpy()

    def check_out(self, out: Tensor, where: str) -> None:
        # Only copy_ counts as a change, and on a view it does nothing.
        before = self.version(out)
        with mindspore._no_grad():
            out.copy_(out)
        if self.version(out) == before:
            raise ValueError(
                f"{where}: out is a view, whose changes MindSpore does not see; assign the result"
                " to that part instead"
            )

    def dtype_name(self, dtype: Any) -> str:
        if isinstance(dtype, mindspore.Type):
            return str(dtype).lower()
        return super().dtype_name(dtype)

    def stream_for(self, array: Tensor) -> None:
        return None

    def is_recording(self) -> bool:
        return bool(_pynative_executor.requires_grad())

    def needs_gradient(self, tensor: Tensor) -> bool:
        _pynative_executor.sync()  # Another thread fills in what autograd knows of a tensor.
        return bool(tensor._requires_grad)

    def record(
        self,
        inputs: Sequence[Tensor],
        results: Sequence[Tensor],
        saved: Sequence[Tensor],
        backward: Backward,
    ) -> Sequence[Tensor]:
        parts = SimpleNamespace(results=results, saved=saved, backward=backward)
        return KeyfoldNode.apply(parts, *inputs)

    def version(self, tensor: Tensor) -> int:
        _pynative_executor.sync()
        return int(tensor._version)

    def overwrite(self, out: Tensor, result: Tensor, where: str) -> None:
        self.check_not_leaf(out, out._is_leaf, where)
        self.check_out(out, where)
        out.copy_(result)

    def detached(self, tensor: Tensor) -> Tensor:
        return ops.stop_gradient(tensor)

    def copied(self, tensor: Tensor) -> Tensor:
        return tensor.copy() if tensor.dtype == mindspore.bfloat16 else ops.deepcopy(tensor)

    def for_backward(self, tensor: Tensor) -> tuple[Arithmetic, Array]:
        return HOST, _core.Tensor(tensor)

    def astype(self, tensor: Tensor, dtype: str) -> Tensor:
        return tensor.astype(getattr(mindspore, dtype))

    def zeros(self, shape: Sequence[int], dtype: str, like: Tensor) -> Tensor:
        return self.adopt(HOST.zeros(shape, dtype, like))


ADAPTER = MindSporeAdapter()
