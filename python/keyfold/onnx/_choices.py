"""The nodes that a user tells keyfold to take or to leave."""

from collections.abc import Iterable


def choices_of(take: Iterable[str], leave: Iterable[str]) -> dict[str, bool]:
    """Return whether each named node is to be taken."""
    taken, left = ({names} if isinstance(names, str) else set(names) for names in (take, leave))
    if both := taken & left:
        raise ValueError(f"the node {min(both)!r} is in both take and leave")
    return dict.fromkeys(taken, True) | dict.fromkeys(left, False)
