"""PyTorch's tensors."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from .. import _core
from .._adapters import Adapter, Array, Grouping
from .._adapters.streams import CallStream, gpu_of
from .._printing.printer import Excerpt, Printer
from . import _memory, _printing, _private, _profiled
from ._watching import has_plain_data, needs_torch


def _ops() -> Any:
    from . import _ops as module

    return module


class TorchAdapter(Adapter):
    def lend(self, array: Tensor, stream: CallStream | None) -> Any:
        if array.is_conj() or array.is_neg():
            array = array.resolve_conj().resolve_neg()
        # Where no stream has to wait, to_dlpack is ten times as fast as the protocol's checks.
        if type(array) in (Tensor, torch.nn.Parameter) and _is_dense_on_cpu(array):
            return torch.to_dlpack(array)
        array = array.detach()
        if stream is not None and stream.adapter is self:
            return torch.to_dlpack(array)
        if not array.is_cuda:
            return super().lend(array, stream)
        with torch.cuda.device(array.device):  # PyTorch exports from its current GPU only.
            return super().lend(array, stream)

    def adopt(self, tensor: Any) -> Tensor:
        if gpu_of(tensor) is None:
            return torch.from_dlpack(tensor.__dlpack__())
        own = _memory.in_own_storage(tensor)
        return torch.from_dlpack(tensor) if own is None else own

    def moved(self, array: Array, device: Any) -> Tensor:
        if not isinstance(device, str | int | torch.device):
            raise TypeError(
                f'Plan.to: device is {device!r}; pass a torch.device, or a name like "cpu"'
            )
        moved = torch.as_tensor(array, device=device)
        return array if isinstance(array, Tensor) and array.device == moved.device else moved

    def for_pickle(self, array: Tensor) -> tuple[Tensor | None, Array]:
        if not has_plain_data(array):
            return None, array
        return array.new_empty(0), _core.Tensor(array.cpu()).numpy()

    def check_out(self, out: Tensor, where: str) -> None:
        if out.is_conj() or out.is_neg():
            raise ValueError(f"{where}: out is a lazily conjugated view; pass a plain tensor")

    def mark_written(self, out: Tensor) -> None:
        if not out.is_inference():
            torch.autograd.graph.increment_version(out)

    def dtype_name(self, dtype: Any) -> str:
        if isinstance(dtype, torch.dtype):
            return str(dtype).removeprefix("torch.")
        return super().dtype_name(dtype)

    def stream_on(self, gpu: int) -> CallStream:
        stream = torch.cuda.current_stream(gpu)
        call = CallStream.of(self, stream, stream.cuda_stream)
        call.allocate = _memory.allocate
        return call

    def stream_for(self, array: Tensor) -> CallStream | None:
        return self.stream_on(array.device.index) if array.is_cuda else None

    def register(self) -> None:
        _ops()

    def operators_for(self, arrays: tuple[object, ...], is_loop: bool) -> ModuleType | None:
        if (is_loop and torch.is_grad_enabled()) or needs_torch(arrays):
            return _ops()
        return _profiled if _private.is_profiling() else None

    def is_reading_python(self) -> bool:
        return bool(torch.compiler.is_dynamo_compiling())

    def has_data(self, array: Tensor) -> bool:
        return has_plain_data(array)

    def stand_in(self) -> Any:
        from ._fuse.value import TorchValue

        return TorchValue

    def random_state(self) -> object:
        generators = [torch.default_generator]
        if torch.cuda.is_initialized() and not torch.cuda.is_current_stream_capturing():
            generators += torch.cuda.default_generators
        return [_core.Tensor(each.get_state()).numpy().tobytes() for each in generators]

    def plan(self, ids: Tensor, num_segments: int | None, invalid: str) -> Grouping:
        plans = _ops().plans
        if needs_torch((ids,)):
            return plans.TracedGrouping(self, *_ops().plan(ids, num_segments, invalid))
        grouping = super().plan(ids, num_segments, invalid)
        grouping.stand_ins[plans.KEYS] = plans.stand_in(ids, grouping.native)
        return grouping

    def plan_from_offsets(self, offsets: Tensor) -> Grouping:
        plans = _ops().plans
        if needs_torch((offsets,)):
            keys = plans.plan_from_offsets(offsets, None)
            return plans.TracedGrouping(self, keys, offsets.numel() - 1)
        grouping = super().plan_from_offsets(offsets)
        grouping.stand_ins[plans.OFFSETS] = offsets.clone()
        return grouping

    def plan_rows(self, grouping: Grouping, rows: Array, invalid: str) -> Grouping:
        products = _ops().products
        if needs_torch((rows, *grouping.stand_ins.values())):
            return products.TracedProduct(
                self, grouping, *_ops().plan_rows(grouping, rows, invalid)
            )
        product = super().plan_rows(grouping, rows, invalid)
        products.tensors_for(product)  # Dynamo could not make them later.
        return product

    def plan_part(self, grouping: Grouping, name: str) -> Tensor:
        plans = _ops().plans
        if name == "keys":
            return plans.keys_for(grouping)
        if not needs_torch(tuple(grouping.stand_ins.values())):
            return super().plan_part(grouping, name)
        if name == "rows":
            return _ops().products.tensors_for(grouping)[1]
        return plans.plan_part(plans.keys_for(grouping), grouping.num_segments, name)

    def sparse_parts(self, tensor: Tensor) -> tuple[str, tuple[Tensor, ...]]:
        if tensor.is_sparse_csr and tensor.ndim == 2:
            return "csr", (tensor.crow_indices(), tensor.col_indices(), tensor.values())
        coo = tensor.to_sparse_coo()
        # Only a coalesced tensor gives values that carry a gradient.
        if coo.requires_grad:
            coo = coo.coalesce()
        values = coo.values() if coo.is_coalesced() else _private.sparse_values(coo)
        return "coo", (_private.sparse_indices(coo), values)

    def make_sparse(self, layout: str, arrays: tuple[Array, ...], shape: tuple[int, ...]) -> Tensor:
        *indices, values = (self.as_own(each, Tensor) for each in arrays)
        if layout == "csr":
            return torch.sparse_csr_tensor(*indices, values, shape, check_invariants=False)
        return torch.sparse_coo_tensor(indices[0].long(), values, shape, check_invariants=True)

    def to_string(self, x: Tensor, printer: Printer) -> str:
        return _printing.to_string(x, printer)

    def excerpt(self, x: Tensor, printer: Printer) -> Excerpt:
        if x.is_conj() or x.is_neg():
            return printer.cut(x.detach(), torch.cat), x.shape
        return x, None


def _is_dense_on_cpu(tensor: Tensor) -> bool:
    strided = tensor.layout is torch.strided
    return bool(strided and tensor.is_cpu and not (tensor.is_nested or tensor.is_quantized))


ADAPTER = TorchAdapter()
