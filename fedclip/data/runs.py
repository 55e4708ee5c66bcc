"""One video's intervals as runs of equally labelled frames."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fedclip.labels.interval import Interval
from fedclip.labels.timeline import DISPUTED, UNLABELLED, flatten
from fedclip.video.source import Video


class Run(NamedTuple):
    video: Video
    start: int
    end: int
    label: str


@dataclass
class Split:
    runs: list[Run] = field(default_factory=list)
    # For the random order: the longest stretch that shows of each interval, and the index of its run.
    pieces: list[tuple[Run, int]] = field(default_factory=list)
    intervals: list[Interval] = field(default_factory=list)


def add_runs(
    video: Video, intervals: list[Interval], background: str | None, splits: dict[str, Split], problems: list[str]
) -> Counter[str]:
    """Add the video's runs to `splits`, and count its frames by what became of them."""
    intervals = sorted(intervals, key=lambda item: (item.start, item.end, item.label, item.split))
    placed = _place(video, intervals, problems)
    tally = Counter(all=len(video.index))
    if not placed:
        return tally
    pieces, disputes = flatten([(start, end, item.label) for start, end, item in placed], len(video.index))
    for same in disputes:
        rivals = " and ".join(f"{placed[number][2].label!r} ({placed[number][2].origin})" for number in same)
        problems.append(f"{video.name}: one span has the labels {rivals}, so it is left out")
    tally["overlap"] = sum(end - start for start, end, _ in placed)
    longest: dict[int, tuple[Split, Run, int]] = {}
    item = placed[0][2]  # unlabelled frames go to the split of the interval before them
    for number, (start, end, owner) in enumerate(pieces):
        tally["disputed" if owner == DISPUTED else "unlabelled" if owner == UNLABELLED else "labelled"] += end - start
        item = placed[owner][2] if owner >= 0 else item
        label = item.label if owner >= 0 else background if owner == UNLABELLED else None
        if label is None:
            continue
        split, piece = splits[item.split or "train"], Run(video, start, end, label)
        last = split.runs[-1] if split.runs else None
        if last and (last.video, last.end, last.label) == (video, start, label):
            split.runs[-1] = last._replace(end=end)
        else:
            split.runs.append(piece)
        key = owner if owner >= 0 else -1 - number
        if key not in longest or end - start > longest[key][1].end - longest[key][1].start:
            longest[key] = split, piece, len(split.runs) - 1
    for split, piece, run in sorted(longest.values(), key=lambda entry: entry[1].start):
        split.pieces.append((piece, run))
    tally["overlap"] -= tally["labelled"]
    return tally


def _place(video: Video, intervals: list[Interval], problems: list[str]) -> list[tuple[int, int, Interval]]:
    """Each interval's frames, cut at the video's end."""
    index, placed = video.index, []
    spans = np.array([(item.start, item.end) for item in intervals], np.float64)
    timed = np.array([item.unit == "seconds" for item in intervals])
    limits = np.where(timed, index.times[-1] + 0.5 / index.rate, len(index))
    frames = np.where(timed[:, None], index.frame_at(spans), np.minimum(spans, len(index))).astype(np.int64)
    for item, (start, end), limit in zip(intervals, frames.tolist(), limits.tolist(), strict=True):
        if limit < item.end < math.inf:
            fate = "is cut there" if start < end else "is left out"
            length = f"{index.times[-1]:.2f} s, {len(index)} frames"
            problems.append(f"{item.origin}: the interval goes past the end of {video.name} ({length}) and {fate}")
        elif start == end:
            problems.append(f"{item.origin}: the interval is shorter than a frame and is left out")
        if start < end:
            placed.append((start, end, item))
    return placed
