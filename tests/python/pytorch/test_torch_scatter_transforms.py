"""The torch_scatter stand-in under torch.func, against loops and plain autograd."""

import pytest

torch = pytest.importorskip("torch")

from keyfold.compat import torch_scatter as ts  # noqa: E402
from torch_scatter_forms import (  # noqa: E402
    FAULTS,
    FORMS,
    Inputs,
    Model,
    assert_same,
    inputs,
    sampled,
    spoiled,
    with_gradients,
)

pytestmark = pytest.mark.filterwarnings("error:There is a performance drop")


def stacked(items, axis=0):
    return [torch.stack(each, axis) for each in zip(*items, strict=True)]


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("axes", [(0, 0, None, None, None), (-1,) * 5], ids=["values", "all"])
def test_vmap_is_a_loop(name, axes):
    model, first = Model(name), inputs()
    batch = stacked([first, inputs(seed=1)], axes[0])
    given = [
        each if axis is None else batch[i]
        for i, (each, axis) in enumerate(zip(first, axes, strict=True))
    ]

    def loop(*given):
        parts = [
            [each] * 2 if axis is None else each.unbind(axis)
            for each, axis in zip(given, axes, strict=True)
        ]
        return stacked([model(*item) for item in zip(*parts, strict=True)])

    mapped = torch.vmap(model, axes)
    # The last bit of PyTorch's logaddexp depends on where in a tensor the element lies.
    compare = torch.testing.assert_close if "logsumexp" in name else assert_same
    compare(mapped(*given), loop(*given))
    torch.testing.assert_close(with_gradients(mapped, given), with_gradients(loop, given))


@pytest.mark.parametrize("name", sampled())
@pytest.mark.parametrize("transform", [torch.func.jacrev, torch.func.jacfwd])
def test_jacobians(name, transform):
    model, given = Model(name), inputs(5, 3, torch.float64)

    def function(src, table):
        return model(src, table, *given[2:])[0]

    expected = torch.autograd.functional.jacobian(function, given[:2])
    torch.testing.assert_close(transform(function, (0, 1))(*given[:2]), expected)


def test_hessian_and_functionalize():
    model, given = (
        Model("segment_max_csr-batched-out", "scatter_mul-full-out"),
        inputs(5, 3, torch.float64),
    )

    def loss(src):
        maxima, _, products = model(src, *given[1:])
        return (maxima * products).sum()

    expected = torch.autograd.functional.hessian(loss, given.src)
    torch.testing.assert_close(torch.func.hessian(loss)(given.src), expected)
    assert_same(torch.func.functionalize(model)(*given), model(*given))


def test_a_tie_gives_its_gradient_to_the_first_inside_other_transforms():
    def total(src):
        rows = torch.vmap(lambda row: ts.scatter(row, torch.tensor([0, 0, 1]), reduce="max"))(src)
        return rows.sum()

    assert torch.func.grad(total)(torch.ones(2, 3)).tolist() == [[1, 0, 1]] * 2


@pytest.mark.parametrize(("name", "field", "place", "value", "text"), FAULTS)
def test_a_bad_index_in_one_item_is_an_error(name, field, place, value, text):
    batch = Inputs(*stacked([inputs(), spoiled(field, place, value)]))
    with pytest.raises((IndexError, ValueError), match=text.rpartition("]")[2]):
        torch.vmap(Model(name))(*batch)


def test_the_items_must_imply_one_size_if_it_shows():
    src, index = torch.zeros(2, 2, 2), torch.tensor([[[0, 0], [0, 1]], [[3, 3], [1, 0]]])
    with pytest.raises(ValueError, match="lengths 1 to 4; pass dim_size"):
        torch.vmap(torch.vmap(ts.scatter_sum))(src, index)
    shares = torch.vmap(torch.vmap(ts.scatter_softmax))(src, index)
    assert shares.tolist() == [[[0.5, 0.5], [1, 1]]] * 2
