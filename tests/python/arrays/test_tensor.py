import copy
import gc
import pickle
import weakref

import ml_dtypes
import numpy as np
import pytest

import keyfold as kf


def test_describes_itself():
    tensor = kf.Tensor(np.zeros((4, 6), "int16")[::-1, ::2])
    assert (tensor.shape, tensor.strides, tensor.ndim, tensor.size) == ((4, 3), (-12, 4), 2, 12)
    assert (tensor.dtype, tensor.device) == (np.int16, "cpu")
    assert repr(tensor) == kf.to_string(tensor.numpy())
    assert kf.Tensor.empty((2, 0), "bfloat16").dtype == ml_dtypes.bfloat16


def test_borrows_and_keeps_the_owner_alive():
    array = np.arange(3.0)
    alive = weakref.ref(array)
    view = np.from_dlpack(kf.Tensor(array))
    array[0] = 7
    del array
    gc.collect()
    assert view.tolist() == [7, 1, 2]
    assert alive() is not None
    del view
    assert alive() is None


@pytest.mark.parametrize("name", ["bool", "uint8", "int64", "bfloat16", "complex64", "float8_e5m2"])
def test_dlpack_both_ways(name):
    import torch

    source = torch.arange(6).reshape(2, 3).to(getattr(torch, name)).T
    tensor = kf.Tensor.from_dlpack(source)
    back = torch.from_dlpack(tensor)
    assert str(tensor.dtype) == name
    assert (back.data_ptr(), back.stride(), back.dtype) == (source.data_ptr(), (1, 3), source.dtype)


def test_read_only_memory_stays_so():
    tensor = kf.Tensor(np.frombuffer(b"abcd", "uint8"))
    assert not tensor.numpy().flags.writeable
    assert not np.from_dlpack(tensor).flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        kf.segment_reduce(tensor, [0, 1, 2, 3], out=tensor)


def test_copies_only_when_needed_or_asked():
    array = np.arange(6.0)
    tensor = kf.Tensor(array)
    for view in (tensor.to(), tensor.to(device="cpu"), tensor.reshape((2, 3)), np.asarray(tensor)):
        assert np.shares_memory(view, array)
    copies = [tensor.to(copy=True), tensor.to("int8"), np.array(tensor), copy.deepcopy(tensor)]
    copies.append(np.from_dlpack(tensor, copy=True, device="cpu"))
    for other in [*copies, pickle.loads(pickle.dumps(tensor))]:
        assert not np.shares_memory(other, array)
        assert np.asarray(other).tolist() == array.tolist()


def test_operators_return_tensors():
    result = kf.segment_reduce(kf.Tensor([5, 1, 2]), [2, 0, 2])
    assert isinstance(result, kf.Tensor)
    assert result.numpy().tolist() == [1, 0, 7]


def test_without_storage():
    hollow = pickle.loads(pickle.dumps(kf.Tensor()))
    assert repr(hollow) == "Tensor(Not initialized)"
    for use in (kf.Tensor.numpy, kf.Tensor.to, np.from_dlpack, kf.bincount):
        with pytest.raises(ValueError, match="no storage"):
            use(hollow)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (((-1,),), ValueError),
        (((1,) * 33,), ValueError),
        (((2**60,),), MemoryError),
        (((2,), "text"), TypeError),
        (((2,), "int8", "cuda:x"), ValueError),
    ],
)
def test_empty_refuses(arguments, error):
    with pytest.raises(error, match=r"Tensor\.empty: "):
        kf.Tensor.empty(*arguments)
