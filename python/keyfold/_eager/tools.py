"""The Toolkit on Operands, and the nodes that its operators leave on the tape."""

import functools
import itertools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from .. import _core
from .._adapters import Array
from .._derivatives import RULES, Toolkit
from .._signatures import SIGNATURES
from .elementwise import Elementwise
from .framework import is_inexact
from .operand import Operand
from .saved import Saved


def recorded(where: str, rule_name: str, call: dict[str, Any], result: Operand) -> Operand:
    """Return the result of a call on Operands, with a node if any of them needs a gradient."""
    framework: Any = result.library
    wanted = [
        name
        for name, each in call.items()
        if isinstance(each, Operand) and framework.is_tracked(each.tensor)
    ]
    if not wanted or not is_inexact(result.dtype):
        return result
    rule = RULES[rule_name]
    # A node that held its own result would never be freed.
    values = TOOLS.constant(result)
    kept = rule.keep(SimpleNamespace(**call), values, set(wanted))
    keeps_result = "result" in kept
    saved = Saved(framework, where, {**call, **kept} if keeps_result else kept)
    arguments = list(call)

    def backward(tensors: Sequence[Array], seeds: Sequence[Array | None]) -> list[Array]:
        found = saved.restored(tensors)
        if keeps_result:  # A higher derivative has to know where the result came from.
            given = {name: found[name] for name in arguments}
            found["result"] = recorded(where, rule_name, given, TOOLS.constant(found["result"]))
        seed = Operand(*framework.for_backward(seeds[0]))
        gradients = rule.backward(TOOLS, SimpleNamespace(**found), seed, set(wanted))
        return [gradients[name].tensor for name in wanted]

    inputs = [call[name].tensor for name in wanted]
    return result.holding(framework.record(inputs, [result.tensor], saved.take(), backward)[0])


def _grouping(ids: Operand, count: int, rows: Operand | None) -> tuple[Any, Operand | None]:
    """Return the ids and rows for a kernel that drops bad ones, as a Plan where there is one."""
    product = ids.product
    if rows is not None and product is not None and rows.product is product:
        if ids.plan is not None:
            return product, None
        # A backward pass sends each contribution back, with keys and rows exchanged.
        stream = None if product.gpu is None else ids.library.stream_on(product.gpu)
        if ids.ndim == 1 and (transposed := product.transposed(count, stream)) is not None:
            return transposed, None
    return ids if ids.plan is None else ids.plan, rows


def _run(name: str, first: Operand, *rest: Any) -> Operand:
    """Run one of `Toolkit.ops`. Whether its ids are planned is known from their Operand."""
    names = [each for each in SIGNATURES[name] if each not in ("out", "by")]
    if "num_segments" in names:
        names.insert(3, "planned")
    call: dict[str, Any] = dict(itertools.zip_longest(names, (first, *rest)))
    if "skipna" in call:
        call["skipna"] = bool(call["skipna"])  # Most rules leave it out.
    given = dict(call)
    if "planned" in call:
        given["ids"], given["rows"] = _grouping(call["ids"], call["num_segments"], call.get("rows"))
    arguments = [given.get(each) for each in SIGNATURES[name]]
    tensors = [each.tensor if isinstance(each, Operand) else each for each in arguments]
    return recorded(name, name, call, first.holding(getattr(_core, name)(*tensors)))


def _plan_part(ids: Operand, count: int, name: str) -> Operand:
    plan = ids.plan or _core.plan(ids.tensor, count, "drop")
    return ids.holding(ids.library.read_part(plan, name))


class _Functions(Elementwise):
    def roll(self, values: Operand, shift: int, axis: int = 0) -> Operand:
        length = values.shape[axis]
        sources = (TOOLS.arange(length, values) + (length - shift)) % length
        return TOOLS.ops.take(values, sources, axis % values.ndim)


class _Tools(Toolkit):
    xp = _Functions()
    ops: Any = SimpleNamespace(
        **{name: functools.partial(_run, name) for name in SIGNATURES}, plan_part=_plan_part
    )

    def astype(self, values: Operand, dtype: str) -> Operand:
        return values.astype(dtype)

    def is_complex(self, dtype: str) -> bool:
        return dtype.startswith("complex")

    def complex(self, real: Operand, imaginary: Operand) -> Operand:
        return self.xp.complex(real, imaginary)

    def constant(self, values: Operand) -> Operand:
        return values.holding(values.library.detached(values.tensor))

    def arange(self, length: int, like: Operand) -> Operand:
        return like.holding(like.library.arange(length, like.tensor))

    def zeros(self, shape: Sequence[int], dtype: str, like: Operand) -> Operand:
        return like.zeros(shape, dtype)

    def may_assign(self) -> bool:
        return False

    def grouped(self, ids: Operand, count: int) -> Operand:
        return Operand(ids.library, ids.tensor, _core.plan(ids.tensor, count, "drop"))


TOOLS = _Tools()
