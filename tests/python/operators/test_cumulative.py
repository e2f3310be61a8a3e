"""Worked values, memory and errors of `cumulative`."""

import runpy
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import keyfold as kf


@pytest.mark.parametrize("threads", [1, 2, 8])
def test_worked_bits(ops, isa, threads):
    kf.set_num_threads(threads)
    x = ((np.arange(200000) * 7919 % 2003 - 900) / 7).astype(np.float32)
    bits = ops.cumsum(x).view(np.uint32)[[255, 999, 65536, 65795, 199999]]
    assert bits.tolist() == [0x45712DB7, 0x466BAC92, 0x4966F607, 0x4967D840, 0x4A3023EC]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [3, 4, 8, 10]),
        ({"exclusive": True}, [0, 3, 4, 8]),
        ({"reverse": True}, [10, 7, 6, 2]),
        ({"exclusive": True, "reverse": True}, [7, 6, 2, 0]),
        ({"segments": [5, 5, -1, 5]}, [3, 4, 4, 2]),
        ({"segments": [5, 5, 1, 1], "reverse": True, "exclusive": True}, [1, 0, 2, 0]),
        ({"decay": 0.5}, [3, 2.5, 5.25, 4.625]),
        ({"decay": [9, 2, 0, 1]}, [3, 7, 4, 6]),
        ({"decay": [2, 0, 0.5, 9], "reverse": True}, [5, 1, 5, 2]),
        ({"initial": 10}, [13, 14, 18, 20]),
        ({"initial": 10, "segments": [5, 5, 1, 1], "exclusive": True}, [10, 13, 10, 14]),
        ({"initial": 8, "decay": 0.5, "reverse": True}, [5.25, 4.5, 7, 6]),
        ({"initial": 3.5, "reduce": "max"}, [3.5, 3.5, 4, 4]),
        ({"reduce": "add"}, [3, 4, 8, 10]),
        ({"reduce": "mul", "exclusive": True}, [1, 3, 3, 12]),
        ({"reduce": "min", "exclusive": True}, [np.inf, 3, 1, 1]),
        ({"reduce": "max", "exclusive": True}, [-np.inf, 3, 3, 4]),
    ],
)
def test_worked_options(ops, options, expected):
    result = ops.cumulative(np.array([3, 1, 4, 2], np.float32), **options)
    assert_array_equal(result, np.array(expected, np.float32), strict=True)


@pytest.mark.parametrize("reduce", ["min", "max"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_extremes_keep_nan_and_order_zeros(ops, reduce, dtype):
    x = np.array([-2, np.nan, 8, -7], dtype)
    assert_array_equal(ops.cumulative(x, reduce), [-2, np.nan, np.nan, np.nan])
    zeros = ops.cumulative(np.array([[0.0, -0.0], [-0.0, 0.0]], dtype), reduce)
    assert np.signbit(zeros[1]).tolist() == [reduce == "min"] * 2


def test_half_floats_do_not_stall(ops):
    assert ops.cumsum(np.full(5000, 0.5, np.float16))[-1] == 2500
    assert ops.cumsum(np.tile([1, 0, 0], 1000).astype(ml_dtypes.bfloat16))[-1] == 1000


def test_integers_wrap_unless_widened(ops):
    x = np.array([2000000000, 500000000, -7], np.int32)
    assert ops.cumsum(x).tolist() == [2000000000, -1794967296, -1794967303]
    assert ops.cumsum(x, dtype="int64")[-1] == 2499999993


def test_any_nonzero_byte_is_true(ops):
    flags = np.array([2, 0, 255], np.uint8).view(bool)
    assert_array_equal(ops.cumsum(flags), np.array([1, 1, 2], np.int64), strict=True)


def test_a_sum_of_non_negative_values_never_decreases(ops):
    x = np.exp(np.random.default_rng(0).normal(0, 6, 300000)).astype(np.float32)
    assert (np.diff(ops.cumsum(x)) >= 0).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_logsumexp_is_accurate(ops, dtype):
    x = np.random.default_rng(0).normal(500, 20, (3000, 20)).astype(dtype)
    expected = np.logaddexp.accumulate(x.astype(np.longdouble))
    assert_allclose(ops.cumulative(x, "logsumexp"), expected, rtol=16 * np.finfo(dtype).eps)
    pairs = np.random.default_rng(1).uniform(0, 30, (2, 5000)).astype(dtype)
    expected = np.logaddexp(*pairs.astype(np.longdouble))
    assert_allclose(ops.cumulative(pairs, "logsumexp")[1], expected, rtol=2 * np.finfo(dtype).eps)


def test_logsumexp_at_infinities(ops):
    x = np.array([-np.inf, -np.inf, 1, np.inf, np.inf, -np.inf, np.nan, np.inf])
    expected = [-np.inf, -np.inf, 1, np.inf, np.inf, np.inf, np.nan, np.nan]
    assert_array_equal(ops.cumulative(x, "logsumexp"), expected)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint32", "int64", "uint64"])
def test_segment_ids_of_any_integer_type(ops, dtype):
    top_bit = np.array(1, dtype) << np.array(8 * np.dtype(dtype).itemsize - 1, dtype)
    segments = np.repeat(np.array([0, top_bit, 0], dtype), [700, 900, 1])
    assert_array_equal(ops.cumsum(np.ones(1601), segments=segments), np.r_[1:701, 1:901, 1])
    result = ops.cumsum(np.ones(1601), segments=segments, reverse=True)
    assert_array_equal(result, np.r_[700:0:-1, 900:0:-1, 1])


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0)])
def test_no_elements(ops, shape):
    result = ops.cumsum(np.zeros(shape, bool), segments=np.zeros(shape[0], int), reverse=True)
    assert (result.shape, result.dtype) == (shape, np.int64)


