"""Running suites."""

import functools
import importlib
import importlib.metadata
import os
import pkgutil
import platform
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from .._runtime import info
from . import suites
from .case import Config, installed
from .measure import measure_bandwidth, run_case
from .report import Report

_FRAMEWORKS = ("torch", "jax", "cupy", "paddlepaddle", "mindspore")
_TABLES = ("numbagg", "flox", "pandas", "polars")
_PACKAGES = ("numpy", "scipy", "numba", "onnxruntime", *_TABLES, *_FRAMEWORKS)
_BANDWIDTH_BYTES = 512 << 20


def suite_names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(suites.__path__))


def _load_suites(names: Sequence[str] | None, device: str) -> list[ModuleType]:
    modules = [importlib.import_module(f"{suites.__name__}.{n}") for n in names or suite_names()]
    return [
        module
        for module in modules
        if device in getattr(module, "DEVICES", ("cpu",))
        and (names or getattr(module, "BY_DEFAULT", True))
    ]


def _describe_machine(config: Config) -> dict[str, Any]:
    facts = info()
    if config.device == "cuda" and not facts["cuda"]["devices"]:
        raise ValueError(f"no GPU was found: {facts['cuda']['problem']}")
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = model[1] if model else platform.machine()
    versions = {
        d.name: d.version for d in importlib.metadata.distributions() if d.name in _PACKAGES
    }
    return {
        "processor": facts["cuda"]["devices"][0] if config.device == "cuda" else cpu,
        "threads": facts["num_threads"],
        "cores": len(os.sched_getaffinity(0)),
        "isa": facts["isa"],
        "bandwidth": measure_bandwidth(config.device, max(config.scaled(_BANDWIDTH_BYTES), 4096)),
        "versions": {"keyfold": facts["version"], **versions},
    }


def new_report(config: Config) -> Report:
    machine = _describe_machine(config)
    return {"device": config.device, "scale": config.scale, "machine": machine, "results": []}


def run_suites(
    names: Sequence[str] | None, config: Config, seconds: float, report: Report
) -> Iterator[None]:
    """Add each result to `report`, and yield after each."""
    from tqdm import tqdm

    if installed("torch"):
        importlib.import_module("torch").set_num_threads(report["machine"]["threads"])
    progress = functools.partial(tqdm, disable=None, leave=False)
    for suite in progress(_load_suites(names, config.device), unit="suite"):
        if hasattr(suite, "measurements"):
            for result in progress(suite.measurements(config), unit=" cases"):
                report.setdefault("scaling", []).append(result)
                yield
            continue
        for case in (bar := progress(suite.cases(config), unit=" cases")):
            bar.set_description(case.name)
            report["results"].append(run_case(case, seconds))
            del case  # Its arrays go before the next case's are made.
            yield
