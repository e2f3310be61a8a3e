"""What a traced call takes and refuses, Plans as pytrees, devices, and the handlers' library."""

import pickle
import re

import numpy as np
import pytest

import keyfold as kf
import processes
from reference import assert_same

jax = pytest.importorskip("jax")

from keyfold.jax import _library  # noqa: E402
from keyfold.jax._adapter import ADAPTER  # noqa: E402

jnp = jax.numpy
X = np.array([[1, 2], [4, 8], [16, 32], [64, 128]], np.float32)
IDS, ROWS = np.array([2, 0, 2, 1]), np.array([3, 3, 0, 1])
SUMS = [[4, 8], [64, 128], [17, 34]]


def test_a_call_is_native_and_a_scatter_works_in_place():
    scatter = jax.jit(lambda data: kf.scatter_nd(data, IDS[:, None], X, "add"), donate_argnums=0)
    data = jnp.zeros((3, 2))
    assert re.findall(r"custom_call @(\w+)", scatter.lower(data).as_text()) == ["keyfold"]
    address = data.unsafe_buffer_pointer()
    result = scatter(data)
    assert (result.tolist(), result.unsafe_buffer_pointer()) == (SUMS, address)
    kept = jnp.zeros((3, 2))
    assert jax.jit(kf.scatter_nd, static_argnums=3)(kept, IDS[:, None], X, "add").tolist() == SUMS
    assert not kept.any()
    with pytest.raises(TypeError, match=r"cumsum: x cannot be read.* donated"):
        kf.cumsum(data)


def test_any_argument_may_be_the_only_traced_one():
    assert jax.jit(lambda x: kf.segment_reduce(x, IDS))(X).tolist() == SUMS
    assert jax.jit(lambda x: kf.segment_reduce([*x], IDS.tolist()))(X).tolist() == SUMS
    assert jax.jit(lambda ids: kf.segment_reduce(X, ids, np.int8(3)))(IDS).tolist() == SUMS
    assert jax.jit(lambda w: kf.bincount(IDS, w))(X[:, 0]).tolist() == [4, 64, 17]
    small = np.zeros(2, np.int8)
    assert jax.jit(lambda at: kf.scatter_nd(small, at, [5]))(np.array([[1]])).tolist() == [0, 5]


def test_a_call_without_tracers_stays_an_eager_one():
    x = jnp.asarray(X)

    @jax.jit
    def constants():
        assert isinstance(kf.segment_reduce(X, IDS), np.ndarray)
        assert kf.segment_reduce(x, IDS).tolist() == SUMS
        with pytest.raises(IndexError):
            kf.segment_reduce(x, IDS, 2)

    constants()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (kf.segment_reduce, TypeError, "segment_reduce: the size .* pass num_segments"),
        (kf.segment_var, TypeError, "segment_var: the size .* pass num_segments"),
        (lambda x, ids: kf.bincount(ids), TypeError, "bincount: the size .* pass minlength"),
        (lambda x, ids: kf.Plan(ids), TypeError, "Plan: the size .* pass num_segments"),
        (lambda x, ids: kf.Plan(x, 3), TypeError, "Plan: ids is float32"),
        (lambda x, ids: kf.Plan.from_offsets(ids), TypeError, "make the Plan outside"),
        (lambda x, ids: kf.segment_reduce(x, ids, ids[0]), TypeError, "num_segments is traced"),
        (lambda x, ids: kf.segment_reduce(x, ids, 3, sparse=True), TypeError, "sparse=True"),
        (lambda x, ids: kf.segment_reduce(x, ids, -1), ValueError, "num_segments is -1"),
        (lambda x, ids: kf.Plan(ids, -1), ValueError, "Plan: num_segments is -1"),
        (lambda x, ids: kf.cumsum(x, out=X), TypeError, "cumsum: out cannot change"),
        (lambda x, ids: kf.cumsum(x, "0"), TypeError, "cumsum: axis is of type str"),
        (lambda x, ids: kf.cumsum(x, segments=ids[1:]), ValueError, "cumsum: segments has"),
        (lambda x, ids: kf.gather_nd(x, [[2**32]]), ValueError, "4294967296.*jax_enable_x64"),
        (lambda x, ids: kf.segment_reduce(x, kf.Plan(IDS), 4), ValueError, "the Plan has 3"),
        (lambda x, ids: kf.scan(lambda h, x: h[1:], x[0], x), ValueError, "scan: state 0 has"),
        (
            lambda x, ids: jax.vmap(lambda ids: kf.segment_reduce(x, ids, 2**30))(
                ids * ids[:, None]
            ),
            MemoryError,
            "vmap needs 4 times 1073741824 rows, which 32-bit indices",
        ),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        jax.jit(call)(X, IDS)