def test_arrays_as_users_have_them():
    x = np.arange(3000.0)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float64, offset=1)
    for form in (unaligned, x.astype(">f8"), x.tolist()):
        assert_array_equal(kf.cumsum(form), np.cumsum(x))
        assert_array_equal(kf.cumsum(x[:9], decay=form[:9]), kf.cumsum(x[:9], decay=x[:9]))
    for axis in (0, 1):
        ones = np.broadcast_to(np.float32(1), (2000, 20))
        assert_array_equal(kf.cumsum(ones, axis), np.cumsum(ones, axis))
    deep = np.ones((2,) * 10 + (1,) * 22).T
    assert_array_equal(kf.cumsum(deep, -3), np.cumsum(deep, -3))


@pytest.mark.parametrize("exclusive", [False, True])
def test_out_may_overlap_any_input(exclusive):
    memory = np.random.default_rng(0).integers(0, 2, 200001)
    for name in ("x", "decay", "segments"):
        for target in (np.s_[:-1], np.s_[1:], np.s_[:0:-1]):
            shared = memory.copy()
            arrays = dict.fromkeys(("x", "decay", "segments"), memory[:-1]) | {name: shared[:-1]}
            expected = kf.cumsum(**arrays, exclusive=exclusive)
            out = shared[target]
            assert kf.cumsum(**arrays, exclusive=exclusive, out=out) is out
            assert_array_equal(out, expected)


PEAK_GROWTH = """
import resource, numpy as np, keyfold as kf
kf.set_num_threads(2)
x = np.ones((256, 256, 256), np.float32)
ids, decay = np.arange(256) // 100, np.ones((256, 1))
kf.cumsum(np.ones(100000))
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for view in (x, x.T, x[:, :200, ::2], x.view(np.float16)):
    kf.cumsum(view, 0, segments=ids, decay=decay[: view.shape[1]], exclusive=True, out=view)
kf.cumsum(x.ravel(), reverse=True, decay=0.5, out=x.ravel())
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / x.nbytes)
"""


def test_scratch_stays_within_two_percent_of_the_input():
    assert float(subprocess.check_output([sys.executable, "-c", PEAK_GROWTH])) < 0.02


