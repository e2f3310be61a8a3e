"""A run's results as a Markdown table and as a chart."""

import statistics
from pathlib import Path
from typing import Any

Report = dict[str, Any]


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} us"
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def _listed(times: dict[str, float]) -> list[str]:
    return [f"{name} {_duration(times[name])}" for name in sorted(times, key=times.__getitem__)]


def _row(result: dict[str, Any]) -> list[str]:
    peers = _listed(result["peers"])
    wrong = [f"{name} is wrong" for name in result["wrong"]]
    return [
        result["name"],
        _duration(result["keyfold"]),
        peers[0] if peers else "",
        f"{result['ratio']:.2f}x" if result["ratio"] else "",
        _duration(result["floor"]),
        ", ".join(peers[1:] + _listed(result["extras"]) + wrong),
    ]


def _markdown(rows: list[list[str]]) -> str:
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def ratios_by_group(report: Report) -> dict[str, list[float]]:
    groups: dict[str, list[float]] = {}
    for result in report["results"]:
        if result["ratio"]:
            groups.setdefault(result["group"], []).append(result["ratio"])
    return groups


def table(report: Report) -> str:
    machine = report["machine"]
    cases = [["Workload", "keyfold", "Fastest peer", "Ratio", "Floor", "Others"]]
    groups = [["Group", "Cases", "Geometric mean", "Lowest", "Highest"]]
    for group, ratios in ratios_by_group(report).items():
        figures = (statistics.geometric_mean(ratios), min(ratios), max(ratios))
        groups.append([group, str(len(ratios)), *(f"{figure:.2f}x" for figure in figures)])
    return "\n\n".join(
        [
            f"{machine['processor']}, {machine['threads']} threads, {machine['isa']}, "
            f"{machine['bandwidth'] / 1e9:.1f} GB/s read; sizes x {report['scale']:g}",
            _markdown(cases + [_row(result) for result in report["results"]]),
            _markdown(groups),
        ]
    )


def draw_chart(report: Report, path: Path) -> None:
    from matplotlib.figure import Figure

    results = [result for result in reversed(report["results"]) if result["ratio"]]
    ratios = [result["ratio"] for result in results]
    figure = Figure(figsize=(8, 1 + 0.24 * len(results)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [result["name"] for result in results],
        [ratio - 1 for ratio in ratios],
        left=1,
        color=["#2b7bba" if ratio >= 1 else "#c8402f" for ratio in ratios],
    )
    axes.bar_label(bars, [f"{r['ratio']:.1f}x {r['fastest']}" for r in results], padding=3, size=8)
    axes.set(xscale="log", xlabel="Speed against the fastest peer (1 = equal)")
    axes.set_xlim(min([*ratios, 1]) / 2, max([*ratios, 1]) * 4)
    axes.margins(y=0.01)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.axvline(1, color="black", linewidth=0.8)
    figure.savefig(path)
