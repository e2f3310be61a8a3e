"""The gradient of a fused scan, for any framework.

It consists of more fused scans. If the framework records those too, it gets higher derivatives.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Protocol

from .adjoint import Adjoint
from .flow import Flow
from .graph import refuse
from .loop import CACHE_SIZE, Direction, Loop
from .pullbacks import Shape
from .sweep import Source, wide


class Framework(Protocol):
    """What the backward pass needs besides indexing. None of it rounds but `run` and `cast`."""

    run: Callable[[Loop, Sequence[Any]], Sequence[Any]]

    def zeros(self, shape: Sequence[int], kind: str) -> Any: ...
    def cast(self, array: Any, kind: str) -> Any: ...
    def conjugate(self, array: Any) -> Any: ...


def refuse_opaque() -> NoReturn:
    refuse("the derivative of a torch.autograd.Function", "leave the body unfused")


class Gradient:
    """The backward pass of a loop, for the arrays that are `wanted`."""

    def __init__(self, loop: Loop, shapes: Sequence[Shape], wanted: Sequence[bool]) -> None:
        self.loop, self.wanted = loop, wanted
        self._flow = flow = Flow(loop, shapes, wanted)
        self._adjoint = functools.lru_cache(8)(functools.partial(Adjoint, flow))
        # Fewer gradients never need more values.
        sources = self._adjoint((True,) * len(loop.results)).steps.sources
        self._kept = [source for source in sources if source[0] == "kept"]
        self.forward = dataclasses.replace(
            loop,
            results=(*loop.results, *[number for _, number in self._kept]),
            outputs=(*loop.outputs, *[Direction()] * len(self._kept)),
        )
        """The loop with more outputs: the values that the backward pass needs."""

    def backward(
        self,
        framework: Framework,
        arrays: Sequence[Any],
        kept: Sequence[Any] | None,
        seeds: Sequence[Any],
    ) -> list[Any]:
        """Return each array's gradient, or None.

        Args:
            kept: The further outputs of `forward`, or None to compute them again.
            seeds: The gradient of each of the loop's results, or None.
        """
        loop, flow = self.loop, self._flow
        adjoint = self._adjoint(tuple([seed is not None for seed in seeds]))
        if adjoint.is_opaque:
            refuse_opaque()
        if kept is None:
            kept = framework.run(self.forward, arrays)[len(seeds) :] if self._kept else ()
        seeds = [seed if seed is None else framework.conjugate(seed) for seed in seeds]
        known = dict(zip(self._kept, kept, strict=True))

        def fetch(source: Source) -> Any:
            sort, number = source
            if sort in ("array", "seed"):
                return (arrays if sort == "array" else seeds)[number]
            if sort == "flag":
                return framework.zeros((), "bool")
            if sort == "start":
                return self._start(framework, number, seeds[number])
            return known.pop(source)[None] if sort == "term" else known.pop(source)

        for each in (adjoint.steps, adjoint.sums):
            if each is not None and each.targets:
                results = framework.run(each.loop, [*map(fetch, each.sources)])
                results = [result[0] for result in results] if each is adjoint.sums else results
                known.update(zip(each.targets, results, strict=True))
        gradients = [None] * loop.num_arrays
        for number, is_wanted in enumerate(flow.wanted):
            kind, found = loop.records[number].kind, known.get(("gradient", number))
            if is_wanted and found is not None:
                gradients[number] = framework.conjugate(framework.cast(found, kind))
            elif is_wanted and number in adjoint.reached:
                gradients[number] = framework.zeros(flow.shapes[number], kind)
        return gradients

    def _start(self, framework: Framework, state: int, seed: Any) -> Any:
        kind = wide(self.loop.records[state].kind)
        if seed is None:
            return framework.zeros(self._flow.shapes[state], kind)
        return framework.cast(seed, kind)


gradient_of = functools.lru_cache(CACHE_SIZE)(Gradient)
