"""The `keyfold` command.

Each subcommand is a module with `add_arguments(parser)` and `run(args) -> int`. It imports optional
packages inside `run`, and reports a problem by raising one of `_PROBLEMS` with a plain message.
"""

import argparse
import os
import signal
import sys
from collections.abc import Sequence

from .. import __version__
from . import bench, check, info, onnx, show

_COMMANDS = {
    "bench": (bench, "time keyfold beside the other libraries that are installed"),
    "check": (check, "verify that this machine gives the recorded bits"),
    "info": (info, "describe this build and what it found on this machine"),
    "onnx": (onnx, "show which nodes of an ONNX model keyfold runs, and save the rewritten model"),
    "show": (show, "list or print the tensors of a .npy, .npz, .safetensors or ONNX file"),
}
_PROBLEMS = (ImportError, MemoryError, OSError, TypeError, ValueError)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand. The exit code is 0 for success, 1 for a failure and 2 for wrong usage."""
    args = _parser().parse_args(argv)
    try:
        code = int(_COMMANDS[args.command][0].run(args))
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has seen enough, and Python must not try to flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except _PROBLEMS as problem:
        print(f"keyfold {args.command}: {_one_line(problem)}", file=sys.stderr)
        return 1
    return code


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="keyfold", description="Reduce, scatter, count and scan tensors by key."
    )
    parser.add_argument("--version", action="version", version=f"keyfold {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (module, summary) in _COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        module.add_arguments(commands.add_parser(name, help=summary, description=description))
    return parser


def _one_line(problem: Exception) -> str:
    if isinstance(problem, ModuleNotFoundError) and problem.name:
        package = problem.name.partition(".")[0]
        return f"this needs the package {package}; install it with `pip install {package}`"
    if isinstance(problem, OSError) and problem.filename:
        return f"{problem.filename}: {problem.strerror}"
    return " ".join(str(problem).splitlines()) or type(problem).__name__
