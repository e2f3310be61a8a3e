"""The switch between XLA's accumulating operations and keyfold's."""

import contextlib
import threading

import jax

_lock = threading.Lock()
_installed: list[contextlib.ExitStack] = []


def enable() -> None:
    """Run JAX's accumulating scatters and running reductions on keyfold, until `disable()`.

    That covers `jax.ops.segment_*`, `x.at[i].add`, `subtract`, `mul`, `min` and `max`, the
    gradients of gathers, `bincount`, `cumsum` and its like, in every thread and under every
    transformation. JAX's caches are cleared, so that functions which it has compiled follow. A
    float sum or product that has to stay XLA's gives a RuntimeWarning.
    """
    if jax.__version_info__ < (0, 4, 38):
        raise RuntimeError(f"keyfold.jax.enable: jax is {jax.__version__}; install 0.4.38 or later")
    # Every keyfold call imports this package once JAX is loaded, and few need JAX's internals.
    from ._override.register import register

    with _lock:
        if not _installed:
            _installed.append(register())
            jax.clear_caches()


def disable() -> None:
    """Give the operations back to XLA. Call it while no other thread is compiling."""
    with _lock:
        if _installed:
            _installed.pop().close()
            jax.clear_caches()


def is_enabled() -> bool:
    """Tell whether `enable()` is in force."""
    return bool(_installed)
