"""Checking and timing one case."""

import ctypes
import gc
import re
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np

from .. import _core
from . import floors
from .case import Call, Case

_ROUNDS = 3
_SHORTEST_SAMPLE = 2e-4
_SETTLE_SECONDS = 0.02
_OUTCLASSED = 4
_FLOOR = "floor"


def _samples(call: Call, seconds: float, estimate: float) -> list[float]:
    repeats = max(1, round(_SHORTEST_SAMPLE / estimate))
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while not samples or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        samples.append((time.perf_counter() - start) / repeats)
    return samples


def time_calls(calls: dict[str, Call], seconds: float) -> dict[str, float]:
    """Return each warm call's median time. They take turns, so that noise meets all alike."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    best = dict.fromkeys(calls, _SHORTEST_SAMPLE)
    for turn in range(_ROUNDS):
        for name, call in calls.items():
            runner_up = sorted(best[each] for each in calls if each != _FLOOR)[:2][-1]
            if turn and best[name] > max(seconds, _OUTCLASSED * runner_up):
                continue
            time.sleep(_SETTLE_SECONDS)  # The last library's threads may still be spinning.
            if turn:
                call()  # Caches and free pages have gone cold during the others' turns.
            samples[name] += _samples(call, seconds / _ROUNDS, best[name])
            best[name] = min(samples[name])
    return {name: statistics.median(times) for name, times in samples.items()}


def measure_bandwidth(device: str, size: int) -> float:
    """Return the bytes a second that all threads, or the GPU, read from a large array."""
    if device == "cuda":
        import torch

        if not torch.cuda.is_available():
            raise ValueError("this PyTorch cannot use the GPU; install a build with CUDA")
        on_gpu = torch.ones(size // 4, device="cuda")
        return size / time_calls({"read": lambda: on_gpu.sum().item()}, 0.2)["read"]
    return size / time_calls({"read": floors.streamed(np.ones(size, np.uint8))}, 0.2)["read"]


def _processor_ticks() -> tuple[int, int]:
    """Return the time that a virtual machine's host has withheld since boot, and all time."""
    ticks = [int(field) for field in Path("/proc/stat").read_text().split()[1:9]]
    return ticks[-1], sum(ticks)


def _kib(figure: str) -> int:
    return int(re.findall(rf"{figure}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def return_free_memory() -> None:
    ctypes.CDLL(None).malloc_trim(0)
    _core.unmap_spares()


def peak_growth(call: Call, figure: str = "VmHWM") -> int:
    """Return the bytes that the call adds to the process at its peak, with none free to reuse.

    With the figure "VmRSS", return those that it has added while its result still lives.
    """
    gc.collect()
    return_free_memory()
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the earlier peak.
    before = _kib(figure)
    _result = call()
    return (_kib(figure) - before) << 10


def run_case(case: Case, seconds: float) -> dict[str, Any]:
    calls = {"keyfold": case.keyfold, **case.peers, **case.extras}
    wrong = [name for name, call in calls.items() if not case.check(call())]
    right = {name: call for name, call in calls.items() if name not in wrong}
    before = _processor_ticks()
    times = time_calls(right | ({_FLOOR: case.floor} if case.floor else {}), seconds)
    stolen, elapsed = np.subtract(_processor_ticks(), before).tolist()
    peers = {name: times[name] for name in case.peers if name in times}
    fastest = min(peers, key=peers.__getitem__, default=None)
    memory = {}
    if case.release:
        for name, call in right.items():
            case.release()
            memory[name] = peak_growth(call, "VmRSS" if case.is_kept else "VmHWM")
    return {
        "name": case.name,
        "group": case.group,
        "keyfold": times.get("keyfold"),
        "peers": peers,
        "extras": {name: times[name] for name in case.extras if name in times},
        "wrong": wrong,
        "fastest": fastest,
        "ratio": peers[fastest] / times["keyfold"] if fastest and "keyfold" in times else None,
        "floor": times.get(_FLOOR),
        "steal": stolen / max(elapsed, 1),
        **({"memory": memory} if memory else {}),
    }
