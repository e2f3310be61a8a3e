"""A conversion keeps every value, or the call says what it would have lost."""

import array
import ctypes
import warnings

import numpy as np
import pytest

import keyfold as kf
from reference import assert_same

MASKED = np.ma.masked_less([5, -1, 7], 0)
ODD = 2**53 + 1


def test_a_mask_is_seen_wherever_it_lies():
    dask = pytest.importorskip("dask.array")

    class Wrapper:
        def __array__(self, dtype=None, copy=None):
            return MASKED

    lazy = dask.from_array(MASKED)
    for hidden in ([MASKED], ([[1, 2, 3]], [MASKED]), list(MASKED), lazy, [lazy], Wrapper()):
        with pytest.raises(TypeError, match="cumsum: x has masked entries"):
            kf.cumsum(hidden)
    with pytest.raises(TypeError, match="ids has masked entries"):
        kf.segment_reduce(np.ones((1, 3)), [MASKED])
    with pytest.raises(TypeError, match="out has masked entries"):
        kf.cumsum([1, 2, 3], out=MASKED.copy())
    whole = np.ma.masked_less([5, 1], 0)
    assert kf.cumsum([whole, dask.from_array(whole)]).tolist() == [[5, 1], [10, 2]]


def test_integers_with_missing_values_are_refused():
    pd, pa = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    values = [1, None, 3]
    columns = [pd.Series(values, dtype=each) for each in ("Int8", "int64[pyarrow]", "category")]
    columns += [pd.array([True, None]), pa.array(values), pa.chunked_array([values])]
    tables = [pd.DataFrame({"a": columns[0], "b": 0.5}), pa.table({"a": values}), [columns[0]]]
    for given in columns + tables:
        with pytest.raises(TypeError, match=r"x has missing values.*fill or drop"):
            kf.cumsum(given)
    assert_same(kf.cumsum(pd.Series([ODD, 2], dtype="Int64")), np.array([ODD, ODD + 2]))
    assert_same(kf.cumsum(pd.DataFrame({"type": [1], "b": np.nan})), np.array([[1, np.nan]]))
    (last,), _ = kf.scan(kf.fuse(np.add), [0], [pd.Series([ODD, 2], dtype="Int64")])
    assert last == ODD + 2
    for floats in (pd.Series([1.5, None], dtype="Float64"), pa.chunked_array([[1.5, None]])):
        assert_same(kf.cumsum(floats), np.array([1.5, np.nan]))


def test_integers_beside_other_numbers_are_not_rounded():
    table = pytest.importorskip("pandas").DataFrame({"a": [ODD], "b": [0.5]})
    mixed = [[ODD, 0.5], [2**63 + 1, -1], [[np.int64(ODD)], [1j]], [np.array([ODD]), [0.5]], table]
    for given in mixed:
        with pytest.raises(TypeError, match=r"x holds \d+ beside values that make it"):
            kf.cumsum(given)
    assert kf.cumsum([2**60, 0.0, np.inf]).tolist() == [2**60, 2**60, np.inf]


def test_a_list_that_holds_itself_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="x is not a rectangular array"):
        kf.cumsum(endless)


def test_bytes_and_arrow_are_ordinary_input():
    pa = pytest.importorskip("pyarrow")
    for given in (
        b"\0\2\2",
        bytearray(b"\0\2\2"),
        array.array("h", [0, 2, 2]),
        pa.array([0, 2, 2]),
    ):
        assert kf.bincount(given).tolist() == [1, 0, 2]
    flags = pa.array([False, True, True, False, True])[1:]
    assert kf.segment_reduce(flags, b"\0\0\1\1").tolist() == [2, 1]
    with pytest.raises(TypeError, match=r"out is of type .*Array"):
        kf.cumsum([1, 2], out=pa.array([0, 0]))


@pytest.mark.parametrize("element", [ctypes.c_int32.__ctype_be__, ctypes.c_int32.__ctype_le__])
def test_a_buffer_of_either_byte_order_is_written(element):
    data = (element * 3)(1, 2, 3)
    assert kf.scatter_nd(data, [[1]], np.int32([5]), "add", out=data) is data
    assert list(data) == [1, 7, 3]
    with pytest.raises(ValueError, match="out is read-only"):
        kf.cumsum(data, out=memoryview(data).toreadonly())


@pytest.mark.parametrize(
    ("x", "weights", "advice"),
    [
        (np.int8([1, 1]), np.int16([300, 1]), "int64"),
        (np.int32([1, 1]), [2**40, 1], "int64"),
        (np.uint8([1, 1]), [-3, 1], "int64"),
        (np.int64([1, 1]), np.uint64([2**63, 0]), "float64"),
        (np.float32([1e-30, 0]), [1e50, 1], "float64"),
        (np.float32([1e30, 0]), [1e-50, 1], "float64"),
        (np.complex64([1e-30, 0]), [1e50j, 1], "complex128"),
    ],
)
def test_weights_that_do_not_fit_are_refused(ops, x, weights, advice):
    out = np.zeros(1, x.dtype)
    with pytest.raises(ValueError, match=f'weights holds .*pass dtype="{advice}"'):
        ops.segment_reduce(x, [0, 0], weights=weights, out=out)
    assert out == 0
    expected = x.astype(advice) @ np.array(weights).astype(advice)
    assert ops.segment_reduce(x, [0, 0], weights=weights, dtype=advice) == expected


def test_weights_that_do_not_fit_may_still_give_the_right_answer(ops):
    assert ops.segment_reduce(np.uint8([5, 3]), [0, 0], weights=[1, -1]) == 2
    assert (
        ops.segment_reduce(np.int8([0, 3, 1]), [0, 0, -1], weights=[999, 2, 999], invalid="drop")
        == 6
    )
    assert ops.segment_reduce(np.float32([5, 3]), [0, 1], weights=[1e-300, 2]).tolist() == [0, 6]


