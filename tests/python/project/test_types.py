"""The names that type checkers allow are those that the operators take."""

import typing

import pytest

import keyfold as kf
from keyfold import _types
from keyfold._reductions import REDUCTIONS

CALLS = {
    "SegmentReduce": lambda name: kf.segment_reduce([1.0], [0], 1, name),
    "ScatterReduce": lambda name: kf.scatter_nd([1.0], [[0]], [2.0], name),
    "RunningReduce": lambda name: kf.cumulative([1.0], name),
}


@pytest.mark.parametrize("literal", CALLS)
def test_reductions(literal):
    allowed = typing.get_args(getattr(_types, literal))
    for name in allowed:
        CALLS[literal](name)
    for name in REDUCTIONS.keys() - allowed:
        with pytest.raises(ValueError, match=name):
            CALLS[literal](name)
