"""The Loops that PyTorch's two exporters write for `nn.EmbeddingBag`."""

from dataclasses import dataclass

from onnx import GraphProto, NodeProto, numpy_helper
from onnx.external_data_helper import uses_external_data

from ._graphs import DTYPE_NAMES, attributes_of, is_standard
from ._scope import Scope
from ._site import Site
from ._terms import Term, Terms

_REDUCTIONS = {"ReduceSum": "sum", "ReduceMean": "mean", "ReduceMax": "max"}


@dataclass(frozen=True)
class _Bags:
    """Bag b of `count` reduces weights[i] * table[rows[i]] for i from starts[b] to ends[b]."""

    reduction: str
    count: str | int
    starts: str
    ends: str | None  # If absent, they are the starts of the next bags.
    table: str
    rows: str
    weights: str | None
    joiner: NodeProto | None = None  # What makes a tensor of the Loop's list.


def lower_bags(site: Site, body: Scope, terms: Terms) -> bool:
    """Replace the Loop if it is such a one, and tell whether it was."""
    bags = _from_torchscript(site, body.graph, terms) or _from_dynamo(site, body.graph, terms)
    if bags is None:
        return False
    arrays = [bags.starts, bags.ends or bags.starts, bags.table, bags.rows]
    arrays += [] if bags.weights is None else [bags.weights]
    named = arrays if isinstance(bags.count, int) else [bags.count, *arrays]
    if not all(isinstance(name, str) and not body.owns(name) for name in named):
        return False
    element_type = site.scope.element_type(bags.table)
    if "float" not in DTYPE_NAMES.get(element_type, ""):
        return False
    count = site.constant(bags.count) if isinstance(bags.count, int) else bags.count
    if bags.joiner:  # That exporter's weights are a column.
        arrays[-1] = site.add("Reshape", arrays[-1], site.constant([-1]))
    fused = site.own(
        "Bags",
        [count, *arrays],
        (bags.joiner or site.node).output,
        reduction=bags.reduction,
        first_end=int(bags.ends is None),
        empty_is_lowest=int(bags.reduction == "max" and bags.joiner is None),
    )
    site.replace_if("BagsFit", fused, [element_type], [bags.joiner] if bags.joiner else [])
    site.remark = f"as the {bags.reduction} of each embedding bag"
    return True


def _from_torchscript(site: Site, graph: GraphProto, terms: Terms) -> _Bags | None:
    if (len(site.node.input), len(graph.input), len(graph.output)) != (2, 2, 2):
        return None
    count, condition = site.node.input
    goes_on, result = (terms.of(each.name) for each in graph.output)
    if not count or terms.of(condition) is not True or goes_on is not True:
        return None
    match result:
        case (operator, values, [0], ("keepdims", 0)) if operator in _REDUCTIONS:
            pass
        case _:
            return None
    weights: Term = None
    weighted_bounds: Term = None
    match values:
        case ("Mul", gathered, ("Unsqueeze", ("Slice", weights, *weighted_bounds), [1])):
            values = gathered
    match values:
        case ("Gather", table, ("Slice", rows, *bounds)) if weighted_bounds in (None, bounds):
            pass
        case _:
            return None
    match bounds:
        case [("Unsqueeze", ("Gather", starts, i), [0]), ("Unsqueeze", ("Gather", ends, j), [0])]:
            if i == j == graph.input[0].name:
                return _Bags(_REDUCTIONS[operator], count, starts, ends, table, rows, weights)
    return None


