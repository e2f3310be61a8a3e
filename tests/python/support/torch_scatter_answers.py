"""Calls in torch_scatter's own terms. As a script, this records what the real package answers."""

import itertools
from pathlib import Path

import numpy as np
import torch

RECORDED = Path(__file__).parents[1] / "data" / "torch_scatter-2.1.2.npz"

LAYOUTS = [
    ((6,), (6,), 0),
    ((6, 3), (6,), 0),
    ((2, 6), (6,), 1),
    ((2, 6, 2), (1, 6), 1),
    ((2, 6, 2), (2, 6), 1),
    ((2, 6, 3), (2, 6, 3), 1),
    ((2, 2, 6), (2, 1, 6), -1),
    ((0, 3), (0,), 0),
]
RANGES = [
    ((7,), [0, 2, 2, 7]),
    ((7, 2), [0, 3, 3, 7]),
    ((2, 7, 2), [[0, 4, 5, 7]]),
    ((2, 7, 2), [[0, 4, 5, 7], [0, 0, 1, 7]]),
]


def calls():
    """Yield a function's name, its source, and its other arguments."""
    # NumPy freezes the legacy generator's streams.
    rng = np.random.RandomState(0)

    def values(shape, dtype):
        return torch.tensor(rng.choice([-3, -2, -1, 1, 2, 3], shape)).to(dtype)

    dtypes = (torch.float64, torch.int64)
    for dtype, (shape, index_shape, dim) in itertools.product(dtypes, LAYOUTS):
        src, index = values(shape, dtype), torch.tensor(rng.randint(3, size=index_shape))
        out_shape = list(shape)
        out_shape[dim] = 4
        names = ["sum", "mul", "mean", "min", "max"]
        if dtype.is_floating_point and src.numel():
            names += ["std", "logsumexp"]
            yield "scatter_std", src, {"index": index, "dim": dim, "unbiased": False}
            yield "scatter_softmax", src, {"index": index, "dim": dim}
            yield "scatter_log_softmax", src, {"index": index, "dim": dim}
        for name in names:
            yield f"scatter_{name}", src, {"index": index, "dim": dim}
            yield f"scatter_{name}", src, {"index": index, "dim": dim, "dim_size": 4}
        for name in names[:5]:
            yield (
                f"scatter_{name}",
                src,
                {"index": index, "dim": dim, "out": values(out_shape, dtype)},
            )

    for dtype, (shape, pointers) in itertools.product(dtypes, RANGES):
        src, indptr = values(shape, dtype), torch.tensor(pointers)
        index = (indptr[..., None, :] <= torch.arange(7)[:, None]).sum(-1) - 1
        # The package's gathers, and so its gradients, do not broadcast a COO index.
        index = index.expand(shape[: index.ndim]).contiguous()
        for name in ("sum", "mean", "min", "max"):
            yield f"segment_{name}_csr", src, {"indptr": indptr}
            yield f"segment_{name}_coo", src, {"index": index, "dim_size": 4}
        segments = src.narrow(indptr.ndim - 1, 0, 3)
        yield "gather_csr", segments, {"indptr": indptr}
        yield "gather_coo", segments, {"index": index}


def answer(module, name, src, arguments):
    """The ranks, shapes and values of a call's results and its gradient, in one vector."""
    differentiate = src.is_floating_point() and "out" not in arguments
    src = src.clone().requires_grad_(differentiate)
    results = getattr(module, name)(src, **arguments)
    results = list(results) if isinstance(results, tuple) else [results]
    if differentiate:
        upstream = torch.arange(1.0, results[0].numel() + 1).view_as(results[0])
        results += torch.autograd.grad(results[0], src, upstream.double())
    parts = [
        [each.is_floating_point(), each.ndim, *each.shape, *each.flatten().tolist()]
        for each in results
    ]
    return np.concatenate(parts, dtype=np.float64)


if __name__ == "__main__":
    import torch_scatter

    answers = [answer(torch_scatter, *call) for call in calls()]
    np.savez_compressed(RECORDED, values=np.concatenate(answers), sizes=[*map(len, answers)])
