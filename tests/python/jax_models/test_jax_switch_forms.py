"""Under enable(), every form of each primitive gives XLA's answer, in keyfold's bits."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pytest

import keyfold as kf
from reference import COMPLEXES, DTYPES, FLOATS, INTEGERS, assert_same, random_values

jax = pytest.importorskip("jax")
jnp, lax = jax.numpy, jax.lax

SCATTERS = {
    "add": lax.scatter_add,
    "subtract": lax.scatter_sub,
    "mul": lax.scatter_mul,
    "min": lax.scatter_min,
    "max": lax.scatter_max,
}
RUNNING = {
    "sum": lax.cumsum,
    "prod": lax.cumprod,
    "min": lax.cummin,
    "max": lax.cummax,
    "logsumexp": lax.cumlogsumexp,
}
INEXACT = FLOATS + COMPLEXES


@pytest.fixture(autouse=True)
def any_size_and_type(monkeypatch):
    """Small integer calls and gathers would stay XLA's, and so test nothing."""
    monkeypatch.setattr("keyfold.jax._override.choice.FEWEST_SCATTERED_INTEGERS", 0)
    monkeypatch.setattr("keyfold.jax._override.choice.FEWEST_RUNNING_INTEGERS", 0)
    monkeypatch.setattr("keyfold.jax._override.gathers.NARROWEST_ROW_BYTES", 1)
    monkeypatch.setattr("keyfold.jax._override.gathers.FEWEST_BYTES", 1)
    with jax.enable_x64(True):
        yield
    kf.jax.disable()


def run_all(calls):
    """Run (function, arguments) pairs as one program, which compiles faster than one for each."""
    functions, arguments = zip(*calls, strict=True)
    program = jax.jit(lambda given: [f(*each) for f, each in zip(functions, given, strict=True)])
    return [np.asarray(each) for each in program(arguments)]


def assert_as_stock(calls):
    expected = run_all(calls)
    kf.jax.enable()
    for call, ours, theirs in zip(calls, run_all(calls), expected, strict=True):
        assert ours.dtype == theirs.dtype
        assert same_values(ours) == same_values(theirs), call


def same_values(array):
    return repr(array.astype(np.result_type(array.dtype, "complex128")).tolist())


class Form(NamedTuple):
    shape: tuple
    indices: np.ndarray
    update_shape: tuple
    numbers: Any
    mode: str

    def scatter(self, name):
        return functools.partial(SCATTERS[name], dimension_numbers=self.numbers, mode=self.mode)

    def places(self):
        """Return each update's flat place or -1, as XLA's gather finds it."""
        windows = iter(self.numbers.update_window_dims)
        absent = self.numbers.inserted_window_dims + self.numbers.operand_batching_dims
        rank = len(self.shape)
        sizes = [1 if axis in absent else self.update_shape[next(windows)] for axis in range(rank)]
        numbers = lax.GatherDimensionNumbers(*self.numbers)
        flat = np.arange(np.prod(self.shape)).reshape(self.shape)
        mode = "clip" if self.mode == "clip" else "fill"
        return lax.gather(flat, self.indices, numbers, sizes, mode=mode, fill_value=-1)

    def by_position(self, updates):
        windows = self.numbers.update_window_dims
        return np.moveaxis(updates, windows, range(-len(windows), 0)).ravel()


def random_form(rng, longest=4, index_types=INTEGERS):
    shape = tuple(rng.integers(1, 5, rng.integers(1, 5)).tolist())
    roles = rng.choice(["inserted", "batch", "whole", "part"], len(shape), p=[0.4, 0.15, 0.3, 0.15])
    inserted, batch = (tuple(np.flatnonzero(roles == r).tolist()) for r in ("inserted", "batch"))
    windows = [
        size if role == "whole" else int(rng.integers(1, size + 1))
        for size, role in zip(shape, roles, strict=True)
        if role in ("whole", "part")
    ]
    odds = {"inserted": 0.9, "batch": 0, "whole": 0.1, "part": 0.7}
    indexed = [
        int(axis) for axis in rng.permutation(len(shape)) if rng.random() < odds[roles[axis]]
    ]

    positions = [shape[axis] for axis in batch] + [longest] + [2] * rng.integers(2)
    order = rng.permutation(len(positions))
    positions = [positions[each] for each in order]
    index_batch = tuple(np.argsort(order)[: len(batch)].tolist())
    limits = np.array([shape[axis] for axis in indexed], int)
    indices = rng.integers(-1, limits + 1, (*positions, len(indexed)))

    rank = len(positions) + len(windows)
    window_axes = tuple(sorted(rng.permutation(rank)[: len(windows)].tolist()))
    update_shape = tuple((windows if a in window_axes else positions).pop(0) for a in range(rank))
    numbers = lax.ScatterDimensionNumbers(window_axes, inserted, tuple(indexed), batch, index_batch)
    mode = str(rng.choice(["drop", "clip", "promise_in_bounds"]))
    return Form(shape, indices.astype(rng.choice(index_types)), update_shape, numbers, mode)


def test_random_dimension_numbers_give_xlas_answer():
    rng, calls = np.random.default_rng(0), []
    for name in [*SCATTERS] * 12:
        form = random_form(rng)
        data, updates = (
            rng.choice(np.float32([-2, -1, 0.5, 1, 2]), shape)
            for shape in (form.shape, form.update_shape)
        )
        if form.indices.size:  # Without index columns, XLA may lose all updates but one.
            calls.append((form.scatter(name), (data, form.indices, updates)))
    assert_as_stock(calls)


