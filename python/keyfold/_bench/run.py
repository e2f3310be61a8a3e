"""Running suites."""

import importlib
import importlib.metadata
import pkgutil
import platform
import re
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from .._runtime import info
from . import suites
from .case import Config, installed
from .measure import measure_bandwidth, run_case
from .report import Report

_PACKAGES = ("numpy", "torch", "jax", "scipy", "numba", "onnxruntime", "cupy")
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
        "isa": facts["isa"],
        "bandwidth": measure_bandwidth(config.device, max(config.scaled(_BANDWIDTH_BYTES), 4096)),
        "versions": {"keyfold": facts["version"], **versions},
    }


def run_suites(names: Sequence[str] | None, config: Config, seconds: float) -> Report:
    from tqdm import tqdm

    machine = _describe_machine(config)
    if installed("torch"):
        importlib.import_module("torch").set_num_threads(machine["threads"])
    results = []
    for suite in tqdm(_load_suites(names, config.device), unit="suite", disable=None, leave=False):
        for case in (bar := tqdm(suite.cases(config), unit=" cases", disable=None, leave=False)):
            bar.set_description(case.name)
            results.append(run_case(case, seconds, machine["bandwidth"]))
            del case  # Its arrays go before the next case's are made.
    return {"device": config.device, "scale": config.scale, "machine": machine, "results": results}
