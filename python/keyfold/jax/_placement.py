"""Where arrays lie. Each call sees whole arrays, or under shard_map one shard of each.

For tracers JAX keeps this in its arrays' types, under names that differ between its versions.
"""

from collections.abc import Sequence
from typing import Any

import jax
from jax.sharding import PartitionSpec

from .._adapters import Array

type_of = getattr(jax, "typeof", None) or jax.core.get_aval


def on_one_device(array: Array) -> Array:
    if len(array.sharding.device_set) == 1:
        return array
    return jax.device_put(array, array.addressable_shards[0].device)


def place_of(array: Array) -> Any:
    """Return where the results of an eager call on it belong: whole, on each of its devices."""
    sharding = getattr(array, "sharding", None)
    if isinstance(sharding, jax.sharding.NamedSharding):
        return jax.sharding.NamedSharding(sharding.mesh, PartitionSpec())
    return sharding and next(iter(sharding.device_set))


def _varying_axes(aval: Any) -> frozenset[Any]:
    return getattr(getattr(aval, "mat", None), "varying", None) or getattr(aval, "vma", frozenset())


def varying_like(array: Array, models: Sequence[Array]) -> Array:
    """Make it vary along each axis of a shard_map along which one of the models does."""
    axes = frozenset().union(*[_varying_axes(type_of(each)) for each in models])
    missing = tuple(sorted(axes - _varying_axes(type_of(array)), key=str))
    if not missing:
        return array
    if hasattr(jax.lax, "pcast"):
        return jax.lax.pcast(array, missing, to="varying")
    return jax.lax.pvary(array, missing)


def _whole(array: Array) -> Array:
    sharding = getattr(type_of(array), "sharding", None)
    if sharding is None:
        return array
    spec = sharding.spec
    holds_partial_sums = getattr(spec, "unreduced", None) or getattr(spec, "reduced", None)
    if not (holds_partial_sums or any(spec)):
        return array
    return jax.sharding.reshard(array, jax.sharding.NamedSharding(sharding.mesh, PartitionSpec()))


def alike(arrays: Sequence[Array]) -> list[Array]:
    """Undo explicit sharding, and make all vary along the same axes."""
    return [varying_like(_whole(each), arrays) for each in arrays]


def result_type(operands: Sequence[Any], shape: Sequence[int], dtype: Any) -> Any:
    """Return the type of a result that lies as those operands do, which are `alike`."""
    meshed = [each for each in operands if _has_mesh(each)]
    if not meshed:
        return jax.core.ShapedArray(shape, dtype)
    sharding = jax.sharding.NamedSharding(meshed[0].sharding.mesh, PartitionSpec())
    return meshed[0].update(shape=shape, dtype=dtype, weak_type=False, sharding=sharding)


def obstacle(ctx: Any) -> str | None:
    """Say why XLA cannot place the call that is being lowered. It would abort the process."""
    context = ctx.module_context.axis_context
    manual = set(getattr(context, "manual_axes", ()))
    is_partly_manual = bool(manual) and manual != set(context.mesh.axis_names)
    if is_partly_manual and not getattr(jax.config, "jax_use_shardy_partitioner", True):
        return "a shard_map over only some axes of its mesh needs jax_use_shardy_partitioner"
    return None


def _has_mesh(aval: Any) -> bool:
    sharding = getattr(aval, "sharding", None)
    return sharding is not None and not sharding.mesh.empty
