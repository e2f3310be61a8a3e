"""keyfold.distributed in 1, 2 and 3 real processes, against one process with all the rows."""

import datetime
import itertools
import os
import runpy
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import keyfold as kf
from ranks import World

torch = pytest.importorskip("torch")
dist = pytest.importorskip("torch.distributed")
dtensor = pytest.importorskip("torch.distributed.tensor")

ROOT = Path(__file__).parents[3]
REDUCTIONS = ["sum", "prod", "mean", "min", "max", "argmin", "argmax", "logsumexp"]


@pytest.fixture(scope="module", params=[1, 2, 3], ids="{} ranks".format)
def world(request, tmp_path_factory):
    with World(request.param, tmp_path_factory.mktemp("world")) as started:
        yield started


def on_every_rank(check):
    """Turn `check(rank, size, ...)` into a test that runs in each process of the `world`."""

    def test(world):
        world.run(_call, check.__name__)

    CHECKS[check.__name__] = check
    return test


CHECKS = {}


def _call(rank, size, name):
    torch.manual_seed(0)
    CHECKS[name](rank, size)


def assert_same_bits(result, expected, case=None):
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape), case

    def bits(tensor):
        tensor = tensor.detach().resolve_conj()
        tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
        if tensor.is_floating_point():
            tensor = tensor.masked_fill(tensor.isnan(), torch.nan)
        return torch.cat([tensor.reshape(-1)]).view(torch.uint8)

    assert torch.equal(bits(result), bits(expected)), case


