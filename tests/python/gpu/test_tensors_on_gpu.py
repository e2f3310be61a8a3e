"""Printing and the sparse types give on a GPU what they give on the CPU."""

import pickle

import ml_dtypes
import numpy as np
import pytest

import keyfold as kf
from devices import needs_gpu, to_gpu, to_host
from reference import assert_same

pytestmark = [needs_gpu, pytest.mark.parametrize("device", ["cuda"])]


def as_on_cpu(x):
    text = kf.to_string(x)
    assert "Place(gpu:0)" in text
    return text.replace("Place(gpu:0)", "Place(cpu)")


@pytest.mark.parametrize("dtype", ["bool", "int16", "complex64", ml_dtypes.float8_e4m3fn])
@pytest.mark.parametrize("shape", [(), (2, 0), (7, 9), (20, 3, 30)])
def test_printing(device, dtype, shape):
    x = np.random.default_rng(0).integers(-9, 9, shape).astype(dtype)
    assert as_on_cpu(kf.Tensor(x).to(device=device)) == kf.to_string(x)


def test_tensor_moves(device):
    tensor = pickle.loads(pickle.dumps(kf.Tensor([1, 2]).to(device=device)))
    assert (tensor.device, tensor.__dlpack_device__()) == ("cuda:0", (2, 0))
    assert np.from_dlpack(tensor, device="cpu").tolist() == [1, 2]
    with pytest.raises(BufferError, match="needs a copy"):
        np.from_dlpack(tensor, device="cpu", copy=False)
    with pytest.raises(TypeError, match="NumPy needs it on the CPU"):
        tensor.numpy()


@pytest.mark.parametrize("reduce", ["sum", "argmax", "none"])
@pytest.mark.parametrize(("shape", "axes"), [((9, 70000), 2), ((9, 4), 1), ((5, 2**62), 2)])
def test_conversions(device, reduce, shape, axes):
    rng = np.random.default_rng(1)
    indices = np.stack([rng.choice([0, 3, length - 1], 900) for length in shape[:axes]])
    values = rng.normal(size=(900, *shape[axes:])).astype("float32")
    here, there = kf.COO(indices, values, shape), kf.COO(to_gpu(indices), to_gpu(values), shape)
    conversions = [lambda coo: coo.coalesce(reduce), lambda coo: coo.to_csr(reduce).to_coo()]
    if shape[1] < 2**62:
        conversions.append(lambda coo: coo.to_selected_rows(reduce).to_coo())
        assert_same(to_host(there.to_dense()), here.to_dense())
    for convert in conversions:
        actual, expected = convert(there), convert(here)
        assert_same(to_host(actual.indices), expected.indices)
        assert_same(to_host(actual.values), expected.values)
        assert as_on_cpu(actual) == repr(expected)


def test_sparse_result(device):
    x = kf.Tensor([5.0, 1, 2]).to(device=device)
    result = kf.segment_reduce(x, [10**11, 3, 10**11], 10**12, sparse=True)
    assert as_on_cpu(result) == repr(kf.SelectedRows([3, 10**11], [1.0, 7], 10**12))
    with pytest.raises(IndexError, match=r"rows\[1\] is 7"):
        kf.SelectedRows([0, 7, 1], x, 7)
