"""Releases of Paddle and MindSpore that are older than their adapters can serve."""

import sys
import types

import numpy as np
import pytest

import keyfold as kf


@pytest.fixture(params=[("paddle", "3.2.2"), ("paddle", "2.6.2"), ("mindspore", "2.7.1.post1")])
def old(request, monkeypatch):
    """A stand-in for the package, which has none of what the adapter would import."""

    class Tensor:
        def __array__(self, dtype=None, copy=None):
            return np.array([1, 2, 4], np.float32)

    name, version = request.param
    module = types.ModuleType(name)
    module.__version__, module.Tensor = version, Tensor
    monkeypatch.setitem(sys.modules, name, module)
    return module


def test_their_tensors_give_numpy_arrays_with_a_warning(old):
    with pytest.warns(RuntimeWarning, match=f"{old.__name__} is {old.__version__}.* no gradient"):
        result = kf.segment_reduce(old.Tensor(), [0, 1, 1])
    assert type(result) is np.ndarray and result.tolist() == [1, 6]


@pytest.mark.filterwarnings("error")
def test_other_arrays_are_not_disturbed(old):
    (total,), _ = kf.scan(kf.fuse(lambda total, x: total + x), [np.zeros(())], [np.arange(4.0)])
    assert total == 6
