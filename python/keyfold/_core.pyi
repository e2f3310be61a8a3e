# The extension module is private; the package's annotated functions are its typed interface.
from typing import Any

def __getattr__(name: str) -> Any: ...
