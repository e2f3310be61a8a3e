"""keyfold's operators as plain loops over PyTorch's own, which autograd differentiates."""

import itertools

import torch

REDUCTIONS = {
    "sum": lambda values: values.sum(0),
    "add": lambda values: values.sum(0),
    "mean": lambda values: values.mean(0),
    "prod": lambda values: values.prod(0),
    "mul": lambda values: values.prod(0),
    "min": lambda values: values.amin(0),
    "max": lambda values: values.amax(0),
    "logsumexp": lambda values: values.logsumexp(0),
    "none": lambda values: values[-1],
}


def normal(*shape, seed=0, dtype=torch.float64):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, generator=generator, dtype=dtype).requires_grad_()


def with_ties(*shape, seed=0):
    """Small whole numbers: many ties, and many zeros."""
    return integers(-1, 3, *shape, seed=seed).double().requires_grad_()


def integers(low, high, *shape, seed=0):
    return torch.randint(low, high, shape, generator=torch.Generator().manual_seed(seed))


def gradients(result, inputs):
    seed = normal(*result.shape, seed=99, dtype=result.dtype).detach()
    return torch.autograd.grad(result, inputs, seed, materialize_grads=True)


def assert_same_gradients(result, expected, inputs):
    torch.testing.assert_close(result, expected)
    torch.testing.assert_close(gradients(result, inputs), gradients(expected, inputs))


def segment_reduce(x, ids, count, reduce, axis=0, rows=None, weights=None):
    kept = torch.ones(ids.numel(), dtype=torch.bool)
    if rows is None:
        values = x.flatten(axis, axis + ids.dim() - 1).movedim(axis, -1)
    else:
        kept = ((rows >= 0) & (rows < x.shape[axis])).flatten()
        values = x.index_select(axis, rows.flatten() * kept).movedim(axis, -1)
    values = values.movedim(-1, 0)
    if weights is not None:
        heads = weights.shape[ids.dim() :]
        spare = values.dim() - 1 - axis - len(heads)
        values = values * weights.reshape(-1, *[1] * axis, *heads, *[1] * spare)
    groups = [values[(ids.flatten() == segment) & kept] for segment in range(count)]
    empty = values.new_zeros(values.shape[1:])
    return torch.stack([REDUCTIONS[reduce](each) if len(each) else empty for each in groups], axis)


def scatter(data, targets, updates, reduce):
    """`targets` holds each update's coordinates in `data`, all of one length."""
    depth = len(targets[0])
    blocks = []
    for place in itertools.product(*map(range, data.shape[:depth])):
        taken = [update for update, target in zip(updates, targets, strict=True) if target == place]
        blocks.append(REDUCTIONS[reduce](torch.stack([data[place], *taken])))
    return torch.stack(blocks).reshape(data.shape)


def wrap(target, shape):
    return tuple(at + size if at < 0 else at for at, size in zip(target, shape, strict=False))


def scatter_nd(data, indices, updates, reduce):
    tuples = indices.flatten(0, -2).tolist()
    blocks = updates.reshape(len(tuples), *data.shape[indices.shape[-1] :])
    return scatter(data, [wrap(each, data.shape) for each in tuples], blocks, reduce)


def scatter_elements(data, indices, updates, reduce, axis):
    targets = []
    for position in itertools.product(*map(range, indices.shape)):
        target = list(position)
        target[axis] = int(indices[position])
        targets.append(wrap(target, data.shape))
    return scatter(data, targets, updates.flatten(), reduce)


def cumulative(x, reduce, axis, exclusive, reverse, segments=None, decay=None, initial=None):
    """Without `initial`, an exclusive scan's first element is 0 here, whatever the reduction."""
    values = x.movedim(axis, 0)
    decays = None if decay is None else decay.expand(x.shape).movedim(axis, 0)
    order = list(range(len(values)))[:: -1 if reverse else 1]
    results, run = {}, []
    for position in order:
        if run and segments is not None and segments[position] != segments[run[-1]]:
            run = []
        run.append(position)
        taken = run[:-1] if exclusive else run
        start = values[:0] if initial is None else initial.expand(1, *values.shape[1:])
        results[position] = start.sum(0)
        if decay is not None:
            for each in taken:
                results[position] = decays[each] * results[position] + values[each]
        elif taken:
            results[position] = REDUCTIONS[reduce](torch.cat([start, values[taken]]))
    return torch.stack([results[position] for position in sorted(results)], axis)
