"""Where gradients can flow in a loop's step."""

import math
from collections.abc import Sequence

from .arithmetic import is_integral
from .loop import Loop
from .pullbacks import Shape

ALWAYS = frozenset([-1])
"""The reach of a record that has a gradient at every step."""

_COSTLY = ("matmul", "sum", "mean", "min", "max")


class Flow:
    """What follows from a step's shapes, and from which arrays want a gradient."""

    def __init__(self, loop: Loop, shapes: Sequence[Shape], wanted: Sequence[bool]) -> None:
        self.loop, self.wanted = loop, wanted
        self.shapes = loop.shapes(shapes)
        self.varies: list[bool] = []
        """Whether each record may differ from step to step."""
        for op, _, operands, _, stands_for in loop.records:
            sources = operands if stands_for is None else (stands_for, *operands)
            self.varies.append(
                op in ("state", "input") or any(self.varies[each] for each in sources)
            )
        self.active = self._find_active()
        """The records that depend smoothly on a wanted array."""

    def _find_active(self) -> set[int]:
        loop = self.loop
        users: list[list[int]] = [[] for _ in loop.records]
        for number, record in enumerate(loop.records):
            for operand in () if record.op in ("detach", "no_grad") else record.operands:
                users[operand].append(number)
        for state in range(loop.num_states):
            users[loop.results[state]].append(state)
        active: set[int] = set()
        pending = [number for number, is_wanted in enumerate(self.wanted) if is_wanted]
        while pending:
            number = pending.pop()
            if number not in active and not is_integral(loop.records[number].kind):
                active.add(number)
                pending += users[number]
        return active

    def is_empty(self, number: int) -> bool:
        return math.prod(self.shapes[number]) == 0

    def can_keep(self, number: int) -> bool:
        """Tell whether the backward pass reads a value from the forward pass, if it needs it.

        Elementwise values are cheaper to compute again than to store.
        """
        op = self.loop.records[number].op
        return op == "state" or (self.varies[number] and op in _COSTLY)

    def reach(self, seeded: Sequence[bool]) -> dict[int, frozenset[int]]:
        """Find the records that the gradients of the `seeded` results reach.

        A final state without a gradient passes none into the last step, but may into earlier
        steps. So for each record this names the states that its gradient comes from, or is ALWAYS.
        """
        loop, reach = self.loop, dict[int, frozenset[int]]()
        pending = [(each, ALWAYS) for each, seed in zip(loop.results, seeded, strict=True) if seed]
        while pending:
            number, sources = pending.pop()
            before = reach.get(number, frozenset())
            if number not in self.active or before == ALWAYS or sources <= before:
                continue
            reach[number] = ALWAYS if sources == ALWAYS else before | sources
            pending += [(operand, sources) for operand in loop.records[number].operands]
            if number < loop.num_states:
                pending.append((loop.results[number], frozenset([number])))
        return reach
