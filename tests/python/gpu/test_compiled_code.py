"""The PTX and machine code that nvcc made, read with NVIDIA's tools. No GPU is needed."""

import importlib.metadata
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import keyfold as kf

pytestmark = pytest.mark.skipif(
    not any(each.startswith("sm_") for each in kf.info()["cuda"]["architectures"]),
    reason="no GPU code in this build",
)

NOT_IEEE = re.compile(
    r"\b(fma\.|mad\.(r[nzmp]\.)?f|\w+\.ftz|[\w.]+\.approx|div\.full|(add|sub|mul|div)\.f(16|32|64))"
)
"""ptxas may fuse an addition or a product that names no rounding."""
SUM = "Reduction<(Combine)0, float>"
KERNEL = '#include "core/arrays/element.h"\nextern "C" __global__ void f(float* x) { *x *= 3; }'


def installed_file(package, name):
    return next(path.locate() for path in importlib.metadata.files(package) if path.name == name)


def dump(*options):
    tool = installed_file("nvidia-cuda-cuobjdump", "cuobjdump")
    library = next(Path(kf._core.__file__).parent.glob("libkeyfold.so*"))
    environment = {**os.environ, "NVDISASM_PATH": str(tool.parent)}
    command = [tool, *options, library]
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True
    ).stdout


@pytest.fixture(scope="module")
def kernels():
    """Map the C++ name of each kernel, without namespaces, to its symbol."""
    symbols = sorted(set(re.findall(r"Function (\w+):", dump("--dump-resource-usage"))))
    names = subprocess.check_output(["c++filt", *symbols], text=True)
    names = re.sub(r"(\w+|\(anonymous namespace\))::", "", names).splitlines()
    return dict(zip(names, symbols, strict=True))


def instructions(kernels, name):
    """Return the address, name and operands of each instruction of that kernel."""
    (symbol,) = (symbol for each, symbol in kernels.items() if f"<{name}" in each)
    architecture = kf.info()["cuda"]["architectures"][0]
    text = dump("--dump-sass", "--function", symbol, "--gpu-architecture", architecture)
    lines = re.findall(r"/\*(\w{4,})\*/\s+(?:@!?U?P\d\s+)?([\w.]+)([^;]*);", text)
    return [(int(address, 16), operation, operands) for address, operation, operands in lines]


def main_loop(code, loads):
    """Return the names in the smallest loop that has that many loads from global memory."""
    ends = (
        (int(target[0], 16), address)
        for address, operation, operands in code
        if operation.startswith("BRA") and (target := re.findall(r"0x\w+", operands))
    )
    loops = ([name for at, name, _ in code if first <= at <= last] for first, last in ends)
    return min((loop for loop in loops if count(loop, "LDG") >= loads), key=len)


def count(names, *prefixes):
    return sum(name.startswith(prefixes) for name in names)


@pytest.mark.parametrize(
    "line",
    ["fma.rn.f32", "mad.rn.f64", "add.rn.ftz.f32", "ex2.approx.f32", "mul.f32", "div.full.f32"],
)
def test_the_search_finds_inexact_arithmetic(line):
    assert NOT_IEEE.search(f"\t{line} %f1, %f2;")


def test_no_arithmetic_is_fused_flushed_or_approximate():
    ptx = dump("--dump-ptx")
    assert "add.rn.f32" in ptx and "RadixSort" in ptx
    assert Counter(found[0] for found in NOT_IEEE.findall(ptx)) == {}


@pytest.mark.parametrize("stored", ["float", "Float16", "BFloat16"])
def test_a_contiguous_cumsum_takes_few_instructions(kernels, stored):
    passes = [f"SumRows<{stored}, float, {stored}, {writes}>" for writes in ("false", "true")]
    assert sum(len(main_loop(instructions(kernels, each), 32)) for each in passes) / 32 <= 58


@pytest.mark.parametrize(("operation", "loads"), [(SUM, 32), ("Decay<float>", 64)])
def test_unrolled_loads_take_few_moves(kernels, operation, loads):
    loop = main_loop(instructions(kernels, f"ScanColumns<{operation}, float>"), loads)
    assert count(loop, "MOV", "IMAD.MOV") <= 3 * loads


def test_float16_is_widened_by_the_hardware(kernels):
    half = main_loop(instructions(kernels, f"FoldKernel<{SUM}, Float16, 8, void>"), 8)
    single = main_loop(instructions(kernels, f"FoldKernel<{SUM}, float, 4, void>"), 8)
    assert count(half, "HADD2.F32") >= 64
    assert len(half) <= 2 * len(single)


def test_nvrtc_makes_ptx_for_a_gpu_that_is_newer_than_itself():
    assert kf._core.compile_for_gpu(KERNEL, 80).startswith(b"\x7fELF")
    ptx = kf._core.compile_for_gpu(KERNEL, 990).decode()
    assert "mul.rn.f32" in ptx and not NOT_IEEE.search(ptx)


def test_the_nvrtc_that_pip_installs_is_found():
    script = (
        f"import keyfold; keyfold._core.compile_for_gpu({KERNEL!r}, 80);"
        " print(open('/proc/self/maps').read())"
    )
    # Without its cache, the loader does not find a CUDA toolkit's copy.
    loader = re.search(r"/\S*/ld-linux\S*", Path("/proc/self/maps").read_text())[0]
    environment = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    command = [loader, "--inhibit-cache", sys.executable, "-c", script]
    loaded = subprocess.check_output(command, env=environment, text=True)
    assert re.search(r"/nvidia/\w+/lib/libnvrtc\.so", loaded)
