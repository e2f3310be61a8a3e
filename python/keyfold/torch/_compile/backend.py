"""One graph's way through Inductor."""

import functools
import hashlib
import logging
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch.fx import Graph, GraphModule

from ... import _core
from . import eager_kernels, fusion, inductor

_log = logging.getLogger("keyfold.torch")

Function = Callable[..., Any]


def compile_graph(
    original: Function,
    is_on: bool,
    model: Any,
    inputs: Any,
    inner_compile: Function,
    *arguments: Any,
    get_decomp_fn: Function,
    **options: Any,
) -> Any:
    inductor.guard_on("keyfold.torch._compile.hook.is_on")
    if is_on and inductor.is_ahead_of_time():
        warnings.warn(
            "keyfold.torch.enable: a model that is compiled ahead of time runs without Python, so"
            " it keeps PyTorch's own order of summation; use torch.compile to get keyfold's",
            stacklevel=1,
        )
    if not is_on or inductor.is_ahead_of_time():
        return original(
            model, inputs, inner_compile, *arguments, get_decomp_fn=get_decomp_fn, **options
        )

    # The backward pass is compiled later, and its key in the cache must name the pass too.
    @inductor.with_last_joint_pass(_Rewrite())
    def compile_part(part: GraphModule, *rest: Any, **settings: Any) -> Any:
        with inductor.with_eager_layouts(part.graph):
            return inner_compile(part, *rest, **{**settings, "get_decomp_fn": get_decomp_fn})

    decompositions = functools.partial(eager_kernels.sparing, get_decomp_fn)
    is_logged = _log.isEnabledFor(logging.INFO)
    with inductor.with_last_joint_pass(_Rewrite()), inductor.tracing_again(is_logged):
        return original(
            model, inputs, compile_part, *arguments, get_decomp_fn=decompositions, **options
        )


class _Rewrite(inductor.CustomGraphPass):
    def __call__(self, graph: Graph) -> None:
        graph.eliminate_dead_code()
        fused, unfused = fusion.fuse(graph)
        graph.eliminate_dead_code()
        eager_kernels.choose(graph)
        if fused or unfused:
            _log.info("fused: %s. Not fused: %s.", _listed(fused), _listed(unfused))

    def uuid(self) -> bytes:
        return _fingerprint()


@functools.cache
def _fingerprint() -> bytes:
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(b"".join([_core.version.encode(), *sources])).digest()


def _listed(names: list[str]) -> str:
    return "; ".join(f"{count} {name}" for name, count in Counter(names).items()) or "nothing"