def gradient_alone(function):
    """Nothing reads the function's own result."""
    return jax.grad(lambda x, ids: function(x, ids).sum())


def batch_of_one(function):
    return lambda x, ids: jax.vmap(function)(x[None], ids[None])


@pytest.mark.parametrize("transform", [lambda function: function, gradient_alone, batch_of_one])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, ids: kf.segment_reduce(x, ids, 2), r"segment_reduce: ids\[.*0\] is 2"),
        (lambda x, ids: kf.unsorted_segment_sum(x, ids, 2), r"sum: segment_ids\[.*0\] is 2"),
        (lambda x, ids: kf.segment_reduce(x, kf.Plan(ids, 2)), r"Plan: ids\[.*0\] is 2"),
        (lambda x, ids: kf.segment_reduce(x[:2], kf.Plan(IDS, rows=ids)), r"rows\[.*0\] is 2"),
        (lambda x, ids: kf.segment_softmax(x, ids - 1), r"softmax: ids\[.*1\] is -1"),
        (lambda x, ids: kf.gather_nd(x[:2], ids[:, None]), r"gather_nd: indices\[.*\] is 2"),
        (lambda x, ids: kf.bincount(ids, x[:, 0], 2), "x holds 2.* pass minlength=3 or more"),
    ],
)
def test_a_bad_index_is_an_error(call, message, transform):
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        jax.jit(transform(call))(X, IDS).block_until_ready()


def test_64_bit_results_are_never_narrowed_in_silence():
    wide = jax.jit(lambda x: kf.cumsum(x, dtype="int64"))
    assert wide(np.array([-(2**31) + 1, -1, 5])).tolist() == [-(2**31) + 1, -(2**31), -(2**31) + 5]
    for large in ([2**31 - 1, 1], [-(2**31), -1]):
        with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match="jax_enable_x64"):
            wide(np.array(large)).block_until_ready()
        with jax.enable_x64(True):
            assert wide(np.array(large))[1] == sum(large)
    with pytest.warns(UserWarning, match="JAX rounds a result of type float64"):
        assert jax.jit(lambda x: kf.segment_reduce(x, [0] * 4, 1, "mean"))(IDS).tolist() == [1.25]


@pytest.mark.parametrize(("count", "share"), [(None, 0.5), (2**32, 0.5), (2**32 - 1, 0)])
def test_a_softmax_takes_hashes_for_ids(count, share):
    first = lambda x, ids: kf.segment_softmax(x, ids, count, invalid="drop")[0]  # noqa: E731
    hashes = np.array([2**32 - 1, 5, 2**32 - 1], np.uint32)
    found, gradient = jax.jit(jax.value_and_grad(first))(np.zeros(3, np.float32), hashes)
    assert (found, gradient.tolist()) == (share, [share / 2, 0, -share / 2])


def uses_of(plan, x):
    pooled = kf.segment_reduce(x, plan, weights=X[:, 0])
    dots = kf.sampled_dot(pooled, x, plan, None)
    return pooled, dots, kf.segment_softmax(dots, plan), plan.counts, plan.offsets, plan.order


def test_a_plan_goes_into_and_comes_out_of_jit():
    ids, rows = np.array([2, 7, 2, 1]), np.array([3, 9, -1, 1])
    make = lambda ids, rows: kf.Plan(ids, 3, rows=rows, invalid="drop")  # noqa: E731
    plan, made = make(ids, rows), jax.jit(make)(ids, rows)
    assert [each.tolist() for each in jax.tree.leaves(plan)] == [[2, -1, 2, 1], [3, 9, -1, 1]]
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), make(IDS, ROWS), plan)
    for found in [
        jax.jit(uses_of)(plan, X),
        jax.jit(lambda x: uses_of(plan, x))(X),
        jax.jit(lambda rows: uses_of(make(ids, rows), X))(rows),
        [each[1] for each in jax.jit(jax.vmap(uses_of, (0, None)))(stacked, X)],
        uses_of(made, X),
        uses_of(pickle.loads(pickle.dumps(made)), X),
    ]:
        for one, other in zip(found, uses_of(plan, X), strict=True):
            assert_same(np.asarray(one), other.astype(one.dtype))


def test_plans_of_one_size_share_a_program():
    traces = []
    pool = jax.jit(lambda x, plan: traces.append(plan) or kf.segment_reduce(x, plan))
    assert pool(X, kf.Plan(IDS)).tolist() == SUMS
    assert pool(X, kf.Plan.from_offsets([0, 1, 1, 4])).tolist() == [[1, 2], [0, 0], [84, 168]]
    assert len(traces) == 1


