"""The figures of a Markdown page. Each stands between `<!-- name -->` and `<!-- end -->`."""

import re
from collections.abc import Callable
from pathlib import Path

from . import charts, report
from .report import Report, Result

_MARKED = re.compile(r"(<!-- (?!end)([\w ]+) -->\n).*?(<!-- end -->)", re.DOTALL)
_CLOSE_LOOK = ("rows", "scalars", "counts", "products")
_HEADLINE = (*_CLOSE_LOOK, "cumsum", "fused scan", "groupby", "compiled layers, one graph")
_MOST_LOSSES = 15


def _close_look(run: Report, groups: tuple[str, ...] = _CLOSE_LOOK) -> list[Result]:
    return [result for result in report.raced(run["results"]) if result["group"] in groups]


def _machine(run: Report) -> str:
    versions = ", ".join(map(" ".join, sorted(run["machine"]["versions"].items())))
    return f"{report.machine_line(run)}.\nVersions: {versions}."


def _cases(results: list[Result]) -> str:
    rows = [
        [
            result["name"],
            report.duration(result["keyfold"]),
            f"{result['fastest']} {report.duration(result['peers'][result['fastest']])}",
            f"{result['ratio']:.2f}x",
            report.duration(result["floor"]),
        ]
        for result in results
    ]
    return report.markdown([["Workload", "keyfold", "Fastest peer", "Ratio", "Floor"], *rows])


def _memory(run: Report, is_onnx: bool) -> str:
    weighed = report.weighed(run["results"])
    return report.memory_table([x for x in weighed if x["group"].startswith("ONNX") == is_onnx])


def _losses(run: Report) -> str:
    raced = report.raced(run["results"])
    lost = sorted((each for each in raced if each["ratio"] < 1), key=lambda each: each["ratio"])
    count = f"Of {len(raced)} cases, {len(lost)} are below 1x. These are the lowest:"
    return f"{count}\n\n{_cases(lost[:_MOST_LOSSES])}"


_FIGURES: dict[str, Callable[[Report], str]] = {
    "machine": _machine,
    "groups": lambda run: report.summary(run["results"]),
    "cases": lambda run: _cases(_close_look(run)),
    "groupby": lambda run: _cases(_close_look(run, ("groupby",))),
    "memory": lambda run: _memory(run, is_onnx=False),
    "sessions": lambda run: _memory(run, is_onnx=True),
    "scaling": lambda run: report.scaling_summary(run["scaling"]) if run.get("scaling") else "",
    "losses": _losses,
}


def read(path: Path) -> str:
    text = path.read_text("utf-8")
    names = {name for _, name, _ in _MARKED.findall(text)}
    if not names or not names <= _FIGURES.keys():
        raise ValueError(
            f"{path} must mark each figure with <!-- NAME --> and <!-- end -->, where NAME is one"
            f" of {', '.join(_FIGURES)}"
        )
    return text


def filled(text: str, run: Report) -> str:
    return _MARKED.sub(lambda mark: f"{mark[1]}\n{_FIGURES[mark[2]](run)}\n\n{mark[3]}", text)


def rewrite(path: Path, run: Report) -> None:
    """Fill in the page, and draw its charts beside it."""
    path.write_text(filled(read(path), run), "utf-8")
    charts.draw_groups(run["results"], path.with_suffix(".svg"))
    if headline := _close_look(run, _HEADLINE):
        charts.draw_groups(headline, path.with_name(f"{path.stem}-headline.svg"))
    if run.get("scaling"):
        charts.draw_growth(run["scaling"], path.with_name(f"{path.stem}-scaling.svg"))
