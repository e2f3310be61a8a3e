"""Einsum in a fused body, as products that broadcast and sums over their axes."""

from collections.abc import Sequence

from ._values import Call, Value

_ELLIPSIS = "..."


def labels_of(
    equation: bytes, shapes: Sequence[Sequence[int | None] | None]
) -> tuple[list[list[str]], list[str]]:
    """Return a label for each axis of each operand, and of the result."""
    left, arrow, right = equation.decode().replace(" ", "").partition("->")
    terms = left.split(",")
    counts = []
    for term, shape in zip(terms, shapes, strict=True):
        if _ELLIPSIS in term and shape is None:
            raise ValueError("the rank of an input with an ellipsis is unknown")
        counts.append(len(shape or ()) - len(term) + len(_ELLIPSIS) if _ELLIPSIS in term else 0)

    def expanded(term: str, count: int) -> list[str]:
        before, dots, after = term.partition(_ELLIPSIS)
        return [*before, *(f".{back}" for back in range(count if dots else 0, 0, -1)), *after]

    if not arrow:
        once = (label for label in left if label.isalpha() and left.count(label) == 1)
        right = _ELLIPSIS + "".join(sorted(once))
    return list(map(expanded, terms, counts)), expanded(right, max(counts))


def einsum(call: Call) -> Value:
    shapes = [call.known_shape(index) for index in range(len(call.items))]
    terms, wanted = labels_of(call.attributes["equation"], shapes)
    if any(len(set(labels)) < len(labels) for labels in terms):
        raise ValueError("it takes a diagonal")
    total, labels = call[0].widened(), terms[0]
    for index in range(1, len(terms)):
        later = {label for term in (wanted, *terms[index + 1 :]) for label in term}
        both = list(dict.fromkeys((*labels, *terms[index])))
        product = _aligned(total, labels, both) * _aligned(
            call[index].widened(), terms[index], both
        )
        total, labels = _summed(product, both, later)
    total, labels = _summed(total, labels, set(wanted))
    return _aligned(total, labels, wanted).cast(call[0].dtype)


def _aligned(value: Value, labels: list[str], order: list[str]) -> Value:
    """Put its axes in that order, with one of length 1 for each label that it lacks."""
    if labels:
        value = value.arrange("transpose", *(labels.index(x) for x in order if x in labels))
    missing = [axis for axis, label in enumerate(order) if label not in labels]
    return value.arrange("expand_dims", *missing) if missing else value


def _summed(value: Value, labels: list[str], kept: set[str]) -> tuple[Value, list[str]]:
    axes = [axis for axis, label in enumerate(labels) if label not in kept]
    return value.arrange("sum", 0, *axes) if axes else value, [x for x in labels if x in kept]
