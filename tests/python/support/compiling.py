"""torch.compile under keyfold's switch."""

import contextlib

import torch
from functorch.compile import make_boxed_func
from torch._inductor.compile_fx import compile_fx
from torch.fx.experimental.symbolic_shapes import optimization_hint

import keyfold.torch


@contextlib.contextmanager
def switched_on():
    torch.compiler.reset()
    keyfold.torch.enable()
    try:
        yield
    finally:
        keyfold.torch.disable()


class Graphs(list):
    """A back end that takes Inductor's steps, but runs the graphs without generating code."""

    def __call__(self, model, inputs):
        with torch._functorch.config.patch(enable_autograd_cache=False):
            return compile_fx(model, inputs, inner_compile=self.keep)

    def keep(self, part, _inputs, **_options):
        self.append(part)
        return make_boxed_func(part)

    def largest(self):
        """Return the most elements in a tensor that the graphs compute."""
        nodes = [node for part in self for node in part.graph.nodes if node.op == "call_function"]
        values = [each.meta.get("val") for each in nodes if not getattr(each.target, "is_view", 0)]
        sizes = [each.numel() for each in values if isinstance(each, torch.Tensor)]
        return max(optimization_hint(size, fallback=100) for size in sizes)


def step(function, *arguments):
    """Return the result, and the gradients of the float arguments under a fixed loss."""
    leaves = [each.clone().requires_grad_(each.is_floating_point()) for each in arguments]
    result = function(*leaves)
    seed = torch.linspace(-1, 2, result.numel()).view(result.shape).to(result.dtype)
    floats = [each for each in leaves if each.requires_grad]
    gradients = torch.autograd.grad(result, floats, seed, allow_unused=True)
    return result.detach(), [each for each in gradients if each is not None]
