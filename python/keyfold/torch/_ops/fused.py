"""A fused scan as one operation of PyTorch's, whose backward pass is fused too."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._fuse import Trace
from ..._fuse.batching import side_by_side
from ..._fuse.gradient import Gradient, gradient_of
from ..._fuse.loop import Loop, loop_of, parse
from ..._fuse.pullbacks import Shape
from .. import _private
from .._watching import has_plain_data, is_exporting_onnx, is_recorded, needs_dispatcher
from .arguments import Arguments
from .draws import is_repeatable
from .library import TAGS, Function
from .replay import Replay, as_tensor
from .unrolled import Tensors, unrolled

_SURELY_DIFFERENTIABLE = 1024


def scan(
    call: Arguments, trace: Trace, states: list[Tensor], inputs: list[Tensor], options: Any
) -> tuple[Tensors, Tensors]:
    def loop_and_captures(trace: Trace) -> tuple[Loop, list[Tensor]]:
        captures = [as_tensor(each, call.device) for each in trace.captures]
        return loop_of(trace, options), captures

    if not is_repeatable(trace):
        # Each step is traced anew, and so has random draws of its own.
        def step(*arguments: Tensor) -> Tensors:
            return Replay(*loop_and_captures(trace.again()), call.device)(*arguments)

        return unrolled(call, step, states, inputs, *options)
    loop, captures = loop_and_captures(trace)
    results = run(loop, [*states, *inputs, *captures])
    return results[: len(states)], results[len(states) :]


def run(loop: Loop, arrays: Sequence[Tensor]) -> Tensors:
    """Return the final states, then the outputs."""
    arrays = list(arrays)
    kernel: Function = Loop.run
    if needs_dispatcher(arrays):
        if _private.are_transforms_active() and _has_rules_for_transforms():
            return _TransformedScan.apply(loop, *arrays)
        if _must_unroll(arrays):
            return _replayed(loop, arrays)
        kernel = _dispatched
    # An exported graph keeps no Function, so there the operator's own derivative serves.
    if is_recorded(arrays) and not torch.compiler.is_exporting():
        if _has_fused_gradient(loop, arrays):
            return _FusedScan.apply(kernel, loop, *arrays)
        values = kernel(loop, [each.detach() for each in arrays])
        return tuple(map(_WithGradientOf.apply, _replayed(loop, arrays), values))
    return kernel(loop, arrays)


def _has_fused_gradient(loop: Loop, arrays: Sequence[Tensor]) -> bool:
    """The backward pass of a huge body may have more values than a program can."""
    if len(loop.records) < _SURELY_DIFFERENTIABLE:
        return True
    try:
        _gradient(loop, arrays, [each.requires_grad for each in arrays])
    except ValueError:
        return False
    return True


class _WithGradientOf(torch.autograd.Function):
    @staticmethod
    def forward(_ctx: Any, _replayed: Tensor, values: Tensor) -> Tensor:
        return values.clone()

    @staticmethod
    def backward(_ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad, None


def _dispatched(loop: Loop, arrays: Sequence[Tensor]) -> Tensors:
    return tuple(_operator(loop.text, list(arrays)))


def _replayed(loop: Loop, arrays: Sequence[Tensor]) -> Tensors:
    states, inputs, captures = loop.split(arrays)
    call = Arguments("scan", *inputs)
    step = Replay(loop, captures, call.device)
    finals, outputs = unrolled(call, step, states, inputs, *loop.options)
    return (*finals, *outputs)


def _has_rules_for_transforms() -> bool:
    is_eager = not torch.compiler.is_compiling() and not _private.is_in_forward_mode()
    return is_eager and _private.active_transforms() <= {"Grad", "Vmap"}


def _must_unroll(arrays: Sequence[Tensor]) -> bool:
    """Tell whether something is at work that knows only PyTorch's own operations."""
    if _private.are_transforms_active() or _private.is_in_forward_mode():
        return True
    is_stored = is_exporting_onnx() or _private.is_jit_tracing()
    return is_stored or not all(map(_fits_the_operator, arrays))


def _fits_the_operator(tensor: Tensor) -> bool:
    if has_plain_data(tensor) or tensor.is_meta or _private.is_zero_tensor(tensor):
        return True
    return _private.is_fake(tensor) and not hasattr(tensor, "__tensor_flatten__")


def _known(length: Any) -> int:
    """Return -1 for a length that is still symbolic."""
    value = length if type(length) is int else _private.pinned_value(length)
    return -1 if value is None else value


def _example(length: Any) -> int:
    """Return a value that a length may have, without pinning it."""
    return length if type(length) is int else _private.present_value(length) or 2


def _batch(loop: Loop, arrays: Sequence[Tensor]) -> Any:
    """Return a step's symbolic length, of which tracing leaves at most one, or None."""
    lengths = itertools.chain(*loop.slice_shapes([each.shape for each in arrays]))
    return next((each for each in lengths if _known(each) < 0), None)


def _step_shapes(loop: Loop, arrays: Sequence[Tensor], read: Function) -> tuple[Shape, ...]:
    shapes = loop.slice_shapes([each.shape for each in arrays])
    return tuple([tuple(map(read, shape)) for shape in shapes])


def _gradient(loop: Loop, arrays: Sequence[Tensor], wanted: Sequence[bool]) -> Gradient:
    # What is kept does not depend on a symbolic length, which is never 0 or 1.
    return gradient_of(loop, _step_shapes(loop, arrays, _example), tuple(wanted))


