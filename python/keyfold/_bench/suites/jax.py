"""Jitted JAX code: keyfold's operators, and JAX's under `enable()`, against JAX's best call."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import keyfold as kf

from ..case import Call, Case, Config, close_to, installed
from ..workloads import COUNTS, KI, MI, ROWS, SCALARS, Workload, make_ids, make_values

Function = Callable[..., Any]

_TINY = Workload("ten-elements", "uniform", 10, 10, 1, 4, 4)
_RUNNING_SUMS = {"cumsum-flat": (16 * MI,), "cumsum-down": (4096, 4096)}


class _Job(NamedTuple):
    arrays: tuple[np.ndarray, ...]
    direct: Function | None
    stock: dict[str, Function]
    """The first is the usual spelling, which also runs under `enable()`."""


def _ids(workload: Workload, config: Config, seed: int = 0) -> tuple[np.ndarray, int]:
    n, segments = config.scaled(workload.cpu_rows), config.scaled(workload.cpu_segments)
    return make_ids(workload.distribution, n, segments, seed).astype(np.int32), segments


def _sum(workload: Workload, config: Config) -> _Job:
    import jax

    ids, segments = _ids(workload, config)
    x = make_values(len(ids), workload.width) if workload.width > 1 else make_values(len(ids))
    plain = functools.partial(jax.ops.segment_sum, num_segments=segments)
    promised = functools.partial(
        plain, indices_are_sorted=workload.distribution == "sorted", mode="promise_in_bounds"
    )
    direct = functools.partial(kf.segment_reduce, num_segments=segments)
    return _Job((x, ids), direct, {"jax": plain, "jax promised": promised})


def _layer(workload: Workload, config: Config) -> _Job:
    import jax

    (ids, nodes), (rows, _) = _ids(workload, config), _ids(workload, config, seed=1)
    return _Job(
        (make_values(nodes, workload.width), ids, rows, make_values(len(ids), seed=2)),
        lambda x, ids, rows, w: kf.segment_reduce(x, ids, nodes, rows=rows, weights=w),
        {"jax": lambda x, ids, rows, w: jax.ops.segment_sum(x[rows] * w[:, None], ids, nodes)},
    )


def _with_gradient(make: Callable[[Workload, Config], _Job], *arguments: Any) -> _Job:
    import jax

    job = make(*arguments)

    def both(function: Any) -> Function:
        def run(seed: Any, x: Any, *others: Any) -> Any:
            result, pull_back = jax.vjp(lambda x: function(x, *others), x)
            return result, *pull_back(seed)

        return run

    seed = make_values(*jax.eval_shape(job.stock["jax"], *job.arrays).shape, seed=3)
    stock = {name: both(each) for name, each in job.stock.items()}
    return _Job((seed, *job.arrays), both(job.direct), stock)


def _count(workload: Workload, config: Config) -> _Job:
    import jax

    ids, bins = _ids(workload, config)
    stock: Function = functools.partial(jax.numpy.bincount, length=bins)
    return _Job((ids,), lambda ids: kf.int_bincount(ids, 0, bins), {"jax": stock})


def _running_sum(shape: tuple[int, ...], config: Config) -> _Job:
    import jax

    tree = functools.partial(jax.lax.associative_scan, jax.lax.add)
    stock = {"jax": jax.lax.cumsum, "jax associative_scan": tree}
    return _Job((make_values(config.scaled(shape[0]), *shape[1:]),), kf.cumsum, stock)


def _half_rows(config: Config) -> _Job:
    ids, segments = _ids(ROWS[0]._replace(cpu_rows=256 * KI), config)
    arrays = make_values(segments, 64), ids, make_values(len(ids), 32)
    return _Job(arrays, None, {"jax": lambda table, ids, x: table.at[ids, :32].add(x)})


def _small_steps(config: Config) -> _Job:
    import jax

    def loop(table: Any, *steps: Any) -> Any:
        return jax.lax.scan(lambda t, step: (t.at[step[0]].add(step[1]), None), table, steps)[0]

    steps = config.scaled(4096)
    ids = make_ids("uniform", steps * 8, 1024).astype(np.int32).reshape(steps, 8)
    return _Job((make_values(1024), ids, make_values(steps, 8)), None, {"jax": loop})


def _jobs() -> Iterator[tuple[str, str, Callable[[Config], _Job]]]:
    """Yield each job's name, its group, and what makes it."""
    partial = functools.partial
    for each in ROWS:
        yield each.name, "rows", partial(_sum, each)
        yield f"{each.name}-grad", "rows with gradients", partial(_with_gradient, _sum, each)
    for each in (ROWS[0], ROWS[-1]):
        yield f"{each.name}-layer-grad", "graph layers", partial(_with_gradient, _layer, each)
    for each in SCALARS:
        yield each.name, "scalars", partial(_sum, each)
    for each in COUNTS:
        yield each.name, "counts", partial(_count, each)
    for name, shape in _RUNNING_SUMS.items():
        yield name, "cumsum", partial(_running_sum, shape)
    yield _TINY.name, "tiny and partial", partial(_sum, _TINY)
    yield "small-steps", "tiny and partial", _small_steps
    yield "half-rows", "tiny and partial", _half_rows


def _compiled(function: Function, arrays: Any, enabled: bool = False) -> Call:
    """A program that is compiled ahead of time stays as it is when the switch flips."""
    import jax

    if enabled:
        kf.jax.enable()
    try:
        program = jax.jit(function).lower(*arrays).compile()
    finally:
        kf.jax.disable()

    def run() -> Any:
        results = program(*arrays)
        # One program's results are all ready at once.
        (results[0] if isinstance(results, tuple) else results).block_until_ready()
        return results

    return run


def _all_close_to(expected: Any) -> Callable[[Any], bool]:
    import jax

    checks = jax.tree.map(close_to, expected)
    return lambda results: jax.tree.all(jax.tree.map(lambda ok, each: ok(each), checks, results))


def _race(job: _Job, group: str, names: dict[bool, str]) -> Iterator[Case]:
    import jax

    arrays = jax.device_put(job.arrays, jax.devices("cpu")[0])
    peers = {name: _compiled(function, arrays) for name, function in job.stock.items()}
    check = _all_close_to(peers["jax"]())
    for enabled, name in names.items():
        if function := job.stock["jax"] if enabled else job.direct:
            label = f"JAX {group}, under enable()" if enabled else f"JAX {group}"
            yield Case(name, label, _compiled(function, arrays, enabled), peers, check)


def cases(config: Config) -> Iterator[Case]:
    if not installed("jax"):
        return
    for name, group, make in _jobs():
        names = {False: f"jax-{name}", True: f"jax-{name}-enabled"}
        if wanted := {enabled: each for enabled, each in names.items() if config.wants(each)}:
            yield from _race(make(config), group, wanted)
