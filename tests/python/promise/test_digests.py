"""Results and gradients have the bits that earlier releases gave."""

import pytest

import digests
import keyfold as kf
from keyfold import _core
from reference import COMPLEXES, DTYPES, FLOATS


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_small_results(ops, isa, dtype):
    digests.assert_recorded(str(dtype), digests.small_results(ops, dtype))


@pytest.mark.parametrize("threads", [1, 2, 7, 128])
def test_large_results(threads):
    kf.set_num_threads(threads)
    digests.assert_recorded("large", digests.large_results(kf))


@pytest.mark.parametrize(
    "strategy", ["grouped", "serial", "windows", "merge", "shares", "key ranges", "elementwise"]
)
def test_large_results_with_each_strategy(force_strategy, strategy):
    kf.set_num_threads(5)
    force_strategy(strategy)
    ran = set()

    def watched():
        for named_result in digests.large_results(kf):
            ran.add(_core.last_strategy())
            yield named_result

    digests.assert_recorded("large", watched())
    assert strategy in ran


@pytest.mark.parametrize("dtype", [*FLOATS, *COMPLEXES], ids=str)
def test_gradients(dtype):
    pytest.importorskip("torch")
    digests.assert_recorded(f"gradient-{dtype}", digests.gradient_results(dtype))


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
@pytest.mark.parametrize("dtype", digests.TANGENT_TYPES, ids=str)
def test_tangents(dtype):
    pytest.importorskip("torch")
    digests.assert_recorded(f"tangent-{dtype}", digests.tangent_results(dtype))
