"""Runs the cases on each instruction set, thread count and GPU, and compares their digests."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from .. import _core
from .._runtime import info, set_num_threads
from .cases import FUSED, Results, large_results, small_results
from .digests import digest, recorded
from .operators import Operators

_INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
_TYPES = [
    "bool",
    *_INTEGERS,
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
    "complex128",
]


@dataclass
class Run:
    """One place where the cases ran, and what came of them."""

    device: str
    isa: str | None = None
    threads: int | None = None
    compared: int = 0
    differed: list[str] = field(default_factory=list)
    left_out: str | None = None

    def compare(self, group: str, results: Results) -> None:
        expected, found = recorded(group), {name: digest(result) for name, result in results}
        if self.left_out:
            expected.pop(FUSED, None)
        names = expected | found
        self.compared += len(names)
        self.differed += [
            f"{group} {name}" for name in names if found.get(name) != expected.get(name)
        ]


def runs() -> Iterator[Run]:
    before = info()
    try:
        for isa in before["isas"]:
            _core.select_isa(isa)
            for threads in sorted({1, 2, 7, before["num_threads"]}):
                set_num_threads(threads)
                yield _fill(Run("cpu", isa, threads))
    finally:
        _core.select_isa(before["isa"])
        set_num_threads(before["num_threads"])
    for gpu in range(len(before["cuda"]["devices"])):
        yield _fill(Run(f"cuda:{gpu}", left_out=_why_no_fusing()))


def _fill(run: Run) -> Run:
    for name in _TYPES:
        # NumPy has no bfloat16, so keyfold rounds those inputs itself.
        dtype, narrow = ("float32", name) if name == "bfloat16" else (name, "float32")
        ops = Operators(run.device, float32_as=narrow)
        run.compare(name, small_results(ops, np.dtype(dtype), can_fuse=not run.left_out))
    run.compare("large", large_results(Operators(run.device)))
    return run


def _why_no_fusing() -> str | None:
    try:
        _core.compile_for_gpu("", 80)
    except TypeError as problem:
        return str(problem)
    return None
