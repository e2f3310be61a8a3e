"""What docs/limits.md says of memory, by the peak of a new process."""

import numpy as np
import pytest

import keyfold as kf
from processes import run

THREADS, PAGE_ROUNDING = 4, 8 << 20


def extra_bytes(setup, *calls):
    """Return how far each call raises the process's memory above what it held before."""
    output = run(
        f"""
        import re
        import keyfold as kf

        def kilobytes(field):
            return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

        kf.set_num_threads({THREADS})
        rng = np.random.default_rng(0)
        exec({setup!r})
        for call in {calls!r}:
            with open("/proc/self/clear_refs", "w") as peak:
                peak.write("5")
            before = kilobytes("VmRSS")
            eval(call)
            print((kilobytes("VmHWM") - before) * 1024)
        """,
        MALLOC_MMAP_THRESHOLD_="65536",  # Or a call would reuse what the one before it freed.
    )
    assert output.replace("\n", "").replace("-", "").isdigit(), output
    return dict(zip(calls, map(int, output.split()), strict=True))


def assert_within(bounds, setup):
    for call, used in extra_bytes(setup, *bounds).items():
        assert used <= bounds[call] + PAGE_ROUNDING, call


@pytest.mark.parametrize(("width", "segments"), [(1, 500000), (24, 20000), (24, 300000)])
def test_scratch_stays_within_its_bound(width, segments):
    n = 4_000_000
    result = 4 * segments * width
    plain = 16 * n + 16 * segments * THREADS + result
    bounds = {
        "kf.segment_reduce(x, ids, len(x), rows=ids, weights=weights)": plain,
        "kf.segment_reduce(many, ids, len(x), 'max')": plain,
        "kf.segment_reduce(many, skewed, len(x))": plain,
        "kf.int_bincount(ids, 0, len(x))": plain + 8 * segments,
        "kf.segment_reduce(x, ids, len(x), rows=wild, invalid='drop')": plain + 8 * n,
        "kf.segment_reduce(x, ids, len(x), rows=ids, weights=wide)": plain + 4 * n,
        "kf.scatter_nd(x[None], pairs, many, 'add')": plain + 8 * n,
        "kf.segment_reduce(many, ids, len(x), 'argmax')": plain + 2 * result,
        "kf.segment_reduce(many, ids, len(x), 'logsumexp')": plain + result,
        "kf.segment_var(many, ids, len(x))": plain + result,
        "kf.segment_softmax(weights, ids, len(x))": plain + 4 * n + 8 * segments,
    }
    setup = (
        f"ids = rng.integers(0, {segments}, {n}); x = np.ones(({segments}, {width}), 'f');"
        f"weights = np.ones({n}, 'f'); many = np.broadcast_to(x[0], ({n}, {width}));"
        f"skewed = {segments} // (ids + 2); wild = ids - 1; wide = np.ones({n});"
        "pairs = np.stack([ids * 0, ids], 1)"
    )
    assert_within(bounds, setup)


@pytest.mark.parametrize(("shape", "axis"), [((3000, 9000), 0), ((9000, 3000), 1)])
def test_gaps_take_nothing_of_the_size_of_x(shape, axis):
    setup = f"x = np.ones({shape}, 'f'); x[::3] = np.nan; kept = x > 0; ids = np.arange(3000) % 12"
    reductions = ("sum", "mean", "max", "count", "last", "any")
    calls = [*(f"segment_reduce(x, ids, 12, {each!r}" for each in reductions), "segment_std(x, ids"]
    ways = ("skipna=True", "where=kept")
    results = 6 * 4 * 12 * 9000
    assert_within({f"kf.{c}, axis={axis}, {way})": results for c in calls for way in ways}, setup)


@pytest.mark.parametrize(("outlier", "bytes_per_id"), [(2**30, 16), (2**40, 24), (2**62, 24)])
def test_one_outlying_key_takes_no_more(outlier, bytes_per_id):
    n = 6_000_000
    setup = f"ids = rng.integers(0, 1000, {n}); ids[7] = {outlier}; x = np.ones({n}, 'f')"
    assert_within({"kf.segment_reduce(x, ids, sparse=True)": bytes_per_id * n}, setup)


