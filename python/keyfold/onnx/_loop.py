"""Turning a counted Loop into a fused one, which reads `x[t]` as a Scan reads its inputs."""

import numpy as np
from onnx import NodeProto, TensorProto

from ._bags import lower_bags
from ._body import Body
from ._graphs import Unsupported, attributes_of, is_standard, names_read
from ._scope import Scope
from ._site import Site
from ._terms import Terms

_FIRST_OPSET_WITH_RANGE = 11
_INDEX_ARITHMETIC = ("Add", "Sub", "Mul", "Neg", "Identity")


def lower_loop(site: Site) -> None:
    node, graph = site.node, attributes_of(site.node).get("body")
    states = len(node.input) - 2
    if graph is None or len(graph.input) != len(node.input) or states < 0:
        raise Unsupported("its inputs do not match its body's")
    if len(graph.output) != len(node.output) + 1 or len(node.output) < max(states, 1):
        raise Unsupported("its outputs do not match its body's")
    if site.opset < _FIRST_OPSET_WITH_RANGE:
        raise Unsupported(f"its opset is before {_FIRST_OPSET_WITH_RANGE}")
    body = Scope(graph, site.scope)
    terms = Terms(body)
    if not lower_bags(site, body, terms):
        _Loop(site, body, terms).lower()


class _Loop:
    def __init__(self, site: Site, body: Scope, terms: Terms) -> None:
        self._site, self._body, self._terms = site, body, terms
        self._step, self._going, *self._carried = (each.name for each in body.graph.input)
        self._goes_on, *self._results = (each.name for each in body.graph.output)
        self._hoisted: dict[str, str] = {}

    def lower(self) -> None:
        site = self._site
        self._require_counted()
        count, _, *initial = site.node.input
        outputs = [name or site.fresh("unused") for name in site.node.output]
        site.node.output[:] = outputs
        states = {}
        new_states, emitted = [], []  # Each with its result, and its output outside.
        joiners = []
        for at, (inner, outer) in enumerate(zip(self._carried, initial, strict=True)):
            if site.scope.is_empty_list(outer):
                value, joiner = self._stacked_list(inner, self._results[at], outputs[at])
                emitted.append((value, joiner.output[0], attributes_of(joiner)["axis"]))
                joiners.append(joiner)
            else:
                states[inner] = outer
                new_states.append((self._results[at], outputs[at], 0))
        stacked = zip(self._results[len(initial) :], outputs[len(initial) :], strict=True)
        emitted += [(result, output, 0) for result, output in stacked]
        results, outputs, _ = map(list, zip(*new_states, *emitted, strict=True))
        nodes, sequences = self._needed_for(results)
        lowered = Body(site, self._body, nodes, {self._going: np.array(True)})
        arguments = [
            *((inner, site.scope.element_type(outer)) for inner, outer in states.items()),
            *((inner, element_type) for inner, (_, _, element_type) in sequences.items()),
        ]
        types = lowered.lower(arguments, len(states), results)
        extra_inputs, attributes = lowered.operands(keeps_body=True)
        attributes["scan_input_axes"] = [axis for _, axis, _ in sequences.values()]
        attributes["scan_input_directions"] = [0] * len(sequences)
        if emitted:
            attributes["scan_output_axes"] = [axis for _, _, axis in emitted]
            attributes["scan_output_directions"] = [0] * len(emitted)
        inputs = [count, *states.values(), *(name for name, _, _ in sequences.values())]
        fused = site.own("Loop", inputs + extra_inputs, outputs, **attributes)
        site.replace_if("LoopFits", fused, types, joiners)
        site.remark = "as a Scan"

    def _require_counted(self) -> None:
        count, condition, *_ = self._site.node.input
        if not count:
            raise Unsupported("it has no trip count")
        conditions = [self._terms.of(name) for name in (condition, self._goes_on) if name]
        if not all(each is True or each == self._going for each in conditions):
            raise Unsupported("its condition may end it early")
        if self._body.shape(self._step):
            raise Unsupported("its body's counter is not a scalar")

    def _stacked_list(self, inner: str, result: str, output: str) -> tuple[str, NodeProto]:
        """Return what each step appends to a list, and the node that stacks it afterwards."""
        match (
            self._body.readers(inner),
            self._body.readers(result),
            self._site.scope.readers(output),
        ):
            case [NodeProto() as append], [None], [NodeProto() as joiner] if (
                is_standard(append, "SequenceInsert")
                and (list(append.output), len(append.input)) == ([result], 2)
                and is_standard(joiner, "ConcatFromSequence")
                and attributes_of(joiner).get("new_axis")
                and "axis" in attributes_of(joiner)
            ):
                return append.input[1], joiner
        raise Unsupported("it carries a list that is not just appended to and then stacked")

    def _needed_for(
        self, results: list[str]
    ) -> tuple[list[NodeProto], dict[str, tuple[str, int, int]]]:
        """Return the nodes of a step, and for each value read by step its source, axis and type."""
        needed, nodes, sequences = set(results), [], {}
        by_step = self._values_by_step()
        for node in reversed(self._body.nodes):
            if needed.isdisjoint(node.output):
                continue
            if is_standard(node, "Gather") and node.input[1] in by_step:
                source, axis = self._terms.of(node.input[0]), attributes_of(node).get("axis", 0)
                if isinstance(source, str) and not self._body.owns(source):
                    element_type = self._body.element_type(source)
                    if self._terms.of(node.input[1]) != self._step:
                        positions = self._hoist(node.input[1])
                        source = self._site.add("Gather", source, positions, axis=axis)
                    sequences[node.output[0]] = source, axis, element_type
                    continue
            nodes.append(node)
            needed |= names_read(node)
        if self._step in needed or not sequences:
            sequences[self._step] = self._hoist(self._step), 0, TensorProto.INT64
        return nodes[::-1], sequences

    def _values_by_step(self) -> set[str]:
        """Return the scalars that follow from the counter and from what no step changes."""
        body = self._body
        by_step, fixed = {self._step}, set()

        def is_fixed(name: str) -> bool:
            return name in fixed or not body.owns(name) or body.small_constant(name) is not None

        for node in body.nodes:
            inputs = list(node.input)
            is_length = is_standard(node, "Gather") and body.inputs_of(inputs[0], "Shape")
            is_arithmetic = is_standard(node, *_INDEX_ARITHMETIC)
            if all(map(is_fixed, inputs)):
                if is_arithmetic or is_length or is_standard(node, "Shape"):
                    fixed.update(node.output)
            elif is_arithmetic and all(
                name in by_step or (is_fixed(name) and body.shape(name) == ()) for name in inputs
            ):
                by_step.update(node.output)
        return by_step

    def _hoist(self, name: str) -> str:
        """Compute one of those values before the loop, for all steps at once."""
        site, body = self._site, self._body
        if not body.owns(name):
            return name
        if name not in self._hoisted:
            node = body.producer(name)
            if name == self._step:
                scalar = site.constant(np.zeros(0, np.int64))
                count = site.add("Reshape", site.node.input[0], scalar)
                made = site.add("Range", site.constant(0), count, site.constant(1))
            elif node is None or body.tensor(name) is not None:
                made = site.constant(body.small_constant(name))
            else:
                made = site.add(node.op_type, *map(self._hoist, node.input), **attributes_of(node))
            self._hoisted[name] = made
        return self._hoisted[name]
