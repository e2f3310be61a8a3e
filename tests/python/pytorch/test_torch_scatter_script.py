"""The torch_scatter stand-in under TorchScript."""

import inspect
import io

import pytest

torch = pytest.importorskip("torch")

from keyfold.compat import torch_scatter as ts  # noqa: E402
from torch_scatter_forms import assert_same, inputs, with_gradients  # noqa: E402

# PyTorch 2.16 still has TorchScript, but no public names for these.
script, load = torch.jit._script.script, torch.jit._serialization.load

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit")


@pytest.mark.parametrize("name", [name for name in ts.__all__ if name != "install"])
def test_every_function_scripts(name):
    function = getattr(ts, name)
    parameters = inspect.signature(function).parameters

    def model(function, has_out):
        def call(src, table, _vector, full, pointers):
            src, out = (table, src.clone()) if name.startswith("gather") else (src, table.clone())
            options = {"dim": 1} if "dim" in parameters else {}
            options |= {"out": out} if has_out else {}
            result = function(src, pointers if "csr" in name else full[..., 0], **options)
            return [*(result if isinstance(result, tuple) else [result]), out]

        return call

    scripted = script(function)
    for has_out in {False, "out" in parameters}:
        expected = with_gradients(model(function, has_out), inputs())
        for _ in range(3):  # TorchScript optimises a function once it has watched it run.
            assert_same(with_gradients(model(scripted, has_out), inputs()), expected)


class Pool(torch.nn.Module):
    def forward(self, src, index, pointers):
        totals = src.new_ones(2, 5, 3)
        before = totals + 0
        ts.scatter_add(src, index, 1, out=totals)
        values, positions = ts.segment_max_csr(src, pointers)
        return before, totals + 0, values, positions


def test_a_scripted_model_keeps_its_writes_and_is_saved():
    given = inputs()
    arguments = (given.src, given.vector, given.pointers)
    model = load(io.BytesIO(script(Pool()).save_to_buffer()))
    for _ in range(3):
        assert_same(model(*arguments), Pool()(*arguments))
    with pytest.raises(RuntimeError, match="is -1; it must lie in"):
        model(given.src, given.vector - 1, given.pointers)
