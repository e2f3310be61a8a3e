"""keyfold's operators as one JAX primitive, which XLA runs through the native handlers."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import mlir, xla

from .._adapters import Array
from .._spec import Spec
from . import _library, _placement, _shapes
from ._narrowing import held

_IN_PLACE = ("scatter_nd", "scatter_elements", "after")
"""XLA may lay their results over their first arrays."""

_signature = functools.cache(inspect.signature)


class Call(NamedTuple):
    """An operator of `_shapes`, with all but its arrays."""

    operator: str
    array_names: tuple[str, ...]
    options: tuple[tuple[str, Any], ...]
    spec: Spec
    dtype: Any
    """That of `spec` as JAX holds it, which is 32 bits without jax_enable_x64."""
    spelling: str
    """Tells apart options that compare equal, as 0.0 and -0.0 do."""

    def arguments(self, arrays: Sequence[Any]) -> dict[str, Any]:
        return dict(self.options) | dict(zip(self.array_names, arrays, strict=True))

    def __repr__(self) -> str:
        return f"{self.operator}({', '.join(self.array_names)}, {self.spelling})"


def is_array(value: object) -> bool:
    return isinstance(value, jax.Array | np.ndarray)


def describe(operator: str, *arguments: Any, **named: Any) -> tuple[Call, list[Array]]:
    """Check a call's shapes and types, and part it from its arrays."""
    rule = getattr(_shapes, operator)
    bound = _signature(rule).bind(*arguments, **named)
    bound.apply_defaults()
    arrays = {name: each for name, each in bound.arguments.items() if is_array(each)}
    options = {
        name: _hashable(name, each) for name, each in bound.arguments.items() if name not in arrays
    }
    spec = rule(**options, **{name: Spec(each.shape, each.dtype) for name, each in arrays.items()})
    spelling = ", ".join(f"{name}={each!r}" for name, each in options.items() if each is not None)
    described = Call(
        operator, tuple(arrays), tuple(options.items()), spec, held(spec.dtype), spelling
    )
    return described, list(arrays.values())


def _hashable(name: str, option: Any) -> Any:
    if name == "dtype" and option is not None:
        return np.dtype(option).name
    return tuple(option) if isinstance(option, list) else option


def call(operator: str, *arguments: Any, **named: Any) -> Array:
    """Apply the operator of that name in `_shapes` to JAX's arrays or tracers."""
    described, arrays = describe(operator, *arguments, **named)
    return call_p.bind(*_placement.alike(arrays), call=described)


def custom_call(
    ctx: Any, operands: Sequence[Any], attributes: dict[str, Any], in_place: bool = False
) -> Any:
    """Emit the handlers' call, with the attributes that src/xla/operators.cpp reads."""
    _library.register()
    if obstacle := _placement.obstacle(ctx):
        raise NotImplementedError(f"keyfold: {obstacle}")
    aliases = {0: 0} if in_place else {}
    rule = _library.ffi.ffi_lowering(_library.TARGET, operand_output_aliases=aliases)
    given = {name: _attribute(each) for name, each in attributes.items() if each is not None}
    return rule(ctx, *operands, **given)


def _attribute(value: Any) -> Any:
    if isinstance(value, int) and value >= 2**63:  # MLIR takes its bits only as a signed number.
        return mlir.ir.IntegerAttr.get(mlir.ir.IntegerType.get_unsigned(64), value - 2**64)
    if isinstance(value, int):
        return np.int64(value)
    if isinstance(value, float):
        return np.float64(value)
    return mlir.dense_int_array(value) if isinstance(value, tuple) else value


def _lower(ctx: Any, *operands: Any, call: Call) -> Any:
    attributes = call.arguments(range(len(operands)))
    attributes |= {"operator": call.operator, "narrows": call.dtype != call.spec.dtype}
    attributes.setdefault("where", name_of(call))
    if isinstance(fill := attributes.get("fill"), complex):
        attributes |= {"fill": fill.real, "imaginary_fill": fill.imag}
    return custom_call(ctx, operands, attributes, call.operator in _IN_PLACE)


def name_of(call: Call) -> str:
    """Return the name by which users know the operator."""
    is_family = call.operator == "unsorted_segment"
    return f"{call.operator}_{dict(call.options)['reduce']}" if is_family else call.operator


def native_primitive(name: str, abstract: Any, lower: Any) -> Primitive:
    """Make a primitive that XLA runs, compiled on its own outside `jit`."""
    primitive = Primitive(name)
    primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
    primitive.def_abstract_eval(abstract)
    for platform in _library.PLATFORMS:
        mlir.register_lowering(primitive, lower, platform=platform)
    return primitive


call_p = native_primitive(
    "keyfold",
    lambda *operands, call: _placement.result_type(operands, call.spec.shape, call.dtype),
    _lower,
)
