import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keyfold as kf
import reference
from reference import assert_same, random_values

REDUCTIONS = ["none", "add", "mul", "min", "max"]
shapes = st.lists(st.integers(1, 4), min_size=1, max_size=4).map(tuple)


def flat_keys(coordinates, shape, positions):
    """Row-major keys of wrapped coordinates, or -1 where one is out of range."""
    keys, valid = np.zeros(positions, np.int64), np.ones(positions, bool)
    for coordinate, length in zip(coordinates, shape, strict=True):
        keys = keys * length + coordinate % length
        valid &= (-length <= coordinate) & (coordinate < length)
    return np.where(valid, keys, -1)


def take(rows, keys):
    return np.concatenate([rows, np.zeros_like(rows[:1])])[keys]


def random_tuples(rng, positions, limits):
    limits = np.array(limits, int)
    return rng.integers(-limits - 1, limits + 1, (*positions, len(limits)))


@pytest.mark.parametrize("dtype", reference.DTYPES, ids=str)
def test_every_type_and_reduction(ops, isa, dtype):
    rng = np.random.default_rng(0)
    keys = rng.choice([0, 1, 3], 600, p=[0.9, 0.095, 0.005])
    for block in [(), (3,), (21,)]:
        data = random_values(rng, (5, *block), dtype, special=True)
        updates = random_values(rng, (600, *block), dtype, special=len(block))
        for reduce in REDUCTIONS[:3] if dtype.kind == "c" else REDUCTIONS:
            expected = reference.scatter_rows(data, keys, updates, reduce)
            assert_same(ops.scatter_nd(data, keys[:, None], updates, reduce), expected)
        assert_same(ops.gather_nd(data, keys[:, None]), data[keys])


@given(
    shape=shapes,
    positions=st.lists(st.integers(0, 5), max_size=2).map(tuple),
    length=st.integers(0, 4),
    reduce=st.sampled_from(REDUCTIONS),
    seed=st.integers(0, 999),
)
def test_scatter_nd(ops, shape, positions, length, reduce, seed):
    rng = np.random.default_rng(seed)
    indexed, block = shape[:length], shape[length:]
    data = random_values(rng, shape, np.float32)
    indices = random_tuples(rng, positions, indexed)
    updates = random_values(rng, positions + block, np.float32)
    keys = flat_keys(np.moveaxis(indices, -1, 0), indexed, positions)
    expected = reference.scatter_rows(
        data.reshape(-1, *block), keys, updates.reshape(-1, *block), reduce
    ).reshape(shape)
    assert_same(ops.scatter_nd(data, indices, updates, reduce, invalid="drop"), expected)
    ops.scatter_nd(data, indices, updates, reduce, invalid="drop", out=data)
    assert_same(data, expected)


@given(shape=shapes, batch=st.integers(0, 2), length=st.integers(0, 3), seed=st.integers(0, 999))
def test_gather_nd(ops, shape, batch, length, seed):
    rng = np.random.default_rng(seed)
    batch = min(batch, len(shape))
    positions, last = (*shape[:batch], 3, 2), batch + length
    data = random_values(rng, shape, np.int16)
    indices = random_tuples(rng, positions, shape[batch:last])
    coordinates = [*np.indices(positions)[:batch], *np.moveaxis(indices, -1, 0)]
    expected = take(
        data.reshape(-1, *shape[last:]), flat_keys(coordinates, shape[:last], positions)
    )
    assert_same(ops.gather_nd(data, indices, batch_dims=batch, invalid="drop"), expected)


