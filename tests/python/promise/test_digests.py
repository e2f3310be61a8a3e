"""Results and gradients have the bits that earlier releases gave."""

import pytest

import digests
import keyfold as kf
from reference import COMPLEXES, DTYPES, FLOATS


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_small_results(ops, isa, dtype):
    digests.assert_recorded(str(dtype), digests.small_results(ops, dtype))


@pytest.mark.parametrize("threads", [1, 2, 7, 128])
def test_large_results(threads):
    kf.set_num_threads(threads)
    digests.assert_recorded("large", digests.large_results(kf))


@pytest.mark.parametrize("dtype", [*FLOATS, *COMPLEXES], ids=str)
def test_gradients(dtype):
    pytest.importorskip("torch")
    digests.assert_recorded(f"gradient-{dtype}", digests.gradient_results(dtype))
