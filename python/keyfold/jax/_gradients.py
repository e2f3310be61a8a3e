"""The rules of keyfold._derivatives, as JAX's rules for the operators. Importing attaches them."""

import dataclasses
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import ad

from .._adapters import Array
from .._derivatives import RULES
from .._derivatives.arithmetic import conjugate
from .._reductions import REDUCTIONS
from . import _handlers, _linear
from ._exact import unwrapped, wrapped
from ._handlers import Call, call_p
from ._linear import Derivative, is_inexact, is_zero, shape_of, zero_for
from ._tools import TOOLS, usual_promotion

_NOT_LINEAR = ("segment_softmax", "segment_var", "segment_std")
_INDICES = ("ids", "indices", "a_rows")


@dataclasses.dataclass(frozen=True)
class _CallDerivative(Derivative):
    """It knows the call's arrays, and then its result."""

    call: Call
    wanted: tuple[str, ...]
    num_known: int
    results: tuple[jax.ShapeDtypeStruct, ...]

    def _point(self, known: Sequence[Array]) -> tuple[SimpleNamespace, Array]:
        *arrays, result = map(wrapped, known)
        return SimpleNamespace(**self.call.arguments(arrays)), result

    @usual_promotion()
    def tangent(self, known: Sequence[Array], tangents: Sequence[Array]) -> list[Array]:
        rule: Any = RULES[self.call.operator]
        by_name = dict(zip(self.wanted, map(wrapped, tangents), strict=True))
        return [unwrapped(rule.tangent(TOOLS, *self._point(known), by_name))]

    @usual_promotion()
    def gradient(self, known: Sequence[Array], seeds: Sequence[Array | None]) -> list[Array | None]:
        """JAX's gradients are the conjugates of those that the rules take and give."""
        rule, wanted = RULES[self.call.operator], set(self.wanted)
        kept = SimpleNamespace(**rule.keep(*self._point(known), wanted))
        found = rule.backward(TOOLS, kept, conjugate(TOOLS, wrapped(seeds[0])), wanted)
        return [unwrapped(conjugate(TOOLS, found[name])) for name in self.wanted]

    def __repr__(self) -> str:
        return f"{self.call} by {', '.join(self.wanted)}"


def _derivative(call: Call, wanted: Sequence[str], result: Array) -> _CallDerivative:
    return _CallDerivative(call, tuple(wanted), len(call.array_names) + 1, (shape_of(result),))


def _checked(call: Call, arrays: dict[str, Array], result: Array) -> dict[str, Array]:
    """Derivatives drop bad indices, and XLA would leave out a call whose result nothing reads."""
    if call.operator in ("take", "dot") or dict(call.options).get("invalid") == "drop":
        return arrays
    return {
        name: _handlers.call("after", each, result)
        if name in _INDICES or (call.operator, name) == ("bincount", "x")
        else each
        for name, each in arrays.items()
    }


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, call: Call) -> Any:
    result = call_p.bind(*primals, call=call)
    arrays = dict(zip(call.array_names, map(jnp.asarray, primals), strict=True))
    moving = {
        name: each
        for name, each in zip(arrays, tangents, strict=True)
        if is_inexact(arrays[name]) and not is_zero(each)
    }
    if not moving or not is_inexact(result):
        return result, zero_for(result)
    known = [*_checked(call, arrays, result).values(), result]
    return result, _derivative(call, [*moving], result)(*known, *moving.values())[0]


def _transpose(seed: Any, *operands: Any, call: Call) -> list[Array | None]:
    """JAX asks for this where the call itself is linear, as in its solvers."""
    reduction = REDUCTIONS[dict(call.options).get("reduce", "sum")]
    if call.operator in _NOT_LINEAR or reduction.needs_formula or dict(call.options).get("skipna"):
        raise TypeError(f"{_handlers.name_of(call)}: it is not linear, so it has no transpose")
    if is_zero(seed):
        return [None] * len(operands)
    names = zip(call.array_names, operands, strict=True)
    wanted = [name for name, each in names if ad.is_undefined_primal(each)]
    result = jnp.zeros(call.spec.shape, call.dtype)
    found = _linear.gradients(
        _derivative(call, wanted, result), [*_linear.known_or_zeros(operands), result], [seed]
    )
    return [*map(dict(zip(wanted, found, strict=True)).get, call.array_names)]


ad.primitive_jvps[call_p] = _jvp
ad.primitive_transposes[call_p] = _transpose
