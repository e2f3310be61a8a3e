"""Arrays as users have them give the result of clean ones."""

import array
import gc
import weakref

import numpy as np
import pytest

import keyfold as kf
from reference import assert_same, bfloat16, random_values


def sliced(a, _):
    padded = np.zeros([2 * length + 1 for length in a.shape], a.dtype)
    view = padded[(slice(1, None, 2),) * a.ndim]
    view[...] = a
    return view


def unaligned(a, _):
    view = np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    view[...] = a
    return view


def record_field(a, _):
    records = np.zeros(a.shape, [("tag", "u1"), ("value", a.dtype)])
    records["value"] = a
    return records["value"]


def mapped(a, folder):
    path = folder / f"{len(list(folder.iterdir()))}.npy"
    np.save(path, a)
    return np.load(path, mmap_mode="r+")


WRITABLE_FORMS = {
    "fortran": lambda a, _: np.array(a, order="F"),
    "sliced": sliced,
    "reversed": lambda a, _: np.flip(np.flip(a).copy()),
    "unaligned": unaligned,
    "record field": record_field,
    "mapped": mapped,
    "big-endian": lambda a, _: a.astype(a.dtype.newbyteorder(">")),
}
FORMS = {
    **WRITABLE_FORMS,
    "read-only": lambda a, _: np.broadcast_to(a, a.shape),
    "list": lambda a, _: a.tolist(),
    "buffer": lambda a, _: memoryview(a),
    "unmasked": lambda a, _: np.ma.array(a),
}

rng = np.random.default_rng(0)
X, DATA = random_values(rng, (600, 4, 5), np.float64), random_values(rng, (7, 4, 5), np.float64)
IDS, ROWS = rng.choice(7, 600, p=[0.7] + [0.05] * 6), rng.integers(0, 600, 600)
GRID, TUPLES = rng.integers(0, 4, X.shape), rng.integers(0, 4, (30, 20, 2))
CALLS = {
    "sum": (kf.segment_reduce, X, IDS),
    "scalar sum": (kf.segment_reduce, X[:, 0, 0].copy(), IDS),
    "narrow mean": (lambda x, i, **o: kf.segment_reduce(x, i, 9, "mean", **o), X[:, 0].copy(), IDS),
    "argmax": (lambda x, i, **o: kf.segment_reduce(x, i, 8, "argmax", **o), X[:, 0].copy(), IDS),
    "two id axes": (lambda x, i, **o: kf.segment_reduce(x, i, axis=1, **o), X, GRID[0]),
    "weighted": (
        lambda x, i, r, w, **o: kf.segment_reduce(x, i, rows=r, weights=w, **o),
        *(X, IDS, ROWS, X[..., 0].copy()),
    ),
    "scatter_nd": (lambda *a, **o: kf.scatter_nd(*a, "add", **o), DATA, IDS[:, None].copy(), X),
    "assign": (kf.scatter_nd, DATA, TUPLES, X[:, 0].reshape(30, 20, 5)),
    "scatter_elements": (lambda *a, **o: kf.scatter_elements(*a, "max", **o), DATA, GRID, X),
    "bincount": (kf.bincount, IDS),
    "weighted bincount": (lambda *a, **o: kf.bincount(*a, axis=1, **o), GRID, X),
}
CALLS_WITHOUT_OUT = {
    "softmax": (kf.segment_softmax, X, IDS),
    "var": (kf.segment_var, X, IDS),
    "gather_nd": (kf.gather_nd, DATA, TUPLES),
    "gather_elements": (kf.gather_elements, DATA, GRID),
    "int_bincount": (lambda x: kf.int_bincount(x, 1, 4), GRID),
    "plan": (lambda ids: kf.Plan(ids).order, GRID),
    "offsets": (lambda offsets: kf.Plan.from_offsets(offsets).counts, np.array([0, 2, 2, 9])),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", [*CALLS, *CALLS_WITHOUT_OUT])
def test_input_forms(name, form, tmp_path):
    call, *arrays = (CALLS | CALLS_WITHOUT_OUT)[name]
    assert_same(call(*(FORMS[form](a, tmp_path) for a in arrays)), call(*arrays))


@pytest.mark.parametrize("form", WRITABLE_FORMS)
@pytest.mark.parametrize("name", CALLS)
def test_out_forms(name, form, tmp_path):
    call, *arrays = CALLS[name]
    expected = call(*arrays)
    out = WRITABLE_FORMS[form](np.full_like(expected, 99), tmp_path)
    assert call(*arrays, out=out) is out
    assert_same(np.array(out, expected.dtype), expected)


@pytest.mark.parametrize("form", WRITABLE_FORMS)
@pytest.mark.parametrize("name", ["scatter_nd", "assign", "scatter_elements"])
def test_in_place_forms(name, form, tmp_path):
    call, data, *rest = CALLS[name]
    target = WRITABLE_FORMS[form](data, tmp_path)
    call(target, *rest, out=target)
    assert_same(np.array(target, data.dtype), call(data, *rest))


@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (0, 1, 2)])
def test_broadcast_inputs(axes):
    x = np.broadcast_to(X.sum(axes, keepdims=True), X.shape)
    grid = np.broadcast_to(GRID.min(axes, keepdims=True), X.shape)
    assert_same(kf.segment_reduce(x, IDS), kf.segment_reduce(x.copy(), IDS))
    assert_same(kf.segment_reduce(X, grid), kf.segment_reduce(X, grid.copy()))
    assert_same(kf.segment_reduce(X, IDS, weights=x), kf.segment_reduce(X, IDS, weights=x.copy()))
    expected = kf.scatter_elements(DATA, grid.copy(), x.copy(), "add")
    assert_same(kf.scatter_elements(DATA, grid, x, "add"), expected)


