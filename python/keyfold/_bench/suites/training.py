"""Graph aggregations in PyTorch, forward plus backward.

Run as a module, it reports peak memory instead: python -m keyfold._bench.suites.training
"""

from collections.abc import Callable, Iterator
from typing import Any

import keyfold as kf

from ..case import Call, Case, Config, close_to, installed
from ..measure import peak_growth
from ..workloads import ROWS, Workload, make_ids, make_values

DEVICES = ("cpu", "cuda")

_HEADS = 8
_GRAPHS = {each.name: each for each in ROWS if each.name in ("graph", "graph-skew", "small")}


class _Graph:
    def __init__(self, workload: Workload, config: Config) -> None:
        on_cpu = config.device == "cpu"
        self.device, self.width = config.device, workload.width
        self.edges = config.scaled(workload.cpu_rows if on_cpu else workload.gpu_rows)
        self.nodes = config.scaled(workload.cpu_segments if on_cpu else workload.gpu_segments)
        self.target, self.source = (
            self.tensor(make_ids(workload.distribution, self.edges, self.nodes, seed))
            for seed in (0, 1)
        )

    def tensor(self, array: Any) -> Any:
        import torch

        return torch.from_numpy(array).to(self.device)

    def step(self, model: Callable[..., Any], *parameters: Any) -> Call:
        """Return a call that runs `model` both ways and gives its parameters' gradients."""
        import torch

        upstream = self.tensor(make_values(*parameters[0].shape, seed=3))

        def run() -> Any:
            gradients = torch.autograd.grad(model(*parameters), parameters, upstream)
            if self.device == "cuda":
                torch.cuda.synchronize()
            return gradients

        return run

    def parameter(self, *shape: int, seed: int = 1) -> Any:
        return self.tensor(make_values(*shape, seed=seed)).requires_grad_()

    def add_messages(self, x: Any, weights: Any) -> Any:
        messages = x.index_select(0, self.source) * weights.unsqueeze(-1)
        return x.new_zeros(x.shape).index_add_(0, self.target, messages)

    def maximum(self, values: Any) -> Any:
        index = self.target[:, None].expand_as(values)
        zeros = values.new_zeros(self.nodes, values.shape[1])
        return zeros.scatter_reduce_(0, index, values, "amax", include_self=False)


def _gcn(graph: _Graph) -> tuple[Call, Call]:
    def fused(x: Any, weights: Any) -> Any:
        return kf.segment_reduce(x, graph.target, graph.nodes, rows=graph.source, weights=weights)

    parameters = graph.parameter(graph.nodes, graph.width), graph.parameter(graph.edges, seed=2)
    return graph.step(fused, *parameters), graph.step(graph.add_messages, *parameters)


def _attention(graph: _Graph) -> tuple[Call, Call]:
    def fused(x: Any, scores: Any) -> Any:
        plan = kf.Plan(graph.target, graph.nodes)
        shares = kf.segment_softmax(scores, plan)
        return kf.segment_reduce(x, plan, rows=graph.source, weights=shares)

    def plain(x: Any, scores: Any) -> Any:
        powers = (scores - graph.maximum(scores.detach()).index_select(0, graph.target)).exp()
        totals = scores.new_zeros(graph.nodes, _HEADS).index_add_(0, graph.target, powers)
        return graph.add_messages(x, powers / totals.index_select(0, graph.target))

    x = graph.parameter(graph.nodes, _HEADS, graph.width // _HEADS)
    scores = graph.parameter(graph.edges, _HEADS, seed=2)
    return graph.step(fused, x, scores), graph.step(plain, x, scores)


def _max_pool(graph: _Graph) -> tuple[Call, Call]:
    def fused(x: Any) -> Any:
        return kf.segment_reduce(x, graph.target, graph.nodes, "max", rows=graph.source)

    x = graph.parameter(graph.nodes, graph.width)
    return graph.step(fused, x), graph.step(
        lambda x: graph.maximum(x.index_select(0, graph.source)), x
    )


_MODELS = {"gcn": _gcn, "attention": _attention, "max": _max_pool}


def _all_close_to(expected: tuple[Any, ...]) -> Callable[[Any], bool]:
    checks = [close_to(each) for each in expected]
    return lambda results: all(check(each) for check, each in zip(checks, results, strict=True))


def cases(config: Config) -> Iterator[Case]:
    for model, build in _MODELS.items():
        for graph, workload in _GRAPHS.items():
            name = f"train-{model}-{graph}"
            if installed("torch") and config.wants(name):
                fused, plain = build(_Graph(workload, config))
                yield Case(
                    name, f"training: {model}", fused, {"torch": plain}, _all_close_to(plain())
                )


def report_memory() -> None:
    """Print each step's peak memory beyond its inputs."""
    for model, build in _MODELS.items():
        for step in build(_Graph(_GRAPHS["small"], Config())):
            step()  # Loads what loads on first use.
        steps = build(_Graph(_GRAPHS["graph"], Config()))
        fused, plain = (peak_growth(step) / 2**20 for step in steps)
        print(f"{model}: keyfold {fused:.0f} MiB, torch {plain:.0f} MiB, {fused / plain:.2f} of it")


if __name__ == "__main__":
    report_memory()
