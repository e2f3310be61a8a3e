"""Bad input gets a typed error that names the operator and the argument, and changes nothing."""

import re

import numpy as np
import pytest

import keyfold as kf
from reference import assert_same

X, IDS = np.ones((3, 2)), np.array([0, 1, 1])
TUPLES = IDS[:, None]


def reduce(*args, **options):
    return lambda: kf.segment_reduce(*args, **options)


ERRORS = [
    (TypeError, "segment_reduce: ids is float64; it must have an integer", reduce(X, IDS * 1.0)),
    (TypeError, "ids is bool", reduce(X, IDS > 0)),
    (TypeError, "x is str32", reduce(np.array(["a"]), [0])),
    (TypeError, "x is of type NoneType", reduce(None, IDS)),
    (TypeError, "x has masked entries", reduce(np.ma.masked_less(IDS, 1), IDS)),
    (TypeError, "x is complex128; this reduction needs a real", reduce(X * 1j, IDS, 2, "max")),
    (TypeError, "num_segments is of type float", reduce(X, IDS, 2.0)),
    (TypeError, "reduce is of type builtin", reduce(X, IDS, 2, max)),
    (TypeError, "dtype is int32, which cannot hold", reduce(X, IDS, dtype="int32")),
    (TypeError, "dtype is 'nonsense'", reduce(X, IDS, dtype="nonsense")),
    (TypeError, 'pass dtype="float64"', reduce(IDS, IDS, weights=IDS / 2)),
    (TypeError, "out is float32; it must be float64", reduce(X, IDS, out=np.ones((2, 2), "f4"))),
    (TypeError, "out is of type list", reduce(X, IDS, out=[0])),
    (TypeError, "fill is of type str", reduce(X, IDS, fill="0")),
    (ValueError, "x is not a rectangular array", reduce([[1], [1, 2]], [0, 0])),
    (ValueError, r"ids has the shape \(2,\); it must match x", reduce(X, IDS[:2])),
    (ValueError, r"axis is 2 but x has rank 2; it must lie in \[-2, 2\)", reduce(X, IDS, axis=2)),
    (ValueError, "num_segments is -1", reduce(X, IDS, -1)),
    (ValueError, "must fit in int64", reduce(X, IDS, 2**64)),
    (ValueError, "num_segments is 3 but the Plan has 2", reduce(X, kf.Plan(IDS), 3)),
    (ValueError, 'reduce is "median"; the reductions are', reduce(X, IDS, 2, "median")),
    (ValueError, 'reduce is "none"; use one of "sum"', reduce(X, IDS, 2, "none")),
    (ValueError, 'invalid is "clip"', reduce(X, IDS, invalid="clip")),
    (ValueError, "only a sum, a mean or an average", reduce(X, IDS, 2, "max", weights=IDS)),
    (ValueError, r"weights has the shape \(3, 3\)", reduce(X, IDS, weights=np.eye(3))),
    (ValueError, r"rows has the shape \(2,\)", reduce(X, IDS, rows=[0, 0])),
    (ValueError, "fill is 300, which uint8 cannot", reduce(np.uint8([1]), [0], fill=300)),
    (ValueError, "fill is nan, which int64 cannot", reduce(IDS, IDS, fill=np.nan)),
    (ValueError, r"out has the shape \(3, 2\); it must be \(2, 2\)", reduce(X, IDS, out=X)),
    (ValueError, "out is read-only", reduce(X, IDS, out=np.broadcast_to(0.0, (2, 2)))),
    (IndexError, r"ids\[1\] is -4; it must not be negative", reduce(X, [0, -4, -1])),
    (IndexError, r"ids\[0\] is 18446744073709551615", reduce(X, ~np.zeros(3, "u8"), 2)),
    (IndexError, r"ids\[2\] is 4294967296; it must lie in \[0, 2\)", reduce(X, [0, 1, 2**32], 2)),
    (MemoryError, "segment_reduce: cannot allocate", reduce(X, IDS, 10**13)),
    (MemoryError, "too large to address", reduce(X, [0, 0, 2**62])),
    (MemoryError, "bincount: ", lambda: kf.bincount([2**45])),
    (MemoryError, "int_bincount: ", lambda: kf.int_bincount([1], -(2**63), 2**63 - 1)),
    (MemoryError, "Plan.counts: ", lambda: kf.Plan([1], 10**13).counts),
    (ValueError, r"offsets\[0\] is 1", lambda: kf.Plan.from_offsets([1, 2])),
    (ValueError, r"offsets\[2\] is 1, after 2", lambda: kf.Plan.from_offsets([0, 2, 1])),
    (ValueError, "one entry more", lambda: kf.Plan.from_offsets([])),
    (TypeError, "scatter_nd: updates is int64", lambda: kf.scatter_nd(X, TUPLES, X.astype(int))),
    (ValueError, r"updates has the shape \(2,\)", lambda: kf.scatter_nd(X, TUPLES, X[0])),
    (ValueError, "at most 2", lambda: kf.gather_nd(X, IDS)),
    (ValueError, 'reduce is "mean"', lambda: kf.scatter_nd(X, TUPLES, X, "mean")),
    (ValueError, "batch_dims is 2", lambda: kf.gather_nd(X, TUPLES, batch_dims=2)),
    (ValueError, "must be those of data", lambda: kf.gather_nd(X, TUPLES[:2], batch_dims=1)),
    (ValueError, "be no longer", lambda: kf.gather_elements(X, np.zeros((3, 3), int))),
    (ValueError, "high is 1; it must be at least low", lambda: kf.int_bincount(IDS, 2, 1)),
    (TypeError, "counts are int32 or int64", lambda: kf.int_bincount(IDS, 0, 1, "uint8")),
    (IndexError, r"x\[0\] is 0; .* \[1, 3\)", lambda: kf.int_bincount(IDS, 1, 3, invalid="raise")),
    (ValueError, "pass a vector, or an axis", lambda: kf.bincount(TUPLES)),
    (ValueError, "minlength is -1", lambda: kf.bincount(IDS, minlength=-1)),
    (ValueError, "set_num_threads: n is 0", lambda: kf.set_num_threads(0)),
    (ValueError, "n is 1025; use a number from 1 to 1024", lambda: kf.set_num_threads(1025)),
]