def _pull_back(
    gradient: Gradient, arrays: Sequence[Tensor], kept: Sequence[Tensor] | None, seeds: Any
) -> list[Tensor | None]:
    given = [*arrays, *[each for each in seeds if each is not None]]
    is_plain = not (is_recorded(given) or needs_dispatcher(given))
    if is_plain or _batch(gradient.loop, arrays) is None:
        framework = _Framework(Loop.run if is_plain else run, arrays[0].device)
        return gradient.backward(framework, arrays, kept, seeds)
    # The backward loops are made for known shapes, so that has to wait until the graph runs.
    wanted, kept = list(gradient.wanted), [*(kept or ())]
    found = iter(_backward_operator(gradient.loop.text, list(arrays), kept, list(seeds), wanted))
    return [next(found) if is_wanted else None for is_wanted in wanted]


class _Framework:
    def __init__(self, runner: Function, device: torch.device) -> None:
        self.run = runner
        self._device = device

    def zeros(self, shape: Sequence[int], kind: str) -> Tensor:
        return torch.zeros(shape, dtype=getattr(torch, kind), device=self._device)

    def cast(self, array: Tensor, kind: str) -> Tensor:
        dtype = getattr(torch, kind)
        return array if array.dtype == dtype else array.to(dtype)

    def conjugate(self, array: Tensor) -> Tensor:
        return array.conj_physical() if array.is_complex() else array


class _FusedScan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernel: Function, loop: Loop, *arrays: Tensor) -> Tensors:
        ctx.gradient = _gradient(loop, arrays, ctx.needs_input_grad[2:])
        results = kernel(ctx.gradient.forward, arrays)
        ctx.save_for_backward(*arrays, *results[len(loop.results) :])
        ctx.set_materialize_grads(False)
        return results[: len(loop.results)]

    @staticmethod
    def backward(ctx: Any, *seeds: Tensor | None) -> tuple[Tensor | None, ...]:
        saved, count = ctx.saved_tensors, ctx.gradient.loop.num_arrays
        # A higher derivative has to know how the kept values depend on the arrays.
        kept = None if torch.is_grad_enabled() else saved[count:]
        return None, None, *_pull_back(ctx.gradient, saved[:count], kept, seeds)


class _TransformedScan(torch.autograd.Function):
    """torch.func takes only this slower form."""

    @staticmethod
    def forward(loop: Loop, *arrays: Tensor) -> Tensors:
        return run(loop, arrays)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.loop = inputs[0]
        ctx.save_for_backward(*inputs[1:])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *seeds: Tensor | None) -> tuple[Tensor | None, ...]:
        arrays = [_private.unwrap_if_dead(each) for each in ctx.saved_tensors]
        gradient = _gradient(ctx.loop, arrays, ctx.needs_input_grad[1:])
        return None, *_pull_back(gradient, arrays, None, seeds)

    @staticmethod
    def vmap(info: Any, axes: Any, loop: Loop, *given: Tensor) -> tuple[Tensors, int]:
        size = int(info.batch_size)
        return run(*side_by_side(loop, given, axes[1:], size, torch.movedim, Tensor.expand)), 0


@torch.library.custom_op("keyfold::scan", mutates_args=(), tags=TAGS)
def _operator(loop: str, arrays: list[Tensor]) -> list[Tensor]:
    return list(parse(loop).run(arrays))


@_operator.register_fake
def _results_without_data(text: str, arrays: list[Tensor]) -> list[Tensor]:
    loop = parse(text)
    states, inputs, _ = loop.split(arrays)
    steps, *others = (x.shape[each.axis] for x, each in zip(inputs, loop.inputs, strict=True))
    for length in others:
        _private.check(length == steps, lambda: "scan: the inputs must have the same length")
    results = [each.new_empty(each.shape) for each in states]
    # The number of steps stands in last, since it may be symbolic too.
    shapes = loop.output_shapes(_step_shapes(loop, arrays, _known), None)
    lengths = {-1: _batch(loop, arrays), None: steps}
    for number, known in zip(loop.results[len(states) :], shapes, strict=True):
        shape = [lengths.get(length, length) for length in known]
        results.append(inputs[0].new_empty(shape, dtype=getattr(torch, loop.records[number].kind)))
    return results


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.text, arrays = inputs
    ctx.save_for_backward(*arrays)
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, seeds: list[Tensor | None]) -> tuple[None, list[Tensor | None]]:
    arrays = ctx.saved_tensors
    gradient = _gradient(parse(ctx.text), arrays, ctx.needs_input_grad[1])
    return None, _pull_back(gradient, arrays, None, seeds)


_operator.register_autograd(_backward, setup_context=_save)


@torch.library.custom_op("keyfold::scan_backward", mutates_args=(), tags=TAGS)
def _backward_operator(
    loop: str,
    arrays: list[Tensor],
    kept: list[Tensor],
    seeds: list[Tensor | None],
    wanted: list[bool],
) -> list[Tensor]:
    found = _pull_back(_gradient(parse(loop), arrays, wanted), arrays, kept or None, seeds)
    return [
        array.new_zeros(array.shape) if grad is None else grad
        for array, grad, is_wanted in zip(arrays, found, wanted, strict=True)
        if is_wanted
    ]


@_backward_operator.register_fake
def _gradients_without_data(
    loop: str, arrays: list[Tensor], kept: Any, seeds: Any, wanted: list[bool]
) -> list[Tensor]:
    return [each.new_empty(each.shape) for each in itertools.compress(arrays, wanted)]