@pytest.mark.parametrize("n", [150_000, 150_001])
@pytest.mark.parametrize("outlier", [2**30, 2**35, 2**62])
def test_one_outlying_key_keeps_the_order(n, outlier):
    rng = np.random.default_rng(0)
    ids, x = rng.integers(0, 300, n), rng.normal(size=n).astype("f")
    expected = kf.segment_reduce(x, ids)
    result = kf.segment_reduce(np.append(x, x[:1]), np.append(ids, outlier), sparse=True)
    assert result.rows.tolist() == [*range(300), outlier]
    assert result.values[:-1].tobytes() == expected.tobytes()


def test_a_small_job_leaves_a_large_table_alone():
    setup = (
        "table = np.ones((300, 300, 200), order='F'); cut = np.ones((4000, 4000))[::-1, :3000];"
        "spread = rng.integers(0, 10**8, 500); x = np.ones((500, 64), 'f');"
        "plan = kf.Plan(spread); few = np.ones((2, 2), int); rows = np.ones((2, 300, 200))"
    )
    calls = [
        "kf.scatter_nd(table, [[1], [5]], rows, 'max', out=table)",
        "kf.scatter_nd(table, [[1, 2, 3]], [2.0], out=table)",
        "kf.scatter_elements(cut, few, np.ones((2, 2)), 'add', axis=1, out=cut)",
        "kf.scatter_nd(cut, [[1], [0]], cut[:2], 'add', out=cut)",
        *["kf.gather_nd(table, few)", "kf.gather_nd(cut, few)", "kf.gather_elements(cut, few)"],
        *["kf.segment_softmax(x, spread)", "kf.segment_softmax(x, plan)", "plan.counts"],
        *["kf.bincount(spread)", "kf.bincount(spread, x[:, 0])"],
        "kf.int_bincount(spread, 0, 10**8)",
    ]
    assert_within(dict.fromkeys(calls, 8 << 20), setup)


def test_which_layouts_are_copied():
    setup = (
        "x = np.ones((4000, 4000), 'f'); ids = np.arange(4000) % 3; swapped = x.astype('>f4');"
        "unaligned = np.ones(x.nbytes + 1, 'u1')[1:].view('f').reshape(x.shape);"
        "cube = np.ones((4000, 200, 20), 'f', order='F')"
    )
    in_place = ["x.T", "x[::-1, ::2]", "np.broadcast_to(x[0], x.shape)"]
    layouts = [*in_place, "swapped", "unaligned", "cube"]
    used = extra_bytes(setup, *[f"kf.segment_reduce({each}, ids)" for each in layouts])
    assert [round(each / 64e6) for each in used.values()] == [0, 0, 0, 1, 1, 1]


def test_a_softmax_takes_any_number_of_segments(ops):
    x, ids = np.float32([1, 2, 3, 4]), np.array([10**15, 3, -1, 10**15])
    expected = ops.segment_softmax(x, [1, 0, -1, 1], invalid="drop")
    assert ops.segment_softmax(x, ids, invalid="drop").tobytes() == expected.tobytes()
    assert not ops.segment_softmax(x, np.full(4, -1), 99, invalid="drop").any()
    with pytest.raises(IndexError, match=r"ids\[2\] is -1"):
        ops.segment_softmax(x, ids, 10**16)


def test_a_calls_allocations_are_checked_together():
    with open("/proc/meminfo") as lines:
        rows = [line.split() for line in lines]
    most = sum(int(row[1]) << 10 for row in rows if row[0] in ("MemTotal:", "SwapTotal:"))
    steps = np.broadcast_to(np.int8(1), (most // 100,))
    with pytest.raises(MemoryError, match=r"scan: cannot allocate .* beside the call's other"):
        kf.scan(kf.fuse(lambda x: (x,) * 101), [], [steps])


def test_scratch_that_is_kept_for_later_calls_is_bounded():
    output = run("""
        import keyfold as kf

        def megabytes():
            return int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGESIZE") >> 20

        ids = np.random.default_rng(0).integers(0, 1 << 20, 14 << 20)
        kf.Plan(ids[: 1 << 20])
        start = megabytes()
        for n in range(10, 15):  # Sorting takes 8 bytes of scratch for each id.
            kf.Plan(ids[: n << 20])
        print(megabytes() - start)
        """)
    assert 112 <= int(output) <= 256 + 32
