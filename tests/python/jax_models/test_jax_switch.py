"""Unchanged JAX code follows keyfold.jax.enable(), under every transformation."""

import warnings

import numpy as np
import pytest

import keyfold as kf
from processes import run
from reference import assert_same

jax = pytest.importorskip("jax")
jnp = jax.numpy

rng = np.random.default_rng(0)
X = rng.normal(size=(3000, 4)).astype(np.float32)
IDS = rng.integers(-1, 4, 3000, np.int32)
SUMS = kf.segment_reduce(X, IDS, 3, invalid="drop")


@pytest.fixture(autouse=True)
def switch_on():
    kf.jax.enable()
    yield
    kf.jax.disable()


def segment_sum(x, ids):
    return jax.ops.segment_sum(x, ids, 3)


def has_keyfolds_bits(sums):
    np.testing.assert_allclose(sums, SUMS, atol=1e-3)
    return np.array_equal(sums, SUMS)


def test_eager_and_compiled_code_follow_the_switch():
    functions = [segment_sum, jax.jit(segment_sum), jax.jit(jax.jit(segment_sum))]
    for switch in (kf.jax.disable, kf.jax.enable, kf.jax.enable, kf.jax.disable, kf.jax.disable):
        switch()
        assert kf.jax.is_enabled() == (switch is kf.jax.enable)
        for function in functions * 2:
            assert has_keyfolds_bits(function(X, IDS)) == kf.jax.is_enabled()


def test_disable_leaves_jaxs_programs_as_they_were():
    def program():
        traced = jax.jit(lambda x, ids: segment_sum(x, ids).cumsum(0)).trace(X, IDS)
        return [traced.lower(lowering_platforms=(each,)).as_text() for each in ("cpu", "cuda")]

    kf.jax.disable()
    before = program()
    kf.jax.enable()
    kf.jax.disable()
    assert program() == before


def test_an_old_jax_is_refused(monkeypatch):
    kf.jax.disable()
    monkeypatch.setattr(jax, "__version_info__", (0, 4, 30))
    with pytest.raises(RuntimeError, match=r"install 0\.4\.38 or later"):
        kf.jax.enable()
    assert not kf.jax.is_enabled()


def test_an_operand_is_not_overwritten():
    data = jnp.ones((3, 4))
    result = data.at[IDS % 3].add(X)
    assert_same(np.asarray(result), kf.scatter_nd(np.ones((3, 4), "f"), IDS[:, None] % 3, X, "add"))
    assert (data == 1).all()


def test_the_segment_operators_and_bincount():
    x = 1 + X / 64
    for name, fill in (("sum", 0), ("prod", 1), ("min", np.inf), ("max", -np.inf)):
        theirs = getattr(jax.ops, f"segment_{name}")
        expected = kf.segment_reduce(x, IDS, 5, name, fill=fill, invalid="drop")
        assert_same(np.asarray(theirs(x, IDS, 5)), expected)
        assert_same(np.asarray(jax.jit(theirs, static_argnums=2)(x, IDS, 5)), expected)
    assert_same(np.asarray(jnp.bincount(IDS + 1, X[:, 0])), kf.bincount(IDS + 1, X[:, 0]))


@pytest.mark.parametrize(
    ("outer", "keys", "inner"), [(1, 5, 1), (1, 60_000, 1), (1, 9000, 16), (4, 500, 1)]
)
def test_large_scatters_into_a_constant(outer, keys, inner):
    def scatter(ids, updates):
        return jnp.full((outer, keys, inner), 0.3).at[:, ids].add(updates)

    rng, jitted = np.random.default_rng(2), jax.jit(scatter)
    updates = rng.random((outer, 150_000, inner), np.float32)
    uniform, skewed = rng.integers(0, keys, 150_000), rng.zipf(1.2, 150_000) % keys
    for ids in (uniform, np.sort(uniform), skewed):
        each = np.broadcast_to(ids[:, None], updates.shape)
        start = np.full((outer, keys, inner), 0.3, np.float32)
        expected = kf.scatter_elements(start, each, updates, "add", axis=1)
        assert_same(np.asarray(jitted(ids, updates)), expected)


def test_vmap_gives_each_members_bits():
    xs, ids = np.stack([X, X[::-1]]), np.stack([IDS, np.roll(IDS, 1)])
    for axes in ((0, 0), (0, None), (None, 0)):
        given = [each if axis == 0 else each[0] for each, axis in zip((xs, ids), axes, strict=True)]
        second = [each[int(axis == 0)] for each, axis in zip((xs, ids), axes, strict=True)]
        expected = np.stack([SUMS, kf.segment_reduce(*second, 3, invalid="drop")])
        assert_same(np.asarray(jax.jit(jax.vmap(segment_sum, axes))(*given)), expected)


