"""Overlapping intervals of one video, flattened to one label per frame."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

UNLABELLED, DISPUTED = -1, -2


class Piece(NamedTuple):
    start: int
    end: int
    owner: int  # the index of the interval that shows here, UNLABELLED or DISPUTED


def flatten(spans: Sequence[tuple[int, int, str]], frames: int) -> tuple[list[Piece], list[list[int]]]:
    """Cover frames 0 to `frames` with pieces. The later start wins, then the shorter interval.

    Also returns the sets of intervals that have one span and different labels. Their frames are DISPUTED.
    """
    by_span = defaultdict(list)
    for number, (start, end, _) in enumerate(spans):
        by_span[start, end].append(number)
    edges = sorted({0, frames, *(edge for span in by_span for edge in span)})
    place = {edge: number for number, edge in enumerate(edges)}
    owners, disputes = np.full(len(edges) - 1, UNLABELLED), []
    for start, end in sorted(by_span, key=lambda span: (span[0], -span[1])):
        same = by_span[start, end]
        if disputed := len({spans[number][2] for number in same}) > 1:
            disputes.append(same)
        owners[place[start] : place[end]] = DISPUTED if disputed else same[0]
    cuts = [0, *(np.flatnonzero(np.diff(owners)) + 1).tolist(), len(owners)]
    return [Piece(edges[first], edges[last], int(owners[first])) for first, last in pairwise(cuts)], disputes
