"""Copies the licences of what a wheel contains into the folder that the wheel is built from."""

import json
import os
import sys
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

CONDA_PACKAGES = {
    "cub": "cuda-cccl_linux-64",
    "cuda-runtime": "cuda-cudart-static_linux-64",
    "libstdcxx": "libstdcxx",
    "onnxruntime": "onnxruntime-cpp",
}
COMMON = Path("/usr/share/common-licenses")


def of_conda_package(tools: Path, name: str) -> str:
    (record,) = tools.glob(f"conda-meta/{name}-[0-9]*.json")
    unpacked = Path(json.loads(record.read_text())["extracted_package_dir"])
    files = [*unpacked.glob("info/licenses/**/*"), *unpacked.glob("share/licenses/**/*")]
    return "\n".join(file.read_text() for file in sorted(files) if file.is_file())


def of_python_package(name: str) -> str:
    package = distribution(name)
    return package.read_text("licenses/LICENSE") or package.read_text("licenses/LICENSE.txt") or ""


def licences() -> Iterator[tuple[str, str]]:
    apache = (COMMON / "Apache-2.0").read_text()
    yield "highway", Path("/usr/share/doc/libhwy-dev/copyright").read_text() + apache
    yield (
        "xla",
        "The header of XLA's foreign function interface, by the OpenXLA Authors.\n" + apache,
    )
    yield "nanobind", of_python_package("nanobind")
    yield "numpy", of_python_package("numpy")
    header = distribution("nanobind").locate_file("nanobind/ext/robin_map/include/tsl/robin_map.h")
    yield "robin-map", header.read_text().partition("#ifndef")[0]
    if tools := os.environ.get("PORTABLE_TOOLS"):
        yield from (
            (name, of_conda_package(Path(tools), each)) for name, each in CONDA_PACKAGES.items()
        )
        yield "gpl-3", (COMMON / "GPL-3").read_text()


if __name__ == "__main__":
    for name, text in licences():
        if not text.strip():
            sys.exit(f"The licence of {name} was not found")
        Path(sys.argv[1], f"LICENSE.{name}").write_text(text)