def test_scan_carries_a_table():
    def step(table, chunk):
        return table.at[chunk[1]].add(chunk[0]), chunk[0].cumsum(0)

    xs, ids = X.reshape(2, -1, 4), IDS.reshape(2, -1) % 3
    table, running = jax.lax.scan(step, jnp.zeros((3, 4)), (xs, ids))
    expected = np.zeros((3, 4), np.float32)
    for x, index in zip(xs, ids, strict=True):
        expected = kf.scatter_nd(expected, index[:, None], x, "add")
    assert_same(np.asarray(table), expected)
    assert_same(np.asarray(running), kf.cumsum(xs, 1))


def test_gradients_and_tangents():
    def pulled_back(function, point, seed):
        return np.asarray(jax.jit(lambda x, seed: jax.vjp(function, x)[1](seed)[0])(point, seed))

    ids, table = IDS % 3, np.zeros((3, 4), np.float32)
    expected = kf.segment_reduce(X, ids, 3)
    assert_same(pulled_back(lambda x: x[ids], table, X), expected)
    assert_same(pulled_back(lambda x: jnp.take(x, ids, 1), table.T, X.T), expected.T)
    each = np.stack([np.roll(ids, shift) for shift in range(4)], 1)
    along = pulled_back(lambda x: jnp.take_along_axis(x, each, 0), table, X)
    assert_same(along, kf.scatter_elements(table, each, X, "add"))
    assert_same(pulled_back(lambda x: x.cumsum(0), X, X), kf.cumsum(X, reverse=True))
    assert has_keyfolds_bits(jax.jvp(lambda x: segment_sum(x, IDS), (0 * X,), (X,))[1])


def test_a_graph_network_trains_as_it_did():
    nodes, edges, words, width = 40, 4000, 10, 8
    rng = np.random.default_rng(1)
    source, target = rng.integers(0, nodes, edges), rng.zipf(1.5, edges) % nodes
    tokens, labels = rng.integers(0, words, nodes), rng.integers(0, width, nodes)
    shapes = {"embedding": (words, width), "mix": (width, width), "score": (width,)}
    start = {name: rng.normal(size=shape).astype(np.float32) / 2 for name, shape in shapes.items()}

    def loss(weights):
        h = weights["embedding"][tokens]
        scores = (h[source] * h[target]) @ weights["score"]
        odds = jnp.exp(scores - jax.ops.segment_max(scores, target, nodes)[target])
        attention = odds / jax.ops.segment_sum(odds, target, nodes)[target]
        h += jax.ops.segment_sum(h[source] * attention[:, None], target, nodes)
        logits = jax.nn.log_softmax(jnp.tanh(h) @ weights["mix"])
        return -jnp.take_along_axis(logits, labels[:, None], 1).mean()

    @jax.jit
    def step(weights):
        return jax.tree.map(lambda w, slope: w - slope / 2, weights, jax.grad(loss)(weights))

    def trained(threads):
        kf.set_num_threads(threads)
        weights = start
        for _ in range(10):
            weights = step(weights)
        assert jax.jit(loss)(weights) < 0.9 * jax.jit(loss)(start)
        return np.concatenate([np.ravel(each) for each in weights.values()])

    program = step.lower(start).as_text()
    assert "@keyfold" in program and "stablehlo.scatter" not in program
    ours = trained(1)
    assert_same(trained(2), ours)
    kf.jax.disable()
    np.testing.assert_allclose(ours, trained(2), atol=1e-4)


def test_a_float16_embedding_gradient_does_not_stall():
    def slope():
        return jax.grad(lambda table: table[np.zeros(5000, int)].sum())(jnp.ones((2, 3), "float16"))

    assert slope().tolist() == [[5000] * 3, [0] * 3]
    kf.jax.disable()
    assert slope()[0, 0] == 2048


def test_constant_operands_cost_no_array():
    program = jax.jit(lambda ids: jnp.zeros(3).at[ids].add(1)).lower(IDS).compile().as_text()
    (call,) = [line for line in program.splitlines() if "custom-call(" in line]
    assert "operand_layout_constraints={f32[1]{0}, s32[3000,1]{1,0}, f32[1]{0}}" in call


def test_what_has_no_order_stays_xlas_unless_it_is_large():
    def is_taken(function, *shape, dtype="int32"):
        return "@keyfold" in jax.jit(function).lower(jax.ShapeDtypeStruct(shape, dtype)).as_text()

    assert not is_taken(lambda x: x.at[2:].add(1.0), 10**6, dtype="float32")
    for function in (jnp.cumsum, lambda i: jnp.bincount(i, length=3), lambda i: jnp.eye(32)[i]):
        assert is_taken(function, 10**6) and not is_taken(function, 10)


def test_strict_modes_do_not_reach_the_lowering():
    numbers = jax.lax.ScatterDimensionNumbers((1,), (0,), (0,))
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"), jax.disable_jit():
        ours = jax.lax.scatter_add(jnp.zeros((3, 4)), IDS[:, None], X, numbers, mode="clip")
    assert_same(np.asarray(ours), kf.segment_reduce(X, IDS.clip(0, 2), 3))


