"""Results that are asked for as one partial sum on each device.

JAX relabels a scatter's result as such, and trusts XLA to have split the scatter. The handlers give
every device the whole sum, which would then count once for each. So only the first one keeps it.
"""

from typing import Any

import jax
from jax import lax
from jax.interpreters import mlir

from . import internals


def is_relabelled(ctx: Any, **_: Any) -> bool:
    (given,), (wanted,) = ctx.avals_in, ctx.avals_out
    return bool(internals.unreduced_axes(wanted) and given.sharding.mesh.auto_axes)


def lower(ctx: Any, value: Any, **_: Any) -> Any:
    (wanted,) = ctx.avals_out
    axes, sharding = internals.unreduced_axes(wanted), wanted.sharding
    whole = sharding.update(spec=sharding.spec.update(unreduced=frozenset()))

    def on_the_first(sums: Any) -> Any:
        return lax.pcast(jax.numpy.where(lax.axis_index(axes) == 0, sums, 0), axes, to="unreduced")

    specs = {"in_specs": whole.spec, "out_specs": sharding.spec}
    rule = mlir.lower_fun(jax.shard_map(on_the_first, mesh=sharding.mesh, **specs), False)
    return rule(ctx.replace(avals_in=[wanted.update(sharding=whole)]), value)