def _from_dynamo(site: Site, graph: GraphProto, terms: Terms) -> _Bags | None:
    """Its Loop counts for itself, and appends a row of shape (1, width) to a list for each bag."""
    scope, node = site.scope, site.node
    if (len(node.input), len(node.output), len(graph.input), len(graph.output)) != (4, 2, 4, 3):
        return None
    # The order of the list and the counter differs from one export to the next.
    order = slice(None, None, 1 if scope.is_empty_list(node.input[2]) else -1)
    done, bag = [each.name for each in graph.input[2:]][order]
    nothing, first = list(node.input[2:])[order]
    goes_on, *carried = (terms.of(each.name) for each in graph.output)
    match [goes_on, *carried[order]]:
        case [
            ("Less", compared, str(count) | int(count)),
            ("SequenceInsert", extended, ("If", ("Equal", start, end), empty, row)),
            counter,
        ] if compared == counter == ("Add", bag, 1) and extended == done:
            pass
        case _:
            return None
    at = ("Reshape", bag, [-1])
    match start, end:
        case ("Slice", offsets, *these), ("Slice", same, *following) if same == offsets:
            if (these, following) != ([at, ("Add", at, 1)], [("Add", at, 1), ("Add", at, 2)]):
                return None
        case _:
            return None
    first_check = [terms.of(each) for each in scope.inputs_of(node.input[1], "Less")]
    begins = first_check == [0, count] or terms.of(node.input[1]) is True
    joiner = _only_joiner(scope, *list(node.output)[order])
    is_plain = not node.input[0] and terms.of(first) == 0 and scope.is_empty_list(nothing)
    is_last = ("Equal", bag, count - 1 if isinstance(count, int) else ("Sub", count, 1))
    reduction, values, total = _reduction_of(row, start, end, is_last)
    factors = _factors_of(scope, values)
    if not (begins and joiner and is_plain and factors):
        return None
    table, rows, column = factors
    if not _is_zero_row(scope, empty, table) or not (
        total is None or _is_length(scope, total, rows)
    ):
        return None
    return _Bags(reduction, count, offsets, None, table, rows, column, joiner)


def _only_joiner(scope: Scope, rows: str, counter: str) -> NodeProto | None:
    match scope.readers(rows):
        case [NodeProto() as joiner] if is_standard(joiner, "ConcatFromSequence"):
            is_plain = not any(attributes_of(joiner).values())
            return joiner if is_plain and not scope.readers(counter) else None
    return None


def _reduction_of(row: Term, start: Term, end: Term, is_last: Term) -> tuple[str, Term, Term]:
    """Return it, what it slices, and where the last bag ends if not at its offset."""
    match row:
        case (operator, ("Slice", values, *bounds), [0]) if operator in _REDUCTIONS:
            if bounds == [start, end]:
                return _REDUCTIONS[operator], values, None
        case ("ReduceMax", ("If", last, ("Slice", values, first, total), others), [0]):
            if (last, first) == (is_last, start) and others == ("Slice", values, start, end):
                return "max", values, total
        case (
            "If",
            last,
            ("If", ("Greater", length, 0), ("Div", summed, ("Cast", divisor, _)), undivided),
            ("ReduceMean", ("Slice", values, *bounds) as sliced, [0]),
        ) if (last, bounds, length) == (is_last, [start, end], divisor):
            match length:
                case ("Sub", total, first) if first == start:
                    if summed == undivided == ("ReduceSum", sliced, [0]):
                        return "mean", values, total
    return "", None, None


def _is_length(scope: Scope, term: Term, vector: str) -> bool:
    match term:
        case [int(length)]:
            return scope.shape(vector) == (length,)
        case ("Shape", str(measured), ("end", 1)):
            return _unflattened(scope, measured) == _unflattened(scope, vector)
        case str(name) if measured := scope.measured_by(name) or "":
            return _unflattened(scope, measured) == _unflattened(scope, vector)
    return False


def _unflattened(scope: Scope, name: str) -> str:
    """Return the vector that a vector is a mere Reshape of."""
    while inputs := scope.inputs_of(name, "Reshape"):
        if {len(scope.shape(each) or ()) for each in (name, inputs[0])} != {1}:
            break
        name = inputs[0]
    return name


def _factors_of(scope: Scope, values: Term) -> tuple[str, str, str] | None:
    """Return the table, the rows and the column of `table[rows] * column`."""
    match scope.inputs_of(values, "Mul") if isinstance(values, str) else []:
        case [gathered, column] if (scope.shape(column) or ())[1:] == (1,):
            lookup = scope.producer(gathered)
            if lookup and is_standard(lookup, "Gather") and not any(attributes_of(lookup).values()):
                return lookup.input[0], lookup.input[1], column
    return None


def _is_zero_row(scope: Scope, row: Term, table: str) -> bool:
    tensor = scope.tensor(row) if isinstance(row, str) else None
    match row:
        case ("Constant", tensor):
            pass
    if tensor is None or uses_external_data(tensor):
        return False
    shape = scope.shape(table) or ()
    return (1, *shape[1:]) == tuple(tensor.dims) and not numpy_helper.to_array(tensor).any()
