"""Reverse-mode differentiation of one step, into a new graph."""

import functools
import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from .graph import Graph, Record
from .loop import ROLES, Direction, Loop, ancestors, extract
from .pullbacks import RULES, Piece, Product, Site, joined, parts, summed_to
from .value import Value

Source = tuple[str, int]
"""Names one of a new loop's arrays for its caller: a sort of array, and a number."""


def wide(kind: str) -> str:
    """Name the type in which the gradient of such a value is computed."""
    return "float32" if kind in ("float16", "bfloat16") else kind


class Sweep:
    """Computes a step's values again, and gathers the gradient of each."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.graph = Graph(Value)
        self.values: dict[int, Any] = {}
        """The node for each of the step's records."""
        self._records = records
        self._widened: dict[int, Any] = {}
        self._terms: dict[int, list[Any]] = defaultdict(list)
        self._arrays: dict[int, tuple[Source, Direction]] = {}

    def declare(
        self, role: str, source: Source, shape: Any, kind: str, direction: Direction | None = None
    ) -> Any:
        node = self.graph.declare(role, (list(shape), kind))
        self._arrays[node.number] = source, direction or Direction()
        return node

    def compute(self, number: int) -> None:
        self.values[number] = self.graph.repeat(self._records[number], self.values)

    def _wide(self, number: int) -> Any:
        if number not in self._widened:
            value = self.values[number]
            self._widened[number] = self.graph.cast(value, wide(value.kind))
        return self._widened[number]

    def pull_back(self, number: int, grad: Any, positions: Sequence[int]) -> list[Any]:
        """Return what a record's gradient adds to those of its operands at these positions."""
        op, _, numbers, attributes, _ = self._records[number]
        operands = [self._wide(each) for each in numbers]
        if op == "concatenate":
            return list(map(parts(grad, operands, *attributes).__getitem__, positions))
        terms = []
        for position in positions:
            term = RULES[op](Site(grad, self._wide(number), operands, attributes, position))
            is_whole = isinstance(term, Piece | Product)
            terms.append(term if is_whole else summed_to(term, operands[position].shape))
        return terms

    def add(self, number: int, term: Any) -> None:
        self._terms[number].append(
            term.combine(*term.factors) if isinstance(term, Product) else term
        )

    def total(self, number: int) -> Any:
        """Sum a record's terms in the order in which they came, but Pieces last. None if none."""
        terms = self._terms.pop(number, [])
        # The parts of a split are joined, which spares padding and adding each.
        rows: list[list[Piece]] = []
        for piece in sorted(
            (each for each in terms if isinstance(each, Piece)), key=lambda p: p[:2]
        ):
            if rows and _follows(piece, rows[-1][-1]):
                rows[-1].append(piece)
            else:
                rows.append([piece])
        terms = [each for each in terms if not isinstance(each, Piece)]
        terms += [joined(row, self.values[number].shape[row[0].axis]) for row in rows]
        return functools.reduce(operator.add, terms) if terms else None

    def finish(
        self, results: Sequence[Any], outputs: Sequence[Direction]
    ) -> tuple[Loop, list[Source]]:
        """Return the loop and its arrays, which are the states and those that are read."""
        records, numbers = self.graph.records, [each.number for each in results]
        used = ancestors(records, numbers)
        sequences = [each for each in self._arrays if records[each].op == "input"]
        if used.isdisjoint(sequences):  # One has to give the number of steps.
            used.add(next(each for each in sequences if self._arrays[each][0][0] != "kept"))
        arrays = [
            number
            for role in ROLES
            for number in self._arrays
            if records[number].op == role and (role == "state" or number in used)
        ]
        inputs = [self._arrays[each][1] for each in arrays if records[each].op == "input"]
        loop = extract(records, arrays, numbers, inputs, outputs)
        return loop, [self._arrays[each][0] for each in arrays]


def _follows(piece: Piece, last: Piece) -> bool:
    return piece.axis == last.axis and piece.start >= last.start + last.values.shape[last.axis]