def test_results_on_several_devices():
    """JAX is imported after keyfold here, and a Plan is a pytree all the same."""
    code = """
        import keyfold as kf, jax
        from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

        rng = np.random.default_rng(0)
        x, w, ids = rng.random((8, 3), "f"), rng.random(8, "f"), rng.integers(0, 3, 8)

        def layer(x, w, ids):
            pooled = kf.segment_reduce(x, ids, 3, weights=kf.segment_softmax(w, ids, 3))
            step = lambda h, row: h + row
            (fused,), _ = kf.scan(kf.fuse(step), np.zeros(3, "f"), pooled)
            return kf.scan(step, pooled[0] * fused, pooled)[0][0]

        both = lambda x, w, ids: (layer(x, w, ids), jax.grad(lambda x: layer(x, w, ids)[0])(x))
        same = lambda a, b: all(map(np.array_equal, a, b))
        whole = jax.jit(both)(x, w, ids)

        second = jax.device_put((x, w, ids), jax.devices()[1])
        plan = kf.Plan(second[2])
        results = layer(*second), plan.counts, *jax.jit(both)(*second[:2], kf.Plan(ids))
        print({each.device.id for each in (*results, *jax.tree.leaves(plan))})

        for kind in (AxisType.Explicit, AxisType.Auto):
            mesh = jax.make_mesh((2,), ("d",), axis_types=(kind,))
            sharded = jax.device_put((x, w, ids), NamedSharding(mesh, P("d")))
            eager = kf.segment_reduce(sharded[0], sharded[2])
            print(same(jax.jit(both)(*sharded), whole), len(eager.devices()))

        by_shard = jax.shard_map(layer, mesh=mesh, in_specs=(P("d"), P(), P("d")), out_specs=P("d"))
        found = jax.jit(jax.grad(lambda x: by_shard(x, w[:4], ids)[::3].sum()))(x)
        print(same(found[4:], jax.jit(both)(x[4:], w[:4], ids[4:])[1]))
    """
    printed = processes.run(code, JAX_NUM_CPU_DEVICES="2", JAX_PLATFORMS="cpu")
    assert printed.splitlines() == ["{1}", "True 2", "True 2", "True"]


def test_partial_sums_are_added_up_and_a_mesh_that_would_abort_is_refused():
    code = """
        import keyfold as kf, jax
        from jax.sharding import AxisType, PartitionSpec as P

        x, ids = np.arange(8, dtype="f").reshape(4, 2) - 3, np.array([1, 0, 1, 1])
        largest = lambda x: kf.segment_reduce(x, ids, 2, "max")
        with jax.set_mesh(jax.make_mesh((2,), ("d",), (AxisType.Explicit,))):
            parts = lambda a, b: jax.numpy.dot(a, b, out_sharding=P(unreduced={"d"}))
            a, b = jax.device_put(x, P(None, "d")), jax.device_put(x.T, P("d"))
            print((jax.jit(lambda a, b: largest(parts(a, b)))(a, b) == largest(x @ x.T)).all())
            slope = jax.jit(jax.grad(lambda x: largest(x).sum()))
            print(jax.reshard(slope(jax.device_put(x, P(reduced={"d"}))), P())[:, 0])

        jax.config.update("jax_use_shardy_partitioner", False)
        mesh = jax.make_mesh((2, 2), ("d", "e"), (AxisType.Auto,) * 2)
        specs = {"in_specs": P("d"), "out_specs": P("d")}
        jax.jit(jax.shard_map(kf.cumsum, mesh=mesh, axis_names={"d"}, **specs))(x)
    """
    printed = processes.run(code, JAX_NUM_CPU_DEVICES="4", JAX_PLATFORMS="cpu")
    assert printed.splitlines()[:2] == ["True", "[0. 1. 0. 1.]"]
    assert "NotImplementedError: keyfold: a shard_map over only some axes" in printed


def test_an_eager_result_is_adopted_without_a_copy():
    tensor = kf.Tensor.empty((1 << 16,), "bfloat16")
    assert ADAPTER.adopt(tensor).unsafe_buffer_pointer() == tensor.numpy().ctypes.data


def test_a_build_without_the_handlers_says_what_is_missing(monkeypatch, tmp_path):
    monkeypatch.setattr(_library, "path", lambda: tmp_path / "absent.so")
    with pytest.raises(RuntimeError, match=r"built without jaxlib's headers.*KEYFOLD_XLA=ON"):
        _library.register.__wrapped__()


@pytest.mark.parametrize("version", [(0, 0), (1, 1)])
def test_another_interface_is_never_offered_the_handlers(monkeypatch, version):
    monkeypatch.setattr(_library, "interface_version", lambda: version)
    monkeypatch.delattr(_library.ffi, "register_ffi_target")
    with pytest.raises(RuntimeError, match="do not fit version {}.{} of XLA's".format(*version)):
        _library.register.__wrapped__()