@pytest.mark.parametrize(("kind", "message", "call"), ERRORS, ids=[e[1] for e in ERRORS])
def test_error(kind, message, call):
    with pytest.raises(kind, match=message):
        call()


def test_out_may_not_overlap_itself():
    out = np.lib.stride_tricks.as_strided(np.zeros(3), (2, 2), (8, 8))
    with pytest.raises(ValueError, match="share memory"):
        kf.segment_reduce(X, IDS, out=out)


@pytest.mark.parametrize("bad", [4, -5])
def test_out_of_range_leaves_out_untouched(ops, bad):
    out = np.full(4, 7.0)
    with pytest.raises(IndexError, match=rf"indices\[1, 0\] is {bad}; it must lie in \[-4, 4\)"):
        ops.scatter_nd(np.zeros(4), np.array([[1], [bad]]), np.ones(2), "add", out=out)
    assert_same(out, np.full(4, 7.0))


@pytest.mark.parametrize("segments", [5, 3000, 200000, 3000000])
@pytest.mark.parametrize("width", [1, 20])
@pytest.mark.parametrize("presorted", [False, True])
def test_the_first_bad_index_is_named_on_any_path(ops, segments, width, presorted):
    kf.set_num_threads(4)
    ids = np.random.default_rng(0).integers(0, segments, 200000)
    ids = np.sort(ids) if presorted else ids
    ids[[120001, 150000, 199999]] = segments + 3, -segments - 1, segments
    x = np.broadcast_to(np.float32(1), (len(ids), width))
    out = np.zeros((segments, width), np.float32)
    calls = [
        lambda: ops.segment_reduce(x, ids, segments, out=out),
        lambda: ops.scatter_nd(out, ids[:, None], x, "add", out=out),
        lambda: ops.scatter_nd(out, ids[:, None], x, out=out),
        lambda: ops.gather_nd(out, ids[:, None]),
        lambda: ops.int_bincount(ids, 0, segments, invalid="raise"),
    ]
    for call in calls:
        with pytest.raises(IndexError, match=rf"\[120001(, 0)?\] is {segments + 3};"):
            call()
    assert not out.any()


