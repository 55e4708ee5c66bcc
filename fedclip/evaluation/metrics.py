"""The formulas."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

OVERLAPS = (10, 25, 50)  # per cent


def ranks(scores: NDArray[np.float32], truth: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each true class's place, from 0. A tie goes to the earlier class, as with argmax."""
    return (np.argsort(-scores, axis=1, kind="stable") == truth[:, None]).argmax(1)


def class_metrics(truth: list[int], predicted: list[int], classes: list[str]) -> dict[str, Any]:
    """Means are over the classes that occur in `truth`."""
    pairs, actual, guessed = Counter(zip(truth, predicted, strict=True)), Counter(truth), Counter(predicted)
    per_class = {
        name: {
            "precision": pairs[number, number] / max(1, guessed[number]),
            "recall": pairs[number, number] / max(1, actual[number]),
            "f1": 2 * pairs[number, number] / max(1, guessed[number] + actual[number]),
            "clips": actual[number],
        }
        for number, name in enumerate(classes)
    }
    present = [row for row in per_class.values() if row["clips"]]
    confusion: dict[str, dict[str, int]] = {name: {} for name in classes}
    for (true, guess), count in sorted(pairs.items()):
        confusion[classes[true]][classes[guess]] = count
    return {
        "mean_class": sum(row["recall"] for row in present) / len(present),
        "macro_f1": sum(row["f1"] for row in present) / len(present),
        "majority_baseline": max(actual.values()) / len(truth),
        "per_class": per_class,
        "confusion": confusion,
    }


def headline(metrics: dict[str, Any]) -> dict[str, float]:
    return {key: value for key, value in metrics.items() if isinstance(value, float)}


class Span(NamedTuple):
    start: int
    end: int
    label: int


def spans_of(labels: NDArray[np.int64]) -> list[Span]:
    """The runs of equal labels. Negative labels make none."""
    edges = [0, *(np.flatnonzero(np.diff(labels)) + 1).tolist(), len(labels)] if len(labels) else []
    return [Span(a, b, int(labels[a])) for a, b in pairwise(edges) if labels[a] >= 0]


def edit_score(truth: Sequence[Span], predicted: Sequence[Span]) -> float:
    """1 less the Levenshtein distance between the two sequences of labels, over the length of the longer."""
    guesses, places = np.array([span.label for span in predicted]), np.arange(len(predicted) + 1)
    row = places
    for number, span in enumerate(truth, 1):
        row = np.append(number, np.minimum(row[1:] + 1, row[:-1] + (guesses != span.label)))
        row = np.minimum.accumulate(row - places) + places
    return float(1 - row[-1] / max(1, len(truth), len(predicted)))


def hits(truth: Sequence[Span], predicted: Sequence[Span], overlap: float) -> int:
    """How many true spans are some predicted span's best match, with this intersection over union or more."""
    if not truth:
        return 0
    (starts, ends, labels), found = np.array(truth).T, set()
    for start, end, label in predicted:
        shared = np.minimum(ends, end) - np.maximum(starts, start)
        ratios = shared / (np.maximum(ends, end) - np.minimum(starts, start)) * (labels == label)
        if ratios.max() >= overlap:
            found.add(int(ratios.argmax()))
    return len(found)
