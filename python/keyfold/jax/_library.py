"""Finds the native handlers, checks that this jaxlib can call them, and registers them."""

import ctypes
import functools
import importlib
import re
from pathlib import Path

import jax

from .. import _core

TARGET = "keyfold"
PLATFORMS = {"cpu": "cpu", "cuda": "CUDA"}
"""From the name that lowering rules use to XLA's."""

ffi = importlib.import_module("jax.ffi" if hasattr(jax, "ffi") else "jax.extend.ffi")


def path() -> Path:
    return Path(_core.__file__).with_name("libkeyfold_xla.so")


def interface_version() -> tuple[int, ...]:
    """Return the major and minor version of this jaxlib's foreign function interface."""
    header = Path(ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
    return tuple(map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header)))


@functools.cache
def register() -> None:
    """Raise RuntimeError if the handlers are missing, or do not fit this jaxlib."""
    if not path().exists():
        raise RuntimeError(
            f"keyfold cannot run under JAX's transformations: {path()} is missing, because keyfold"
            " was built without jaxlib's headers. Install jaxlib, and reinstall keyfold with"
            " `-C cmake.define.KEYFOLD_XLA=ON`"
        )
    library, version = ctypes.CDLL(str(path())), interface_version()
    mismatch = (
        "keyfold's handlers do not fit version {}.{} of XLA's foreign function interface, which"
        " jax {} has; install a newer keyfold, or an older jax"
    ).format(*version, jax.__version__)
    if not library.keyfold_xla_serves(*version):
        raise RuntimeError(mismatch)
    # A back end that starts later would meet a refused handler then, and fail as a whole.
    jax.devices()
    for platform, name in PLATFORMS.items():
        handler = ffi.pycapsule(getattr(library, f"keyfold_xla_{platform}"))
        try:
            ffi.register_ffi_target(TARGET, handler, platform=name)
        except RuntimeError as error:
            raise RuntimeError(mismatch) from error