@pytest.mark.stress
def test_beyond_2_to_the_32_elements_in_place():
    x = np.zeros(2**32 + 9, np.uint8)
    x[[4, 2**31 + 1, 2**32 + 6]] = 2, 3, 7
    kf.cumsum(x, out=x)
    assert x[[3, 2**31, 2**32 + 5, -1]].tolist() == [0, 2, 5, 12]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"axis": 2}, ValueError, r"axis is 2 but x has rank 2.*\[-2, 2\)"),
        ({"axis": None}, TypeError, "axis is of type NoneType"),
        ({"reduce": "mean"}, ValueError, 'reduce is "mean"; use one of "sum"'),
        ({"reverse": "yes"}, TypeError, "reverse is of type str"),
        ({"segments": [0, 1]}, ValueError, r"segments has the shape \(2,\); it must be \(3,\)"),
        ({"segments": np.zeros((3, 2), int)}, ValueError, r"segments has the shape \(3, 2\)"),
        ({"segments": np.zeros(3, bool)}, TypeError, "segments is bool"),
        ({"decay": np.ones(3)}, ValueError, r"decay has the shape \(3,\).*\(3, 2\)"),
        ({"decay": np.ones((1, 3, 2))}, ValueError, r"decay has the shape \(1, 3, 2\)"),
        ({"decay": 0.5, "reduce": "max"}, ValueError, 'only "sum" takes a decay'),
        ({"decay": 1j}, TypeError, "decay is complex128 but the result is float64"),
        ({"dtype": "int32"}, TypeError, "dtype is int32"),
        ({"dtype": "complex64", "reduce": "min"}, TypeError, "dtype is complex64"),
        ({"dtype": "float32"}, TypeError, "out is float64; it must be float32"),
        ({"x": np.ones((2, 3))}, ValueError, r"out has the shape \(3, 2\)"),
        ({"x": np.float64(1), "out": None}, ValueError, "x has rank 0"),
        ({"x": np.ones((3, 2), complex), "reduce": "logsumexp"}, TypeError, "needs a real type"),
        ({"x": np.ones((3, 2), ml_dtypes.float8_e5m2)}, TypeError, "x is float8_e5m2"),
    ],
)
def test_errors_name_the_cause_and_leave_out_alone(options, error, message):
    out = np.full((3, 2), 7.0)
    with pytest.raises(error, match=f"^cumulative: .*{message}"):
        kf.cumulative(**{"x": np.ones((3, 2)), "out": out} | options)
    assert (out == 7).all()


def test_integers_refuse_a_fractional_decay():
    with pytest.raises(TypeError, match=r"^cumsum: decay is float64.*pass that as dtype"):
        kf.cumsum([1, 2], decay=0.5)
    assert kf.cumsum([1, 2], decay=0.5, dtype="float64").tolist() == [1, 2.5]


def test_the_discounted_return_example(capsys):
    example = Path(__file__).parents[3] / "examples" / "discounted_return.py"
    runpy.run_path(str(example), run_name="__main__")
    assert "as a loop gives" in capsys.readouterr().out


def test_initial_keeps_its_value_or_is_refused(ops):
    small = np.array([3, -1, 7], np.int8)
    assert ops.cumulative(small, "max", initial=3.5, dtype="float32").tolist() == [3.5, 3.5, 7]
    assert ops.cumulative(small, "min", initial=-(2**40), dtype="int64")[-1] == -(2**40)
    assert ops.cumsum(np.float16([-2048]), initial=np.float32(2049)).tolist() == [1]
    with pytest.raises(ValueError, match=r"initial holds .*, which int32 cannot hold"):
        ops.cumulative(small.astype(np.int32), "max", initial=3 * 10**9, dtype="uint32")
    for x, initial, error, text in [
        (small, 300, ValueError, "initial holds 300, which int8 cannot hold"),
        (small, 0.5, TypeError, "initial is float64 but the result is int8"),
        (np.ones(3, np.float32), 1e300, ValueError, "initial holds 1e\\+300"),
        (np.ones((3, 2)), np.ones(3), ValueError, r"initial has the shape \(3,\).* to \(2,\)"),
        (np.ones((3, 2)), np.ones((1, 2)), ValueError, "the shape of x without axis"),
    ]:
        with pytest.raises(error, match=f"cumsum: .*{text}"):
            ops.cumsum(x, initial=initial)


def test_initial_may_lie_in_out():
    x = np.arange(4000.0).reshape(1000, 4)
    expected = kf.cumsum(x, segments=np.arange(1000) // 300, initial=x[1].copy())
    assert_array_equal(kf.cumsum(x, segments=np.arange(1000) // 300, initial=x[1], out=x), expected)
