"""Every private name of JAX's that the switch needs."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax

Rule = Callable[..., Any]

try:
    from jax._src import pjit
    from jax._src.config import enable_x64 as enable_x64
    from jax._src.interpreters import mlir
    from jax._src.xla_bridge import backends as backends

    _common_rules, _platform_rules = mlir._lowerings, mlir._platform_specific_lowerings
except (ImportError, AttributeError) as error:
    raise RuntimeError(
        f"keyfold.jax.enable: jax {jax.__version__} keeps its lowering rules where keyfold cannot"
        " find them; install a newer keyfold, or an older jax"
    ) from error

# Only a JAX that has `pcast` can leave a scatter's sum unreduced.
reshard_p = pjit.reshard_p if hasattr(jax.lax, "pcast") else None


def stock_rule(primitive: Any, platform: str) -> Rule:
    entry = _platform_rules[platform].get(primitive) or _common_rules[primitive]
    return getattr(entry, "rule", entry)


@contextlib.contextmanager
def replaced(primitive: Any, platform: str, rule: Rule) -> Iterator[None]:
    rules = _platform_rules[platform]
    before = rules.pop(primitive, None)
    try:
        mlir.register_lowering(primitive, rule, platform=platform)
        yield
    finally:
        rules.pop(primitive, None)
        if before is not None:
            rules[primitive] = before


@contextlib.contextmanager
def lowered_in_place(primitive: Any) -> Iterator[None]:
    """Let its rules see where their operands come from. JAX otherwise lowers it once for all."""
    uncached: set[Any] = getattr(mlir, "_uncacheable_primitives", set())
    added = {primitive} - uncached
    uncached |= added
    try:
        yield
    finally:
        uncached -= added


def is_for_export(ctx: Any) -> bool:
    return ctx.module_context.lowering_parameters.for_export


def is_on_one_device(ctx: Any) -> bool:
    return getattr(ctx.module_context.axis_context, "num_devices", None) == 1


def unreduced_axes(aval: Any) -> tuple[Any, ...]:
    """Return the axes of its mesh along which each device holds only a part of a sum."""
    spec = getattr(getattr(aval, "sharding", None), "spec", None)
    return tuple(sorted(getattr(spec, "unreduced", None) or (), key=str))


def sharded_as(ctx: Any, value: Any, aval: Any) -> Any:
    """Give a value the explicit sharding of that type, in the versions whose types have one."""
    constrain = getattr(mlir, "lower_with_sharding_in_types", None)
    return constrain(ctx, value, aval) if constrain else value
