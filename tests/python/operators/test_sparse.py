import copy
import pickle

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import keyfold as kf
from reference import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:Sparse ... tensor support is in beta")

REDUCTIONS = ["sum", "prod", "min", "max", "mean", "argmin", "argmax", "logsumexp"]


def random_coo(seed, shape, axes, count):
    rng = np.random.default_rng(seed)
    indices = np.stack([rng.integers(length, size=count) for length in shape[:axes]])
    return kf.COO(indices, rng.normal(size=(count, *shape[axes:])).astype("float32"), shape)


def added_up(coo):
    dense = np.zeros(coo.shape, coo.values.dtype)
    np.add.at(dense, tuple(coo.indices), coo.values)
    return dense


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("planned", [False, True])
def test_sparse_result_has_the_dense_bits(reduce, planned):
    rng = np.random.default_rng(0)
    ids = rng.choice([-1, 3, 4, 17, 39, 50], size=(700, 3))
    x = rng.uniform(0.9, 1.1, (700, 3, 5)).astype("float32")
    given = kf.Plan(ids, 45, invalid="drop") if planned else ids
    result = kf.segment_reduce(x, given, 45, reduce, invalid="drop", sparse=True)
    assert (result.rows.tolist(), result.height, result.shape) == ([3, 4, 17, 39], 45, (45, 5))
    dense = kf.segment_reduce(x, ids, 45, reduce, invalid="drop", fill=-7)
    assert_same(result.values, dense[result.rows])
    assert_same(result.to_dense(fill=-7), dense)


@pytest.mark.parametrize("height", [10**12, 2**63 - 1, None])
def test_sparse_result_of_very_many_segments(height):
    ids = np.array([10**12 - 1, 5, 10**12 - 1, 10**9])
    for given in (ids, kf.Plan(ids, height)):
        result = kf.segment_reduce([1.0, 2, 4, 8], given, height, sparse=True)
        assert result.rows.tolist() == [5, 10**9, 10**12 - 1]
        assert (result.values.tolist(), result.height) == ([2, 8, 5], height or 10**12)


def test_sparse_result_with_rows_weights_and_dtype():
    x = np.array([[1, 2], [10, 20]], "float16")
    options = {"rows": [1, 0, 9, 1], "weights": [2.0, 3, 4, 5], "dtype": "float64", "sparse": True}
    result = kf.segment_reduce(x, [6, 6, 2, 0], invalid="drop", **options)
    assert result.rows.tolist() == [0, 6]
    assert_same(result.values, np.array([[50.0, 100], [23, 46]]))
    with pytest.raises(IndexError, match=r"rows\[2\] is 9"):
        kf.segment_reduce(x, [6, 6, 2, 0], **options)


def test_sparse_result_of_nothing():
    result = kf.segment_reduce(np.ones((2, 3)), [-1, 9], 4, invalid="drop", sparse=True)
    assert (result.rows.shape, result.values.shape) == ((0,), (0, 3))
    assert_array_equal(result.to_dense(), np.zeros((4, 3)))
    assert kf.segment_reduce([], [], sparse=True).height == 0


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"axis": 1}, ValueError, "axis is 1"),
        ({"out": np.zeros((3, 2))}, ValueError, "out was given"),
        ({"num_segments": 2}, IndexError, r"ids\[1\] is 2"),
        ({"num_segments": -1}, ValueError, "num_segments is -1"),
    ],
)
def test_sparse_result_refuses(options, error, message):
    with pytest.raises(error, match=f"segment_reduce: {message}"):
        kf.segment_reduce(np.ones((2, 2)), [0, 2], sparse=True, **options)


SHAPES = [((7,), 1), ((9, 6), 2), ((9, 6), 1), ((4, 5, 3), 2), ((3, 4, 5), 3), ((4, 2, 3), 1)]


