"""Byte for byte against the paddlepaddle package."""

import ml_dtypes
import numpy as np
import pytest

import keyfold as kf

pytestmark = pytest.mark.paddle

INTEGERS = ["int8", "uint8", "int16", "int32", "int64"]
NARROW = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]
FLOATS = ["float16", "float32", "float64", *NARROW]
DTYPES = ["bool", *INTEGERS, *FLOATS, "complex64", "complex128"]
SPECIAL = [
    0.0,
    -0.0,
    np.inf,
    -np.inf,
    np.nan,
    -np.nan,
    0.5,
    2.5,
    -0.125,
    1e-42,
    1e30,
    1e-310,
    1e300,
]


@pytest.fixture(scope="module")
def paddle():
    import paddle

    yield paddle
    paddle.set_printoptions(8, 1000, 3, False, 80)


def random_floats(rng, shape):
    x = np.asarray(rng.normal(size=shape) * 10.0 ** rng.integers(-3, 5))
    x = np.abs(x) if rng.random() < 0.3 else x
    x = np.where(rng.random(shape) < rng.choice([0, 0.3, 1]), np.round(x), x)
    return np.where(rng.random(shape) < rng.choice([0, 0.3]), rng.choice(SPECIAL, shape), x)


def random_array(rng, shape, dtype):
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.7)
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        x = rng.integers(limits.min if rng.random() < 0.6 else 0, limits.max, shape, dtype)
        return np.asarray(x >> rng.integers(0, limits.bits, shape, dtype))
    with np.errstate(all="ignore"):
        x = random_floats(rng, shape).astype(getattr(ml_dtypes, dtype, dtype))
        if dtype.startswith("complex"):
            x.imag = random_floats(rng, shape)
    return x


def to_paddle(paddle, x):
    if x.dtype.name not in NARROW:
        return paddle.to_tensor(x)
    # Paddle's casts saturate, so the bits go over as they are.
    bits = paddle.to_tensor(x.reshape(-1).view(f"int{8 * x.itemsize}"))
    return bits.view(getattr(paddle, x.dtype.name)).reshape(x.shape)


def assert_same(paddle, rng, ours, theirs):
    options = {
        "precision": int(rng.choice([0, 1, 2, 4, 8, 17, 40])),
        "threshold": int(rng.choice([0, 1, 5, 30, 1000])),
        "edgeitems": int(rng.integers(5)),
        "sci_mode": bool(rng.random() < 0.3),
        "linewidth": int(rng.choice([0, 10, 33, 80, 200])),
    }
    prefix = str(rng.choice(["Tensor", "", "Parameter", "größe"]))
    paddle.set_printoptions(**options)
    with np.errstate(all="ignore"):
        expected = paddle.tensor.to_string.tensor_to_string(theirs, prefix)
    with kf.printoptions(**options):
        assert kf.to_string(ours, prefix) == expected.replace("dtype=paddle.", "dtype=")


@pytest.mark.parametrize("dtype", DTYPES)
def test_dense(paddle, dtype):
    rng = np.random.default_rng(DTYPES.index(dtype))
    for _ in range(300):
        rank = rng.integers(5)
        shape = tuple(rng.integers(rng.random() < 0.9, [1, 60, 12, 9, 6][rank] + 1, rank))
        x = random_array(rng, shape, dtype)
        assert_same(paddle, rng, x, to_paddle(paddle, x))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_coo_and_csr(paddle, dtype):
    rng = np.random.default_rng(1)
    for _ in range(100):
        count, block = rng.integers(1, 30), rng.integers(1, 5, rng.integers(2)).tolist()
        indices = rng.integers(120, size=(rng.integers(1, 4), count))
        values = random_array(rng, (count, *block), dtype)
        shape = [120] * len(indices) + block
        theirs = paddle.sparse.sparse_coo_tensor(indices, paddle.to_tensor(values), shape)
        assert_same(paddle, rng, kf.COO(indices, values, shape), theirs)

        crows = np.array([0, *np.sort(rng.integers(count, size=rng.integers(12))), count])
        parts = (crows, indices[0], random_array(rng, (count,), dtype))
        shape = [len(crows) - 1, 120]
        theirs = paddle.sparse.sparse_csr_tensor(*map(paddle.to_tensor, parts), shape)
        assert_same(paddle, rng, kf.CSR(*parts, shape), theirs)


def test_selected_rows(paddle):
    rng = np.random.default_rng(2)
    for _ in range(100):
        rows = rng.integers(50, size=rng.integers(1, 20))
        values = rng.normal(size=(len(rows), rng.integers(1, 9))).astype("float32")
        table = paddle.nn.Embedding(50, values.shape[1], sparse=True)
        (table(paddle.to_tensor(rows)) * paddle.to_tensor(values)).sum().backward()
        gradient = table.weight._grad_ivar()
        gradient.stop_gradient = True
        assert_same(paddle, rng, kf.SelectedRows(rows, values, 50), gradient)
