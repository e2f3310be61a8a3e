"""Joins a pair of rules, a tangent and a gradient, to JAX's way of differentiating.

JAX gets gradients by transposing tangents. So a tangent is one primitive, which runs the first rule
and whose transpose is the second. Each then has the bits that it has in other frameworks.
"""

import abc
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from .._adapters import Array
from . import _placement


class Derivative(abc.ABC):
    """A linear map at the point that its first `num_known` operands give. It must be hashable."""

    num_known: int
    results: tuple[jax.ShapeDtypeStruct, ...]

    @abc.abstractmethod
    def tangent(self, known: Sequence[Array], tangents: Sequence[Array]) -> list[Array]: ...

    @abc.abstractmethod
    def gradient(self, known: Sequence[Array], seeds: Sequence[Array | None]) -> list[Array | None]:
        """Return one for each tangent. None is zero."""

    def __call__(self, *operands: Array) -> list[Array]:
        return tangent_p.bind(*_placement.alike(operands), of=self)


def is_inexact(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.inexact))


def is_zero(tangent: Any) -> bool:
    return type(tangent) is ad.Zero


def zero_for(result: Array) -> Any:
    return ad.Zero(_placement.type_of(result).to_tangent_aval())


def shape_of(array: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype)


def known_or_zeros(operands: Sequence[Any]) -> list[Array]:
    """Give values to a transposed call's unknown operands. Its gradient does not depend on them."""
    return [
        jnp.zeros(each.aval.shape, each.aval.dtype)
        if ad.is_undefined_primal(each)
        else jnp.asarray(each)
        for each in operands
    ]


def gradients(of: Derivative, known: Sequence[Array], seeds: Sequence[Any]) -> list[Array | None]:
    """Take seeds that may be JAX's symbolic zeros."""
    given = [None if is_zero(each) else jnp.asarray(each) for each in seeds]
    models = [each for each in given if each is not None]
    found = of.gradient([*map(jnp.asarray, known)], given)
    return [each if each is None else _placement.varying_like(each, models) for each in found]


def _run(*operands: Array, of: Derivative) -> list[Array]:
    arrays = [*map(jnp.asarray, operands)]
    results = of.tangent(arrays[: of.num_known], arrays[of.num_known :])
    return [_placement.varying_like(each, arrays) for each in results]


def _result_types(*operands: Any, of: Derivative) -> list[Any]:
    return [_placement.result_type(operands, each.shape, each.dtype) for each in of.results]


def _transpose(seeds: Sequence[Any], *operands: Any, of: Derivative) -> list[Array | None]:
    known, tangents = operands[: of.num_known], operands[of.num_known :]
    if all(map(is_zero, seeds)):
        return [None] * len(operands)
    found = zip(gradients(of, known, seeds), tangents, strict=True)
    return [None] * len(known) + [x if ad.is_undefined_primal(own) else None for x, own in found]


# The rules consist of keyfold's operators, so JAX can transform them further as they stand.


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, of: Derivative) -> Any:
    moving = {index: each for index, each in enumerate(tangents) if not is_zero(each)}

    def run(moved: dict[int, Array]) -> list[Array]:
        return _run(*[moved.get(index, each) for index, each in enumerate(primals)], of=of)

    return jax.jvp(run, ({index: primals[index] for index in moving},), (moving,))


def _vectorize(operands: Sequence[Array], axes: Sequence[int | None], *, of: Derivative) -> Any:
    results = jax.vmap(lambda *item: _run(*item, of=of), tuple(axes))(*operands)
    return results, [0] * len(results)


tangent_p = Primitive("keyfold_tangent")
tangent_p.multiple_results = True
tangent_p.def_impl(_run)
tangent_p.def_abstract_eval(_result_types)
mlir.register_lowering(tangent_p, mlir.lower_fun(_run))
ad.primitive_jvps[tangent_p] = _jvp
ad.primitive_transposes[tangent_p] = _transpose
batching.primitive_batchers[tangent_p] = _vectorize
