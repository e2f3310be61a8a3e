"""PyTorch's operators after keyfold.torch.enable(), against the same calls without it."""

import contextlib
import itertools
import threading
from unittest import mock

import pytest

import keyfold as kf
from keyfold import _core

torch = pytest.importorskip("torch")
F = torch.nn.functional

REALS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
NUMBERS = [*REALS, *INTEGERS, torch.complex64, torch.complex128]


@contextlib.contextmanager
def enabled():
    """Yield a record of the kernels' calls to the extension, and of their calls to PyTorch's."""
    record = mock.Mock()
    record.core = mock.Mock(wraps=_core)
    get_kernel = torch.library.get_kernel

    def spied_kernel(name, device):
        original = get_kernel(name, device)

        def call_boxed(*args, **kwargs):
            record.pytorch(name)
            return original.call_boxed(*args, **kwargs)

        return mock.Mock(call_boxed=call_boxed)

    with mock.patch.object(torch.library, "get_kernel", spied_kernel):
        kf.torch.enable()
    try:
        with (
            mock.patch.object(kf.torch._override.kernels, "_core", record.core),
            mock.patch.object(kf.torch._override.shortcuts, "_core", record.core),
        ):
            yield record
    finally:
        kf.torch.disable()


def whole(*shape, dtype=torch.float32, low=0, high=3):
    """Small whole numbers, whose sums are exact in any order."""
    values = torch.randint(low, high, shape).to(dtype)
    return values * (1 + 1j) if dtype.is_complex else values


def ids(size, *shape, dtype=torch.int64):
    return torch.randint(size, shape, dtype=dtype)


def seeded(function):
    torch.manual_seed(0)
    return function()


def assert_as_pytorch(function, on_keyfold=True):
    expected = seeded(function)
    with enabled() as record:
        result = seeded(function)
    torch.testing.assert_close(result, expected, equal_nan=True, check_stride=True)
    assert record.pytorch.called != on_keyfold, record.pytorch.call_args_list
    assert record.core.method_calls or not on_keyfold
    return record


def all_forms(name, data, *args, **kwargs):
    before = data.clone()
    functional = getattr(torch, name)(data, *args, **kwargs)
    outs = data.new_empty(0), data.new_empty((*data.shape, 2))[..., 1]
    for out in outs:
        assert getattr(torch, name)(data, *args, **kwargs, out=out) is out
    assert torch.equal(data, before)
    assert getattr(data, f"{name}_")(*args, **kwargs) is data
    getattr(torch, name)(before, *args, **kwargs, out=before)
    return functional, *outs, data, before


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_index_add(dtype, dim):
    def run():
        shape = [4, 4, 4]
        shape[dim] = 9
        data, source = whole(4, 4, 4, dtype=dtype), whole(*shape, dtype=dtype)
        index = ids(4, 9, dtype=torch.int32 if dim else torch.int64)
        transposed = data.clone().permute(2, 0, 1)
        return (
            all_forms("index_add", data, dim, index, source),
            all_forms("index_add", transposed, dim, index, source, alpha=2),
        )

    assert_as_pytorch(run)


def scatter_indices(dim):
    column = ids(4, 7).view([7 if axis == dim else 1 for axis in range(3)])
    longer = [7 if axis == dim else 5 for axis in range(3)]
    smaller = [6 if axis == dim else 3 for axis in range(3)]
    return [
        column.expand(longer),
        column,
        column[:1, :1, :1].expand(longer),
        ids(4, *longer),
        ids(4, *smaller),
        ids(4, *longer)[..., :1].expand(longer),
    ]


@pytest.mark.parametrize("dtype", NUMBERS)
def test_scatter_add(dtype):
    def run():
        return [
            all_forms(
                "scatter_add", whole(5, 5, 5, dtype=dtype), dim, index, whole(7, 8, 7, dtype=dtype)
            )
            for dim in range(3)
            for index in scatter_indices(dim)
        ]

    assert_as_pytorch(run)


