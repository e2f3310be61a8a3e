"""A few elements of a large array of any layout, against the same call on a row-major copy."""

import numpy as np
import pytest

import keyfold as kf
from reference import assert_same, random_values

SHAPE = (12, 9, 5, 6)


def lay_out(rng, values):
    """Return those values with axes permuted, cut and reversed in memory, and that memory."""
    order, steps = rng.permutation(values.ndim), rng.choice([1, 1, 2, -1, -2], values.ndim)
    memory = np.zeros([values.shape[axis] * 2 + 1 for axis in order], values.dtype)
    view = memory.transpose(np.argsort(order))[tuple(slice(None, None, each) for each in steps)]
    view = view[tuple(map(slice, values.shape))]
    view[...] = values
    return view, memory


@pytest.mark.parametrize("seed", range(40))
def test_any_layout(seed):
    rng = np.random.default_rng(seed)
    dtype = rng.choice(["f4", "f2", "i1", "c16"])
    data = random_values(rng, SHAPE, dtype)
    length, axis, batch = rng.integers(1, 5), rng.integers(-4, 4), rng.integers(0, 2)
    tuples = rng.integers(-2, 3, (rng.choice([1, 2] if length == 1 else [3, 20]), length))
    tuples = np.repeat(tuples, 1 if length < 4 else 30, 0)  # More than a block for one place.
    elements = rng.integers(-5, 5, (3, 1, 4, 2))
    batched = rng.integers(0, 5, (*SHAPE[:batch], 2, 2))
    tuples[0, 0] = elements[0, 0, 0, 0] = batched.flat[0] = 99
    view, memory = lay_out(rng, data)

    gathers = [
        lambda x: kf.gather_nd(x, batched, batch_dims=batch, invalid="drop"),
        lambda x: kf.gather_elements(x, elements, axis=axis, invalid="drop"),
    ]
    for gather in gathers:
        assert_same(gather(view), gather(data))
    rows = random_values(rng, (len(tuples), *SHAPE[length:]), dtype)
    singles = random_values(rng, elements.shape, dtype)
    for reduce in ("none", "add", "mul"):
        for x in (view, data):
            kf.scatter_nd(x, tuples, rows, reduce, invalid="drop", out=x)
            kf.scatter_elements(x, elements, singles, reduce, axis=axis, invalid="drop", out=x)
        assert_same(np.ascontiguousarray(view), data)
    view[...] = 0
    assert not memory.any()


def test_an_error_has_the_users_coordinates_and_changes_nothing():
    data = np.ones(SHAPE, order="F")
    with pytest.raises(IndexError, match=r"indices\[1, 0\] is 12"):
        kf.scatter_nd(data, [[0], [12]], np.zeros((2, *SHAPE[1:])), out=data)
    assert data.all()


@pytest.mark.parametrize("reduce", ["none", "add"])
def test_updates_may_be_part_of_the_data(reduce):
    data = np.arange(200).reshape(50, 4)
    expected = kf.scatter_nd(data, [[1], [0], [1]], data[:3].copy(), reduce)
    assert_same(kf.scatter_nd(data, [[1], [0], [1]], data[:3], reduce, out=data), expected)
