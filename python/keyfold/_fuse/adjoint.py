"""A loop's backward pass as two more loops.

The first goes back through the steps. It carries the states' gradients, and emits those of the
inputs and the terms of those of the captures. The second has one step, which sums these terms over
all steps and takes the sums back through whatever the body computes from captures alone.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .arithmetic import where
from .flow import ALWAYS, Flow
from .loop import Direction, Loop
from .pullbacks import Piece, Product, summed_to, zeros
from .sweep import Source, Sweep, wide

_BACKWARDS = Direction(reverse=True)


class Pass(NamedTuple):
    loop: Loop
    sources: Sequence[Source]
    """Its arrays."""
    targets: Sequence[Source]
    """Its results."""


class _Sum(NamedTuple):
    """A term of the gradient of a value that is the same at every step."""

    number: int
    factors: Sequence[int]
    """Among the terms that the first loop emits."""
    combine: Callable[..., Any]


class Adjoint:
    """The passes, for gradients that arrive at the `seeded` results.

    Their arrays are an "array" of the loop, a "kept" value of a record, the "seed" of a result, the
    "start" of a state's gradient, a "flag" that is false, a "term", and a "gradient" of an array.
    """

    def __init__(self, flow: Flow, seeded: Sequence[bool]) -> None:
        self._flow, self._loop, self._seeded = flow, flow.loop, seeded
        self._reach = flow.reach(seeded)
        self._sums: list[_Sum] = []
        self._terms: dict[int, Any] = {}
        self._flags: dict[int, Any] = {}
        self._sweep = Sweep(self._loop.records)
        self.reached = {each for each in self._reach if each < self._loop.num_arrays}
        # Without steps, a final state is the initial one.
        self.reached |= {
            each for each in range(flow.loop.num_states) if seeded[each] and each in flow.active
        }
        self.is_opaque = any(self._loop.records[each].op == "opaque" for each in self._reach)
        """Whether a gradient reaches an operation whose derivative is unknown."""
        self.steps = self._go_back()
        self.sums = self._sum_up()

    def _go_back(self) -> Pass:
        loop, flow, sweep = self._loop, self._flow, self._sweep
        self._load_step()
        states = sorted(each for each in self.reached if each < loop.num_states)
        self._seed(states)
        for number in reversed(range(loop.num_arrays, len(loop.records))):
            if flow.varies[number] and (grad := sweep.total(number)) is not None:
                for operand, term in self._pull_back(sweep, number, grad):
                    self._add(operand, term, self._reach[number])
        results = {("gradient", each): self._total(sweep, each) for each in states}
        results |= {("flag", each): self._is_live(self._reach[each]) for each in self._flags}
        outputs = []
        for number, direction in enumerate(loop.inputs, loop.num_states):
            if number in self.reached:
                results["gradient", number] = self._total(sweep, number).astype(
                    loop.records[number].kind
                )
                outputs.append(direction.backwards())
        results |= {("term", number): term for number, term in self._terms.items()}
        outputs += [_BACKWARDS] * len(self._terms)
        made = sweep.finish([*results.values()], outputs)
        return Pass(*made, list(results))

    def _load_step(self) -> None:
        loop, flow, sweep = self._loop, self._flow, self._sweep
        for number, (op, kind, *_) in enumerate(loop.records):
            spec = flow.shapes[number], kind
            if flow.can_keep(number):
                sweep.values[number] = sweep.declare("input", ("kept", number), *spec, _BACKWARDS)
            elif op == "input":
                direction = loop.inputs[number - loop.num_states].backwards()
                sweep.values[number] = sweep.declare(op, ("array", number), *spec, direction)
            elif op == "capture":
                sweep.values[number] = sweep.declare(op, ("array", number), *spec)
            else:
                sweep.compute(number)

    def _seed(self, states: Sequence[int]) -> None:
        loop, flow, sweep = self._loop, self._flow, self._sweep
        carried = {
            each: sweep.declare(
                "state", ("start", each), flow.shapes[each], wide(loop.records[each].kind)
            )
            for each in states
        }
        for state in sorted(frozenset().union(*self._reach.values()) - ALWAYS):
            self._flags[state] = sweep.declare("state", ("flag", state), (), "bool")
        for index, direction in enumerate(loop.outputs, loop.num_states):
            number = loop.results[index]
            if self._seeded[index] and number in self._reach:
                spec = flow.shapes[number], loop.records[number].kind
                seed = sweep.declare("input", ("seed", index), *spec, direction.backwards())
                self._add(number, seed.astype(wide(seed.kind)), ALWAYS)
        for state, grad in carried.items():
            if loop.results[state] in self._reach:
                self._add(loop.results[state], grad, ALWAYS)

    def _pull_back(self, sweep: Sweep, number: int, grad: Any) -> list[tuple[int, Any]]:
        record, flow = self._loop.records[number], self._flow
        if record.op == "opaque" or flow.is_empty(number):
            return []
        wanted = {
            position: operand
            for position, operand in enumerate(record.operands)
            if operand in flow.active and not flow.is_empty(operand)
        }
        return list(zip(wanted.values(), sweep.pull_back(number, grad, list(wanted)), strict=True))

    def _is_live(self, sources: frozenset[int]) -> Any:
        if sources == ALWAYS:
            return self._sweep.graph.node(True)
        return functools.reduce(operator.or_, [self._flags[each] for each in sorted(sources)])

    def _add(self, number: int, term: Any, sources: frozenset[int]) -> None:
        flow = self._flow
        if flow.is_empty(number):
            return
        # Before a gradient has arrived, zeros stand in, and those times infinity would give NaN.
        is_inner = flow.varies[number] and number >= self._loop.num_arrays
        if sources != ALWAYS and not (is_inner and self._reach[number] == sources):
            term = _masked(term, self._is_live(sources))
        if flow.varies[number]:
            return self._sweep.add(number, term)
        if not isinstance(term, Product):
            term = Product((term,), functools.partial(summed_to, shape=flow.shapes[number]))
        self._terms |= {each.number: each for each in term.factors}
        self._sums.append(_Sum(number, [each.number for each in term.factors], term.combine))

    def _total(self, sweep: Sweep, number: int) -> Any:
        total = sweep.total(number)
        if total is not None:
            return total
        zero = sweep.graph.cast(0, wide(self._loop.records[number].kind))
        return zeros(zero, self._flow.shapes[number])

    def _sum_up(self) -> Pass | None:
        if not self._sums:
            return None
        loop, flow, sweep = self._loop, self._flow, Sweep(self._loop.records)
        fixed = [number for number, varies in enumerate(flow.varies) if not varies]
        for number in fixed:
            if number < loop.num_arrays:
                spec = flow.shapes[number], loop.records[number].kind
                sweep.values[number] = sweep.declare("capture", ("array", number), *spec)
            else:
                sweep.compute(number)
        stacked = {
            number: sweep.declare("input", ("term", number), (-1, *term.shape), term.kind)
            for number, term in self._terms.items()
        }
        for number, factors, combine in self._sums:
            sweep.add(number, combine(*[stacked[each] for each in factors]))
        results = {}
        for number in reversed(fixed):
            if number in self.reached:
                results["gradient", number] = self._total(sweep, number).astype(
                    loop.records[number].kind
                )
            elif (grad := sweep.total(number)) is not None:
                for operand, term in self._pull_back(sweep, number, grad):
                    sweep.add(operand, term)
        made = sweep.finish([*results.values()], [Direction()] * len(results))
        return Pass(*made, list(results))


def _masked(term: Any, is_live: Any) -> Any:
    if isinstance(term, Product):
        return term._replace(factors=tuple(_masked(each, is_live) for each in term.factors))
    if isinstance(term, Piece):
        return term._replace(values=_masked(term.values, is_live))
    return where(is_live, term, 0)