@pytest.mark.parametrize("reduce", ["sum", "prod", "mean", "amin", "amax"])
@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int8, torch.int64])
def test_scatter_reduce(reduce, include_self, dtype):
    def run():
        results = []
        for dim in range(3):
            for index in scatter_indices(dim):
                data, src = whole(5, 5, 5, dtype=dtype, low=-2), whole(7, 8, 7, dtype=dtype, low=-2)
                results.append(
                    all_forms(
                        "scatter_reduce", data, dim, index, src, reduce, include_self=include_self
                    )
                )
        return results

    assert_as_pytorch(run)


@pytest.mark.parametrize("reduce", ["sum", "prod", "mean", "amin", "amax"])
@pytest.mark.parametrize("include_self", [True, False])
def test_scatter_reduce_with_nan_and_infinity(reduce, include_self):
    data = torch.tensor([torch.nan, 1, torch.inf, -5, torch.nan])
    src = torch.tensor([2, torch.nan, 3, -torch.inf, -torch.inf])
    index = torch.tensor([0, 1, 2, 3, 3])
    assert_as_pytorch(lambda: data.scatter_reduce(0, index, src, reduce, include_self=include_self))


INDEXINGS = {
    "rows": lambda: (ids(4, 9),),
    "negative": lambda: (ids(8, 9) - 4,),
    "int32 matrix": lambda: (ids(4, 3, 3, dtype=torch.int32),),
    "tuples": lambda: (ids(4, 9), ids(5, 9), ids(6, 9), ids(3, 9)),
    "broadcast": lambda: (ids(4, 7, 1), ids(5, 2)),
    "middle": lambda: (slice(None), ids(5, 7, 1), ids(6, 2)),
    "last": lambda: (..., ids(3, 8)),
    "apart": lambda: (slice(None), ids(5, 7), slice(None), ids(3, 7)),
    "mask": lambda: (ids(2, 4, 5).bool(),),
    "mask and index": lambda: (
        slice(None),
        torch.tensor([True, False, True, True, False]),
        ids(6, 3),
    ),
    "none": lambda: (ids(4, 0),),
}


@pytest.mark.parametrize("name", INDEXINGS)
def test_backward_of_indexing(name):
    def run():
        x = whole(4, 5, 6, 3).requires_grad_()
        picked = x[INDEXINGS[name]()]
        return torch.autograd.grad(picked, x, whole(*picked.shape))

    assert_as_pytorch(run)


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("shape", [(), (3,), (9, 1), (9, 3)])
def test_index_put_broadcasts_its_values(dtype, shape):
    def run():
        data, index, values = whole(3, 4, dtype=dtype).t(), ids(4, 9), whole(*shape, dtype=dtype)
        return data.index_put((index,), values, True), data.index_put_((index,), values, True)

    assert_as_pytorch(run)


@pytest.mark.parametrize("weights", [None, *REALS, torch.int32])
@pytest.mark.parametrize("dtype", INTEGERS)
def test_bincount(dtype, weights):
    def run():
        x = ids(9, 60, dtype=dtype)[::2]
        each = weights and whole(30, dtype=weights)
        return torch.bincount(x, each), x.bincount(each, minlength=20)

    assert_as_pytorch(run)


@pytest.mark.parametrize("dtype", [*NUMBERS, torch.bool])
def test_cumsum(dtype):
    def run():
        x = whole(5, 6, 7, dtype=dtype).transpose(0, 2)
        wide = torch.complex128 if dtype.is_complex else torch.float64
        results = [x.cumsum(dim) for dim in (0, 1, -1)]
        results += [
            x[:0].cumsum(0),
            x.cumsum(1, dtype=wide),
            torch.cumsum(x, 2, out=x.to(wide) * 0),
        ]
        return results if dtype == torch.bool else [*results, x.cumsum_(1)]

    assert_as_pytorch(run)


