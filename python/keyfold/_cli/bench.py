"""keyfold bench: time keyfold beside the other libraries that are installed."""

import argparse
import functools
import json
import math
from pathlib import Path

from .._bench import charts, page, report
from .._bench.case import Config
from .._bench.run import new_report, run_suites, suite_names
from .._runtime import set_num_threads


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "workloads",
        nargs="*",
        default=["*"],
        help='names or patterns, like "graph*" (default: all)',
    )
    add("--suite", action="append", choices=suite_names(), help="only this suite; may be repeated")
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--threads", type=int, help="for keyfold and PyTorch (default: all)")
    add("--scale", type=positive, default=1.0, help="multiplies the sizes (default: 1)")
    add("--seconds", type=positive, default=0.5, help="time for each contender (default: 0.5)")
    add("--json", type=Path, metavar="FILE", help="save the results")
    add("--chart", type=Path, metavar="FILE", help="draw the ratios, as .svg or .png")
    add(
        "--load",
        type=Path,
        action="append",
        metavar="FILE",
        help="show saved results in place of a new run; a later file's replace an earlier one's",
    )
    add("--page", type=Path, metavar="FILE", help="rewrite a Markdown page's figures and charts")


def _load(path: Path) -> report.Report:
    try:
        results: report.Report = json.loads(path.read_bytes())
        report.table(results)
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(f"{path} is not a file that `keyfold bench --json` wrote") from error
    return results


def _save(results: report.Report, path: Path | None) -> None:
    if path:
        path.write_text(json.dumps(results, indent=1) + "\n")


def _measure(args: argparse.Namespace) -> report.Report:
    config = Config(args.device, args.scale, tuple(args.workloads))
    results = new_report(config)
    try:
        for _ in run_suites(args.suite, config, args.seconds, results):
            _save(results, args.json)
    except BaseException:
        if report.all_results(results):
            _save(results, args.json)
            print(report.table(results))
        raise
    return results


def run(args: argparse.Namespace) -> int:
    for path in filter(None, (args.json, args.chart)):
        if not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
    if args.page:
        page.read(args.page)  # A long run must not end on a page without its marks.
    if args.threads is not None:
        set_num_threads(args.threads)
    results = functools.reduce(report.merge, map(_load, args.load)) if args.load else _measure(args)
    if not report.all_results(results):
        raise ValueError(f"no workload matches {' '.join(args.workloads)}")
    print(report.table(results))
    _save(results, args.json)
    if args.chart:
        charts.draw_ratios(results["results"], args.chart)
    if args.page:
        page.rewrite(args.page, results)
    return int(any("keyfold" in result["wrong"] for result in report.all_results(results)))
