"""How each kernel's time and memory grow from its usual size to ten times that (make stress)."""

import ctypes
import multiprocessing
import re
import time
from collections.abc import Callable
from pathlib import Path

import keyfold as kf
from keyfold import _core
from keyfold._bench.workloads import MI, make_ids, make_values

GROWTH = 10
# Tables that outgrow a cache cost more for each element; quadratic work would cost 100 times.
MOST_TIME_GROWTH = 35
MOST_MEMORY_GROWTH = 12
# Less than this is lost in the allocator's own reserves.
LEAST_BYTES = 8 * MI
REPEATS = 3

Call = Callable[[], object]


def fold_rows(scale: int) -> Call:
    n = 2 * MI * scale
    x, ids = make_values(n, 64), make_ids("uniform", n, n // 16)
    return lambda: kf.segment_reduce(x, ids, n // 16)


def fold_scalars(scale: int) -> Call:
    n = 16 * MI * scale
    x, ids = make_values(n), make_ids("zipf", n, n // 16)
    return lambda: kf.segment_reduce(x, ids, n // 16)


def group(scale: int) -> Call:
    ids = make_ids("uniform", 16 * MI * scale, MI * scale)
    return lambda: kf.Plan(ids, MI * scale)


def count(scale: int) -> Call:
    ids = make_ids("uniform", 16 * MI * scale, MI * scale // 16)
    return lambda: kf.bincount(ids)


def gather(scale: int) -> Call:
    n = 2 * MI * scale
    x, ids = make_values(n // 16, 64), make_ids("uniform", n, n // 16)
    return lambda: kf.gather_nd(x, ids[:, None])


def dot(scale: int) -> Call:
    n = 2 * MI * scale
    x = make_values(1, n // 16, 1, 64)
    left, right = (make_ids("uniform", n, n // 16, seed) for seed in (0, 1))
    return lambda: _core.dot(x, left, x, right, "float32")


def prefix(scale: int) -> Call:
    x = make_values(16 * MI * scale)
    return lambda: kf.cumsum(x)


def step(scale: int) -> Call:
    x = make_values(4096 * scale, 4096)
    body = kf.fuse(lambda h, a, b: (a * h + b,) * 2)
    return lambda: kf.scan(body, [x[0]], [x, x])


JOBS = (fold_rows, fold_scalars, group, count, gather, dot, prefix, step)


def peak_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(job: Callable[[int], Call], scale: int) -> tuple[float, int]:
    """Return the call's best time, and the most memory that it took, its result included."""
    call = job(scale)
    ctypes.CDLL(None).malloc_trim(0)  # Or the call would reuse, unseen, what the setup freed.
    Path("/proc/self/clear_refs").write_text("5")  # Starts the peak anew.
    before = peak_bytes()
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times), peak_bytes() - before


def main() -> int:
    print(f"| Kernel | Time | At {GROWTH}x | Growth | Memory | At {GROWTH}x |")
    print("|---|---|---|---|---|---|")
    too_fast = []
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for job in JOBS:
            name = job.__name__.replace("_", " ")
            (seconds, size), (more_seconds, more_size) = (
                pool.apply(measure, (job, scale)) for scale in (1, GROWTH)
            )
            print(
                f"| {name} | {seconds * 1e3:.0f} ms | {more_seconds * 1e3:.0f} ms "
                f"| {more_seconds / seconds:.1f}x "
                f"| {size / MI:.0f} MiB | {more_size / MI:.0f} MiB |",
                flush=True,
            )
            if more_seconds > MOST_TIME_GROWTH * seconds:
                too_fast.append(f"the time of {name}")
            if more_size > MOST_MEMORY_GROWTH * max(size, LEAST_BYTES):
                too_fast.append(f"the memory of {name}")
    if too_fast:
        print(f"Growing faster than the job: {', '.join(too_fast)}")
    return int(bool(too_fast))


if __name__ == "__main__":
    raise SystemExit(main())