def test_an_exported_program_is_xlas_and_says_so():
    function = jax.jit(segment_sum)
    rows = jax.export.symbolic_shape("rows")
    shapes = jax.ShapeDtypeStruct((*rows, 4), X.dtype), jax.ShapeDtypeStruct(rows, IDS.dtype)
    for given in ((X, IDS), shapes):
        with pytest.warns(RuntimeWarning, match="scatter-add of float32.*must open without"):
            exported = jax.export.export(function)(*given)
        assert "@keyfold" not in exported.mlir_module()
        assert not has_keyfolds_bits(exported.call(X, IDS))
    assert has_keyfolds_bits(function(X, IDS))


def test_only_a_result_that_depends_on_the_order_warns():
    x = jnp.array([1, 2, 4], jnp.float8_e4m3fn)
    with pytest.warns(RuntimeWarning, match="no sum of float8_e4m3fn"):
        assert segment_sum(x, jnp.array([0, 0, 2])).tolist() == [3, 0, 4]
    with warnings.catch_warnings(action="error"):
        assert x.at[jnp.array([0, 0])].max(x[1:]).tolist() == [4, 2, 4]


@pytest.mark.parametrize("usable", [True, False])
def test_a_gpu_gets_the_handler_or_a_warning(usable, monkeypatch):
    def require_gpu(gpu):
        if not usable:
            raise RuntimeError("the driver is too old")

    monkeypatch.setattr(kf._core, "require_gpu", require_gpu)
    with warnings.catch_warnings(record=True, action="always") as caught:
        lowered = jax.jit(segment_sum).trace(X, IDS).lower(lowering_platforms=("cuda",))
    assert ("@keyfold" in lowered.as_text()) == usable
    assert any("the driver is too old" in str(each.message) for each in caught) != usable


def test_sharded_arrays_and_the_persistent_cache(tmp_path):
    code = """
        import jax, keyfold as kf
        from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

        rng = np.random.default_rng(0)
        x, ids = rng.normal(size=(3000, 4)).astype("f"), rng.integers(0, 2, 3000, "i4")
        sums = lambda x, ids: jax.ops.segment_sum(x, ids, 2)
        expected = kf.segment_reduce(x, ids, 2)
        for switch in (kf.jax.disable, kf.jax.enable) * 2:
            switch()
            assert np.array_equal(jax.jit(sums)(x, ids), expected) == kf.jax.is_enabled()

        def check(result, wanted, sharding):
            assert np.array_equal(result, wanted)
            assert sharding is None or result.sharding.is_equivalent_to(sharding, 2)

        for kind in (AxisType.Auto, AxisType.Explicit):
            mesh = jax.make_mesh((2,), ("d",), (kind,))
            rows, columns = NamedSharding(mesh, P("d")), NamedSharding(mesh, P(None, "d"))
            kept = columns if kind == AxisType.Explicit else None
            with jax.set_mesh(mesh):
                by_row, by_column = jax.device_put((x, ids), rows), jax.device_put(x, columns)
                total = jax.jit(lambda x, ids: jax.ops.segment_sum(x, ids, 2, out_sharding=kept))
                check(total(*by_row), expected, kept)
                check(by_column.cumsum(0), kf.cumsum(x), kept)
                table = jax.device_put(np.zeros((2, 4), "f"), columns)
                pick = lambda table: table.at[ids].get(out_sharding=kept)
                check(jax.vjp(pick, table)[1](by_column)[0], expected, kept)
                apart = jax.shard_map(sums, in_specs=P("d"), out_specs=P("d"))
                halves = [kf.segment_reduce(x[at], ids[at], 2) for at in np.s_[:1500, 1500:]]
                check(jax.jit(apart)(*by_row), np.concatenate(halves), rows)

        with jax.set_mesh(mesh):
            parts = NamedSharding(mesh, P(unreduced={"d"}))
            total = jax.jit(lambda x, ids: jax.ops.segment_sum(x, ids, 2, out_sharding=parts))
            check(jax.reshard(total(*by_row), P()), expected, None)
            table = jax.device_put(np.zeros((2, 4), "f"), P(reduced={"d"}))
            loss = lambda table, x, ids: (table.at[ids].get(out_sharding=rows) * x).sum()
            check(jax.reshard(jax.jit(jax.grad(loss))(table, *by_row), P()), expected, None)

        mesh = jax.make_mesh((2, 2), ("d", "e"), (AxisType.Auto,) * 2)
        partly = jax.shard_map(sums, mesh=mesh, in_specs=P("d"), out_specs=P("d"), axis_names={"d"})
        spread = jax.device_put(x, NamedSharding(mesh, P("d", "e")))
        check(jax.jit(partly)(spread, ids), np.concatenate(halves), None)
        jax.config.update("jax_use_shardy_partitioner", False)
        assert np.allclose(jax.jit(partly)(spread, ids), np.concatenate(halves), atol=1e-3)
        print("right")
    """
    printed = run(
        code,
        JAX_NUM_CPU_DEVICES="4",
        JAX_COMPILATION_CACHE_DIR=str(tmp_path),
        JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
    )
    assert "right" in printed.splitlines(), printed
    assert printed.count("stays XLA's") == 1 and "needs jax_use_shardy_partitioner" in printed
    assert any(tmp_path.iterdir())