def test_cumsum_converts_each_element_first():
    assert_as_pytorch(lambda: torch.tensor([0.75, 1.5, -2.5]).cumsum(0, dtype=torch.int32))


@pytest.mark.parametrize("padding", [None, 0, -1])
@pytest.mark.parametrize("by_frequency", [False, True])
@pytest.mark.parametrize("shape", [(), (0,), (20,), (4, 5)])
def test_embedding_backward(padding, by_frequency, shape):
    def run():
        table = whole(6, 3).requires_grad_()
        rows = F.embedding(ids(6, *shape), table, padding, scale_grad_by_freq=by_frequency)
        return torch.autograd.grad(rows, table, whole(*rows.shape))

    assert_as_pytorch(run)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, index: x.index_select(0, index),
        lambda x, index: x.gather(0, index[:, None].expand(-1, 2)),
        lambda x, index: x.clone().index_add_(0, index[:4], x * x, alpha=0.5),
        lambda x, index: x.cumsum(0),
        lambda x, index: x.scatter_reduce(0, index[:4, None].expand(4, 2), x * x, "mean"),
        lambda x, index: x.scatter_reduce(0, index[:4, None].expand(4, 2), x + 9, "amax"),
    ],
)
def test_first_and_second_gradients(function):
    x = seeded(lambda: torch.rand(4, 2, dtype=torch.float64, requires_grad=True))
    index = torch.tensor([3, 1, 3, 0, 3])
    with enabled() as record:
        assert torch.autograd.gradcheck(function, (x, index), check_forward_ad=True)
        assert torch.autograd.gradgradcheck(function, (x, index))
    assert record.core.method_calls and not record.pytorch.called


def take_sum(x, zeros):
    table = torch.zeros(2, 2, requires_grad=True)
    return torch.autograd.grad(table.take(zeros), table, x)[0][0, 0]


def embedding_sum(x, zeros):
    table = torch.zeros(1, 1, requires_grad=True)
    return torch.autograd.grad(F.embedding(zeros, table), table, x[:, None])[0]


@pytest.mark.parametrize(
    "total",
    [
        lambda x, zeros: torch.zeros(1).index_add_(0, zeros, x),
        lambda x, zeros: torch.zeros(1).scatter_add(0, zeros, x),
        lambda x, zeros: torch.ones(1).scatter_reduce(0, zeros, x, "sum", include_self=False),
        lambda x, zeros: torch.zeros(1).index_put_((zeros,), x, accumulate=True),
        lambda x, zeros: torch.bincount(zeros, x),
        lambda x, zeros: x.cumsum(0)[-1],
        embedding_sum,
        lambda x, zeros: torch.zeros(1).put(zeros, x, accumulate=True),
        take_sum,
    ],
)
@pytest.mark.parametrize("threads", [1, 3])
def test_sums_follow_the_promised_order(total, threads):
    x = ((torch.arange(200000) * 7919 % 2003 - 900).double() / 7).float()
    kf.set_num_threads(threads)
    with enabled():
        result = total(x, torch.zeros(len(x), dtype=torch.int64))
    assert result.view(torch.int32).item() == 0x4A3023EC


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("turned", [False, True])
def test_put(dtype, turned):
    def put():
        data = whole(4, 5, dtype=dtype)
        data = data.t() if turned else data
        return data.put_(ids(40, 3, 10) - 20, whole(5, 6, dtype=dtype), accumulate=True)

    assert assert_as_pytorch(put).core.scatter_nd.called


def test_an_expanded_column_takes_the_row_path():
    index = torch.tensor([2, 0, 2]).int()[:, None].expand(3, 8)
    record = assert_as_pytorch(lambda: torch.zeros(4, 8).scatter_add_(0, index, whole(3, 8)))
    assert record.core.scatter_elements.call_args.args[1].stride() == (1, 0)


