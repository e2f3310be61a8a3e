"""ONNX models in `keyfold.onnx.session` against the same models in stock ONNX Runtime."""

import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ... import onnx as keyfold_onnx
from ..._runtime import get_num_threads
from ..._segment import segment_reduce
from ..case import Call, Case, Config, close_to, installed
from ..measure import return_free_memory
from ..workloads import KI, ROWS, Workload, make_ids, make_values


class Job(NamedTuple):
    model: bytes
    feeds: dict[str, np.ndarray]
    races: bool = False  # Stock ONNX Runtime is right on one thread only.
    rival: Call | None = None  # A keyfold call that is raced in place of stock ONNX Runtime.


def _job(nodes: str, **feeds: np.ndarray) -> Job:
    """Return the model whose `nodes`, in ONNX's text syntax, compute `y` from `feeds`."""
    from onnx import helper, parser

    header = '<ir_version: 9, opset_import: ["": 18]>'
    model = parser.parse_model(f"{header} job () => (float[] y) {{ {nodes} }}")
    for name, value in feeds.items():
        element_type = helper.np_dtype_to_tensor_dtype(value.dtype)
        model.graph.input.append(helper.make_tensor_value_info(name, element_type, value.shape))
    return Job(model.SerializeToString(), feeds)


def _scan(step: str, **feeds: np.ndarray) -> Job:
    body = f"step (h, a, x) => (next, out) {{ {step} out = Identity(next) }}"
    return _job(f"last, y = Scan(start, A, X) <num_scan_inputs = 2, body = {body}>", **feeds)


def _recurrence(steps: int, width: int, config: Config) -> Job:
    a, x = make_values(2, config.scaled(steps), width)
    return _scan("kept = Mul(a, h) next = Add(kept, x)", start=x[0], A=a + 0.5, X=x)


def _gated_cell(batch: int, width: int, config: Config) -> Job:
    a, x = make_values(2, config.scaled(200), batch, width)
    w, u = make_values(2, width, width) / np.float32(width**0.5)
    step = """hw = MatMul(h, W) opened = Add(hw, a) gate = Sigmoid(opened) hu = MatMul(h, U)
        sum = Add(hu, x) new = Tanh(sum) change = Sub(new, h) gated = Mul(gate, change)
        next = Add(h, gated)"""
    return _scan(step, start=x[0], A=a, X=x, W=w, U=u)


def _neighbours(batch: int, config: Config) -> Job:
    from skl2onnx import to_onnx
    from sklearn.neighbors import KNeighborsRegressor

    points = make_values(max(config.scaled(10000), 5), 32)
    model = to_onnx(KNeighborsRegressor().fit(points, points[:, 0]), points[:1])
    return Job(model.SerializeToString(), {"X": make_values(batch, 32, seed=2)})


def _scatter_rows(workload: Workload, config: Config) -> Job:
    rows, segments = config.scaled(workload.cpu_rows), config.scaled(workload.cpu_segments)
    return _job(
        'y = ScatterND<reduction = "add">(data, indices, updates)',
        data=make_values(segments, workload.width, seed=2),
        indices=make_ids(workload.distribution, rows, segments)[:, None],
        updates=make_values(rows, workload.width),
    )._replace(races=True)


def _message_passing(config: Config) -> Job:
    """One layer of a graph network, as PyTorch exports it."""
    nodes, edges = config.scaled(16 * KI), config.scaled(128 * KI)
    return _job(
        """messages = Gather(x, sources) shape = Shape(messages) repeated = Expand(targets, shape)
        y = ScatterElements<reduction = "add">(x, repeated, messages)""",
        x=make_values(nodes, 64),
        sources=make_ids("uniform", edges, nodes, seed=3),
        targets=make_ids("uniform", edges, nodes)[:, None],
    )


def _single(node: str, index_shape: tuple[int, ...], rows: int, config: Config) -> Job:
    """One node on a table of 256 columns, with a row of indices for each of its rows."""
    rows = config.scaled(rows)
    x = make_values(rows, 256)
    indices = np.random.default_rng(0).integers(min(rows, 256), size=(rows, *index_shape))
    return _job(node, x=x, indices=indices)


def _cumsum(axis: int, rows: int, config: Config) -> Job:
    x = make_values(config.scaled(rows), 256)
    return _job("y = CumSum(x, axis)", x=x, axis=np.array(axis))


def _exported_loop(name: str, steps: int, batch: int, width: int, config: Config) -> Job:
    from .. import onnx_exports as models

    module = {
        "loop": lambda: models.Recurrence(width),
        "cubes": models.Cubic,
        "set-row": models.RowWriter,
        "normed-cell": lambda: models.NormedCell(width),
        "gru": lambda: models.ScannedGru(width),
    }[name]()

    def feeds(steps: int, batch: int) -> dict[str, np.ndarray]:
        leading = (batch, steps) if name == "normed-cell" else (steps, batch)
        return {"x": make_values(*leading, width), "h": make_values(batch, width, seed=2)}

    model = models.exported(module, feeds(3, 2), "dynamo" if name == "gru" else "script")
    return Job(model, feeds(config.scaled(steps) + 1, batch))


def _embedding_bags(exporter: str, mode: str, config: Config) -> Job:
    from torch.nn import EmbeddingBag

    from ..onnx_exports import exported

    words, bags = config.scaled(64 * KI), config.scaled(2 * KI) + 1
    sizes = make_ids("uniform", bags, 39) + 1
    feeds = {"words": make_ids("zipf", int(sizes.sum()), words), "offsets": sizes.cumsum() - sizes}
    return Job(exported(EmbeddingBag(words, 64, mode=mode), feeds, exporter), feeds)


