import asyncio
import mmap
import subprocess
import sys
import threading
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import keyfold as kf

pytestmark = pytest.mark.filterwarnings("ignore:Sparse ... tensor support is in beta")

INDENT = "\n       "


def head(shape, dtype, stop_gradient=True):
    return f"Tensor(shape={shape}, dtype={dtype}, place=Place(cpu), stop_gradient={stop_gradient},"


def body(x, **options):
    with kf.printoptions(**options):
        return kf.to_string(x).partition(INDENT)[2][:-1]


@pytest.fixture(autouse=True)
def restore_options():
    yield
    kf.set_printoptions(8, 1000, 3, False, 80)


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([-1.5, 2, np.nan], {}, "[-1.50,  2.  ,  nan ]"),
        ([-1, 100, 5], {}, "[-1 , 100,  5 ]"),
        ([True, False], {}, "[True , False]"),
        ([1, 2, 3, -400, 5, 6, 7], {}, "[1, 2, 3, -400, 5, 6, 7]"),
        ([1, 2, -40, 5, 6], {"edgeitems": 0}, "[ 1 ,  2 , -40,  5 ,  6 ]"),
        ([1, 2, 3], {"edgeitems": 0, "threshold": 2}, "[...]"),
        ([-0.0, np.inf, -np.nan], {}, "[-0. , inf., nan ]"),
        ([1e22, 1e-12], {}, "[10000000000000000000000., 0.00                    ]"),
        ([2.5, 3.5], {"precision": 0}, "[2, 4]"),
        ([0.1], {"precision": 20}, "[0.10000000000000000555]"),
        ([1.5, -np.inf, 3], {"sci_mode": True}, "[1.50e+00, -inf    , 3.00e+00]"),
        ([1 - 2j], {}, "[(1.00-2.00j)]"),
        ([complex(1, -0.0), complex(-1, np.nan)], {}, "[(1.00+-0.00j), (-1.00nanj)  ]"),
        ([1j], {"sci_mode": True}, "[(0.00e+00+1.00e+00j)]"),
        (np.array([2**64 - 1, 0], "uint64"), {}, "[18446744073709551615, 0                   ]"),
        ([-(2**63)], {}, "[-9223372036854775808]"),
        (np.array([0, 7], "uint8").view(bool), {}, "[False, True ]"),
        (np.float32(0.5), {"threshold": 0}, "0.50"),
        (np.zeros((0, 2)), {}, "[]"),
        (np.zeros((2, 0)), {}, "[[],\n        []]"),
        (range(8, 13), {"linewidth": 20}, "[8 , 9 , 10,\n        11, 12]"),
        ([1, 2], {"linewidth": 0}, "[1,\n        2]"),
    ],
)
def test_bodies(values, options, expected):
    assert body(np.asarray(values), **{"precision": 2, **options}) == expected


def test_summary():
    with kf.printoptions(threshold=10, edgeitems=1):
        assert kf.to_string(np.arange(18).reshape(3, 2, 3)) == (
            "Tensor(shape=[3, 2, 3], dtype=int64, place=Place(cpu), stop_gradient=True,\n"
            "       [[[0 , ..., 2 ],\n"
            "         [3 , ..., 5 ]],\n\n"
            "        ...,\n\n"
            "        [[12, ..., 14],\n"
            "         [15, ..., 17]]])"
        )


def test_the_longest_number():
    lowest = np.finfo(np.float64).min
    assert body(np.array(lowest * (1 + 1j)), precision=1074) == f"({lowest:.1074f}{lowest:.1074f}j)"


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "bfloat16", "float16"])
def test_every_narrow_float_prints_as_its_float32(name):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    x = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    assert kf.to_string(x).startswith(head([x.size], name))
    with np.errstate(invalid="ignore"):
        wide = x.astype(np.float32)
    assert body(x, threshold=x.size, precision=12) == body(wide, threshold=x.size, precision=12)


def test_prefix_is_counted_in_characters():
    assert kf.to_string([[1], [2]], "größe%s").endswith("True,\n        [[1],\n         [2]])")
    assert kf.to_string(kf.Tensor(), "Weights") == "Tensor(Not initialized)"