def cuts_of(length, size):
    """Even shards, random ones, and an empty first, middle or last one."""
    inner = [sorted(torch.randint(length + 1, [size - 1]).tolist())]
    inner += [[length * rank // size for rank in range(1, size)]]
    inner += [each[: size - 1] for each in ([0, length // 3], [257, 257], [length, length])]
    return [
        [0, *each, length]
        for each in dict.fromkeys(tuple(min(c, length) for c in each) for each in inner)
    ]


def own_part(whole, rank, size):
    chunk = -(-len(whole) // size)
    return whole[rank * chunk : (rank + 1) * chunk]


def compare(rank, cuts, x, ids, count, reduce="sum", weights=None, replicate=False, **options):
    """Check this rank's part of the result, and of the gradients of the inputs that need one."""
    size, mine = len(cuts) - 1, slice(cuts[rank], cuts[rank + 1])
    case = (cuts, x.dtype, x.shape, reduce, options)
    inputs = [x] if weights is None else [x, weights]
    own = {**options, "where": options["where"][mine]} if "where" in options else options
    parts = [each[mine].detach().requires_grad_(each.requires_grad) for each in inputs]
    expected = kf.segment_reduce(x, ids, count, reduce, weights=weights, **options)
    result = kf.distributed.segment_reduce(
        parts[0],
        ids[mine],
        count,
        reduce,
        weights=parts[1] if parts[1:] else None,
        replicate=replicate,
        **own,
    )
    pick = (lambda whole: whole) if replicate else (lambda whole: own_part(whole, rank, size))
    assert result.placements == (dtensor.Replicate() if replicate else dtensor.Shard(0),)
    assert (result.shape, result.requires_grad) == (expected.shape, expected.requires_grad)
    assert_same_bits(result.to_local(), pick(expected), case)
    if expected.requires_grad:
        grad = torch.randn_like(expected)
        wanted = torch.autograd.grad(
            expected, [each for each in inputs if each.requires_grad], grad
        )
        got = torch.autograd.grad(
            result.to_local(), [each for each in parts if each.requires_grad], pick(grad)
        )
        for part, whole in zip(got, wanted, strict=True):
            assert_same_bits(part, whole[mine], case)


def skewed_ids(length, count):
    return (torch.rand(length) ** 4 * count).long() * 5 % count


def values_for(reduce, shape, dtype=torch.float32):
    x = torch.randn(shape, dtype=torch.complex128 if dtype.is_complex else torch.float64)
    if not (dtype.is_floating_point or dtype.is_complex):
        return (x * 40).long().to(dtype) if dtype != torch.bool else x > 1
    if reduce.endswith(("min", "max")):
        x = x.round()
    return (1 + x / 64 if reduce == "prod" else x).to(dtype).requires_grad_()


@on_every_rank
def test_every_reduction_and_its_gradient_for_any_shards(rank, size):
    ids = skewed_ids(3000, 37)
    for reduce, cuts in itertools.product(REDUCTIONS, cuts_of(len(ids), size)):
        compare(rank, cuts, values_for(reduce, (len(ids), 3)), ids, 40, reduce)


@on_every_rank
def test_every_type(rank, size):
    ids, cuts = skewed_ids(1500, 7), cuts_of(1500, size)[0]
    reals = [torch.float16, torch.bfloat16, torch.float64, torch.bool, torch.int8, torch.uint64]
    for reduce, dtype in itertools.product(REDUCTIONS, [*reals, torch.complex64]):
        if reduce in ("sum", "prod", "mean") or not dtype.is_complex:
            compare(
                rank, cuts, values_for(reduce, (1500, 2), dtype), ids, 8, reduce, replicate=True
            )
    for reduce, (dtype, result) in itertools.product(
        ["sum", "prod", "mean", "max", "logsumexp"],
        [(torch.bfloat16, "float64"), (torch.float64, "float16"), (torch.int64, "float32")],
    ):
        compare(
            rank, cuts, values_for(reduce, (1500,), dtype), ids, 8, reduce, dtype=result, fill=3
        )
    compare(rank, cuts, values_for("sum", (1500,), torch.int8), ids.byte(), 8, dtype="int64")
    just_past_a_tie = torch.full([1], 1 + 2**-11 + 2**-40, dtype=torch.float64)
    compare(rank, [0] * size + [1], just_past_a_tie, ids[:1], 8, dtype="float16")


@on_every_rank
def test_gaps_and_the_reductions_for_tables(rank, size):
    ids, cuts = skewed_ids(1500, 7), cuts_of(1500, size)[0]
    where = torch.rand(1500, 2, 1) < 0.8
    where[ids == 5, 0] = where[: cuts[1] // 2, 1] = False
    weights = values_for("sum", (1500, 1, 3))
    for reduce in [*REDUCTIONS, "count", "first", "last", "any", "all", "average"]:
        x = values_for(reduce, (1500, 2, 3)).detach()
        x = x.masked_fill(torch.rand(x.shape) < 0.2, torch.nan).requires_grad_()
        compare(rank, cuts, x, ids, 8, reduce, skipna=True, where=where)
        compare(
            rank, cuts, values_for(reduce, (1500, 2, 3), torch.int8), ids, 8, reduce, where=where
        )
        if reduce in ("sum", "mean", "average"):
            compare(rank, cuts, x, ids, 8, reduce, weights, skipna=True, fill=2)
            compare(rank, cuts, values_for(reduce, (1500, 2, 3)), ids, 8, reduce, weights)
        if reduce not in REDUCTIONS:
            compare(rank, cuts, values_for(reduce, (1500,), torch.bfloat16), ids, 8, reduce)
    x, rows = values_for("sum", (23, 2)), skewed_ids(1500, 23)
    for reduce in ("mean", "last"):
        _, expected, _, result, _ = with_rows(
            rank, size, x, ids, rows, reduce, where=torch.tensor([True, False])
        )
        assert_same_bits(result, own_part(expected, rank, size), reduce)


@on_every_rank
def test_weights(rank, size):
    ids, cuts = skewed_ids(1500, 11), cuts_of(1500, size)[0]
    dtypes = [torch.float32, torch.bfloat16, torch.complex64, torch.int32]
    for reduce, dtype, heads in itertools.product(
        ["sum", "mean"], dtypes, [(), (2,), (2, 35), (1, 35)]
    ):
        x, weights = (values_for(reduce, (1500, *shape), dtype) for shape in [(2, 35), heads])
        compare(rank, cuts, x, ids, None, reduce, weights)
    compare(rank, cuts, torch.randn(1500, 4), ids, None, "sum", values_for("sum", (1500,)))


def with_rows(rank, size, x, ids, rows, reduce, weights=None, **options):
    """Return the inputs and this rank's part of the result, apart and in one process."""
    x_cuts, cuts = cuts_of(len(x), size)[0], cuts_of(len(ids), size)[0]
    spans = [slice(*each[rank : rank + 2]) for each in (x_cuts, cuts)]
    wholes = [x] if weights is None else [x, weights]
    parts = [v[span].detach().requires_grad_(v.requires_grad) for v, span in zip(wholes, spans)]  # noqa: B905
    expected = kf.segment_reduce(x, ids, 9, reduce, rows=rows, weights=weights, **options)
    result = kf.distributed.segment_reduce(
        *(parts[0], ids[spans[1]], 9, reduce),
        rows=rows[spans[1]],
        weights=None if weights is None else parts[1],
        **options,
    )
    return wholes, expected, parts, result.to_local(), spans


@on_every_rank
def test_rows_name_rows_on_any_rank(rank, size):
    cases = [(reduce, torch.float32, False) for reduce in REDUCTIONS]
    cases += itertools.product(["sum", "mean"], [torch.bfloat16, torch.complex64], [False, True])
    for (reduce, dtype, is_weighted), invalid in itertools.product(cases, ["raise", "drop"]):
        ids, rows = skewed_ids(3000, 9), skewed_ids(3000, 23)
        if invalid == "drop":
            ids[::7], rows[::5], rows[1::11] = -1, 23, -4
        x = values_for(reduce, (23, 2, 3), dtype)
        weights = values_for("sum", (3000, 2), dtype) if is_weighted else None
        wholes, expected, parts, result, spans = with_rows(
            rank, size, x, ids, rows, reduce, weights, invalid=invalid
        )
        case = (reduce, dtype, is_weighted, invalid)
        assert_same_bits(result, own_part(expected, rank, size), case)
        if expected.requires_grad:
            grad = torch.randn_like(expected)
            wanted = torch.autograd.grad(expected, wholes, grad)
            got = torch.autograd.grad(result, parts, own_part(grad, rank, size))
            for part, whole, span in zip(got, wanted, spans, strict=False):
                assert_same_bits(part, whole[span], case)


@on_every_rank
def test_a_bad_row_or_weight_on_one_rank_raises_on_all(rank, size):
    ids, is_last = torch.tensor([0]), rank == size - 1
    with pytest.raises(IndexError, match=rf"rank {size - 1}, rows\[0\] is 99.*drop"):
        kf.distributed.segment_reduce(torch.ones(2), ids, rows=ids + 99 * is_last)
    with pytest.raises(ValueError, match=f"rank {size - 1}, weights holds 100000"):
        kf.distributed.segment_reduce(torch.ones(1).short(), ids, weights=ids + 10**5 * is_last)
    with pytest.raises(TypeError, match="replicate is of type str"):
        kf.distributed.segment_reduce(torch.ones(1), ids, replicate="no")


def three_derivatives(result, inputs, scales):
    """Each differentiates the squares of the one before."""
    outputs, found = [result * scales], []
    for _ in range(3):
        loss = sum((each * each).sum() for each in outputs)
        outputs = torch.autograd.grad(loss, inputs, create_graph=True)
        found.append(outputs)
    return found


@on_every_rank
def test_higher_derivatives(rank, size):
    ids, rows, scales = skewed_ids(40, 9), skewed_ids(40, 13), torch.rand(9, 2).double() + 1
    ids[3] = -1
    cases = [(each, False) for each in REDUCTIONS if "arg" not in each]
    for (reduce, is_weighted), replicate in itertools.product(
        [*cases, ("sum", True), ("mean", True), ("average", True)], [False, True]
    ):
        x = values_for(reduce, (13, 2), torch.float64)
        # Weights that nearly cancel would leave an average's third derivative to rounding.
        spread = "prod" if reduce == "average" else "sum"
        weights = values_for(spread, (40,), torch.float64) if is_weighted else None
        own_scales = scales if replicate else own_part(scales, rank, size)
        for source in (rows, None):
            whole = x if source is not None else x[rows].detach().requires_grad_()
            cuts = [cuts_of(len(whole), size)[0], cuts_of(40, size)[0]]
            spans = [slice(*each[rank : rank + 2]) for each in cuts]
            spans[0] = spans[source is None]
            wholes = [whole] if weights is None else [whole, weights]
            parts = [v[span].detach().requires_grad_() for v, span in zip(wholes, spans)]  # noqa: B905
            expected = kf.segment_reduce(
                whole, ids, 9, reduce, rows=source, weights=weights, invalid="drop"
            )
            result = kf.distributed.segment_reduce(
                *(parts[0], ids[spans[1]], 9, reduce),
                rows=None if source is None else source[spans[1]],
                weights=parts[1] if is_weighted else None,
                invalid="drop",
                replicate=replicate,
            ).to_local()
            got = three_derivatives(result, parts, own_scales)
            for own, wanted in zip(got, three_derivatives(expected, wholes, scales), strict=True):
                for part, each, span in zip(own, wanted, spans, strict=False):
                    torch.testing.assert_close(
                        part, each[span], msg=f"{reduce} {replicate} {{}}".format
                    )


@on_every_rank
def test_ranks_may_differentiate_different_gradients(rank, size):
    x, weights = (torch.full([1], 2.0 + rank, requires_grad=True) for _ in range(2))
    total = kf.distributed.segment_reduce(x, torch.tensor([0]), weights=weights, replicate=True)
    first = torch.autograd.grad(total.to_local().sum(), [x, weights], create_graph=True)
    assert torch.autograd.grad(first[rank % 2], [weights, x][rank % 2])[0].tolist() == [1]


@on_every_rank
def test_cuts_around_the_blocks_of_a_hot_key(rank, size):
    x = ((torch.arange(200000) * 7919 % 2003 - 900).double() / 7).float()
    zeros = torch.zeros(200000, dtype=torch.int64)
    for inner in [(1, 2), (255, 256), (256, 511), (100, 200), (65535, 65537), (65536, 199999)]:
        mine = slice(*[0, *inner[: size - 1], 200000][rank : rank + 2])
        total = kf.distributed.segment_reduce(x[mine], zeros[mine], replicate=True)
        assert total.to_local().view(torch.int32).tolist() == [0x4A3023EC]


@on_every_rank
def test_special_values(rank, size):
    special = torch.tensor([0.0, -0.0, torch.inf, -torch.inf, torch.nan, 1e-45, -1e-45, 2])
    x, ids = special[torch.randint(8, (400, 2))].requires_grad_(), torch.randint(150, [400])
    for reduce in REDUCTIONS:
        compare(rank, cuts_of(400, size)[0], x, ids, 150, reduce)
    compare(rank, cuts_of(400, size)[0], torch.view_as_complex(x.detach()), ids, 150, "prod")


@on_every_rank
def test_shapes_and_dropped_ids(rank, size):
    for reduce in REDUCTIONS:
        for shape, ids, count in [
            ((30, 4, 2), torch.randint(-2, 9, (30, 4)), 6),
            ((30,), torch.randint(-2, 9, (30,), dtype=torch.int8), None),
            ((30, 2), torch.randint(-1, 3, (30,)) * 1000, None),
            ((30, 0), torch.randint(9, (30,)), 1),
            ((30, 2), torch.full((30,), -1), None),
            ((0, 2), torch.zeros(0, dtype=torch.int64), 2),
        ]:
            x = values_for(reduce, shape[::-1]).permute(*reversed(range(len(shape))))
            compare(rank, cuts_of(len(ids), size)[0], x, ids, count, reduce, invalid="drop")


@on_every_rank
def test_a_plan_stands_for_this_ranks_ids(rank, size):
    x, ids = torch.randn(900, 2), torch.randint(-1, 3, [900])
    plan = kf.Plan(own_part(ids, rank, size), 4, invalid="drop")
    result = kf.distributed.segment_reduce(own_part(x, rank, size), plan, replicate=True)
    assert_same_bits(result.to_local(), kf.segment_reduce(x, ids, 4, invalid="drop"))
    rows = torch.randperm(900)
    plan = kf.Plan(own_part(ids, rank, size), 4, rows=own_part(rows, rank, size), invalid="drop")
    result = kf.distributed.segment_reduce(own_part(x, rank, size), plan, replicate=True)
    assert_same_bits(result.to_local(), kf.segment_reduce(x[rows], ids, 4, invalid="drop"))


@on_every_rank
def test_dtensors_in_and_out(rank, size):
    x, ids = values_for("sum", (1001, 2)), skewed_ids(1001, 4)
    expected = kf.segment_reduce(x, ids)
    (grad,) = torch.autograd.grad(expected.square().sum(), x)
    shard, replica = dtensor.Shard(0), dtensor.Replicate()
    for shape, placements in [
        ((size,), [shard]),
        ((1, size), [replica, shard]),
        ((1, size), [shard, replica]),
    ]:
        mesh = dist.device_mesh.init_device_mesh("cpu", shape)
        for replicate in (False, True):
            rows, keys = (
                dtensor.distribute_tensor(each.detach(), mesh, placements) for each in (x, ids)
            )
            result = kf.distributed.segment_reduce(rows.requires_grad_(), keys, replicate=replicate)
            assert result.device_mesh == mesh
            assert_same_bits(result.full_tensor(), expected)
            result.square().sum().backward()
            assert rows.grad.placements == rows.placements
            assert_same_bits(rows.grad.full_tensor(), grad)
            counts = kf.distributed.int_bincount(keys, 0, 5, replicate=replicate)
            assert torch.equal(counts.full_tensor(), ids.bincount(minlength=5))
    with pytest.raises(ValueError, match=r"must have Shard\(0\)"):
        kf.distributed.segment_reduce(rows.redistribute(placements=[replica] * 2), keys)


@on_every_rank
def test_a_rank_that_needs_no_gradient_still_serves_the_others(rank, size):
    x = torch.ones(2, requires_grad=True) if rank == size - 1 else torch.empty(0)
    result = kf.distributed.segment_reduce(x, torch.zeros(len(x), dtype=torch.int64), 3, "mean")
    result.to_local().sum().backward()
    assert rank < size - 1 or x.grad.tolist() == [0.5, 0.5]


@on_every_rank
def test_int_bincount(rank, size):
    x = torch.randint(-50, 90, (600, 2))
    for cuts, (low, high), dtype in itertools.product(
        cuts_of(600, size),
        [(-20, 30), (5, 5), (3, 4), (-9000, 70)],
        [torch.int32, torch.uint8, torch.uint64],
    ):
        whole = x.to(dtype)
        mine, expected = whole[cuts[rank] : cuts[rank + 1]], kf.int_bincount(whole, low, high)
        assert_same_bits(
            kf.distributed.int_bincount(mine, low, high).to_local(), own_part(expected, rank, size)
        )
    result = kf.distributed.int_bincount(own_part(x, rank, size), 0, 90, "int32", replicate=True)
    assert_same_bits(result.to_local(), x[x >= 0].bincount(minlength=90).int())


@on_every_rank
def test_what_is_wrong_on_one_rank_raises_on_all(rank, size):
    reduce, count = kf.distributed.segment_reduce, kf.distributed.int_bincount
    x, ids = torch.ones(3, 2), torch.tensor([0, 1, 1])
    good = {reduce: {"x": x, "ids": ids, "num_segments": 2}, count: {"x": ids, "low": 0, "high": 2}}
    for function, bad, error, text in [
        (reduce, {"ids": torch.tensor([0, 2, 5])}, IndexError, r"ids\[1\] is 2; .* \[0, 2\)"),
        (reduce, {"ids": -ids, "num_segments": None}, IndexError, r"ids\[1\] is -1"),
        (
            reduce,
            {"ids": ids[:2]},
            ValueError,
            r"x has the shape \(3, 2\) and ids the shape \(2,\)",
        ),
        (reduce, {"ids": x[:, 0]}, TypeError, "ids is torch.float32"),
        (reduce, {"ids": [0, 1, 1]}, TypeError, "ids is of type list"),
        (reduce, {"num_segments": 2.0}, TypeError, "num_segments is of type float"),
        (reduce, {"weights": x.t()}, ValueError, "weights has the shape"),
        (reduce, {"reduce": "median"}, ValueError, "reduce is"),
        (count, {"x": ids * 7, "invalid": "raise"}, IndexError, r"x\[1\] is 7"),
        (count, {"x": -ids, "high": 999, "invalid": "raise"}, IndexError, r"x\[1\] is -1"),
        (count, {"high": -1}, ValueError, "high is -1"),
        (count, {"x": x}, TypeError, "x is float32"),
    ]:
        with pytest.raises(
            error, match=f"^distributed.{function.__name__}: on rank {size - 1}, {text}"
        ):
            function(**good[function] | (bad if rank == size - 1 else {}))
    for function, other in [
        (reduce, {"num_segments": 3}),
        (reduce, {"x": x.double()}),
        (reduce, {"x": x[:, :1]}),
        (reduce, {"fill": 1}),
        (reduce, {"reduce": "max"}),
        (count, {"replicate": True}),
    ][: 9 if size > 1 else 0]:
        with pytest.raises(ValueError, match=r"same call, but rank 0 has .* and rank 1 has"):
            function(**good[function] | (other if rank == 1 else {}))
    with pytest.raises(MemoryError):
        reduce(x, ids * 2**60 if rank == 0 else ids)
    assert reduce(**good[reduce]).full_tensor().tolist() == [[size] * 2, [2 * size] * 2]


@pytest.mark.stress
@on_every_rank
def test_a_count_that_overflows_only_in_total_raises_on_all(rank, size):
    zeros = torch.zeros(1, dtype=torch.uint8).expand(2**31 // size + 1)
    with pytest.raises(ValueError, match="int32 cannot hold"):
        kf.distributed.int_bincount(zeros, 0, 3, "int32")


@on_every_rank
def test_to_string_shows_the_mesh_and_the_placements(rank, size):
    x, ids = torch.tensor([1.0, 2.0]), torch.tensor([0, 3])
    processes = ",".join(map(str, range(size)))
    for replicate, placement in [(False, "Shard(dim=0)"), (True, "Replicate()")]:
        assert kf.to_string(kf.distributed.segment_reduce(x, ids, replicate=replicate)) == (
            "Tensor(shape=[4], dtype=float32, place=Place(cpu), stop_gradient=True, "
            f"process_mesh={{shape: [{size}], process_ids: [{processes}], dim_names: [d0]}}, "
            f"placements=[{placement}], GlobalDenseTensor=\n"
            f"       [{size}., 0., 0., {2 * size}.])"
        )


@on_every_rank
def test_to_string_shows_the_whole_of_any_dtensor(rank, size):
    shard, replica = dtensor.Shard, dtensor.Replicate()
    line, plane = (
        dist.device_mesh.init_device_mesh("cpu", shape) for shape in [(size,), (1, size)]
    )
    tensors = [dtensor.DTensor.from_local(torch.arange(9.0) + rank, line, [dtensor.Partial()])]
    for shape in [(1, 2), (10, 8), (0, 3)]:
        whole = torch.randn(shape)
        for mesh, placements in [
            (line, [shard(0)]),
            (line, [shard(1)]),
            (plane, [shard(0), shard(1)]),
            (plane, [replica, shard(0)]),
        ]:
            tensors.append(dtensor.distribute_tensor(whole, mesh, placements))
    for tensor, threshold in itertools.product(tensors, [0, 1000]):
        with kf.printoptions(threshold=threshold):
            shown, plain = kf.to_string(tensor), kf.to_string(tensor.full_tensor())
        assert shown.partition("\n")[2] == plain.partition("\n")[2], tensor.placements


def written_to_sockets():
    with open("/proc/self/io") as counters:
        return next(int(line.split()[1]) for line in counters if line.startswith("wchar"))


def measure_traffic(rank, size, ids, cuts, count, dtype, reduce="sum"):
    """Return the bytes that this rank sent, received, got at most at once, and wrote in all."""
    mine = ids[cuts[rank] : cuts[rank + 1]]
    x = torch.ones(len(mine), 16, dtype=dtype, requires_grad=reduce != "sum")
    with mock.patch.object(dist, "all_to_all_single", wraps=dist.all_to_all_single) as spy:
        before = written_to_sockets()
        result = kf.distributed.segment_reduce(x, mine, count, reduce)
        written = written_to_sockets() - before
        if x.requires_grad:
            result.to_local().sum().backward()
    receives, sends = (np.array([call.args[at] for call in spy.call_args_list]) for at in (2, 3))
    others = np.arange(size) != rank
    return sends[:, others].sum(), receives[:, others].sum(), receives.sum(1).max(), written


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("name", "count"), [("uniform", 5000), ("zipf", 5000), ("hot", 1)])
def test_the_cost_model_gives_the_bytes_that_were_sent(world, name, count, dtype):
    traffic = runpy.run_path(str(ROOT / "bench/traffic_model.py"))["traffic"]
    torch.manual_seed(0)
    ids = torch.randint(count, [60000]) if name == "uniform" else skewed_ids(60000, count)
    cuts = cuts_of(len(ids), world.size)[0]
    counts = [
        np.bincount(ids[begin:end], minlength=count) for begin, end in itertools.pairwise(cuts)
    ]
    model = traffic(counts, world.size, 16 * dtype.itemsize, 16 * 4)
    sent, received, _, written = np.array(world.run(measure_traffic, ids, cuts, count, dtype)).T
    assert (sent.tolist(), received.tolist()) == (model.sent.tolist(), model.received.tolist())
    assert ((sent <= written) & (written < sent + 4096)).all()  # gloo frames each message.
    if name == "hot":
        assert sent.sum() < (60000 / 256 + 256 * world.size) * 16 * 4


def test_the_documented_traffic_is_the_models():
    model = runpy.run_path(str(ROOT / "bench/traffic_model.py"))
    page = (ROOT / "docs/distributed.md").read_text()
    for name, ranks in [("uniform", 2), ("uniform", 8), ("zipf", 8), ("zipf", 32), ("few", 32)]:
        assert model["table_row"](name, ranks) in page


@pytest.mark.parametrize("reduce", ["sum", "max", "prod"])
def test_no_rank_holds_more_than_a_shard_when_one_owns_every_key(world, reduce):
    shard = 2000
    ids, cuts = torch.arange(shard).repeat(world.size), range(0, shard * world.size + 1, shard)
    runs = world.run(measure_traffic, ids, cuts, shard * world.size, torch.float64, reduce)
    assert max(at_once for _, _, at_once, _ in runs) <= shard * 16 * 8


@on_every_rank
def test_rounds_keep_the_order(rank, size):
    ids = torch.randint(300, [3000])
    for reduce in REDUCTIONS:
        compare(
            rank,
            cuts_of(3000, size)[-1 if size == 1 else 1],
            values_for(reduce, (3000, 5)),
            ids,
            900,
            reduce,
        )


def lose_a_rank(rank, size, after_exchanges):
    exchange, calls = dist.all_to_all_single, itertools.count()

    def failing(*args, **kwargs):
        if rank == 1 and next(calls) == after_exchanges:
            os._exit(1)
        return exchange(*args, **kwargs)

    with (
        mock.patch.object(dist, "all_to_all_single", failing),
        pytest.raises(RuntimeError) as raised,
    ):
        kf.distributed.segment_reduce(torch.ones(900, 2), torch.arange(900) % 9)
    return str(raised.value)


@pytest.mark.parametrize("after_exchanges", [0, 3, 6])
def test_a_dead_rank_is_an_error_on_the_others(tmp_path, after_exchanges):
    # The group would wait longer than the test does, so only noticing the death passes.
    with World(3, tmp_path, timeout=3600) as world:
        first, dead, last = world.run(lose_a_rank, after_exchanges)
    assert dead is None and "another rank has died" in first and "another rank has died" in last


def leave_a_rank_idle(rank, size):
    group = dist.new_group(timeout=datetime.timedelta(seconds=2))
    mesh = dist.device_mesh.DeviceMesh.from_group(group, "cpu")
    if rank == 0:
        with pytest.raises(RuntimeError, match="has not made this call in time"):
            kf.distributed.int_bincount(torch.arange(3), 0, 3, mesh=mesh)
    dist.barrier()


def test_a_silent_rank_is_an_error_after_the_groups_timeout(tmp_path):
    with World(2, tmp_path) as world:
        world.run(leave_a_rank_idle)


def test_without_a_process_group_the_error_says_how_to_start():
    with pytest.raises(RuntimeError, match="torchrun"):
        kf.distributed.segment_reduce(torch.ones(1), torch.zeros(1, dtype=torch.int64))
