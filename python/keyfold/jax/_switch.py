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

    Raises:
        RuntimeError: This JAX is too old, or cannot load keyfold's handlers.

    Examples:
        >>> import jax.numpy as jnp
        >>> kf.jax.enable()
        >>> jnp.zeros(2).at[jnp.array([1, 1])].add(1).tolist()
        [0.0, 2.0]
        >>> kf.jax.disable()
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
    """Give the operations back to XLA. Call it while no other thread is compiling.

    Examples:
        >>> kf.jax.disable()  # It does no harm if keyfold is not enabled.
    """
    with _lock:
        if _installed:
            _installed.pop().close()
            jax.clear_caches()


def is_enabled() -> bool:
    """Tell whether `enable()` is in force.

    Examples:
        >>> kf.jax.is_enabled()
        False
    """
    return bool(_installed)