@given(shape=shapes, reduce=st.sampled_from(REDUCTIONS), seed=st.integers(0, 9999))
def test_elements(ops, shape, reduce, seed):
    rng = np.random.default_rng(seed)
    axis = int(rng.integers(-len(shape), len(shape)))
    positions = [length - (rng.random() < 0.2) for length in shape]
    positions[axis] = rng.integers(0, 7)
    distinct = [1 if rng.random() < 0.5 else length for length in positions]
    indices = np.broadcast_to(rng.integers(-shape[axis] - 1, shape[axis] + 1, distinct), positions)
    data = random_values(rng, shape, np.float64)
    updates = random_values(rng, positions, np.float64)
    coordinates = list(np.indices(positions))
    coordinates[axis] = indices
    keys = flat_keys(coordinates, shape, positions)
    expected = reference.scatter_rows(data.ravel(), keys, updates.ravel(), reduce).reshape(shape)
    options = {"axis": axis, "invalid": "drop"}
    assert_same(ops.scatter_elements(data, indices, updates, reduce, **options), expected)
    assert_same(ops.gather_elements(data, indices, **options), take(data.ravel(), keys))


@pytest.mark.parametrize("shape", [(900, 50), (30, 1500), (45000, 1)])
def test_threads_agree_with_numpy(ops, shape):
    rng = np.random.default_rng(1)
    kf.set_num_threads(3)
    data = random_values(rng, shape, np.float32)
    indices = rng.integers(-shape[0], shape[0], (shape[0] * 4, shape[1]))
    updates = random_values(rng, indices.shape, np.float32)
    assert_same(ops.gather_elements(data, indices), np.take_along_axis(data, indices, 0))
    added, assigned, rows = data.copy(), data.copy(), data.copy()
    np.add.at(added, (indices, np.arange(shape[1])), updates)
    for line, values in zip(indices, updates, strict=True):
        assigned[line, np.arange(shape[1])] = rows[line[0]] = values
    assert_same(ops.scatter_elements(data, indices, updates, "add"), added)
    assert_same(ops.scatter_elements(data, indices, updates), assigned)
    assert_same(ops.scatter_nd(data, indices[:, :1], updates), rows)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_few_updates_into_a_large_array(ops, reduce):
    data, keys, updates = np.arange(2e5).reshape(-1, 2), np.array([7, 99999, 7]), np.eye(3, 2) * 50
    expected = reference.scatter_rows(data, keys, updates, reduce)
    assert_same(ops.scatter_nd(data, keys[:, None], updates, reduce), expected)


def test_worked_values(ops):
    data, indices = np.array([10, 20, 30, 40]), np.array([[-1], [-4], [3], [-2]])
    assert_same(ops.scatter_nd(data, indices, np.array([1, 2, 3, 4]), "add"), [12, 20, 34, 44])
    updates = np.array([[10, 20], [100, 200]])
    assert_same(ops.scatter_nd(np.array([1, 2]), np.zeros((2, 0), int), updates, "add"), [111, 222])
    data, indices = np.array([[1, 9], [5, 2]]), np.array([[0, 1], [1, 1], [1, 1]])
    assert_same(ops.scatter_nd(data, indices, np.array([3, 8, 4]), "max"), [[1, 9], [5, 8]])
    assert_same(
        ops.scatter_nd(np.int8([127]), np.array([0]), np.int8(1)[...], "add"), np.int8([-128])
    )


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_float8_is_moved_only(ops, dtype):
    data, indices = np.array([1, 2, 3], dtype), np.array([2, 0])
    assert_same(ops.gather_elements(data, indices), data[indices])
    assert_same(ops.scatter_elements(data, indices, data[:2]), np.array([2, 2, 1], dtype))
    with pytest.raises(TypeError, match="only moved and printed"):
        ops.scatter_elements(data, indices, data[:2], "add")


def test_lists_of_updates_take_the_type_of_data():
    assert_same(kf.scatter_nd(np.float32([0, 0]), [[1]], [math.pi]), np.float32([0, math.pi]))
    assert_same(kf.scatter_nd(np.uint8([0, 0]), [1], 255), np.uint8([0, 255]))
    with pytest.raises(ValueError, match="uint8, the type of data, cannot hold"):
        kf.scatter_nd(np.uint8([0, 0]), [1], 256)
    with pytest.raises(TypeError, match="updates is float64"):
        kf.scatter_nd([0, 0], [1], 0.5)