@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize("name", ["index_add", "index_add_", "scatter_add", "scatter_add_"])
def test_a_small_sum_takes_the_shortcut_to_the_same_bits(name, dim):
    def call(dtype):
        data, values = torch.randn(3, 3, 3), torch.randn(2000, 3, 3).movedim(0, dim)
        index = ids(3, 4000).to(dtype)[::2]
        if name.startswith("scatter"):
            index = index.view(-1, 1, 1).movedim(0, dim).expand_as(values)
        return getattr(data, name)(dim, index, values)

    with enabled() as record:
        short = seeded(lambda: call(torch.int64))
        assert not record.core.scatter_elements.called
        assert torch.equal(short, seeded(lambda: call(torch.int32)))
        assert record.core.scatter_elements.called


def two_of(*values, dtype=torch.int64):
    return torch.tensor(values, dtype=dtype)


def onto_itself(name):
    x = torch.ones(2)
    return getattr(x, name)(0, two_of(1, 1), x)


ONES = torch.ones(2)
ERRORS = [
    *(
        lambda name=name, index=index, source=source: getattr(torch.zeros(3), name)(
            0, index, source
        )
        for name, (index, source) in itertools.product(
            ["index_add", "scatter_add_"],
            [
                (two_of(0, 3), ONES),
                (two_of(0, -1), ONES),
                (two_of(0, 1, dtype=torch.int16), ONES),
                (two_of(0, 1, dtype=torch.float32), ONES),
                (two_of(0, 1), ONES.double()),
                (two_of(0, 1, 1), ONES),
                (two_of(0, 1)[None], ONES),
            ],
        )
    ),
    lambda: onto_itself("index_add_"),
    lambda: onto_itself("scatter_add_"),
    lambda: torch.zeros(3).index_add(1, two_of(0, 1), ONES),
    lambda: torch.zeros(1).expand(3).index_add_(0, two_of(0, 1), ONES),
    lambda: two_of(0, 0).byte().index_add(0, two_of(0, 1), ONES.byte(), alpha=1000),
    lambda: torch.index_add(ONES, 0, two_of(0, 1), ONES, out=ONES.double()),
    lambda: ONES.scatter_reduce(0, two_of(0, 1), ONES, "median"),
    lambda: ONES.scatter_reduce(0, two_of(0, 2), ONES, "amax", include_self=False),
    lambda: ONES.index_put((two_of(0, 2),), ONES, True),
    lambda: ONES.index_put((two_of(0, -3),), ONES, True),
    lambda: ONES.index_put((two_of(0, 1, 1),), ONES, True),
    lambda: ONES.index_put((two_of(0, 1),), ONES.double(), True),
    lambda: ONES.index_put((two_of(0, 1), two_of(0, 1)), ONES, True),
    lambda: ONES.index_put((torch.ones(3, dtype=torch.bool),), ONES, True),
    lambda: torch.eye(2).index_put((two_of(0, 1), two_of(0, 1, 1)), ONES, True),
    lambda: ONES.put(two_of(0, 2), ONES, True),
    lambda: ONES.put(two_of(0, -3), ONES, True),
    lambda: ONES.put(two_of(0, 1, 1), ONES, True),
    lambda: ONES.put(two_of(0, 1).int(), ONES, True),
    lambda: ONES.put(two_of(0, 1), ONES.double(), True),
    lambda: torch.bincount(two_of(1, -1)),
    lambda: torch.bincount(two_of(1, 1)[None]),
    lambda: torch.bincount(ONES),
    lambda: torch.bincount(two_of(1, 1), minlength=-1),
    lambda: torch.bincount(two_of(1, 1, 1), ONES),
    lambda: ONES.cumsum(1),
    lambda: ONES.clone().cumsum_(0, dtype=torch.float64),
    lambda: torch.ones(1).expand(3).cumsum_(0),
    lambda: ONES.clone().requires_grad_().index_add_(0, two_of(0, 1), ONES),
]


