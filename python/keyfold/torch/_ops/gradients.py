"""What the rules of keyfold._derivatives need of PyTorch, and their place on its operators."""

from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from ..._derivatives import OPAQUE_STEPS, RULES, Toolkit
from ..._derivatives.by_key import cumulative_by
from ..._derivatives.segments import UNLIMITED
from .. import _private
from . import keys, operators, plans, shapes
from .library import Function, Operator


class TorchToolkit(Toolkit):
    xp = torch
    ops: Any = operators

    def astype(self, values: Tensor, dtype: torch.dtype) -> Tensor:
        return values.to(dtype)

    def is_complex(self, dtype: torch.dtype) -> bool:
        return bool(dtype.is_complex)

    def complex(self, real: Tensor, imaginary: Tensor) -> Tensor:
        return torch.complex(real, imaginary)

    def constant(self, values: Tensor) -> Tensor:
        return values.detach()

    def arange(self, length: int, like: Tensor) -> Tensor:
        return torch.arange(length, device=like.device)

    def zeros(self, shape: Sequence[int], dtype: torch.dtype, like: Tensor) -> Tensor:
        return torch.zeros(shape, dtype=dtype, device=like.device)  # vmap would batch new_zeros.

    def empty_like(self, values: Tensor) -> Tensor:
        return values.new_empty(values.shape)

    def contiguous(self, values: Tensor) -> Tensor:
        return values.contiguous()

    def may_overwrite(self) -> bool:
        # Under vmap a temporary may lack the batch axis, and a derivative may need its values.
        transformed = _private.are_transforms_active() or _private.is_in_forward_mode()
        return not (torch.is_grad_enabled() or transformed)

    def may_assign(self) -> bool:
        return not _private.are_transforms_active()

    def moveaxis(self, values: Tensor, sources: Sequence[int], targets: Sequence[int]) -> Tensor:
        return values.movedim(sources, targets)  # `is_grads_batched` knows only this name.

    def zero_where(self, mask: Tensor, values: Tensor, overwrite: bool = False) -> Tensor:
        in_place = overwrite and self.may_overwrite()
        return values.masked_fill_(mask, 0) if in_place else values.masked_fill(mask, 0)

    def ties(self, extremes: Tensor, values: Tensor, overwrite: bool = False) -> Tensor:
        if not self.may_overwrite():
            return super().ties(extremes, values)
        # Comparing in place is several times as fast as making bools.
        marks, values = extremes if overwrite else extremes.clone(), values.detach()
        for tile in self.position_tiles(marks) if marks.dim() == 3 else [...]:
            marks[tile].eq_(values[tile]).add_(values[tile].clone().ne_(values[tile]))
        return marks

    def grouped(self, ids: Tensor, count: int) -> Tensor:
        return plans.plan(ids, count, "drop", "Plan")[0]

    def run_opaque(self, step: Function, *arguments: Any) -> Any:
        return _OPAQUE[step.__name__](*arguments)


TOOLS = TorchToolkit()


def _opaque(name: str, signature: str, fake: Function) -> tuple[str, Operator]:
    steps = partial(OPAQUE_STEPS[name], TOOLS)
    # Nothing differentiates the kernel, so it may work in place.
    operator = Operator(name + signature, torch.no_grad()(steps), fake)
    operator.decompose(steps)
    return name, operator


def _like_first(first: Tensor, *_rest: object) -> Tensor:
    return first.new_empty(first.shape)


def _like_x_and_start(x: Tensor, _grad: Tensor, start: Tensor | None, *_rest: object) -> Any:
    return x.new_empty(x.shape), x.new_empty((0,) if start is None else start.shape)


_RUNS = "int axis, bool reverse, Tensor? segments, Tensor? initial"
_OPAQUE = dict(
    [
        _opaque("share", "(Tensor values, Tensor counts) -> Tensor", _like_first),
        _opaque(
            "fold_backward",
            "(Tensor x, Tensor grad, Tensor? start, Tensor ids, SymInt num_segments, bool planned,"
            " Tensor? rows, str name, float correction, Tensor? present=None) -> (Tensor, Tensor)",
            _like_x_and_start,
        ),
        _opaque(
            "cumulative_backward",
            f"(Tensor x, Tensor grad, str reduce, bool exclusive, {_RUNS}) -> (Tensor, Tensor)",
            lambda x, grad, *rest: _like_x_and_start(x, grad, rest[-1]),
        ),
        _opaque(
            "initial_backward",
            f"(Tensor grad, Tensor grad_h, Tensor decay, bool exclusive, {_RUNS}) -> Tensor",
            lambda grad, *rest: grad.new_empty(rest[-1].shape),
        ),
        _opaque(
            "decay_backward",
            f"(Tensor x, Tensor grad_h, Tensor decay, {_RUNS}) -> Tensor",
            lambda x, _grad_h, decay, *_: x.new_empty(decay.shape),
        ),
    ]
)


def _cumulative_by(*arguments: Any) -> Tensor:
    call = SimpleNamespace(**dict(zip(operators.cumulative_by.names, arguments, strict=True)))
    shapes.check_cumulative(*(*arguments[2:], call.by))
    if call.num_keys is not None:
        return cumulative_by(TOOLS, call, call.by, call.num_keys)
    checked = keys.to_keys(call.by, 0, UNLIMITED, False, "raise only", None, "cumulative", "by")
    return cumulative_by(TOOLS, call, checked, UNLIMITED)


operators.cumulative_by.decompose(_cumulative_by)
for _name, _rule in RULES.items():
    getattr(operators, _name).differentiate(_rule, TOOLS)
