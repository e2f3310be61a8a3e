"""`keyfold info`."""

import argparse
import json
from pathlib import Path
from typing import Any

from .. import _core
from .._runtime import info


def add_arguments(parser: argparse.ArgumentParser) -> None:
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print keyfold.info() as JSON")
    form.add_argument(
        "--cmake-dir", action="store_true", help="print the folder of the CMake package"
    )


def run(args: argparse.Namespace) -> int:
    if args.cmake_dir:
        print(Path(_core.__file__).with_name("cmake"))
        return 0
    facts = info()
    if args.json:
        print(json.dumps(facts, indent=2))
        return 0
    print(f"version  {facts['version']}")
    print(f"isa      {facts['isa']} (usable: {', '.join(facts['isas'])})")
    print(f"threads  {facts['num_threads']}")
    print(f"cuda     {_describe_cuda(facts['cuda'])}")
    return 0


def _describe_cuda(cuda: dict[str, Any]) -> str:
    if not cuda["built"]:
        return "not in this build"
    found = ", ".join(cuda["devices"]) or f"no GPU ({cuda['problem']})"
    return f"{cuda['runtime']} for {', '.join(cuda['architectures'])}; {found}"
