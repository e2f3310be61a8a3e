"""`keyfold check`."""

import argparse
import json
from dataclasses import asdict

from .._check.run import Run, runs
from .._runtime import info


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the outcome as JSON")


def run(args: argparse.Namespace) -> int:
    finished = []
    for each in runs():
        finished.append(each)
        if not args.json:
            print(_describe(each), flush=True)
    differences = sum(len(each.differed) for each in finished)
    if args.json:
        outcome = {"passed": not differences, "info": info(), "runs": [*map(asdict, finished)]}
        print(json.dumps(outcome, indent=2))
    elif differences:
        print(f"FAILED: {differences} results differ from the recorded bits.")
    else:
        print("Every result has the recorded bits.")
    return int(differences > 0)


def _describe(run: Run) -> str:
    place = run.device
    if run.isa:
        place += f", {run.isa}, {run.threads} thread{'s' * (run.threads != 1)}"
    lines = [f"{place:<28}{run.compared} results, {len(run.differed)} differ"]
    lines += [f"  differs: {name}" for name in run.differed]
    if run.left_out:
        lines.append(f"  left out: {run.left_out}")
    return "\n".join(lines)