@pytest.mark.parametrize("threshold", [10, 1000])
def test_layout_in_memory_changes_nothing(threshold):
    x = np.random.default_rng(0).normal(size=(9, 1, 8, 7))
    unaligned = np.zeros(x.nbytes + 1, "u1")[1:].view("f8").reshape(x.shape)
    unaligned[...] = x
    stepped = np.repeat(x, 2, axis=2)[:, :, ::2]
    views = [np.asfortranarray(x), x[::-1].copy()[::-1], stepped, unaligned, x.astype(">f8")]
    for view in [*views, x.tolist(), kf.Tensor(stepped), memoryview(x)]:
        assert body(view, threshold=threshold) == body(x, threshold=threshold)


def test_summary_of_rank_32():
    x = np.arange(125).reshape((5, 5, 5) + (1,) * 29)
    digits = "".join(filter(str.isdigit, body(x, threshold=0, edgeitems=2)))
    assert digits == "".join(map(str, x[np.ix_(*[[0, 1, 3, 4]] * 3)].ravel()))


@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_summary_reads_only_what_it_shows(dtype):
    # Any read of the middle pages would kill the child.
    script = f"""
import ctypes, mmap, numpy as np, keyfold as kf
memory = mmap.mmap(-1, 1 << 26)
x = np.frombuffer(memory, "{dtype}").reshape(-1, {mmap.PAGESIZE // 4})
x[-1, -1] = 7
middle = x[3:-3]
assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(middle.ctypes.data), middle.nbytes, 0) == 0
print(kf.to_string(x))
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert output.stdout.endswith("[0., 0., 0., ..., 0., 0., 7.]])\n"), output.stderr


def test_huge_views():
    assert body(np.broadcast_to(np.int8(1), (2**50,))) == "[1, 1, 1, ..., 1, 1, 1]"
    for x in (np.broadcast_to(1.0, (2,) * 32), np.zeros((10**12, 0))):
        with pytest.raises(MemoryError, match=r"to_string: .* would show more than 268435456"):
            kf.to_string(x)


def test_sparse_layouts():
    values = np.array([1, 2.5, 3], "float32")
    assert repr(kf.COO([[0, 1, 1], [2, 0, 0]], values, (2, 3))) == (
        f"{head([2, 3], 'float32')} {INDENT}indices=[[0, 1, 1],{INDENT}         [2, 0, 0]], "
        f"{INDENT}values=[1.        , 2.50000000, 3.        ])"
    )
    assert repr(kf.CSR([0, 1, 3], [2, 0, 1], [4, 5, 6], (2, 3))) == (
        f"{head([2, 3], 'int64')} {INDENT}crows=[0, 1, 3], {INDENT}cols=[2, 0, 1], "
        f"{INDENT}values=[4, 5, 6])"
    )
    assert repr(kf.SelectedRows([4, 0], [[1.0], [2.0]], 10)) == (
        f"{head([2, 1], 'float64')} rows=[4, 0],{INDENT}[[1.],{INDENT} [2.]])"
    )


@pytest.mark.parametrize("options", [{}, {"threshold": 50}, {"threshold": 0, "edgeitems": 0}])
def test_scipy_and_torch_sparse_print_as_keyfold_does(options):
    import scipy.sparse

    coo = kf.COO.from_scipy(scipy.sparse.random_array((9, 8), density=0.5, rng=0)).coalesce()
    csr = coo.to_csr()
    with kf.printoptions(**options):
        for other in (coo.to_scipy(), coo.to_scipy().tolil(), coo.to_torch()):
            assert kf.to_string(other) == repr(coo)
        for other in (csr.to_scipy(), scipy.sparse.csr_matrix(csr.to_scipy()), csr.to_torch()):
            assert kf.to_string(other) == repr(csr)
        assert "indices=" in kf.to_string(csr.to_torch().to_sparse_csc())


def test_summary_of_scipy_coo_copies_nothing():
    import scipy.sparse

    zeros = np.zeros(10**6, "int32")
    matrix = scipy.sparse.coo_array((zeros, (zeros, zeros)), (2, 2))
    tracemalloc.start()
    text = kf.to_string(matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "values=[0, 0, 0, ..., 0, 0, 0]" in text
    assert peak < 10**5


def test_torch():
    import torch

    weight = torch.nn.Parameter(torch.tensor([1.5, -2], dtype=torch.bfloat16))
    assert (
        kf.to_string(weight) == f"{head([2], 'bfloat16', False)}{INDENT}[1.50000000, -2.       ])"
    )
    assert body(weight.detach().to(torch.float8_e5m2), precision=1) == "[1.5, -2.]"
    z = torch.complex(torch.arange(2000.0), torch.ones(2000))
    assert kf.to_string(z.conj()) == kf.to_string(z.numpy().conj())
    assert kf.to_string(z.conj().imag) == kf.to_string(-z.numpy().imag)
    freed = torch.ones(3)
    freed.untyped_storage().resize_(0)
    for hollow in (torch.ones(3, device="meta"), torch.nn.UninitializedParameter(), freed):
        assert kf.to_string(hollow) == "Tensor(Not initialized)"


def test_jax():
    import jax.numpy as jnp

    x = np.arange(2000).reshape(40, 50).astype(ml_dtypes.bfloat16)
    array = jnp.asarray(x)
    assert kf.to_string(array) == kf.to_string(x)
    array.delete()
    assert kf.to_string(array) == "Tensor(Not initialized)"


@pytest.mark.parametrize("x", [None, "text", object(), np.array(["a"])])
def test_refuses_what_is_no_array(x):
    with pytest.raises(TypeError, match="to_string: x "):
        kf.to_string(x)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"precision": -1}, ValueError),
        ({"precision": 10**6}, ValueError),
        ({"threshold": -1}, ValueError),
        ({"threshold": 2**70}, ValueError),
        ({"edgeitems": -1}, ValueError),
        ({"edgeitems": 2**62}, ValueError),
        ({"linewidth": -1}, ValueError),
        ({"linewidth": 1.5}, TypeError),
        ({"sci_mode": 1}, TypeError),
    ],
)
def test_bad_options_change_nothing(options, error):
    (name,) = options
    with pytest.raises(error, match=f"set_printoptions: {name} is"):
        kf.set_printoptions(**{"precision": 1, **options})
    with pytest.raises(error, match=f"printoptions: {name} is"), kf.printoptions(**options):
        pass
    assert body([0.5]) == "[0.50000000]"


def test_options_nest_and_are_restored():
    kf.set_printoptions(precision=3)
    kf.set_printoptions(threshold=sys.maxsize, linewidth=sys.maxsize)
    with pytest.raises(KeyError), kf.printoptions(sci_mode=True):
        assert body([0.5]) == "[5.000e-01]"
        assert body([0.5], precision=1) == "[5.0e-01]"
        raise KeyError
    assert body([0.5]) == "[0.500]"


def test_threads_and_tasks_keep_their_own_options():
    expected = {digits: f"[{0.5:.{digits}f}]" for digits in (1, 2, 3)}
    barrier = threading.Barrier(3)
    seen = {}

    def in_thread(digits):
        with kf.printoptions(precision=digits):
            barrier.wait()
            seen[digits] = body([0.5])
            barrier.wait()

    threads = [threading.Thread(target=in_thread, args=(digits,)) for digits in expected]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seen == expected

    async def in_task(digits):
        with kf.printoptions(precision=digits):
            await asyncio.sleep(0)
            return body([0.5])

    async def all_tasks():
        return await asyncio.gather(*map(in_task, expected))

    assert asyncio.run(all_tasks()) == list(expected.values())


def test_tensors_inside_pytorchs_transforms():
    torch = pytest.importorskip("torch")
    x, seen = torch.arange(6.0).reshape(2, 3), []

    def look(values):
        seen.append(kf.to_string(values * 1).partition("\n")[2])
        return values.sum()

    func = torch.func
    for transformed in (
        func.grad(look),
        func.vmap(func.grad(look)),
        func.hessian(look),
        func.functionalize(look),
    ):
        transformed(x)
    assert seen == [kf.to_string(x).partition("\n")[2]] * 4