def _graph_convolution(exporter: str, against_keyfold: bool, config: Config) -> Job:
    from ..onnx_exports import Propagation, exported

    nodes, edges = config.scaled(16 * KI) + 1, config.scaled(256 * KI) + 1
    x, weights = make_values(nodes, 64), make_values(edges, seed=2)
    sources, targets = (make_ids("uniform", edges, nodes, seed=seed) for seed in (3, 4))
    feeds = {"x": x, "sources": sources, "targets": targets, "weights": weights}
    call = functools.partial(segment_reduce, x, targets, nodes, rows=sources, weights=weights)
    model = exported(Propagation(), feeds, exporter)
    return Job(model, feeds, rival=call if against_keyfold else None)


def _exported_jobs() -> Iterator[tuple[str, str, Callable[[Config], Job]]]:
    partial = functools.partial
    for batch, width in ((1, 16), (8, 128)):
        yield "Loop", f"loop-{batch}x{width}", partial(_exported_loop, "loop", 1000, batch, width)
    for batch in (1, 8, 64):
        for name in ("gru", "normed-cell"):
            yield (
                "exported cells",
                f"{name}-{batch}x64",
                partial(_exported_loop, name, 200, batch, 64),
            )
    yield "others", "cubes", partial(_exported_loop, "cubes", 200, 16, KI)
    yield "others", "set-row", partial(_exported_loop, "set-row", 200, 1, 64)
    for exporter in ("trace", "dynamo"):
        for mode in ("sum", "mean", "max"):
            yield (
                "EmbeddingBag",
                f"bags-{mode}-{exporter}",
                partial(_embedding_bags, exporter, mode),
            )
        convolution = partial(_graph_convolution, exporter)
        yield "graph convolution", f"graph-{exporter}", partial(convolution, False)
        yield "graph, against keyfold", f"graph-{exporter}-call", partial(convolution, True)


def _jobs() -> Iterator[tuple[str, str, Callable[[Config], Job]]]:
    partial = functools.partial
    if installed("torch") and installed("onnxscript"):
        yield from _exported_jobs()
    yield "scan", "recur-long", partial(_recurrence, 64 * KI, 16)
    yield "scan", "recur-wide", partial(_recurrence, 4 * KI, 4 * KI)
    for batch, width in ((1, 64), (1, 192), (8, 64)):
        yield "scan", f"cell-{batch}x{width}", partial(_gated_cell, batch, width)
    # The rewrite leaves products this large to the runtime, which must cost nothing.
    yield "others", "cell-left-32x256", partial(_gated_cell, 32, 256)
    for batch in (1, 16, 1000) if installed("skl2onnx") else ():
        yield "neighbours", f"neighbours-{batch}", partial(_neighbours, batch)
    for workload in ROWS:
        yield "ScatterND rows", f"scatter-{workload.name}", partial(_scatter_rows, workload)
    yield "others", "message-passing", _message_passing
    singles = {
        "gather-rows": ("y = GatherND(x, indices)", (1,)),
        "gather-points": ("y = GatherND(x, indices)", (256, 2)),
        "gather-elements": ("y = GatherElements<axis = 1>(x, indices)", (256,)),
        "set-points": ("y = ScatterND(x, indices, x)", (256, 2)),
        "add-elements": ('y = ScatterElements<axis = 1, reduction = "add">(x, indices, x)', (256,)),
    }
    for size, rows in (("small", 4), ("large", 8 * KI)):
        for name, (node, index_shape) in singles.items():
            yield "others", f"{name}-{size}", partial(_single, node, index_shape, rows)
        for axis, name in enumerate(("cumsum-down", "cumsum-along")):
            yield "others", f"{name}-{size}", partial(_cumsum, axis, rows)


def _case(name: str, group: str, job: Job) -> Case:
    import onnxruntime

    def runner(open_session: Any, threads: int) -> Call:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = open_session(job.model, options)
        return lambda: session.run(None, job.feeds)[0]

    serial = runner(onnxruntime.InferenceSession, 1)
    one = {"onnxruntime, one thread": serial}
    threaded = {"onnxruntime": runner(onnxruntime.InferenceSession, get_num_threads())}
    return Case(
        name,
        group,
        runner(keyfold_onnx.session, get_num_threads()),
        peers={"segment_reduce": job.rival} if job.rival else one if job.races else one | threaded,
        check=close_to(serial()),
        extras=threaded if job.races else {},
    )


def _opening(name: str, path: Path, config: Config) -> Case:
    """Each opening starts without free memory to reuse, as a program's only one does."""
    import onnxruntime

    from ..onnx_exports import Encoder, exported

    width = max(config.scaled(768), 8)
    feeds = {"x": make_values(4, 2, width) / 4}
    path.write_bytes(exported(Encoder(width, config.scaled(8)), feeds))
    is_close = close_to(onnxruntime.InferenceSession(path).run(None, feeds)[0])

    def opener(open_session: Any) -> Call:
        def call() -> Any:
            return_free_memory()
            return open_session(path)

        return call

    return Case(
        name,
        "ONNX opening a session",
        opener(keyfold_onnx.session),
        {"onnxruntime": opener(onnxruntime.InferenceSession)},
        check=lambda session: is_close(session.run(None, feeds)[0]),
        release=return_free_memory,
        is_kept=True,
    )


def cases(config: Config) -> Iterator[Case]:
    if not (installed("onnx") and installed("onnxruntime")):
        return
    for group, name, make in _jobs():
        if config.wants(f"onnx-{name}"):
            yield _case(f"onnx-{name}", f"ONNX {group}", make(config))
    if installed("torch") and config.wants(name := "onnx-open-encoder"):
        with tempfile.TemporaryDirectory() as folder:
            yield _opening(name, Path(folder, "encoder.onnx"), config)
