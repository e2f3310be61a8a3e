"""What users pickled with an earlier release opens whole. The files are never written again."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import keyfold as kf

DATA = Path(__file__).parents[1] / "data"
DENSE = [[0, 1.5, 0], [0, 0, 0], [2.5, 0, 4]]


def load(kind):
    pytest.importorskip(kind)
    return pickle.loads((DATA / f"{kind}_version_1.pickle").read_bytes())


@pytest.fixture(params=["numpy", "torch"])
def kind(request):
    return request.param


def library_of(array):
    return type(array).__module__.partition(".")[0]


def test_plans(kind):
    stored = load(kind)
    plan, offsets = stored["plan"], stored["plan_from_offsets"]
    assert (type(plan), plan.num_segments, library_of(plan.counts)) == (kf.Plan, 4, kind)
    assert (plan.counts.tolist(), plan.order.tolist()) == ([2, 0, 3, 0], [1, 5, 0, 3, 4, 2])
    x = np.array([[1.0, 2, 4], [8, 16, 32]])
    assert kf.segment_reduce(x, plan).tolist() == [34, 0, 25, 0]
    assert offsets.offsets.tolist() == [0, 2, 2, 5]


def test_a_checkpoint_of_plans():
    stored = pytest.importorskip("torch").load(DATA / "plans_version_2.pt")
    assert [library_of(plan.counts) for plan in stored] == ["numpy", "torch"]
    for plan in stored:
        assert (plan.num_segments, plan.order.tolist()) == (3, [2, 0, 3, 1])
        assert kf.segment_reduce([1.0, 2, 4], plan).tolist() == [2, 4, 0]


def test_sparse_tensors(kind):
    stored = load(kind)
    for name in ("COO", "CSR", "SelectedRows"):
        sparse = stored[name]
        assert (type(sparse), library_of(sparse.values)) == (getattr(kf, name), kind)
        assert (sparse.shape, sparse.to_dense().tolist()) == ((3, 3), DENSE)
    assert stored["COO"].indices.tolist() == [[2, 0, 2, 2], [2, 1, 0, 2]]


def test_specs_and_tensors():
    stored = load("numpy")
    assert stored["specs"] == [kf.Spec((None, 3), "bfloat16"), kf.Spec(None, "int8")]
    assert (type(stored["Tensor"]), stored["Tensor"].numpy().tolist()) == (kf.Tensor, DENSE)


def test_a_fused_body_and_an_error():
    stored = load("numpy")
    (total,), _ = kf.scan(stored["fused"], [np.float32(0)], [np.float32([1, 2, 4])])
    assert (total, repr(stored["fused"])) == (7, repr(kf.fuse(np.add)))
    assert isinstance(stored["error"], IndexError) and isinstance(stored["error"], ValueError)


def test_a_plan_with_keys():
    plan = pickle.loads((DATA / "keyed_plan_version_2.pickle").read_bytes())
    numbers, names, days = plan.keys
    assert (numbers.tolist(), names.tolist()) == ([-7, 2**62], ["b", "a"])
    assert days.astype(str).tolist() == ["1960-03-04", "2020-01-02"]
    assert kf.segment_reduce([1, 2, 4, 8], plan).tolist() == [2, 5]
