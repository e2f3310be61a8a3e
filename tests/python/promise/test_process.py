"""keyfold beside the rest of a process: threads, fork, limits and floating-point modes."""

import platform
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import keyfold as kf
from keyfold import _core
from processes import run
from reference import assert_same, random_values, segment_reduce


def test_python_threads_share_a_plan():
    rng = np.random.default_rng(0)
    ids, xs = rng.integers(0, 40, 20000), random_values(rng, (8, 20000, 9), np.float32)
    plan = kf.Plan(ids)
    expected = [segment_reduce(x, ids, 40) for x in xs]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda i: kf.segment_reduce(xs[i % 8], plan), range(64)))
    for i, result in enumerate(results):
        assert_same(result, expected[i % 8])


def test_a_child_finishes_after_fork():
    output = run(
        """
        import keyfold as kf
        kf.set_num_threads(4)
        x = np.arange(400000) % 4
        kf.bincount(x)
        if os.fork() == 0:
            print(kf.bincount(x), flush=True)
            os._exit(0)
        os.wait()
        print(kf.bincount(x))
        """,
        PYTHONWARNINGS="ignore",
    )
    assert output.splitlines() == ["[100000 100000 100000 100000]"] * 2


def test_a_child_finishes_when_only_it_imports_keyfold():
    output = run(
        """
        import ctypes, signal
        work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
        ctypes.CDLL("libgomp.so.1").GOMP_parallel(work, None, 4, 0)
        if os.fork() == 0:
            signal.alarm(60)
            import keyfold as kf
            kf.set_num_threads(4)
            print(kf.bincount(np.arange(400000) % 2), flush=True)
            os._exit(0)
        os.wait()
        """,
        PYTHONWARNINGS="ignore",
    )
    assert output == "[200000 200000]"


@pytest.mark.parametrize("order", ["keyfold, torch", "torch, keyfold"])
def test_pytorch_shares_the_pool_and_flushing_changes_nothing(order):
    pytest.importorskip("torch")
    output = run(f"""
        import {order}
        tiny = np.ones((100000, 8), np.uint32).view(np.float32)
        torch.set_flush_denormal(True)
        torch.set_num_threads(2), keyfold.set_num_threads(2)
        torch.ones(1 << 20).sum()
        threads = len(os.listdir("/proc/self/task"))
        total = keyfold.segment_reduce(tiny, np.zeros(100000, int))
        runtimes = {{line.split()[-1] for line in open("/proc/self/maps") if "libgomp" in line}}
        print(set(total.view(np.uint32).ravel().tolist()), len(runtimes))
        print(len(os.listdir("/proc/self/task")) - threads, (tiny[0] * 1).view(np.uint32).max())
        """)
    assert output.splitlines() == ["{100000} 1", "0 0"]


def test_numpy_is_the_only_import():
    output = run("""
        before = set(sys.modules)
        import keyfold
        keyfold.segment_reduce([1.0], [0])
        new = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(sorted(new - set(sys.stdlib_module_names) - {"numpy"}))
        """)
    assert output == "['keyfold']"


def test_environment_variables():
    show = "import keyfold; print(keyfold.get_num_threads(), keyfold.info()['isa'])"
    assert run(show, KEYFOLD_NUM_THREADS="3", KEYFOLD_ISA="baseline") == "3 baseline"
    assert 'KEYFOLD_NUM_THREADS is "two"' in run(show, KEYFOLD_NUM_THREADS="two")
    assert 'KEYFOLD_ISA is "mmx"; this machine has' in run(show, KEYFOLD_ISA="mmx")


def test_the_thread_count_follows_openmp_until_it_is_fixed():
    program = """
        import threadpoolctl, torch, keyfold as kf
        counts = [kf.get_num_threads()]
        with threadpoolctl.threadpool_limits(3):
            counts.append(kf.get_num_threads())
        counts.append(kf.get_num_threads())
        torch.set_num_threads(4)
        counts.append(kf.info()["num_threads"])
        kf.set_num_threads(5), torch.set_num_threads(1)
        print(*counts, kf.get_num_threads())
        """
    assert run(program, OMP_NUM_THREADS="1") == "1 3 1 4 5"
    assert run(program, KEYFOLD_NUM_THREADS="7") == "7 7 7 7 5"


def test_a_job_starts_only_the_threads_that_it_can_use():
    output = run(
        """
        import keyfold as kf
        before = len(os.listdir("/proc/self/task"))
        kf.set_num_threads(1024)
        kf.bincount(np.zeros(50_000, int))
        print(0 < len(os.listdir("/proc/self/task")) - before < 8)
        """,
        OMP_NUM_THREADS="2",
    )
    assert output == "True"


def test_a_small_job_leaves_a_large_team_asleep():
    output = run(
        """
        import re, keyfold as kf

        def wakings(threads="/proc/self/task"):
            tasks = [open(f"{threads}/{each}/status") for each in os.listdir(threads)]
            return [int(re.search(r"\\nvoluntary.*\\t(\\d+)", task.read())[1]) for task in tasks]

        large, small = np.zeros(2_000_000, int), np.zeros(40_000, int)
        kf.bincount(large), kf.bincount(small)
        before = wakings()
        for _ in range(50):
            kf.bincount(small)
        print(len(before) >= 32, (np.subtract(wakings(), before) > 5).sum() <= 2)
        """,
        OMP_NUM_THREADS="32",
        OMP_WAIT_POLICY="passive",
    )
    assert output == "True True"


@pytest.mark.parametrize("stack", ["8M", "200M"])
def test_threads_that_cannot_start_end_nothing(stack):
    output = run(
        """
        import resource, keyfold as kf
        ids = np.zeros(20_000_000, np.int8)
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + (150 << 20), -1))
        kf.set_num_threads(1024)
        print(kf.int_bincount(ids, 0, 1), kf.int_bincount(ids, 0, 1))
        """,
        OMP_STACKSIZE=stack,
        OMP_WAIT_POLICY="passive",
    )
    assert output == "[20000000] [20000000]"


def test_refusals_under_a_memory_cap_lose_and_leak_nothing():
    output = run(
        """
        import resource
        import keyfold as kf

        def size():
            return int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()

        n = 12_000_000
        ids = np.random.default_rng(0).integers(0, 100000, n)
        x, out = np.broadcast_to(np.float32(1), (n, 20)), np.full((100000, 20), 7, np.float32)
        kf.bincount(ids)
        start = size()
        for room in [0, 20, 70, 100] * 3:
            resource.setrlimit(resource.RLIMIT_AS, (start + ((room + 2) << 20), -1))
            try:
                kf.segment_reduce(x, ids, 100000, out=out)
            except MemoryError as error:
                print(str(error)[:31])
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
        print((out == 7).all(), size() - start < 8 << 20)
        """,
        MALLOC_ARENA_MAX="1",
    )
    assert output.splitlines() == ["segment_reduce: cannot allocate"] * 12 + ["True True"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 instructions")
def test_no_fused_multiply_add_was_compiled():
    library = Path(_core.__file__).with_name("libkeyfold.so")
    command = ["objdump", "-d", "--no-show-raw-insn", "--no-addresses", library]
    code = subprocess.run(command, capture_output=True, check=True).stdout
    assert b"vmulps" in code
    assert not [name for name in (b"vfmadd", b"vfmsub", b"vfnmadd", b"vfnmsub") if name in code]
