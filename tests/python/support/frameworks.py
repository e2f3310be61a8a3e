"""Each framework's tensors and gradients behind one interface, so that one test serves them all.

`grad(function, *arguments)` differentiates a real scalar by every argument, and may be nested.
"""

import numpy as np
import pytest

import digests
import keyfold as kf
from reference import assert_same

EAGER = [pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("paddle", "mindspore")]


def to_numpy(tensor):
    return kf.Tensor(tensor).to(copy=True).numpy()


def seed_for(result):
    return digests.values(result.shape, result.dtype, 13)


def assert_like_pytorch(framework, function, arrays, seeds=seed_for):
    ours, theirs = (each.pull_back(function, arrays, seeds) for each in (framework, Torch()))
    for got, expected in zip((*ours[0], *ours[1]), (*theirs[0], *theirs[1]), strict=True):
        assert_same(got, expected)


def assert_close_gradients(framework, ours, theirs, *arrays):
    """The two functions have about the same results, and gradients too."""
    found, expected = (framework.pull_back(each, arrays) for each in (ours, theirs))
    for got, wanted in zip((*found[0], *found[1]), (*expected[0], *expected[1]), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, strict=True)


class Driver:
    def tensor(self, array):
        return self.from_dlpack(kf.Tensor(np.asarray(array)).to(copy=True))

    def borrowed(self, array):
        return self.from_dlpack(kf.Tensor(array))

    def pull_back(self, function, arrays, seeds_for=seed_for):
        """Return the results and the inexact arrays' gradients, from NumPy arrays and as such."""
        tensors = [self.tensor(each) for each in arrays]
        wanted = [index for index, each in enumerate(arrays) if each.dtype.kind not in "biu"]

        def of_wanted(*given):
            replaced = dict(zip(wanted, given, strict=True))
            results = function(*[replaced.get(at, each) for at, each in enumerate(tensors)])
            return results if isinstance(results, tuple) else (results,)

        def seeds(results):
            return [self.tensor(seeds_for(to_numpy(each))) for each in results]

        results, gradients = self.vjp(of_wanted, [tensors[index] for index in wanted], seeds)
        assert all(isinstance(each, self.Tensor) for each in (*results, *gradients))
        return [*map(to_numpy, results)], [*map(to_numpy, gradients)]


class Torch(Driver):
    def __init__(self):
        import torch

        self.module, self.Tensor, self.from_dlpack = torch, torch.Tensor, torch.from_dlpack

    def vjp(self, function, tensors, seeds):
        results = function(*[each.requires_grad_() for each in tensors])
        return results, self.module.autograd.grad(list(results), tensors, seeds(results))

    def grad(self, function, *tensors):
        loss = function(*[each.requires_grad_() for each in tensors])
        return self.module.autograd.grad(loss, list(tensors), create_graph=True)


class Jax(Driver):
    def __init__(self):
        import jax

        self.module, self.Tensor, self.from_dlpack = jax, jax.Array, jax.numpy.from_dlpack

    def vjp(self, function, tensors, seeds):
        results, pull_back = self.module.vjp(self.module.jit(function), *tensors)
        return results, pull_back(tuple(seeds(results)))


class Paddle(Torch):
    """Its `autograd.grad` works as PyTorch's does."""

    def __init__(self):
        import paddle

        self.module, self.Tensor, self.from_dlpack = paddle, paddle.Tensor, paddle.from_dlpack
        self.no_grad = paddle.no_grad

    def parameter(self, array):
        made = self.module.create_parameter(array.shape, array.dtype.name)
        made.set_value(array)
        return made

    def parameter_gradient(self, function, parameter):
        function().backward()
        return parameter.grad


class MindSpore(Driver):
    def __init__(self):
        import mindspore

        self.module, self.Tensor, self.no_grad = mindspore, mindspore.Tensor, mindspore._no_grad
        kf.cumsum(mindspore.Tensor([0]))  # The adapter absorbs MindSpore's clash with NumPy 2.

    def from_dlpack(self, tensor):
        if tensor.dtype.name == "bfloat16":
            return self.module.utils.from_dlpack(tensor.__dlpack__())
        return self.Tensor.from_numpy(tensor.numpy())

    def vjp(self, function, tensors, seeds):
        results, pull_back = self.module.vjp(function, *tensors)
        return results, pull_back(*seeds(results))

    def grad(self, function, *tensors):
        found = self.module.grad(function, tuple(range(len(tensors))))(*tensors)
        return found if isinstance(found, tuple) else (found,)

    def parameter(self, array):
        return self.module.Parameter(self.Tensor(array), name="parameter")

    def parameter_gradient(self, function, parameter):
        return self.module.grad(function, None, [parameter])()[0]


DRIVERS = {"jax": Jax, "paddle": Paddle, "mindspore": MindSpore}
