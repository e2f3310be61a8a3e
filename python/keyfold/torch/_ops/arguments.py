"""One call's arguments in the types that PyTorch's operators take. Dynamo traces all of this."""

import operator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ... import _arrays, _core
from ..._plan import Plan
from .. import _private
from . import plans

_HALVES = (torch.float16, torch.bfloat16)


def _may_share_memory(tensor: Tensor, out: Any) -> bool:
    if not isinstance(out, Tensor):
        return False
    if not (_private.has_storage(tensor) and _private.has_storage(out)):  # Under torch.func.
        return True
    return tensor.untyped_storage() is out.untyped_storage()


class Arguments:
    """Converts arguments, with the errors that the extension module would raise."""

    def __init__(self, where: str, *arrays: Any, out: Any = None) -> None:
        self.where = where
        self.out = out
        self.device = next(each.device for each in (*arrays, out) if isinstance(each, Tensor))
        # Types stay as they are for an `out`, as in PyTorch.
        self.autocast = (
            out is None
            and _private.is_any_autocast_enabled()
            and self.device.type in ("cpu", "cuda")
            and torch.is_autocast_enabled(self.device.type)
        )

    def tensor(self, value: Any, name: str, holds_indices: bool = False) -> Any:
        """Return an array as a tensor that writing to `out` cannot change; None stays None."""
        if value is None:
            return None
        if not isinstance(value, Tensor):
            value = self._adopt(value, name, holds_indices)
        if value.device != self.device:
            raise TypeError(
                f"{self.where}: {name} is on {value.device} but another argument is on"
                f" {self.device}; move them to one device"
            )
        if torch.compiler.is_compiling():
            return value
        if value.layout != torch.strided:
            raise TypeError(f"{self.where}: {name} is {value.layout}; pass a dense tensor")
        return value.clone() if _may_share_memory(value, self.out) else value

    def array(self, value: Any, name: str, holds_indices: bool = False) -> Tensor:
        if value is None:
            raise self._refusal(value, name, "an array")
        return self.tensor(value, name, holds_indices)

    def _adopt(self, value: Any, name: str, holds_indices: bool) -> Tensor:
        if torch.compiler.is_dynamo_compiling():
            tensor = torch.as_tensor(np.asarray(value))
        else:
            adopted = _arrays.borrow(value, None, holds_indices, self.where, name)
            if isinstance(adopted, _core.Tensor):  # PyTorch has no read-only tensors.
                return torch.from_dlpack(adopted.to(copy=True))
            if not isinstance(adopted, np.ndarray):
                return torch.from_dlpack(adopted)
            if adopted.dtype.kind not in "biufc":
                raise TypeError(f"{self.where}: {name} is {adopted.dtype}; pass a tensor")
            tensor = torch.from_numpy(adopted.copy())
        return tensor if isinstance(value, np.ndarray) else tensor.to(self.device)

    def segments(self, ids: Any, num_segments: Any, name: str = "ids") -> tuple[Tensor, Any, bool]:
        """Return the ids, the number of segments, and whether the ids are a Plan's keys."""
        count = None if num_segments is None else self.integer(num_segments, "num_segments")
        if not isinstance(ids, Plan):
            return self.array(ids, name, holds_indices=True), count, False
        ids._grouping.check_num_segments(self.where, count)
        return self.array(plans.keys_for(ids._grouping), name), ids.num_segments, True

    def integer(self, value: Any, name: str) -> Any:
        if isinstance(value, (int, torch.SymInt)):
            return value
        if not hasattr(value, "__index__"):
            raise self._refusal(value, name, "an integer")
        return operator.index(value)

    def number(self, value: Any, name: str) -> Any:
        if isinstance(value, (Tensor, np.ndarray, np.generic)) and value.ndim == 0:
            value = value.item()
        if not isinstance(value, (int, float, complex, torch.SymInt, torch.SymFloat)):
            raise self._refusal(value, name, "a number")
        return value

    def flag(self, value: Any, name: str) -> bool:
        return value is not None and bool(self.number(value, name))

    def gaps(self, skipna: Any, where: Any) -> tuple[bool, Tensor | None]:
        return self.flag(skipna, "skipna"), self.tensor(where, "where")

    def text(self, value: Any, name: str) -> str:
        if not isinstance(value, str):
            raise self._refusal(value, name, "a string")
        return value

    def dtype(self, value: Any) -> torch.dtype | None:
        if value is None or isinstance(value, torch.dtype):
            return value
        name = value
        if not (isinstance(value, str) and value[-1:].isdigit() and hasattr(torch, value)):
            name = _arrays.dtype_name(value, self.where, "dtype")
        if not isinstance(getattr(torch, name, None), torch.dtype):
            raise TypeError(f'{self.where}: dtype is {name}; name a type like "float32"')
        return getattr(torch, name)

    def _refusal(self, value: Any, name: str, wanted: str) -> TypeError:
        return TypeError(f"{self.where}: {name} is of type {type(value).__name__}; pass {wanted}")

    def autocast_dtype(self, x: Tensor, other: Tensor | None = None) -> torch.dtype:
        """Return x's type; under autocast, float32 where a 16-bit float meets another float."""
        mixed = other is not None and other.is_floating_point() and other.dtype != x.dtype
        return torch.float32 if self.autocast and x.dtype in _HALVES and mixed else x.dtype

    def full_precision(self, x: Tensor) -> torch.dtype:
        """Return x's type; under autocast, float32 for a 16-bit float."""
        return torch.float32 if self.autocast and x.dtype in _HALVES else x.dtype

    def deliver(self, result: Tensor) -> Tensor:
        """Return the result, in `out` if there is one."""
        out = self.out
        if out is None:
            return result
        if not isinstance(out, Tensor):
            raise self._refusal(out, "out", "a tensor, like the other arguments")
        if out.dtype != result.dtype or out.device != result.device:
            raise TypeError(
                f"{self.where}: out is {out.dtype} on {out.device}; it must be {result.dtype} on"
                f" {result.device}, as the result is"
            )
        if out.dim() == result.dim() and torch.compiler.is_compiling():
            for own, expected in zip(out.shape, result.shape, strict=True):
                _private.check(own == expected)
        elif out.shape != result.shape:
            raise ValueError(
                f"{self.where}: out has the shape {tuple(out.shape)}; it must be"
                f" {tuple(result.shape)}, the result's shape"
            )
        return out.copy_(result)
