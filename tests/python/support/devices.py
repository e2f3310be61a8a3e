"""The `ops` fixture: keyfold's operators on each device, taking and returning NumPy arrays."""

import ctypes
import functools

import numpy as np
import pytest

import keyfold as kf

CUDA = kf.info()["cuda"]
needs_gpu = pytest.mark.skipif(not CUDA["devices"], reason=f"no GPU: {CUDA['problem']}")
no_gpu = pytest.mark.skipif(bool(CUDA["devices"]), reason="this machine has a GPU")


def require_real_gpu():
    if not CUDA["devices"] or CUDA["architectures"] == ["simulated"]:
        pytest.skip(f"no GPU: {CUDA['problem'] or 'it is simulated'}")


@pytest.fixture
def gpu_torch():
    require_real_gpu()
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return torch


def address_of(tensor):
    pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
    capsule = tensor.__dlpack__()
    return pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")[0]


def to_gpu(value):
    """Move an array, and leave any other argument, or an array that keyfold refuses, as it is."""
    if not isinstance(value, np.ndarray):
        return value
    try:
        return kf.Tensor(value).to(device="cuda:0")
    except TypeError:
        return value


def to_host(value):
    if isinstance(value, tuple | list):
        return type(value)(map(to_host, value))
    return value.to(device="cpu").numpy() if isinstance(value, kf.Tensor) else value


def _move_arguments(args, options):
    """Move each array once, so that `out=data` stays in place. A first list picks the device."""
    moved = {}

    def move(value):
        if isinstance(value, tuple) and any(isinstance(part, np.ndarray) for part in value):
            return tuple(map(move, value))
        if id(value) not in moved:
            moved[id(value)] = to_gpu(value)
        return moved[id(value)]

    if args and isinstance(args[0], list):
        args = (np.asarray(args[0]), *args[1:])
    return [move(value) for value in args], {name: move(value) for name, value in options.items()}


def _on_gpu(operator):
    @functools.wraps(operator)
    def run(*args, **options):
        out = options.get("out")
        args, options = _move_arguments(args, options)
        try:
            result = operator(*args, **options)
        finally:
            if isinstance(out, np.ndarray) and out.flags.writeable:
                out[...] = to_host(options["out"])
        return to_host(result) if out is None else out

    return run


class GpuPlan(kf.Plan):
    def __init__(self, *args, **options):
        args, options = _move_arguments(args, options)
        super().__init__(*args, **options)

    @classmethod
    def from_offsets(cls, offsets, **options):
        args, options = _move_arguments((offsets,), options)
        return super().from_offsets(*args, **options)

    @classmethod
    def from_keys(cls, *columns):
        return super().from_keys(*map(to_gpu, columns))

    counts = property(lambda self: to_host(super().counts))
    offsets = property(lambda self: to_host(super().offsets))
    order = property(lambda self: to_host(super().order))


class GpuOperators:
    Plan = GpuPlan

    def __getattr__(self, name):
        return _on_gpu(getattr(kf, name))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def ops(request):
    return kf if request.param == "cpu" else GpuOperators()


def pytest_collection_modifyitems(config, items):
    """A GPU's results do not depend on the CPU's instruction set, so one of those is enough."""

    def is_repeat(item):
        params = getattr(getattr(item, "callspec", None), "params", {})
        return params.get("ops") == "cuda" and params.get("isa", best) != best

    best = kf.info()["isas"][0]
    items[:] = [item for item in items if not is_repeat(item)]
