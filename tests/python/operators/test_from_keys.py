"""Plans from keys of any type, against NumPy's `unique`."""

import copy
import pickle

import numpy as np
import pytest

import keyfold as kf
from devices import needs_gpu, to_gpu, to_host
from reference import INTEGERS, bfloat16, random_values

DAYS = np.array(["2024-03-01", "NaT", "1969-07-20", "2024-03-01"], "datetime64[D]")


def ids_of(plan):
    counts, order = to_host(plan.counts), to_host(plan.order)
    ids = np.full(len(order), -1)
    ids[order[: counts.sum()]] = np.repeat(np.arange(plan.num_segments), counts)
    return ids


def assert_like_unique(columns, move=lambda column: column):
    plan = kf.Plan.from_keys(*map(move, columns))
    distinct, ids = np.unique(np.rec.fromarrays(columns), return_inverse=True)
    np.testing.assert_array_equal(ids_of(plan), ids)
    for keys, field in zip(to_host(plan.keys), distinct.dtype.names, strict=True):
        np.testing.assert_array_equal(keys, distinct[field], strict=True)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def move(request):
    return to_gpu if request.param == "cuda" else np.asarray


@pytest.mark.parametrize("dtype", [bool, *INTEGERS], ids=str)
def test_integers_over_their_whole_range(move, dtype):
    rng = np.random.default_rng(1)
    values = random_values(rng, 300, dtype)
    if dtype is not bool:
        values[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    column = rng.choice(values, 2000)
    assert_like_unique([column], move)
    assert_like_unique([column[::-3]], move)
    assert_like_unique([np.sort(column)], move)
    assert_like_unique([column[:0]], move)


def test_several_columns(move):
    rng = np.random.default_rng(2)
    kinds = ("int64", "bool", "uint64", "int8", "int64")
    columns = [rng.choice(random_values(rng, 4, dtype), 3000) for dtype in kinds]
    for count in (2, 5):
        assert_like_unique(columns[:count], move)


@pytest.mark.parametrize("dtype", ["int64", "uint64", "int32"])
@pytest.mark.parametrize("spread", ["dense", "whole range", "outlier", "top"])
def test_many_distinct_keys(dtype, spread):
    rng = np.random.default_rng(3)
    column = rng.integers(0, 200_000, 150_000).astype(dtype)
    if spread == "whole range":
        column = random_values(rng, 200_000, dtype)[column]
    elif spread == "outlier":
        column[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    elif spread == "top":
        column = np.iinfo(dtype).max - column
    for columns in ([column], [column, column[::-1]]):
        plan = kf.Plan.from_keys(*columns)
        np.testing.assert_array_equal(plan.order, np.lexsort(columns[::-1]))
        assert plan.num_segments == len(set(zip(*(each.tolist() for each in columns), strict=True)))
        for keys, given in zip(plan.keys, columns, strict=True):
            np.testing.assert_array_equal(keys[ids_of(plan)], given)


def test_workers_that_meet_different_keys():
    kf.set_num_threads(3)
    column = np.arange(900_000) // 20 * -(2**45)
    for keys in (column, column // 2**44 + np.arange(900_000) % 2):
        distinct, ids = np.unique(keys, return_inverse=True)
        plan = kf.Plan.from_keys(keys)
        np.testing.assert_array_equal(plan.keys[0], distinct)
        np.testing.assert_array_equal(ids_of(plan), ids)


def test_keys_that_all_have_one_hash():
    inverse = pow(0x9E3779B97F4A7C15, -1, 2**64)
    mixed = np.array([each * inverse % 2**64 for each in range(500)], np.uint64)
    assert_like_unique([np.tile(mixed ^ mixed >> np.uint64(32), 3)])


@pytest.mark.parametrize(
    "dtype", ["float16", bfloat16, "float32", ">f8", "longdouble", "complex64"]
)
def test_floats_drop_nan_and_have_one_zero(dtype):
    plan = kf.Plan.from_keys(np.array([-0.0, 2, np.nan, -np.inf, 0, -2, -1, 2]).astype(dtype))
    assert ids_of(plan).tolist() == [3, 4, -1, 0, 3, 1, 2, 4]
    keys = plan.keys[0].astype("complex128").real
    assert (keys.tolist(), np.signbit(keys[3])) == ([-np.inf, -2, -1, 0, 2], False)


@pytest.mark.parametrize(
    "column",
    [
        DAYS,
        DAYS - DAYS[0],
        ["b", None, "a", "b"],
        ["b", np.nan, "a", "b"],
        np.array(["é", np.nan, "a", "é"], object),
        np.array(["b", None, "a", "b"], np.dtypes.StringDType(na_object=None)),
        [2**70, None, -1, 2**70],
    ],
    ids=repr,
)
def test_dates_text_and_objects_drop_missing_keys(column):
    plan = kf.Plan.from_keys(column, [5, 5, 5, 5])
    for each in (plan, pickle.loads(pickle.dumps(plan)), copy.deepcopy(plan)):
        assert ids_of(each).tolist() == [1, -1, 0, 1]
        assert [list(keys) for keys in each.keys] == [[column[2], column[0]], [5, 5]]


def test_text_of_a_fixed_width():
    assert_like_unique([np.array(["b", "", "ab", "b"]), np.array([b"x", b"y", b"x", b"a"])])


def test_the_keys_are_the_plans_own():
    column = np.array([3, 1, 3])
    plan = kf.Plan.from_keys(column)
    column[:] = plan.keys[0][0] = 9
    assert plan.keys[0].tolist() == [1, 3]
    assert not hasattr(kf.Plan(column), "keys")


@needs_gpu
def test_keys_move_with_a_plan_to_cuda():
    plan = kf.Plan.from_keys(kf.Tensor([2.5, np.nan, 1]), ["b", "c", "a"]).to("cuda:0")
    assert (plan.keys[0].device, plan.keys[1].tolist()) == ("cuda:0", ["a", "b"])
    again = kf.Plan.from_keys(plan.keys[0])
    assert (again.counts.device, to_host(again.keys[0]).tolist()) == ("cuda:0", [1, 2.5])


def test_tensors_give_tensors_and_a_checkpoint_keeps_them(tmp_path):
    torch = pytest.importorskip("torch")
    halves = torch.tensor([0.5, 0.5, torch.nan, 0.5], dtype=torch.bfloat16, requires_grad=True)
    plan = kf.Plan.from_keys(torch.tensor([7, -2, 7, 7]), halves, DAYS[[0, 0, 0, 0]], list("abaa"))
    torch.save(plan, tmp_path / "plan.pt")
    for each in (plan, torch.load(tmp_path / "plan.pt")):
        assert torch.equal(each.counts, torch.tensor([1, 2]))
        assert torch.equal(each.keys[0], torch.tensor([-2, 7]))
        assert (each.keys[1].dtype, each.keys[1].tolist()) == (torch.bfloat16, [0.5, 0.5])
        assert (each.keys[2].dtype, each.keys[3].tolist()) == (DAYS.dtype, ["b", "a"])
    pooled = torch.compile(lambda x: kf.segment_reduce(x, plan), backend="eager", fullgraph=True)
    assert pooled(torch.arange(4.0)).tolist() == [1, 3]
    with pytest.raises(TypeError, match=r"columns\[0\] is traced"):
        torch.vmap(lambda keys: kf.Plan.from_keys(keys).counts)(torch.zeros(2, 3))


def test_errors():
    with pytest.raises(ValueError, match="there is no column"):
        kf.Plan.from_keys()
    with pytest.raises(ValueError, match=r"columns\[1\] has the shape \(1,\)"):
        kf.Plan.from_keys([1, 2], ["a"])
    with pytest.raises(ValueError, match=r"columns\[0\] has the shape \(1, 2\)"):
        kf.Plan.from_keys([[1, 2]])
    with pytest.raises(TypeError, match=r"columns\[0\] cannot be sorted"):
        kf.Plan.from_keys(["a", 1])
    with pytest.raises(TypeError, match=r"columns\[0\] has masked entries"):
        kf.Plan.from_keys(np.ma.masked_less([1, 2], 2))