def test_the_first_bad_entry_of_tuples_is_named(ops):
    data = np.zeros((2, 5))
    with pytest.raises(IndexError, match=r"indices\[1, 1\] is 5; it must lie in \[-5, 5\)"):
        ops.gather_nd(data, np.array([[1, 4], [0, 5], [2, 0]]))
    with pytest.raises(IndexError, match=r"indices\[1, 2\] is 2;"):
        ops.gather_elements(data, np.array([[0, 1, 0], [1, 1, 2]]))
    with pytest.raises(IndexError, match=r"indices\[1, 0\] is 2;"):
        ops.gather_elements(data, np.broadcast_to(np.array([[0], [2]]), (2, 5)))


def test_an_empty_axis_has_no_valid_index(ops):
    with pytest.raises(IndexError):
        ops.gather_nd(np.zeros((0, 2)), np.array([[0]]))
    with pytest.raises(IndexError):
        ops.scatter_nd(np.zeros((2, 0)), np.array([[2]]), np.zeros((1, 0)))
    assert_same(ops.gather_nd(np.zeros((0, 2)), np.array([[0]]), invalid="drop"), np.zeros((1, 2)))
    nothing, first = np.zeros((0, 2)), np.array([0])
    assert_same(ops.segment_reduce(nothing, first, rows=first, invalid="drop"), np.zeros((1, 2)))


@pytest.mark.parametrize(
    "call",
    [
        lambda reduce: kf.segment_reduce([1.0], [0], reduce=reduce),
        lambda reduce: kf.segment_reduce([1.0], [0], reduce=reduce, sparse=True),
        lambda reduce: kf.scatter_nd([1.0], [[0]], [1.0], reduce),
        lambda reduce: kf.scatter_elements([1.0], [0], [1.0], reduce),
        lambda reduce: kf.cumulative([1.0], reduce),
        lambda reduce: kf.infer.cumulative(np.ones(1), reduce),
        lambda reduce: kf.COO([[0]], [1.0], (1,)).coalesce(reduce),
    ],
)
def test_every_reduction_that_an_error_names_works(call):
    with pytest.raises(ValueError) as error:
        call("total")
    names = re.findall(r'"(\w+)"', str(error.value))[1:]
    assert "sum" in names
    for name in names:
        call(name)


def test_drop_is_advised_only_where_it_exists():
    with_the_argument = [
        lambda **o: kf.segment_reduce([1.0], [-1], **o),
        lambda **o: kf.segment_reduce([1.0], [0], rows=[-1], **o),
        lambda **o: kf.segment_softmax([1.0], [-1], 2, **o),
        lambda **o: kf.Plan([-1], **o),
        lambda **o: kf.gather_nd([[1.0]], [[0, -2]], **o),
    ]
    for call in with_the_argument:
        with pytest.raises(IndexError, match='invalid="drop"'):
            call()
        call(invalid="drop")
    for call in (
        lambda: kf.bincount([-1]),
        lambda: kf.unsorted_segment_sum([1.0], [5], 2),
        lambda: kf.COO([[-1]], [1.0], (1,)),
    ):
        with pytest.raises(IndexError) as error:
            call()
        assert "drop" not in str(error.value)
