"""The place of a node that is being taken, and the nodes that are put there."""

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from ._graphs import Unsupported, all_graphs, all_nodes, copy_of, is_standard, names_read
from ._operators import DOMAIN
from ._scope import Scope

FALLBACK = "keyfold.fallback"
"""The name of a branch that holds nodes as they were, for inputs that a fused node cannot take."""


class Names:
    """The names of all of a model's values."""

    def __init__(self, model: ModelProto) -> None:
        self._model = model

    @functools.cached_property
    def _counts(self) -> Counter[str]:
        counts = Counter(name for node in all_nodes(self._model) for name in node.output)
        for graph in all_graphs(self._model):
            counts.update({each.name for each in (*graph.input, *graph.initializer)})
        return counts

    def is_unique(self, name: str) -> bool:
        return self._counts[name] == 1

    def fresh(self, name: str) -> str:
        while name in self._counts:
            name += "_"
        self._counts[name] = 1
        return name


@dataclass
class Site:
    """A lowering changes nothing in the graph until it can no longer fail."""

    node: NodeProto
    scope: Scope
    opset: int
    names: Names
    is_forced: bool
    """The user wants the node taken, whatever its speed."""
    nodes: list[NodeProto] = field(default_factory=list)
    """What takes its place."""
    others: list[tuple[NodeProto, list[NodeProto]]] = field(default_factory=list)
    """Other nodes of its graph, and what takes the place of each."""
    remark: str = ""

    def leave_for_speed(self, reason: str) -> None:
        if not self.is_forced:
            raise Unsupported(reason)

    def may_orphan(self) -> bool:
        """Whether some value that the node read may now be of no use."""
        is_one_for_one = len(self.nodes) == 1 and not self.others
        return not (is_one_for_one and names_read(self.node) <= names_read(self.nodes[0]))

    def fresh(self, suffix: str) -> str:
        return self.names.fresh(f"{next(filter(None, self.node.output), '')}/{suffix}")

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Append a standard node, and return its output."""
        output = self.fresh(f"{operator}{len(self.nodes)}")
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, value: Any) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def own(
        self, operator: str, inputs: Sequence[str], outputs: Sequence[str], **attributes: Any
    ) -> NodeProto:
        """Return a node of keyfold's domain. Its version is 2 unless the attributes say less."""
        attributes = {"version": 2} | attributes
        return helper.make_node(operator, inputs, outputs, domain=DOMAIN, **attributes)

    def replace_with(self, operator: str, inputs: Sequence[str], **attributes: Any) -> None:
        replacement = self.own(operator, inputs, self.node.output, **attributes)
        for text in ("name", "doc_string"):
            if self.node.HasField(text):
                setattr(replacement, text, getattr(self.node, text))
        self.nodes.append(replacement)

    def replace_if(
        self,
        check: str,
        fused: NodeProto,
        types: Sequence[int],
        after: Sequence[NodeProto] = (),
    ) -> None:
        """Run `fused` where the operator `check` accepts its inputs, and else the original nodes.

        Those are this one, the nodes `after` it, and whatever they alone would still need.
        """
        fits, results = self.fresh("fits"), list(fused.output)
        checker = copy_of(fused)
        checker.op_type, checker.output[:] = check, [fits]
        self.scope.declare(fits, helper.TensorProto.BOOL)
        needed = {name for node in (*self.nodes, fused) for name in node.input}
        originals = [*self._private_producers(needed), self.node, *after]
        self.others += [(node, []) for node in originals if node is not self.node]
        branches = {
            "then_branch": self._branch("keyfold.fused", [fused], results, types),
            "else_branch": self._branch(FALLBACK, originals, results, types),
        }
        choice = helper.make_node("If", [fits], results, name=self.node.name, **branches)
        self.nodes += [checker, choice]

    def _private_producers(self, needed: set[str]) -> list[NodeProto]:
        """Return the earlier nodes whose results go to this node alone, in their order."""
        private = {id(self.node)}
        found = []
        position = next(at for at, node in enumerate(self.scope.nodes) if node is self.node)
        for node in reversed(self.scope.nodes[:position]):
            readers = [reader for name in node.output for reader in self.scope.readers(name)]
            is_private = readers and all(id(reader) in private for reader in readers)
            if is_private and needed.isdisjoint(node.output) and _can_move(node):
                private.add(id(node))
                found.append(node)
        return found[::-1]

    def _branch(
        self, name: str, nodes: Sequence[NodeProto], results: list[str], types: Sequence[int]
    ) -> GraphProto:
        renamed = {each: self.names.fresh(f"{each}/{name}") for each in results}
        copies = [copy_of(node) for node in nodes]
        for node in copies:
            node.input[:] = [renamed.get(each, each) for each in node.input]
            node.output[:] = [renamed.get(each, each) for each in node.output]
        outputs = [
            helper.make_tensor_value_info(renamed[each], element_type, None)
            for each, element_type in zip(results, types, strict=True)
        ]
        return helper.make_graph(copies, name, [], outputs)


def _can_move(node: NodeProto) -> bool:
    """No other lowering replaces these, and they are all that a bag's rows go through."""
    return is_standard(node, "Gather", "Identity", "Mul", "SequenceEmpty")
