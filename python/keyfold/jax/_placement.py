"""How a primitive's arrays lie on a mesh. Each call sees whole arrays, or under shard_map shards.

JAX keeps this in its arrays' types, under names that differ between its versions.
"""

from collections.abc import Sequence
from typing import Any

import jax
from jax.sharding import PartitionSpec

from .._adapters import Array

type_of = getattr(jax, "typeof", None) or jax.core.get_aval


def _varying_axes(aval: Any) -> frozenset[Any]:
    return getattr(getattr(aval, "mat", None), "varying", None) or getattr(aval, "vma", frozenset())


def _varying(array: Array, axes: frozenset[Any]) -> Array:
    missing = tuple(sorted(axes - _varying_axes(type_of(array)), key=str))
    if not missing:
        return array
    if hasattr(jax.lax, "pcast"):
        return jax.lax.pcast(array, missing, to="varying")
    return jax.lax.pvary(array, missing)


def _whole(array: Array) -> Array:
    sharding = getattr(type_of(array), "sharding", None)
    if sharding is None or not any(sharding.spec):
        return array
    return jax.sharding.reshard(array, sharding.update(spec=PartitionSpec()))


def alike(arrays: Sequence[Array]) -> list[Array]:
    """Undo explicit sharding, and make all vary along the same axes of a shard_map."""
    axes = frozenset().union(*[_varying_axes(type_of(each)) for each in arrays])
    return [_varying(_whole(each), axes) for each in arrays]


def result_type(operands: Sequence[Any], shape: Sequence[int], dtype: Any) -> Any:
    """Return the type of a result that lies as those operands do, which are `alike`."""
    meshed = [each for each in operands if _has_mesh(each)]
    if not meshed:
        return jax.core.ShapedArray(shape, dtype)
    sharding = jax.sharding.NamedSharding(meshed[0].sharding.mesh, PartitionSpec())
    return meshed[0].update(shape=shape, dtype=dtype, weak_type=False, sharding=sharding)


def _has_mesh(aval: Any) -> bool:
    sharding = getattr(aval, "sharding", None)
    return sharding is not None and not sharding.mesh.empty
