"""One attention layer has the same bits, in its result and gradients, in every framework."""

import numpy as np
import pytest

import digests
import keyfold as kf
from frameworks import DRIVERS, EAGER, assert_like_pytorch
from keyfold._check.inputs import skewed_ids
from reference import FLOATS

NODES, EDGES, HEADS, DEPTH = 50, 3000, 2, 37


def layer(x, logits, targets, sources):
    shares = kf.segment_softmax(logits, targets, NODES)
    return kf.segment_reduce(x, targets, NODES, rows=sources, weights=shares)


def planned_layer(x, logits, targets, sources):
    plan = kf.Plan(targets, NODES, rows=sources)
    return kf.segment_reduce(x, plan, weights=kf.segment_softmax(logits, plan))


@pytest.mark.parametrize("function", [layer, planned_layer])
@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
@pytest.mark.parametrize("name", ["jax", *EAGER])
def test_attention_has_pytorchs_bits(name, dtype, function):
    pytest.importorskip("torch")
    pytest.importorskip(name)
    targets, sources = skewed_ids(EDGES, NODES), skewed_ids(EDGES, NODES)[::-1]
    assert np.bincount(targets).max() > 256  # More than one block.
    x = digests.values((NODES, HEADS, DEPTH), dtype, 1)
    logits = (digests.values((EDGES, HEADS), dtype, 2) * 5).astype(dtype)
    indices = [each.astype(np.int32) for each in (targets, sources)]
    assert_like_pytorch(DRIVERS[name](), function, [x, logits, *indices])