def test_random_dimension_numbers_give_keyfolds_bits():
    rng, calls, forms = np.random.default_rng(1), [], []
    for dtype in INEXACT * 4:
        form = random_form(rng, longest=1500, index_types=["int8", "int32", "int64"])
        data, updates = (
            random_values(rng, shape, dtype) for shape in (form.shape, form.update_shape)
        )
        forms.append(form)
        calls.append((form.scatter("add"), (data, form.indices, updates)))
    all_places = run_all([(form.places, ()) for form in forms])
    kf.jax.enable()
    for form, places, call, ours in zip(forms, all_places, calls, run_all(calls), strict=True):
        data, _, updates = call[1]
        places, updates = form.by_position(places), form.by_position(updates)
        expected = kf.scatter_nd(
            data.ravel(), places[places >= 0, None], updates[places >= 0], "add"
        )
        assert_same(ours, expected.reshape(data.shape))


def at(method):
    return lambda x, index, y: getattr(x.at[index], method)(y)


def test_every_type_gives_xlas_answer():
    index, calls = np.array([3, 0, -1, 3, 9, -9, 1]), []
    for dtype in [*DTYPES, jnp.dtype("int4")]:
        x, y = (np.array(each).astype(dtype) for each in ([1, 0, 2, 3], [2, 1, 0, 1, 3, 3, 2]))
        names = ["min", "max"] if dtype.kind == "b" else SCATTERS
        calls += [(at(name), (x, index, y)) for name in names]
        if dtype.kind != "b":
            calls += [(RUNNING[name], (y,)) for name in ("sum", "max")]
    assert_as_stock(calls)


def test_nans_infinities_and_signed_zeros_give_xlas_answer():
    special = np.float32([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0])
    x, y = (each.ravel() for each in np.meshgrid(special, special))
    calls = [(at(name), (x, np.arange(len(x)), y)) for name in SCATTERS]
    running = [functools.partial(RUNNING[name], axis=0) for name in ("sum", "prod", "min", "max")]
    assert_as_stock(calls + [(function, (np.stack([x, y]),)) for function in running])


def test_numpys_ways_of_indexing_give_xlas_answer():
    x = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
    i, j, none = np.array([2, -1, 0, 7, 2]), np.array([[0], [-4], [-5]]), np.zeros(0, int)
    s_ = np.s_
    indices = [s_[:, i], s_[..., i], s_[i, :, i], s_[j, i], s_[i, 1:3], s_[1:, i, ::-2], s_[none]]
    indices += [s_[i, None, 2], s_[::2], s_[1, 2:], x > 40]
    calls = [
        (lambda x, index=index, mode=mode: x.at[index].add(x[index], mode=mode), (x,))
        for index in indices
        for mode in ("drop", "clip")
    ]
    calls += [
        (lambda x: x.at[i].mul(2).at[:, j].subtract(1.5), (x,)),
        (lambda x: x.at[jnp.array([2, 0, 0])].add(x), (x,)),
        (lambda y: jnp.full((3, 4), y).at[i].max(3), (np.float32(2),)),
        (lambda y: jnp.broadcast_to(y, (3, 4)).at[i].add(y), (x[0, :, 1],)),
        (lambda x: jax.ops.segment_sum(x, i[:3], 0), (x,)),
        (lambda x: jax.ops.segment_min(x[:0], none, 2), (x,)),
        (lambda x: jax.ops.segment_sum(x, i[:3], 3, bucket_size=2), (x,)),
        (lambda x: x[:, :0].cumsum(1), (x,)),
        (lambda i: jnp.bincount(i, length=4), (i,)),
    ]
    assert_as_stock(calls)


def test_gathers_give_xlas_answer():
    x = np.arange(1, 61, dtype=np.float32).reshape(3, 4, 5)
    ids, calls = np.array([[2, -1, 0], [7, -9, 3]]), []
    modes = [{"mode": "fill", "fill_value": each} for each in (0, -0.0, 7, None)]
    for axis in range(3):
        for options in [{"mode": "clip"}, {"mode": "promise_in_bounds"}, *modes]:

            def take(x, ids, before=(slice(None),) * axis, options=options):
                return x.at[(*before, ids)].get(**options)

            calls.append((take, (x, ids)))
    calls += [(lambda x: x[ids, :2], (x,)), (lambda x: x[:, ids, :, None].T, (x,))]
    calls += [(jax.vmap(lambda x, ids: x[ids], axes), (x[:2], ids)) for axes in (0, (0, None))]
    calls += [(lambda x, i: x[i], (x.astype(t), ids.astype(t))) for t in ("uint8", "int64")]
    assert_as_stock(calls)
    assert "@keyfold" in jax.jit(calls[0][0]).lower(x, ids).as_text()


def test_keys_beyond_32_bits_do_not_wrap():
    def scatter(x, i):
        return x.at[i, i].add(1.0)

    kf.jax.enable()
    with jax.enable_x64(False):
        shapes = (
            jax.ShapeDtypeStruct((2**16, 2**16), "float32"),
            jax.ShapeDtypeStruct((7,), "int32"),
        )
        lines = jax.jit(scatter).lower(*shapes).as_text().splitlines()
    (call,) = [line for line in lines if "@keyfold" in line]
    assert "tensor<7x1x1xi64>" in call


def test_running_reductions_give_keyfolds_bits():
    rng, calls, expected = np.random.default_rng(2), [], []
    cases = [(name, "float32") for name in RUNNING] + [("sum", dtype) for dtype in INEXACT]
    for name, dtype in cases:
        x = (1 + rng.normal(size=(3, 700, 2)) / 64).astype(dtype)
        for options in ({"axis": 1, "reverse": True}, {"axis": 0, "reverse": False}):
            calls.append((functools.partial(RUNNING[name], **options), (x,)))
            expected.append(kf.cumulative(x, name, **options))
    kf.jax.enable()
    for ours, wanted in zip(run_all(calls), expected, strict=True):
        assert_same(ours, wanted)
