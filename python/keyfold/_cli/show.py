"""`keyfold show`."""

import argparse
import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._printing import printoptions
from .formats import Stored, open_tensors

_NUMBERS = {
    "precision": "digits after the point (default: 8)",
    "threshold": "summarise a tensor with more elements than this (default: 1000)",
    "edgeitems": "entries that a summary keeps at each end of an axis (default: 3)",
    "linewidth": "the column at which rows wrap (default: 80)",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", type=Path, help="a .npy, .npz, .safetensors or .onnx file"
    )
    parser.add_argument(
        "name", metavar="NAME", nargs="?", help="the tensor to print; without it, all are listed"
    )
    for option, summary in _NUMBERS.items():
        parser.add_argument(f"--{option}", type=int, action=_PrintOption, metavar="N", help=summary)
    parser.add_argument(
        "--sci-mode", action="store_true", default=None, help="write floats with an exponent"
    )


class _PrintOption(argparse.Action):
    """Makes a value that `printoptions` refuses a usage error."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        value: Any,
        option_string: str | None = None,
    ) -> None:
        try:
            with printoptions(**{self.dest: value}):
                setattr(namespace, self.dest, value)
        except ValueError as error:
            raise argparse.ArgumentError(self, str(error).partition(": ")[2]) from None


def run(args: argparse.Namespace) -> int:
    options = {option: getattr(args, option) for option in (*_NUMBERS, "sci_mode")}
    with open_tensors(args.file) as tensors, printoptions(**options):
        if args.name is not None:
            print(_find(tensors, args.name).to_string())
        elif args.file.suffix.lower() == ".npy":
            print(tensors[args.file.stem].to_string())
        else:
            _list(tensors)
    return 0


def _find(tensors: Mapping[str, Stored], name: str) -> Stored:
    if name in tensors:
        return tensors[name]
    close = difflib.get_close_matches(name, tensors, n=1)
    hint = f"did you mean {close[0]!r}?" if close else "leave out NAME to list them"
    raise LookupError(f"no tensor is named {name!r}; {hint}")


def _list(tensors: Mapping[str, Stored]) -> None:
    # A name from a file must not be able to drive the terminal.
    names = [name if name.isprintable() else repr(name) for name in tensors]
    name_width = max(map(len, names), default=0)
    dtype_width = max((len(tensor.dtype) for tensor in tensors.values()), default=0)
    for name, tensor in zip(names, tensors.values(), strict=True):
        print(f"{name:{name_width}}  {tensor.dtype:{dtype_width}}  {list(tensor.shape)}")