def test_out_may_overlap_any_input(ops):
    x, ids = np.arange(1, 9), np.array([7, 6, 5, 4, 3, 2, 1, 0])
    for shared in ("x", "ids", "rows", "weights"):
        arrays = {"x": x.copy(), "ids": ids.copy(), "rows": ids.copy(), "weights": x.copy()}
        expected = kf.segment_reduce(**arrays)
        assert_same(ops.segment_reduce(**arrays, out=arrays[shared]), expected)


def test_out_may_overlap_part_of_an_input():
    data = np.arange(6.0)
    kf.scatter_nd(data, [[1], [2], [3]], data[:3], "add", out=data)
    assert_same(data, [0.0, 1, 3, 5, 4, 5])
    data = np.arange(6.0)
    kf.scatter_nd(data[:5], [[0]], [9.0], out=data[1:])
    assert_same(data, [0.0, 9, 1, 2, 3, 4])
    x = np.array([0, 0, 2, 1])
    assert_same(kf.bincount(x, out=x[:3]), [2, 1, 1])


def test_zero_dimensions_and_empty_lists():
    assert_same(kf.segment_reduce(2.5, 1), [0, 2.5])
    assert_same(kf.segment_reduce([], [], 2), [0.0, 0.0])
    assert_same(kf.bincount([]), np.zeros(0, int))
    assert_same(kf.gather_nd([5, 6], [1]), np.array(6))
    assert_same(kf.scatter_nd(np.array(1.0), np.zeros((2, 0), int), [2, 3], "add"), np.array(6.0))
    assert_same(kf.bincount(array.array("H", [1, 1])), [0, 2])


def test_the_highest_rank():
    ones = (1,) * 31
    data, indices = np.arange(3.0).reshape(*ones, 3), np.array([2, 0]).reshape(*ones, 2)
    assert_same(kf.gather_elements(data, indices, axis=-1).ravel(), [2.0, 0.0])
    with pytest.raises(ValueError, match="x has rank 33; the limit is 32"):
        kf.segment_reduce(data[None], [0])
    with pytest.raises(ValueError, match="more than 32 axes"):
        kf.segment_reduce(data, 0)


def test_any_nonzero_byte_is_true():
    x = np.uint8([2, 0, 255]).view(bool)
    assert_same(kf.segment_reduce(x, [0, 0, 0]), [2])


def test_inputs_are_released():
    x = np.ones(4)
    alive = weakref.ref(x)
    result = kf.segment_reduce(x, [0, 0, 1, 1])
    with pytest.raises(IndexError):
        kf.segment_reduce(x, [0, 0, 1, 9], 2)
    del x
    gc.collect()
    assert alive() is None
    assert result.flags.writeable


def test_pytorch_tensors():
    torch = pytest.importorskip("torch")
    x = torch.tensor([[1, 10, 100], [2, 20, 200]], dtype=torch.bfloat16).T
    result = kf.segment_reduce(x, np.array([1, 0, 1]))
    assert torch.equal(result, torch.tensor([[10, 20], [101, 202]], dtype=torch.bfloat16))
    assert kf.Plan(torch.tensor([1, 1])).counts.equal(torch.tensor([0, 2]))
    assert kf.segment_reduce(torch.tensor([1j, 2j]).conj(), [0, 0]).item() == -3j
    assert kf.segment_reduce(x, [0, 0, 0], dtype=torch.float64).dtype == torch.float64
    out = torch.zeros(2, 2, dtype=torch.bfloat16).T
    assert kf.segment_reduce(x, [1, 0, 1], out=out) is out
    assert torch.equal(out, result)
    with pytest.raises(TypeError, match=r"segment_reduce: x is torch\.sparse_coo; pass a dense"):
        kf.segment_reduce(x.to_sparse(), [0, 0, 0])


def test_jax_arrays():
    jax = pytest.importorskip("jax")
    x = jax.numpy.array([1, 10, 100], bfloat16)
    result = kf.segment_reduce(x, jax.numpy.array([1, 0, 1]))
    assert isinstance(result, jax.Array)
    assert_same(np.asarray(result), np.array([10, 101], bfloat16))
    with pytest.raises(TypeError, match="out is a JAX array"):
        kf.segment_reduce(x, [0, 1, 2], out=x)
