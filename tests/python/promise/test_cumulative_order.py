"""`cumulative` against the plain reference, bit for bit."""

import numpy as np
import pytest

import keyfold as kf
import prefix_reference
from reference import DTYPES, assert_same

KINDS = ["sum", "prod", "min", "max", "logsumexp", "decay"]
PAIRS = [
    (kind, dtype)
    for kind in KINDS
    for dtype in DTYPES
    if dtype.kind != "c" or kind in ("sum", "prod", "decay")
]


def draw(rng, shape, dtype, near_one=False):
    """Values whose every rounding shows, and whose products neither vanish nor overflow."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < (0.995 if near_one else 0.3)
    if dtype.kind in "iu":
        return rng.integers(0, 2**63, shape).astype(dtype) | dtype.type(near_one)
    values = rng.standard_normal(shape)
    if dtype.kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return np.asarray(np.exp(values / 300) if near_one else values).astype(dtype)


def problem(rng, kind, shape, dtype, axis=0):
    x = draw(rng, shape, dtype, near_one=kind == "prod")
    if kind in ("min", "max") and x.dtype.kind == "f":
        # Sorted noise plus a little, so that the extreme keeps changing.
        x += np.sort(x, axis) * (20 if kind == "max" else -20)
    if kind == "decay":
        return x, {"axis": axis, "decay": draw(rng, shape, dtype, near_one=True)}
    return x, {"axis": axis, "reduce": kind}


def check(ops, x, options, threads=(1, 2, 7)):
    expected = prefix_reference.cumulative(x, **options)
    for count in threads:
        kf.set_num_threads(count)
        assert_same(ops.cumulative(x, **options), expected)
    return expected


def scramble(rng, array):
    """The same values, with permuted, stepped and negative strides."""
    order = rng.permutation(array.ndim)
    steps = rng.choice([1, 1, 1, -1, 2], array.ndim)
    memory = np.zeros(np.multiply(array.shape, abs(steps))[order], array.dtype)
    view = memory.transpose(np.argsort(order))[tuple(slice(None, None, s) for s in steps)]
    view[...] = array
    return view


def runs_of(rng, length, mean):
    return np.cumsum(rng.random(length) < 1 / mean) % 3


@pytest.mark.parametrize("kind", ["sum", "decay"])
def test_the_fast_reference_is_the_definition(kind):
    x, options = problem(np.random.default_rng(0), kind, (65536 + 300,), "float32")
    folds = prefix_reference.cumulative(x, **options)
    values, step, start = x, np.add, np.zeros((), "float32")
    if kind == "decay":
        values, step = np.stack([options["decay"], x], axis=1), prefix_reference.compose
        start = np.array([1, 0], "float32")
    for i in (0, 255, 256, 511, 512, 1000, 65536 + 299):
        assert prefix_reference.fold(values[: i + 1], step, start).flat[-1] == folds[i]


@pytest.mark.parametrize(("kind", "dtype"), PAIRS, ids=str)
def test_every_reduction_and_type(ops, isa, kind, dtype):
    rng = np.random.default_rng(1)
    for shape, axis, flag in [
        ((2100,), 0, "exclusive"),
        ((300, 37), 0, "reverse"),
        ((21, 9), 1, ""),
    ]:
        x, options = problem(rng, kind, shape, dtype, axis)
        check(ops, x, options | ({flag: True} if flag else {}), threads=[1])


@pytest.mark.parametrize("kind", ["sum", "decay"])
@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize(
    "length", [1, 255, 256, 257, 512, 513, 1280, 4352, 65535, 65536, 65537, 65793, 131073, 300000]
)
def test_lengths_around_the_blocks(ops, kind, exclusive, length):
    rng = np.random.default_rng(length)
    for width in (1, 3, 17) if length < 70000 else (1,):
        x, options = problem(rng, kind, (length, width), "float32")
        check(ops, x, options | {"exclusive": exclusive})


@pytest.mark.parametrize("seed", range(150))
def test_random_options_and_layouts(ops, seed):
    rng = np.random.default_rng(seed)
    kind, dtype = PAIRS[rng.integers(len(PAIRS))]
    if seed % 2:
        kind, dtype = rng.choice(["sum", "decay"]), rng.choice(["float32", "float64"])
    length = int(np.exp(rng.uniform(0, 12)))
    shape = [length]
    for _ in range(rng.integers(4)):
        shape.append(int(np.exp(rng.uniform(0, np.log(250000 / np.prod(shape))))))
    axis = int(rng.integers(len(shape)))
    shape[0], shape[axis] = shape[axis], length

    x, options = problem(rng, kind, shape, dtype, axis)
    options |= {"exclusive": rng.random() < 0.5, "reverse": rng.random() < 0.5}
    if rng.random() < 0.4:
        options["segments"] = scramble(rng, runs_of(rng, length, 1 + length / rng.choice([2, 12])))
    if kind == "decay":
        kept = tuple(slice(None if rng.random() < 0.6 else 1) for _ in shape)
        options["decay"] = scramble(rng, options["decay"][kept])
    x = scramble(rng, x)
    expected = check(ops, x, options, threads=(1, 3))
    out = x if x.dtype == expected.dtype and rng.random() < 0.5 else scramble(rng, expected[::-1])
    kf.cumulative(x, **options, out=out)
    assert_same(out, expected)


@pytest.mark.parametrize("shape", [(300, 4200), (2, 600, 530), (5000, 2, 7), (40, 3000)], ids=str)
@pytest.mark.parametrize("order", "CF")
def test_each_axis_of_larger_arrays(ops, shape, order):
    for axis in range(-len(shape), 0):
        x, options = problem(np.random.default_rng(2), "sum", shape, "float32", axis)
        if np.prod(shape) / shape[axis] < 20000:
            check(ops, np.asarray(x, order=order), options)
        else:
            assert_same(ops.cumsum(np.asarray(x, order=order), axis), np.cumsum(x, axis))


@pytest.mark.parametrize("width", [1, 2, 16])
@pytest.mark.parametrize("flag", ["exclusive", "reverse"])
def test_each_run_is_an_array_of_its_own(ops, width, flag):
    lengths = [1, 255, 256, 1, 257, 512, 3, 1300, 65536, 5000, 70001, 2, 256]
    segments = np.repeat(np.arange(len(lengths)) % 2, lengths)
    x, options = problem(np.random.default_rng(3), "decay", (len(segments), width), "float32")
    check(ops, x, options | {"segments": segments, flag: True}, threads=(1, 2, 5, 16))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("width", [1, 35])
def test_many_short_runs(ops, isa, kind, width):
    rng = np.random.default_rng(8)
    x, options = problem(rng, kind, (1500, width), "float16")
    check(ops, x, options | {"segments": runs_of(rng, 1500, 5), "exclusive": width == 1}, [1])


def test_the_fourth_level(ops):
    x = np.random.default_rng(4).random(2**24 + 2**17 + 700, "float32")
    for threads, exclusive in [(1, False), (5, True)]:
        kf.set_num_threads(threads)
        result = ops.cumsum(x, exclusive=exclusive)
        for count in (2**24, 2**24 + 1, 2**24 + 2**16 + 257, len(x) - 1):
            level = x[:count]
            while len(level) > 1:
                padded = np.pad(level, (0, -len(level) % 256))
                level = np.cumsum(padded.reshape(-1, 256), axis=1)[:, -1]
            assert result[count - 1 + exclusive] == level[0]


@pytest.mark.parametrize("kind", ["sum", "decay"])
def test_workers_that_start_between_large_units(kind):
    x, options = problem(np.random.default_rng(5), kind, (2**21 + 777,), "float32")
    check(kf, x, options | {"exclusive": True}, threads=[2])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_infinities_nans_zeros_and_subnormals(ops, isa, kind, dtype):
    if dtype == "complex64" and kind not in ("prod", "decay"):
        dtype = "float64"
    rng = np.random.default_rng(6)
    x, options = problem(rng, kind, (1600, 40), dtype)
    specials = [np.inf, -np.inf, np.nan, 0.0, -0.0, 1e-42, 3e38]
    for array in (x, options.get("decay", x)):
        for limit in (200, 1600):
            array[rng.integers(limit, size=25), rng.integers(40, size=25)] = rng.choice(
                specials, 25
            )
    x[:, :2] = -0.0
    expected = check(ops, x, options, threads=[1])
    for column in range(40):
        alone = {k: v[:, column] if k == "decay" else v for k, v in options.items()}
        assert_same(ops.cumulative(x[:, column], **alone), expected[:, column])


@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("float32", "float64"),
        ("float64", "float32"),
        ("float16", "float32"),
        ("int8", "int64"),
        ("int64", "int16"),
        ("int32", "float32"),
        ("bool", "int32"),
        ("float32", "complex64"),
    ],
)
def test_dtype_names_the_result_and_widens_the_accumulator(ops, source, result):
    for shape, axis in [((3000,), 0), ((20, 300), 1), ((300, 20), 0)]:
        x = draw(np.random.default_rng(7), shape, source)
        check(ops, x, {"axis": axis, "dtype": result}, threads=[1])


@pytest.mark.parametrize("seed", range(60))
def test_each_run_starts_from_initial(ops, seed):
    rng = np.random.default_rng(seed)
    kind, dtype = PAIRS[rng.integers(len(PAIRS))] if seed % 2 else (KINDS[-(seed % 4 // 2)], "f4")
    length, others = [(9, (4, 21)), (700, (2, 70)), (5000, (3,)), (140000, ())][rng.integers(4)]
    axis = int(rng.integers(len(others) + 1))
    x, options = problem(rng, kind, (*others[:axis], length, *others[axis:]), dtype, axis)
    shape = [rng.choice([1, each, each]) for each in others[rng.integers(2) :]]
    options["initial"] = scramble(rng, draw(rng, (1, *shape), dtype, kind == "prod"))[0, ...]
    options |= {"exclusive": rng.random() < 0.5, "reverse": rng.random() < 0.5}
    if rng.random() < 0.6:
        options["segments"] = runs_of(rng, length, rng.choice([1 + length / 3, 4 + length / 60]))
    check(ops, scramble(rng, x), options, threads=(1, 5))


def test_initial_is_the_start_of_a_scatters_fold(ops):
    x, start = draw(np.random.default_rng(9), (2, 70000), "float32")
    for count in (1, 256, 257, 70000):
        scattered = ops.scatter_nd(start[:1], np.zeros((count, 1), int), x[:count], "add")
        assert ops.cumsum(x, initial=start[0])[count - 1] == scattered[0]
    zeros = np.full(3, -0.0)
    assert np.signbit(ops.cumsum(zeros, initial=-0.0)).all()
