"""Tables and a cube with gaps, against numbagg, flox, pandas and polars.

Each peer gets its own kind of table, made beforehand. Its groups may come in any order.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import keyfold as kf

from ..case import Call, Case, Config, installed
from ..workloads import MI, make_ids

_ROWS = 5 * MI
_KEYS = {"10": 10, "3k": 3000, "1m": 1_000_000}
_DAYS, _LATITUDES, _LONGITUDES = 3652, 60, 90
_GAPS = 0.1
_TOLERANCE: dict[str, Any] = {"rtol": 1e-4, "atol": 1e-6, "equal_nan": True}


def _with_gaps(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    rng = np.random.default_rng(1)
    return np.where(rng.random(shape) < _GAPS, np.nan, rng.normal(size=shape)).astype(dtype)


def _array_peers(
    name: str, x: np.ndarray, ids: np.ndarray, count: int, axis: int
) -> dict[str, Call]:
    peers: dict[str, Call] = {}
    options = {"ddof": 1} if name == "std" else {}
    if installed("numbagg"):
        import numbagg

        function = getattr(numbagg, f"group_nan{name}")
        peers["numbagg"] = lambda: function(x, ids, num_labels=count, axis=axis, **options)
    if installed("flox"):
        import flox

        peers["flox"] = lambda: flox.groupby_reduce(
            np.moveaxis(x, axis, -1),
            ids,
            func=f"nan{name}",
            expected_groups=np.arange(count),
            fill_value=np.nan,
            finalize_kwargs=options,
        )[0]
    return peers


def _table_peers(
    x: np.ndarray, keys: np.ndarray, in_pandas: Callable[[Any], Any], in_polars: Callable[..., Any]
) -> dict[str, Call]:
    peers: dict[str, Call] = {}
    if installed("pandas"):
        import pandas

        frame = pandas.DataFrame({"key": keys, "x": x})
        peers["pandas"] = lambda: in_pandas(frame.groupby("key", sort=False)["x"])
    if installed("polars"):
        import polars

        table = polars.DataFrame({"key": keys, "x": x}, nan_to_null=True)
        peers["polars"] = lambda: in_polars(table, polars.col("x"))
    return peers


def _reducing_peers(name: str, x: np.ndarray, keys: np.ndarray) -> dict[str, Call]:
    return _table_peers(
        x,
        keys,
        lambda groups: getattr(groups, name)(),
        lambda table, column: table.group_by("key").agg(getattr(column, name)()),
    )


def _by_key(result: Any, keys: np.ndarray) -> np.ndarray:
    """Return a value for each of the ascending keys, from a table or from an array that has all."""
    if isinstance(result, np.ndarray):
        return result
    found, values = (result.index, result) if hasattr(result, "index") else result.get_columns()
    dense = np.full(len(keys), np.nan)
    dense[np.searchsorted(keys, found.to_numpy())] = values.to_numpy()
    return dense


def _matches(expected: np.ndarray, read: Callable[[Any], np.ndarray]) -> Callable[[Any], bool]:
    def check(result: Any) -> bool:
        got = read(result)
        return got.shape == expected.shape and bool(np.allclose(got, expected, **_TOLERANCE))

    return check


@np.errstate(invalid="ignore", divide="ignore")
def _moments(name: str, ids: np.ndarray, count: int) -> tuple[Call, dict[str, Call], Any]:
    x = _with_gaps(ids.shape, "float64")
    values, of_values = x[x == x], ids[x == x]
    sizes = np.bincount(of_values, minlength=count)
    expected = np.bincount(of_values, values, count) / sizes
    ours = functools.partial(kf.segment_reduce, x, ids, count, "mean", skipna=True)
    if name == "std":
        squares = np.bincount(of_values, (values - expected[of_values]) ** 2, count)
        expected = np.sqrt(squares / np.maximum(sizes - 1, 0))
        ours = functools.partial(kf.segment_std, x, ids, count, correction=1, skipna=True)
    peers = _array_peers(name, x, ids, count, 0) | _reducing_peers(name, x, ids)
    return ours, peers, _matches(expected, functools.partial(_by_key, keys=np.arange(count)))


def _running(ids: np.ndarray, _count: int) -> tuple[Call, dict[str, Call], Any]:
    x = np.random.default_rng(1).normal(size=ids.shape)
    order, sizes = np.argsort(ids, kind="stable"), np.bincount(ids)
    totals = np.concatenate([[0], x[order].cumsum()])
    expected = np.empty_like(x)
    expected[order] = totals[1:] - np.repeat(totals[sizes.cumsum() - sizes], sizes)
    peers = _table_peers(
        x,
        ids,
        lambda groups: groups.cumsum(),
        lambda table, column: table.select(column.cum_sum().over("key")).to_series(),
    )
    return lambda: kf.cumsum(x, by=ids), peers, _matches(expected, np.asarray)


def _hashed(ids: np.ndarray, count: int) -> tuple[Call, dict[str, Call], Any]:
    rng = np.random.default_rng(1)
    x, hashes = rng.normal(size=ids.shape), rng.integers(-(2**63), 2**63, count)[ids]
    keys, ranks = np.unique(hashes, return_inverse=True)
    check = _matches(np.bincount(ranks, x), functools.partial(_by_key, keys=keys))
    peers = _reducing_peers("sum", x, hashes)
    return lambda: kf.segment_reduce(x, kf.Plan.from_keys(hashes)), peers, check


_TABLES: dict[str, Callable[[np.ndarray, int], tuple[Call, dict[str, Call], Any]]] = {
    "mean": functools.partial(_moments, "mean"),
    "std": functools.partial(_moments, "std"),
    "running-sum": _running,
    "hash-sum": _hashed,
}


def _cube(name: str, axis: int, config: Config) -> Case:
    days = np.datetime64("2001-01-01") + np.arange(_DAYS)
    months = days.astype("datetime64[M]").astype(np.int64) % 12
    places = (config.scaled(_LATITUDES), _LONGITUDES)
    cube = _with_gaps((_DAYS, *places) if axis == 0 else (*places, _DAYS), "float32")
    by_month = [np.nanmean(cube.compress(months == m, axis), axis, np.float64) for m in range(12)]

    def ours() -> np.ndarray:  # The peers put the groups last.
        return np.moveaxis(
            kf.segment_reduce(cube, months, 12, "mean", axis=axis, skipna=True), axis, -1
        )

    peers = _array_peers("mean", cube, months, 12, axis)
    return Case(name, "groupby", ours, peers, _matches(np.stack(by_month, -1), np.asarray))


def cases(config: Config) -> Iterator[Case]:
    for job, make in _TABLES.items():
        for label, keys in _KEYS.items():
            if config.wants(name := f"groupby-{job}-{label}"):
                ids = make_ids(
                    "uniform", config.scaled(_ROWS), count := min(keys, config.scaled(MI))
                )
                yield Case(name, "groupby", *make(ids, count))
    for name, axis in (("groupby-cube-time-first", 0), ("groupby-cube-time-last", 2)):
        if config.wants(name):
            yield _cube(name, axis, config)
