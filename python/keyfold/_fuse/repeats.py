"""Finds out whether a body does the same each time that it is called, as one trace assumes."""

import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._adapters import loaded_adapters
from .glimpse import Glimpse
from .graph import refuse

_TRIES = 16
_passed: deque[int] = deque(maxlen=64)
"""Hashes of recent outcomes. A body that gives one of them again has repeated itself."""


class Outcome(NamedTuple):
    """What one call of a body recorded."""

    program: bytes
    glimpses: Sequence[Glimpse]


def check_repeats(body: object, first: Outcome, trace_again: Callable[[], Outcome]) -> bool:
    """Raise if the body does not. Return False if it makes arrays that cannot be compared."""
    tokens = [glimpse.token for glimpse in first.glimpses]
    summary = hash((getattr(body, "__code__", type(body)), first.program, *tokens))
    if None not in tokens and summary in _passed:
        return True
    _look(first)
    states = _random_states()
    # A rare event may not show in a few draws, but the generator moves on each time. Another
    # thread may move it too, though hardly during every one of these calls.
    for _ in range(_TRIES):
        is_certain = _compare(first, _look(trace_again()))
        before, states = states, _random_states()
        if states == before:
            _passed.append(summary)
            return is_certain
    refuse_change()


def _look(outcome: Outcome) -> Outcome:
    for glimpse in outcome.glimpses:
        glimpse.look()
    return outcome


def _compare(first: Outcome, second: Outcome) -> bool:
    if first.program != second.program or any(each.is_stale() for each in second.glimpses):
        refuse_change()
    verdicts = list(map(Glimpse.matches, first.glimpses, second.glimpses))
    if False in verdicts:
        refuse_change()
    return None not in verdicts


def _random_states() -> list[Any]:
    """Return the state of each generator that a whole process shares."""
    states: list[Any] = [adapter.random_state() for adapter in loaded_adapters()]
    if "numpy.random" in sys.modules:
        states.append(pickle.dumps(np.random.get_state(legacy=False)))
    return [random.getstate(), *states]


def refuse_change() -> NoReturn:
    refuse(
        "a random draw, or another value that changes from call to call",
        "make all the steps' values before the scan, and pass them as an input",
    )
