"""Errors whose message is meant for the user."""

import difflib
from collections.abc import Iterable


class FedclipError(Exception):
    """Bad input or a failed run. The message names the cause and, where there is one, the fix."""


class VideoError(FedclipError):
    """A video, or a part of one, cannot be read."""


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, FedclipError) else f"{type(error).__name__}: {error}"


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else a list of them."""
    names = list(known)
    if nearest := difflib.get_close_matches(word, names, n=1):
        return f"did you mean {nearest[0]!r}?"
    return f"choose from {listing(names, most=30)}"


def listing(names: Iterable[object], most: int = 5) -> str:
    items = [str(name) for name in names]
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")