@pytest.mark.parametrize(("shape", "axes"), [*SHAPES, ((3, 0), 1)])
@pytest.mark.parametrize("count", [0, 1, 40])
def test_every_conversion_keeps_the_dense_tensor(shape, axes, count):
    coo = random_coo(count, shape, axes, count)
    expected = added_up(coo)
    forms = [coo, coo.coalesce(), coo.to_selected_rows()]
    if len(shape) == 2:
        forms += [coo.to_csr(), coo.to_csr().to_selected_rows(), coo.to_selected_rows().to_csr()]
    for form in forms:
        assert form.shape == shape
        assert_same(form.to_dense(), expected)
        assert_same(form.to_coo().to_dense(), expected)
        assert_same(pickle.loads(pickle.dumps(form)).to_dense(), expected)
        assert_array_equal(form.to_scipy().toarray(), expected)
        assert_array_equal(form.to_torch().to_dense(), expected)
        assert_array_equal(type(form).from_scipy(form.to_scipy()).to_dense(), expected)
        assert_array_equal(type(form).from_torch(form.to_torch()).to_dense(), expected)
    assert_array_equal(coo.to_selected_rows().rows, np.unique(coo.indices[0]))


@pytest.mark.parametrize("reduce", [*REDUCTIONS, "none"])
def test_coalesce(reduce):
    coo = random_coo(1, (5, 4, 2), 2, 30)
    entries = {}
    for position, place in enumerate(map(tuple, coo.indices.T)):
        entries.setdefault(place, []).append(position)
    plain = {"none": lambda x, axis: x[-1], "logsumexp": np.logaddexp.reduce}
    result = coo.coalesce(reduce)
    assert list(map(tuple, result.indices.T)) == sorted(entries)
    for place, value in zip(sorted(entries), result.values, strict=True):
        expected = (plain.get(reduce) or getattr(np, reduce))(coo.values[entries[place]], axis=0)
        if reduce.startswith("arg"):
            expected = np.take(entries[place], expected)
        np.testing.assert_allclose(value, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("threads", [1, 5])
def test_duplicates_are_summed_in_the_promised_order(threads):
    kf.set_num_threads(threads)
    i = np.arange(200000)
    x = ((i * 7919 % 2003 - 900) / 7).astype("float32")
    coo = kf.COO([i * i % 5 // 2, i * i % 5 % 2], x, (3, 2))
    expected = [0x490CEA11, 0x498CE96D, 0x498CE96F]
    for values in (coo.coalesce().values, coo.to_csr().values, coo.to_dense().ravel()[[0, 1, 4]]):
        assert values.view("u4").tolist() == expected


@pytest.mark.parametrize(
    "shape", [(300, 500), (70000, 70000), (3, 2**33), (5, 2**62), (10**6, 3), (1, 1), (256, 2**32)]
)
@pytest.mark.parametrize("index_type", ["int64", "uint64"])
def test_to_csr_equals_scipy(shape, index_type):
    rng = np.random.default_rng(2)
    places = np.stack([np.append(rng.integers(n, size=50000), [0, n - 1]) for n in shape])
    indices = places[:, rng.integers(places.shape[1], size=150000)]
    values = rng.integers(-9, 9, indices.shape[1])
    expected = scipy.sparse.coo_array((values, tuple(indices)), shape).tocsr()
    csr = kf.COO(indices.astype(index_type), values, shape).to_csr()
    assert_same(csr.crows, expected.indptr.astype("int64"))
    assert_same(csr.cols, expected.indices.astype("int64"))
    assert_same(csr.values, expected.data)


@pytest.mark.parametrize(
    "shape",
    [
        (2**63 - 1,),
        (256, 257, 65536),
        (65537, 256, 2),
        (2**31, 2**32),
        (2**31 - 1, 2**32),
        (2,) * 9,
    ],
)
def test_coalesce_keeps_extreme_coordinates(shape):
    rng = np.random.default_rng(3)
    indices = np.stack([rng.choice([0, 1, n // 2, n - 1], 200) for n in shape])
    result = kf.COO(indices, np.ones(200), shape).coalesce()
    places, counts = np.unique(indices, axis=1, return_counts=True)
    assert_array_equal(result.indices, places)
    assert_array_equal(result.values, counts)


def test_coalesce_with_more_places_than_int64_counts():
    indices = np.random.default_rng(3).choice([0, 7, 10**12, 2**62], size=(3, 200))
    result = kf.COO(indices, np.ones(200), (2**62 + 1,) * 3).coalesce()
    places, counts = np.unique(indices, axis=1, return_counts=True)
    assert_array_equal(result.indices, places)
    assert_array_equal(result.values, counts)
    with pytest.raises(MemoryError, match="to_dense"):
        result.to_dense()


def test_value_types():
    indices = np.array([[1, 0, 1], [2, 0, 2]], "int8")
    flags = kf.COO(indices, [True, False, True], (2, 3))
    assert_same(flags.to_csr().values, np.array([False, True]))
    assert_same(flags.to_dense(), np.arange(6).reshape(2, 3) == 5)
    assert kf.COO(indices, [1j, 2, 3], (2, 3)).coalesce("prod").values.tolist() == [2, 3j]
    narrow = kf.COO(indices, np.array([1, 2, 3], ml_dtypes.float8_e5m2), (2, 3))
    assert narrow.coalesce("none").values.tolist() == [2, 3]
    with pytest.raises(TypeError, match="coalesce: values is float8_e5m2"):
        narrow.coalesce()
    with pytest.raises(ValueError, match='to_csr: reduce is "median"'):
        flags.to_csr("median")


def test_parts_as_users_have_them():
    coo = random_coo(4, (6, 5), 2, 30)
    unaligned = np.zeros(coo.indices.nbytes + 1, "u1")[1:].view("i8").reshape(2, -1)
    unaligned[...] = coo.indices
    backwards = coo.values[::-1].copy()[::-1]
    backwards.flags.writeable = False
    for indices in (np.asfortranarray(coo.indices), coo.indices.astype(">u2"), unaligned):
        for values in (backwards, coo.values.astype(">f4"), kf.Tensor(backwards)):
            other = kf.COO(indices, values, [6, 5])
            assert_array_equal(other.to_csr().to_dense(), added_up(coo))
            assert_array_equal(other.to_selected_rows().to_dense(), added_up(coo))
            assert_array_equal(other.to_torch().to_dense(), added_up(coo))


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: kf.COO([[0, 1], [0, 3]], [1, 2], (2, 3)), IndexError, r"indices\[1\]\[1\] is 3"),
        (lambda: kf.COO([[-1]], [1], (2,)), IndexError, r"indices\[0\]\[0\] is -1"),
        (lambda: kf.COO([0, 1], [1, 2], (2,)), ValueError, "indices has the shape"),
        (lambda: kf.COO([[0], [0]], [1], (2,)), ValueError, "indices has the shape"),
        (lambda: kf.COO([[0.0]], [1], (2,)), TypeError, "indices is float64"),
        (lambda: kf.COO([[0]], [1], (2, 3)), ValueError, r"values .* must be \(1, 3\)"),
        (lambda: kf.COO([[0]], [1], (-2,)), ValueError, "a dimension of shape is -2"),
        (lambda: kf.COO([[0]], [1], 2), TypeError, "shape is of type int"),
        (lambda: kf.COO([[0]], [1], (2,)).to_csr(), ValueError, "shape is .* needs rank 2"),
        (lambda: kf.CSR([0, 1], [0], [1], (2, 2)), ValueError, "crows has 2 entries"),
        (lambda: kf.CSR([1, 1], [0], [1], (1, 2)), ValueError, r"crows\[0\] is 1"),
        (lambda: kf.CSR([0, 2, 1], [0], [1], (2, 2)), ValueError, r"crows\[2\] is 1"),
        (lambda: kf.CSR([0, 2], [0], [1], (1, 2)), ValueError, "crows ends in 2"),
        (lambda: kf.CSR([0, 1], [2], [1], (1, 2)), IndexError, r"cols\[0\] is 2"),
        (lambda: kf.CSR([0, 1], [0], [1, 2], (1, 2)), ValueError, "values has the shape"),
        (lambda: kf.SelectedRows([0, 5], [1, 2], 5), IndexError, r"rows\[1\] is 5"),
        (lambda: kf.SelectedRows([0], [1, 2], 5), ValueError, "values has the shape"),
        (lambda: kf.SelectedRows([], [], -1), ValueError, "height is -1"),
        (lambda: kf.COO.from_scipy(np.eye(2)), TypeError, "array is of type ndarray"),
        (lambda: kf.CSR.from_torch([1]), TypeError, "tensor is list"),
    ],
)
def test_bad_parts(make, error, message):
    with pytest.raises(error, match=rf"^\w+: {message}"):
        make()


def test_parts_changed_afterwards_are_checked_again():
    coo = random_coo(5, (4, 4), 2, 9)
    csr = coo.to_csr()
    coo.indices[1, 3] = csr.crows[-1] = 10**9
    for convert in (coo.coalesce, coo.to_dense, coo.to_csr, csr.to_coo):
        with pytest.raises((IndexError, ValueError), match="1000000000"):
            convert()


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("kind", [kf.COO, kf.CSR, kf.SelectedRows])
def test_from_scipy(form, kind):
    matrix = scipy.sparse.random(6, 8, 0.3, form, random_state=0)
    result = kind.from_scipy(matrix)
    assert type(result) is kind
    assert_array_equal(result.to_dense(), matrix.toarray())


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "bsc"])
@pytest.mark.parametrize("kind", [kf.COO, kf.CSR, kf.SelectedRows])
def test_from_torch(layout, kind):
    import torch

    dense = torch.tensor([[0.0, 1, 0, 2], [0, 0, 0, 0], [3, 0, 0, 0], [0, 0, 4, 0]])
    blocks = (2, 2) if layout.startswith("b") else None
    tensor = dense.to_sparse(layout=getattr(torch, f"sparse_{layout}"), blocksize=blocks)
    assert torch.equal(kind.from_torch(tensor).to_dense(), dense)


def test_unsorted_csr_goes_to_torch_and_scipy_unharmed():
    csr = kf.CSR([0, 3], [2, 0, 2], [1.0, 2, 4], (1, 3))
    assert csr.to_torch().col_indices().tolist() == [0, 2]
    csr.to_scipy().sum_duplicates()
    assert (csr.cols.tolist(), csr.values.tolist()) == ([2, 0, 2], [1, 2, 4])


def test_results_keep_their_kind():
    import jax.numpy as jnp
    import torch

    for make, kind in ((torch.tensor, torch.Tensor), (jnp.array, jnp.ndarray), (kf.Tensor,) * 2):
        result = kf.segment_reduce(make([[1.0], [2], [4]]), make([3, 1, 3]), sparse=True)
        csr = copy.deepcopy(result).to_csr("none")
        arrays = (result.rows, result.values, csr.crows, csr.cols, csr.to_dense())
        assert all(isinstance(array, kind) for array in arrays)
        assert np.asarray(csr.to_dense()).tolist() == [[0], [2], [0], [5]]
    assert kf.segment_reduce(jnp.ones(1), np.array([10**12]), sparse=True).rows[0] == 10**12


def test_gradients_pass_through():
    import torch

    def dense(values):
        coo = kf.COO([[1, 0, 1, 2], [2, 0, 2, 1]], values, (3, 3))
        pooled = kf.segment_reduce(values, torch.tensor([9, 2, 9, 2]), reduce="prod", sparse=True)
        forms = (coo.to_csr("mean"), coo.coalesce("none"), coo.to_selected_rows("max"), pooled)
        return tuple(form.to_dense() for form in forms)

    values = torch.tensor([1.0, 2, 3, 4], dtype=torch.float64, requires_grad=True)
    assert all(result.requires_grad for result in dense(values))
    assert torch.autograd.gradcheck(dense, values)


def test_from_the_sparse_gradient_of_an_embedding():
    import torch

    table = torch.nn.Embedding(10, 2, sparse=True)
    table(torch.tensor([7, 1, 7])).sum().backward()
    rows = kf.SelectedRows.from_torch(table.weight.grad)
    assert (rows.rows.tolist(), rows.values.tolist()) == ([1, 7], [[1, 1], [2, 2]])
