"""Errors of inner calls, as the user should read them."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def errors_named(where: str) -> Iterator[None]:
    """Make keyfold's errors name the function that the user called, in place of an inner one."""
    try:
        yield
    except (IndexError, MemoryError, TypeError, ValueError) as error:
        raise type(error)(f"{where}: {str(error).partition(': ')[2]}") from None
