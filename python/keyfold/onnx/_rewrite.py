"""Deciding which nodes keyfold takes, and putting its own in their place."""

from collections.abc import Mapping
from dataclasses import dataclass

from onnx import GraphProto, ModelProto, NodeProto

from ._files import Source
from ._graphs import (
    STANDARD_DOMAINS,
    Unsupported,
    all_graphs,
    all_nodes,
    is_candidate,
    is_pure,
    remove_unused,
    standard_opset,
    subgraphs,
    unread_names,
    walk,
)
from ._indexing import LAST_OPSET_BEFORE_MEAN, lower_indexing, runtime_computes_it_right
from ._inference import infer
from ._loop import lower_loop
from ._operators import DOMAIN, OPERATORS
from ._prepare import make_external_again, operator_version, prepare
from ._scan import lower_scan
from ._scope import Scope
from ._site import FALLBACK, Names, Site
from ._validity import require_valid

_DOMAIN_VERSION = 1
_LOOPS = {"Scan": lower_scan, "Loop": lower_loop}
_HELPERS = ("LoopFits", "BagsFit", "MessagesShape")


@dataclass(frozen=True)
class Verdict:
    operator: str
    place: str
    reason: str | None = None  # Why the node stays with ONNX Runtime.
    remark: str = ""  # What became of a node that is taken.


def rewrite_model(
    source: Source, choices: Mapping[str, bool] | None = None
) -> tuple[Source, list[Verdict]]:
    """Return the new model, or `source` if nothing is taken. `choices` are those of the user."""
    operators = {(node.domain, node.op_type) for node in all_nodes(source.model)}
    if not (choices or any(domain == DOMAIN or name in OPERATORS for domain, name in operators)):
        return source, []
    prepared = prepare(source, any(name == "Loop" for _, name in operators))
    before = prepared.model
    prepared.model = model = infer(before)
    rewriter = _Rewriter(before, choices or {})
    rewriter.visit(model.graph, None, "")
    verdicts = rewriter.verdicts
    for function in model.functions:
        reason = "its function is never called, or is of another opset than the model"
        for node in filter(is_candidate, walk(function.node)):
            verdicts.append(Verdict(node.op_type, f"{function.name}/{_label(node)}", reason))
    if unknown := (choices or {}).keys() - {verdict.place for verdict in verdicts}:
        raise ValueError(f"no node is named {min(unknown)!r}; `keyfold onnx` lists the names")
    if all(verdict.reason for verdict in verdicts):
        return source, verdicts
    if rewriter.may_have_orphans:
        remove_unused(model.graph, unread_names(before))
    _update_opsets(model)
    make_external_again(prepared)
    return prepared, verdicts


def _label(node: NodeProto) -> str:
    return node.name or next(filter(None, node.output), node.op_type)


def _update_opsets(model: ModelProto) -> None:
    if all(entry.domain != DOMAIN for entry in model.opset_import):
        model.opset_import.add(domain=DOMAIN, version=_DOMAIN_VERSION)
    # A runtime refuses an opset that it does not know, even if only keyfold's nodes needed it.
    opset = standard_opset(model)
    if opset > LAST_OPSET_BEFORE_MEAN:
        left = (node for node in all_nodes(model) if node.domain in STANDARD_DOMAINS)
        needed = max([LAST_OPSET_BEFORE_MEAN, *(operator_version(node, opset) for node in left)])
        for holder in (model, *model.functions):
            for entry in holder.opset_import:
                if entry.domain in STANDARD_DOMAINS:
                    entry.version = min(entry.version, needed)


class _Rewriter:
    def __init__(self, model: ModelProto, choices: Mapping[str, bool]) -> None:
        self.verdicts: list[Verdict] = []
        self.may_have_orphans = False
        self._opset = standard_opset(model)
        self._names = Names(model)
        self._choices = choices
        self._declared = {each.name for graph in all_graphs(model) for each in graph.value_info}

    def visit(self, graph: GraphProto, outer: Scope | None, path: str) -> None:
        scope = Scope(graph, outer)
        replacements: dict[int, list[NodeProto]] = {}
        made: set[str] = set()  # By nodes through which the runtime cannot infer.
        for node in scope.nodes:
            if node.domain == DOMAIN:
                made.update(node.output)
                if node.op_type not in _HELPERS:
                    self.verdicts.append(Verdict(node.op_type, path + _label(node)))
            elif is_candidate(node) and (site := self._take(node, scope, path + _label(node))):
                for old, new in [(node, site.nodes), *site.others]:
                    replacements[id(old)] = new
                    made.update(name for each in new for name in each.output)
                scope.taken.update(node.output)
                self.may_have_orphans |= site.may_orphan()
            else:
                for inner in subgraphs(node):
                    if inner.name != FALLBACK:
                        self.visit(inner, scope, f"{path}{_label(node)}/")
        gone = {name for n in scope.nodes if id(n) in replacements for name in n.output} - made
        scope.replace_nodes(replacements)
        # The runtime opens a model faster if it infers the rest by itself.
        kept = made | (self._declared - gone)
        declared = [each for each in graph.value_info if each.name in kept]
        del graph.value_info[:]
        graph.value_info.extend(declared)

    def _take(self, node: NodeProto, scope: Scope, place: str) -> Site | None:
        choice = self._choices.get(place)
        site = Site(node, scope, self._opset, self._names, bool(choice))
        try:
            if choice is False:
                raise Unsupported("it is named in leave")
            require_valid(node, scope, self._opset, any_type=True)
            if _is_folded(node, scope) and runtime_computes_it_right(site):
                site.leave_for_speed("its inputs are constant, so ONNX Runtime computes it at load")
            _LOOPS.get(node.op_type, lower_indexing)(site)
        except Unsupported as error:
            if choice:
                raise ValueError(f"keyfold cannot take the node {place!r}: {error}") from None
            self.verdicts.append(Verdict(node.op_type, place, str(error)))
            return None
        self.verdicts.append(Verdict(node.op_type, place, remark=site.remark))
        return site


def _is_folded(node: NodeProto, scope: Scope) -> bool:
    """Whether ONNX Runtime replaces the node by its value, which it cannot do for keyfold's."""
    pending, seen = [node], {""}
    while pending:
        node = pending.pop()
        if not is_pure(node) or not scope.taken.isdisjoint(node.output):
            return False
        if node.op_type == "Shape" and scope.has_fixed_shape(node.input[0]):
            continue
        for name in set(node.input) - seen:
            seen.add(name)
            if scope.tensor(name) is None:
                if not scope.owns(name) or (producer := scope.producer(name)) is None:
                    return False
                pending.append(producer)
    return True
