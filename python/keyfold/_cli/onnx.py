"""Show which nodes of an ONNX model keyfold runs, and save the rewritten model."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="an .onnx file")
    parser.add_argument(
        "-o", "--output", metavar="OUT", type=Path, help="where to save the rewritten model"
    )


def run(args: argparse.Namespace) -> int:
    from ..onnx._files import read_model, save_model
    from ..onnx._rewrite import rewrite_model

    if args.output and (args.output.is_dir() or not args.output.parent.is_dir()):
        raise ValueError(f"cannot save to {args.output}; name a file in a folder that exists")
    source = read_model(args.model)
    rewritten = rewrite_model(source)
    if args.output:
        source.model = rewritten.model
        save_model(source, args.output)
    for verdict in rewritten.verdicts:
        outcome, why = ("left", f": {verdict.reason}") if verdict.reason else ("taken", "")
        print(f"{outcome:<5}  {verdict.operator:<15}  {verdict.place}{why}")
    taken = sum(verdict.reason is None for verdict in rewritten.verdicts)
    print(f"keyfold takes {taken} of {len(rewritten.verdicts)} scatter, gather and scan nodes")
    if args.output:
        print(f"saved {args.output}")
    return 0
