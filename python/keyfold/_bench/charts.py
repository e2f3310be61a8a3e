"""A run's results as charts."""

from pathlib import Path
from typing import Any

from .report import BASE_THREADS, Result, by_group, growth, raced

_SPEED = "Speed against the fastest peer (1 = equal)"


def _colour(ratio: float) -> str:
    return "#2b7bba" if ratio >= 1 else "#c8402f"


def _new_axes(rows: int) -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(8, 1 + 0.24 * rows), layout="constrained").subplots()


def _save(axes: Any, label: str, ratios: list[float], room: float, path: Path) -> None:
    import matplotlib

    axes.set(xlabel=label, xlim=(min([*ratios, 1]) / 1.5, max([*ratios, 1]) * room))
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.axvline(1, color="black", linewidth=0.8)
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "keyfold"}):
        axes.figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def draw_ratios(results: list[Result], path: Path) -> None:
    """Draw a bar for each case."""
    results = raced(results)[::-1]
    ratios = [result["ratio"] for result in results]
    axes = _new_axes(len(results))
    bars = axes.barh(
        [result["name"] for result in results],
        [ratio - 1 for ratio in ratios],
        left=1,
        color=list(map(_colour, ratios)),
    )
    axes.bar_label(bars, [f"{r['ratio']:.1f}x {r['fastest']}" for r in results], padding=3, size=8)
    axes.margins(y=0.01)
    _save(axes, _SPEED, ratios, 4, path)


def _draw_dots(rows: dict[str, list[float]], label: str, path: Path, is_speed: bool) -> None:
    axes = _new_axes(len(rows))
    for name, ratios in reversed(rows.items()):
        colours = [_colour(ratio if is_speed else 1) for ratio in ratios]
        axes.scatter(ratios, [name] * len(ratios), s=18, c=colours, alpha=0.6, linewidths=0)
    _save(axes, label, [ratio for ratios in rows.values() for ratio in ratios], 1.5, path)


def draw_groups(results: list[Result], path: Path) -> None:
    """Draw a row for each group, with a dot for each case."""
    groups = by_group(raced(results))
    rows = {name: [result["ratio"] for result in members] for name, members in groups.items()}
    _draw_dots(rows, _SPEED, path, is_speed=True)


def draw_growth(results: list[Result], path: Path) -> None:
    rows = {
        f"{group}, {count} threads": [growth(result)[count] for result in members]
        for group, members in by_group(results).items()
        for count in growth(members[0])
    }
    _draw_dots(rows, f"Processor time over that on {BASE_THREADS} threads", path, is_speed=False)
