"""Importing a user's `module:name`."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from fedclip.errors import FedclipError


def load_object(reference: str, folder: Path | None = None) -> Any:
    """Import from `folder` or from the installed packages."""
    if folder is not None and str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    module, _, name = reference.partition(":")
    try:
        return getattr(import_module(module), name)
    except Exception as error:
        raise FedclipError(f"cannot load {reference!r}: {type(error).__name__}: {error}") from error