@pytest.mark.parametrize("reduce", ["sum", "mean", "amax"])
@pytest.mark.parametrize("include_self", [False, True])
def test_a_refused_call_has_written_nothing(reduce, include_self):
    memory, index, src = torch.arange(2.0), torch.zeros(2, 2).long(), torch.full((2, 2), 5.0)
    repeated = memory.expand(2, 2)
    calls = [
        lambda: repeated.scatter_reduce_(0, index, src, reduce, include_self=include_self),
        lambda: torch.scatter_reduce(
            src, 0, index, src, reduce, include_self=include_self, out=repeated
        ),
    ]
    for call in calls:
        with enabled(), pytest.raises(RuntimeError):
            call()
        assert memory.tolist() == [0, 1]


@pytest.mark.parametrize("call", ERRORS)
def test_errors_are_pytorchs(call):
    with pytest.raises((RuntimeError, IndexError, TypeError, ValueError)) as expected:
        call()
    with enabled(), pytest.raises(expected.type) as raised:
        call()
    assert str(raised.value) == str(expected.value)
    assert raised.value.__context__ is None


@pytest.mark.parametrize(
    "call",
    [
        lambda: torch.zeros(2, dtype=torch.bool).index_add(0, two_of(1, 1), ONES.bool()),
        lambda: torch.zeros(3).index_put((two_of(2, 0),), ONES),
        lambda: torch.tensor(2.0).cumsum(0),
        lambda: torch.bincount(two_of(), minlength=2),
        lambda: torch.ones([1] * 40).cumsum(3),
        lambda: ONES.scatter_add(0, two_of(), ONES),
    ],
)
def test_what_keyfold_does_not_serve_goes_to_pytorch(call):
    assert_as_pytorch(call, on_keyfold=False)


def test_views_and_modes():
    def run():
        flat = whole(12)
        flat[:4].index_add_(0, ids(4, 8), flat[4:])
        conjugated = whole(4, dtype=torch.complex64).conj()
        conjugated.index_add_(0, ids(4, 8), whole(8, dtype=torch.complex64).conj())
        with torch.inference_mode():
            inferred = whole(4).index_add_(0, ids(4, 8), whole(8))
        with torch.no_grad():
            parameter = torch.nn.Parameter(whole(4)).index_add_(0, ids(4, 8), whole(8))
        with torch.autocast("cpu"):
            cast = whole(4, dtype=torch.bfloat16).cumsum(0)
        mapped = torch.vmap(lambda row: row.cumsum(0))(whole(3, 4))
        return flat, conjugated, inferred, parameter, cast, mapped

    assert_as_pytorch(run)


def test_operands_and_results_can_still_be_resized():
    with enabled():
        x, index = whole(4), ids(4, 4)
        for tensor in [x.index_add(0, index, x), x.cumsum(0), index.bincount(), x, index]:
            assert tensor.resize_(1000).shape == (1000,)


def test_autograd_notices_a_change_in_place():
    with enabled():
        y = whole(4).requires_grad_().exp()
        y.index_add_(0, ids(4, 2), ONES)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


def test_the_switch_covers_all_threads_and_comes_off():
    x = torch.full((5000,), 0.5, dtype=torch.float16)
    stalls = []

    def check():
        total = x.new_zeros(1).index_put_((torch.zeros(5000, dtype=torch.int64),), x, True)
        stalls.append(total.item() != 2500)

    table = torch._C._dispatch_dump_table("aten::_index_put_impl_")
    untouched = torch._C._dispatch_dump_table("aten::index_select")
    for switch in [kf.torch.disable, kf.torch.enable, kf.torch.enable, kf.torch.disable] * 2:
        switch()
        assert kf.torch.is_enabled() is (switch is kf.torch.enable)
        assert torch._C._dispatch_dump_table("aten::index_select") == untouched
        thread = threading.Thread(target=check)
        thread.start()
        thread.join()
    assert stalls == [True, False, False, True] * 2
    assert torch._C._dispatch_dump_table("aten::_index_put_impl_") == table