def test_a_decay_that_does_not_fit_is_refused(ops):
    strided = np.ones((1000, 1200))[::-1, ::2].T
    strided[-1, -1] = 1e50
    cases = [(np.int16([1, 1]), 10**5, "int64"), (np.int8([1] * 9), 1000, "float64")]
    for x, decay, advice in [*cases, (np.ones((600, 1000), "f"), strided, "float64")]:
        with pytest.raises(ValueError, match=f'decay holds .*pass dtype="{advice}"'):
            ops.cumsum(x, decay=decay)
        assert ops.cumsum(x, decay=decay, dtype=advice).max() >= np.max(decay)
    assert ops.cumsum(np.uint8([1, 3, 9]), decay=-1).tolist() == [1, 2, 7]
    assert ops.cumsum(np.float32([1, 3]), decay=1e-300).tolist() == [1, 3]


def test_a_fill_that_overflows_is_refused_where_it_is_used(ops):
    x = np.float16([1, 2])
    for fill in (-1e9, 10**6):
        with pytest.raises(ValueError, match=r"fill holds .*float16"):
            ops.segment_reduce(x, [0, 2], fill=fill)
        assert ops.segment_reduce(x, [1, 0], fill=fill).tolist() == [2, 1]
    assert ops.segment_reduce(x, [0, 2], fill=-np.inf)[1] == -np.inf


def test_jax_narrows_nothing_in_silence():
    jax = pytest.importorskip("jax")
    large = jax.numpy.array([2**31 - 1, 1])
    with pytest.raises(ValueError, match=r"holds 2147483648.*jax_enable_x64"):
        kf.segment_reduce(large, [0, 0], dtype="int64")
    with pytest.raises(ValueError, match="jax_enable_x64"):
        kf.scan(lambda s, x: s, [large], [np.array([2**40])])
    with pytest.warns(UserWarning, match="JAX rounds a result of type float64"):
        kf.segment_reduce(large, [0, 1], reduce="mean")
    with warnings.catch_warnings(action="error"):
        assert kf.bincount(large % 2).tolist() == [0, 2]
        assert kf.segment_reduce(large % 2, [0, 0], reduce="mean") == 1
        rows = kf.segment_reduce(large, np.array([2**40, 3]), sparse=True).to_coo().coalesce()
        assert rows.indices.tolist() == [[3, 2**40]]
        with jax.enable_x64(True):
            assert kf.cumsum(large, dtype="int64")[1] == 2**31


class Header(ctypes.Structure):
    _fields_ = [
        *[(name, ctypes.c_uint32) for name in ("major", "minor")],
        *[(name, ctypes.c_uint64) for name in ("context", "deleter", "flags")],
    ]


def header_of(capsule):
    find = ctypes.PYFUNCTYPE(ctypes.POINTER(Header), ctypes.py_object, ctypes.c_char_p)
    return find(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned").contents


def test_dlpacks_flags_are_set():
    read_only, is_copied = 1, 2
    for lent in (b"\1\2", pytest.importorskip("jax.numpy").ones(2)):
        frozen = kf.Tensor(lent)
        assert not frozen.numpy().flags.writeable
        for copy, flags in ((None, read_only), (False, read_only), (True, is_copied)):
            capsule = frozen.__dlpack__(max_version=(2, 0), copy=copy)
            assert (header_of(capsule).major, header_of(capsule).flags) == (1, flags)
        for version in (None, (0, 8)):
            with pytest.raises(BufferError, match="copy=True"):
                frozen.__dlpack__(max_version=version)
            assert '"dltensor"' in repr(frozen.__dlpack__(max_version=version, copy=True))


def test_dlpacks_flags_and_version_are_read():
    class Producer:
        def __init__(self, **changes):
            self.changes = changes

        def __dlpack_device__(self):
            return 1, 0

        def __dlpack__(self, **options):
            capsule = kf.Tensor(np.ones(2)).__dlpack__(**options)
            for name, value in self.changes.items():
                setattr(header_of(capsule), name, value)
            return capsule

    assert kf.cumsum(Producer(minor=9, flags=3)).tolist() == [1, 2]
    with pytest.raises(TypeError, match=r"x came in DLPack 2\."):
        kf.cumsum(Producer(major=2))
    for flags, message in ((1, "read-only"), (2, "only a copy")):
        with pytest.raises(ValueError, match=message):
            kf.cumsum(np.ones(2), out=Producer(flags=flags))


@pytest.mark.parametrize("value", ["no", "", [False], b"0"])
def test_text_is_no_flag(value):
    calls = [
        lambda: kf.segment_reduce([1], [0], sparse=value),
        lambda: kf.infer.segment_reduce(np.ones(1), np.int8([0]), sparse=value),
        lambda: kf.cumsum([1], reverse=value),
    ]
    for call in calls:
        with pytest.raises(TypeError, match="pass True or False"):
            call()


@pytest.mark.parametrize("reduce", ["none", "max", "prod"])
def test_selecting_rows_keeps_a_zeros_sign(reduce):
    selected = kf.COO([[2, 0], [1, 0]], [-0.0, 3], (4, 2)).to_selected_rows(reduce)
    assert_same(selected.values, np.array([[3, 0], [0, -0.0]]))


def test_arguments_ignore_the_callers_float_mode():
    torch = pytest.importorskip("torch")
    tiny = np.float32(1e-40)
    assert torch.set_flush_denormal(True)
    try:
        filled = kf.segment_reduce(np.float32([1]), [1], fill=tiny)
        listed = kf.cumsum([tiny, 0.0])
    finally:
        torch.set_flush_denormal(False)
    assert filled[0] == listed[0] == tiny
