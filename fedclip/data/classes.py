"""Class names."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from fedclip.errors import FedclipError

MAX_CLASSES = 10_000
BACKGROUND_NAMES = ("background", "background activity", "sil")  # as GTEA, MPII Cooking and Breakfast call it


def class_key(name: str) -> str:
    """Names with one key are one class."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


def unify(labels: Iterable[str], problems: list[str]) -> dict[str, str]:
    """Map each spelling to the commonest one of its class."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label, count in Counter(labels).items():
        spellings[class_key(label)][label] = count
    if len(spellings) > MAX_CLASSES:
        raise FedclipError(f"the labels have {len(spellings)} classes, over the limit of {MAX_CLASSES}; wrong column?")
    names: dict[str, str] = {}
    for counts in spellings.values():
        name = " ".join(min(counts, key=lambda label: (-counts[label], label)).split())
        names |= dict.fromkeys(counts, name)
        if len(counts) > 1:
            problems.append(f"{' and '.join(map(repr, sorted(counts)))} are taken as one class, {name!r}")
    return names
