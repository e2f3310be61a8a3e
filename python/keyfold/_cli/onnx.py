"""Show which nodes of an ONNX model keyfold runs, and save the rewritten model."""

import argparse
from pathlib import Path
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="an .onnx file")
    parser.add_argument(
        "-o", "--output", metavar="OUT", type=Path, help="where to save the rewritten model"
    )
    named: dict[str, Any] = {"metavar": "NODE", "action": "append", "default": []}
    parser.add_argument("--take", help="take this node even if it seems slower", **named)
    parser.add_argument("--leave", help="leave this node to ONNX Runtime", **named)


def run(args: argparse.Namespace) -> int:
    from ..onnx._choices import choices_of
    from ..onnx._files import read_model, save_model
    from ..onnx._rewrite import rewrite_model

    if args.output and (args.output.is_dir() or not args.output.parent.is_dir()):
        raise ValueError(f"cannot save to {args.output}; name a file in a folder that exists")
    source, verdicts = rewrite_model(read_model(args.model), choices_of(args.take, args.leave))
    if args.output:
        save_model(source, args.output)
    for verdict in verdicts:
        outcome, remark = ("left", verdict.reason) if verdict.reason else ("taken", verdict.remark)
        why = f": {remark}" if remark else ""
        print(f"{outcome:<5}  {verdict.operator:<15}  {verdict.place}{why}")
    taken = sum(verdict.reason is None for verdict in verdicts)
    print(f"keyfold takes {taken} of {len(verdicts)} scatter, gather and scan nodes")
    if args.output:
        print(f"saved {args.output}")
    return 0
