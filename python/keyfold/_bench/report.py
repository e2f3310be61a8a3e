"""A run's results as Markdown tables."""

import statistics
from typing import Any

Report = dict[str, Any]
Result = dict[str, Any]

BASE_THREADS = 2
"""Processor times are relative to that on so many threads."""
SHARED_THREADS = 32
"""The critical path is shown for so many."""


def all_results(report: Report) -> list[Result]:
    return [*report["results"], *report.get("scaling", ())]


def merge(earlier: Report, later: Report) -> Report:
    """Return both runs as one, with the later result of a workload that both have."""

    def setting(report: Report) -> tuple[Any, ...]:
        return report["machine"]["processor"], report["machine"]["threads"], report["scale"]

    if setting(earlier) != setting(later):
        raise ValueError("these runs differ in processor, threads or scale; load them one by one")
    merged = dict(later)
    for kind in ("results", "scaling"):
        both = (*earlier.get(kind, ()), *later.get(kind, ()))
        merged[kind] = list({result["name"]: result for result in both}.values())
    return merged


def by_group(results: list[Result]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result["group"], []).append(result)
    return groups


def raced(results: list[Result]) -> list[Result]:
    return [result for result in results if result["ratio"]]


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} us"
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def _listed(times: dict[str, float]) -> list[str]:
    return [f"{name} {duration(times[name])}" for name in sorted(times, key=times.__getitem__)]


def _row(result: Result) -> list[str]:
    peers = _listed(result["peers"])
    wrong = [f"{name} is wrong" for name in result["wrong"]]
    return [
        result["name"],
        duration(result["keyfold"]),
        peers[0] if peers else "",
        f"{result['ratio']:.2f}x" if result["ratio"] else "",
        duration(result["floor"]),
        ", ".join(peers[1:] + _listed(result["extras"]) + wrong),
    ]


def markdown(rows: list[list[str]]) -> str:
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def machine_line(report: Report) -> str:
    machine = report["machine"]
    shares = [result["steal"] for result in report["results"] if "steal" in result]
    steal = f", {statistics.mean(shares):.0%} steal time" if shares else ""
    return (
        f"{machine['processor']}, {machine['threads']} threads, {machine['isa']}, "
        f"{machine['bandwidth'] / 1e9:.1f} GB/s read{steal}; sizes x {report['scale']:g}"
    )


def summary(results: list[Result]) -> str:
    rows = [["Group", "Cases", "Geometric mean", "Lowest", "Highest"]]
    for group, members in by_group(raced(results)).items():
        ratios = [result["ratio"] for result in members]
        figures = (statistics.geometric_mean(ratios), min(ratios), max(ratios))
        rows.append([group, str(len(ratios)), *(f"{figure:.2f}x" for figure in figures)])
    return markdown(rows)


def weighed(results: list[Result]) -> list[Result]:
    return [result for result in raced(results) if "memory" in result]


def _mebibytes(size: int) -> str:
    return f"{size / 2**20:.0f} MiB"


def memory_table(results: list[Result]) -> str:
    rows = [
        [
            "Workload",
            "keyfold",
            "Fastest peer",
            "Ratio",
            "Memory",
            "Peers' memory (keyfold's share of it)",
        ]
    ]
    for result in results:
        memory, fastest = result["memory"], result["fastest"]
        own = memory["keyfold"]
        peers = [
            f"{name} {_mebibytes(memory[name])} ({own / max(memory[name], 1):.2f})"
            for name in result["peers"]
        ]
        rows.append(
            [
                result["name"],
                duration(result["keyfold"]),
                f"{fastest} {duration(result['peers'][fastest])}",
                f"{result['ratio']:.2f}x",
                _mebibytes(own),
                ", ".join(peers),
            ]
        )
    return markdown(rows)


def _on(result: Result, figure: str) -> dict[int, float]:
    return dict(zip(result["threads"], result[figure], strict=True))


def growth(result: Result) -> dict[int, float]:
    """Return the processor time on each larger number of threads, over that on the base."""
    times = _on(result, "processor")
    return {
        count: time / times[BASE_THREADS] for count, time in times.items() if count > BASE_THREADS
    }


def _critical_share(result: Result) -> float:
    return _on(result, "critical_share")[SHARED_THREADS]


def _scaling_cases(results: list[Result], cores: int) -> str:
    # More threads than cores cannot show a speed-up.
    fitting = [count for count in results[0]["threads"] if BASE_THREADS < count <= cores]
    rows = [
        [
            "Workload",
            f"Processor time on {BASE_THREADS}",
            *(f"On {count}" for count in growth(results[0])),
            f"Critical path on {SHARED_THREADS}",
            *(f"Speed-up on {count}" for count in fitting),
        ]
    ]
    for result in results:
        wall = _on(result, "wall")
        rows.append(
            [
                result["name"] + (" is wrong" if result["wrong"] else ""),
                duration(_on(result, "processor")[BASE_THREADS]),
                *(f"{factor:.2f}x" for factor in growth(result).values()),
                f"{_critical_share(result):.1%}",
                *(f"{wall[1] / wall[count]:.1f}x" for count in fitting),
            ]
        )
    return markdown(rows)


def scaling_summary(results: list[Result]) -> str:
    rows = [["Group", "Cases", "Growth, geometric mean", "Highest", "Longest critical path"]]
    for group, members in (by_group(results) | {"all": results}).items():
        factors = [factor for result in members for factor in growth(result).values()]
        figures = (f"{each:.2f}x" for each in (statistics.geometric_mean(factors), max(factors)))
        longest = max(map(_critical_share, members))
        rows.append([group, str(len(members)), *figures, f"{longest:.1%}"])
    return markdown(rows)


def table(report: Report) -> str:
    parts = [machine_line(report)]
    if results := report["results"]:
        header = ["Workload", "keyfold", "Fastest peer", "Ratio", "Floor", "Others"]
        parts += [markdown([header, *map(_row, results)]), summary(results)]
        parts += [memory_table(weighed(results))] if weighed(results) else []
    if scaling := report.get("scaling"):
        parts += [_scaling_cases(scaling, report["machine"]["cores"]), scaling_summary(scaling)]
    return "\n\n".join(parts)
