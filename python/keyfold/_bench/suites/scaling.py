"""Whether work grows with the threads, and how evenly they share it.

Processor time shows both on any machine, however few its cores, provided that idle threads sleep.
OpenMP reads that setting once, so the measuring is done by a process of its own.
"""

import functools
import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

import keyfold as kf

from ... import _core
from ..._types import ReduceName
from ..case import Call, Config
from ..workloads import KI, MI, make_ids, make_values

BY_DEFAULT = False
THREADS = (1, 2, 8, 32, 64)

_ROUNDS = 5
# The rows, width and keys of each shape.
_SHAPES = {
    "scalar": (16 * MI, 1, MI),
    "scalar-10k": (16 * MI, 1, 10_000),
    "scalar-few": (16 * MI, 1, 256),
    "short": (4 * MI, 4, 256 * KI),
    "wide": (2 * MI, 64, 128 * KI),
}
_DISTRIBUTIONS = ("uniform", "zipf", "hot")
_JOBS = ("sum", "mean", "max", "count", "plan")


def _job(job: ReduceName, x: np.ndarray, ids: np.ndarray, keys: int) -> Call:
    if job == "count":
        return lambda: kf.int_bincount(ids, 0, keys)
    if job == "plan":
        return lambda: kf.Plan(ids, keys)
    return lambda: kf.segment_reduce(x, ids, keys, job)


def _bits(result: Any) -> bytes:
    return bytes((result.order if isinstance(result, kf.Plan) else result).tobytes())


def _time(call: Call) -> tuple[float, float, float]:
    """Return one call's time on the clock, on all processors, and along its critical path."""
    wall, processor = time.perf_counter(), time.process_time()
    call()
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    work, critical_path = _core.meter(call)
    return wall, processor, critical_path / work


def _measure(name: str, group: str, call: Call) -> dict[str, Any]:
    samples: dict[int, list[tuple[float, float, float]]] = {threads: [] for threads in THREADS}
    results = set()
    for turn in range(_ROUNDS):
        for threads in THREADS:
            kf.set_num_threads(threads)
            warm = call()
            if turn == 0:
                results.add(hash(_bits(warm)))
            del warm
            samples[threads].append(_time(call))
    medians = [map(statistics.median, zip(*each, strict=True)) for each in samples.values()]
    wall, processor, critical_share = zip(*medians, strict=True)
    return {
        "name": name,
        "group": group,
        "threads": THREADS,
        "wall": wall,
        "processor": processor,
        "critical_share": critical_share,
        "wrong": [] if len(results) == 1 else ["keyfold"],
    }


def _measure_all(config: Config) -> Iterator[dict[str, Any]]:
    values, keys = functools.lru_cache(1)(make_values), functools.lru_cache(1)(make_ids)
    for shape, distribution, job in itertools.product(_SHAPES, _DISTRIBUTIONS, _JOBS):
        rows, width, segments = _SHAPES[shape]
        name = f"{shape}-{distribution}-{job}"
        takes_values = job not in ("count", "plan")
        if config.wants(name) and (takes_values or width == 1):
            rows, segments = config.scaled(rows), config.scaled(segments)
            call = _job(job, values(rows, width), keys(distribution, rows, segments), segments)
            yield _measure(name, shape.partition("-")[0] if takes_values else job, call)


def measurements(config: Config) -> Iterator[dict[str, Any]]:
    command = [sys.executable, "-m", __name__, json.dumps(asdict(config))]
    environment = os.environ | {"OMP_WAIT_POLICY": "passive"}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=environment, start_new_session=True
    ) as process:
        try:
            yield from map(json.loads, process.stdout or ())
            if process.wait() != 0:
                raise OSError(f"the scaling suite ended with the status {process.returncode}")
        finally:
            process.kill()


if __name__ == "__main__":
    for measured in _measure_all(Config(**json.loads(sys.argv[1]))):
        print(json.dumps(measured), flush=True)
