"""Labels and videos brought together: classes, splits and runs of frames."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from fedclip.data.classes import BACKGROUND_NAMES, class_key, unify
from fedclip.data.holdout import assign_splits
from fedclip.data.runs import Split, add_runs
from fedclip.errors import FedclipError, VideoError, listing, suggest
from fedclip.labels import read_labels
from fedclip.labels.interval import Interval, required_path
from fedclip.machine import cores
from fedclip.settings import ClipSettings, Config
from fedclip.video.finder import VideoFinder
from fedclip.video.index import VideoIndex, load_index
from fedclip.video.source import Video

ASSUMED_FPS = 30.0  # of videos that are not at hand
MAX_ASSUMED_FRAMES = 10**8
LONGEST_FITTED_SPAN = 5.0  # seconds
MOST_UNLABELLED = 0.2  # above this share of the frames, data.background must be set


@dataclass(frozen=True)
class Dataset:
    config: Config
    clips: ClipSettings  # with `fps` and `span` worked out
    classes: list[str]
    background: str | None
    splits: dict[str, Split]
    problems: list[str]
    damaged: dict[str, str]  # the cause, by video
    lost_share: float
    frames: Counter[str]  # all, labelled, unlabelled, disputed, and those that intervals lost to overlap

    def split(self, name: str) -> Split:
        if name not in self.splits:
            raise FedclipError(f"there is no split {name!r}; {suggest(name, self.splits)}")
        return self.splits[name]

    def open_questions(self) -> Iterator[str]:
        """What the user has to decide before training."""
        data, share = self.config.data, self.frames["unlabelled"] / max(1, self.frames["all"])
        if data.background is None and share > MOST_UNLABELLED:
            yield (
                f'{share:.0%} of the frames have no label; set data.background = "idle" (or any name) to learn them as '
                "a class, or false to skip them, in which case the model will call every idle moment an action"
            )
        if data.val_share and self.splits["train"].intervals and not self.splits["val"].intervals:
            yield (
                "no video can be held out for validation, as there is only one video or group; "
                "add more, name the splits yourself, or set data.val_share = 0 to go without"
            )

    def check_lost(self, share: float = 0.0, causes: dict[str, str] | None = None) -> None:
        """Stop when too much is unreadable. `share` was lost in decoding, beside the videos that did not open."""
        if (lost := self.lost_share + share) > (most := self.config.data.max_lost):
            named = listing({**self.damaged, **(causes or {})}.values(), 3)
            raise FedclipError(f"{lost:.0%} of the data is unreadable, over data.max_lost = {most}: {named}")

    def fingerprints(self) -> dict[str, str]:
        """By video, a digest of its content and labels."""
        facts = defaultdict(list)
        for name, split in self.splits.items():
            for run in [*split.runs, *(piece for piece, _ in split.pieces)]:
                facts[run.video.name].append((name, run.video.index.checksum, run.start, run.end, run.label))
        return {video: hashlib.sha256(repr(runs).encode()).hexdigest()[:16] for video, runs in facts.items()}


def load_dataset(config: Config, *, labels_only: bool = False) -> Dataset:
    data = config.data
    problems: list[str] = []
    intervals = read_labels(data)
    unlabelled = [data.background] if data.background else []
    names = unify([*(item.label for item in intervals), *unlabelled], problems)
    for item in intervals:
        item.label = names[item.label]
    root = Path() if labels_only else required_path(data, "videos")
    if not labels_only:
        _find_videos(intervals, root, problems)
    assign_splits(intervals, config, problems)
    by_video = defaultdict(list)
    for item in intervals:
        by_video[item.video].append(item)
    indexes, damaged = (_assume(by_video, problems), {}) if labels_only else _index(root, sorted(by_video))
    problems += [f"{cause}; it is skipped" for cause in damaged.values()]
    clips = _work_out(config.clips, [item for item in intervals if item.video in indexes], indexes)
    splits = {name: Split() for name in ("train", "val", "test")}
    for item in intervals:
        splits[item.split or "train"].intervals.append(item)
    background = names[data.background] if data.background else None
    frames: Counter[str] = Counter()
    for name in sorted(indexes):
        video = Video.at_rate_of(clips, name, root / name, indexes[name])
        frames.update(add_runs(video, by_video[name], background, splits, problems))
    classes = sorted({item.label for item in intervals} | ({background} if background else set()))
    background = background or next((name for name in classes if class_key(name) in BACKGROUND_NAMES), None)
    problems += _leaks(splits)
    lost_share = sum(len(by_video[name]) for name in damaged) / len(intervals)
    return Dataset(config, clips, classes, background, splits, problems, damaged, lost_share, frames)


def _find_videos(intervals: list[Interval], root: Path, problems: list[str]) -> None:
    finder = VideoFinder(root)
    found: dict[str, str] = {}
    for item in intervals:
        if item.video not in found:
            found[item.video] = finder.find(item.video, item.origin)
        item.video = found[item.video]
    spellings = defaultdict(list)
    for written, name in found.items():
        spellings[name].append(written)
    problems += [f"{listing(words)} are all taken as {name}" for name, words in spellings.items() if len(words) > 1]


def _index(root: Path, names: list[str]) -> tuple[dict[str, VideoIndex], dict[str, str]]:
    def attempt(name: str) -> VideoIndex | str:
        try:
            return load_index(root / name)
        except VideoError as error:
            return str(error)

    with ThreadPoolExecutor(min(cores(), 8)) as pool:
        done = tqdm(pool.map(attempt, names), "indexing", len(names), unit="video", delay=2, leave=False, disable=None)
        results = dict(zip(names, done, strict=True))
    damaged = {name: result for name, result in results.items() if isinstance(result, str)}
    return {name: result for name, result in results.items() if not isinstance(result, str)}, damaged


def _assume(by_video: dict[str, list[Interval]], problems: list[str]) -> dict[str, VideoIndex]:
    """Stand-ins that end with their last label. A video that is labelled as a whole has none."""
    ends = {
        name: max(item.end * (ASSUMED_FPS if item.unit == "seconds" else 1) for item in items)
        for name, items in by_video.items()
    }
    ends = {name: end for name, end in ends.items() if end < math.inf}
    if sum(ends.values()) > MAX_ASSUMED_FRAMES:
        raise FedclipError(f"the labels reach over {MAX_ASSUMED_FRAMES:,} frames, too many without the videos")
    if ends:
        problems.append(f"without the videos, each is taken to have {ASSUMED_FPS:g} fps and to end at its last label")
    return {name: VideoIndex.assumed(max(1, math.ceil(end)), ASSUMED_FPS) for name, end in ends.items()}


def _work_out(clips: ClipSettings, intervals: list[Interval], indexes: dict[str, VideoIndex]) -> ClipSettings:
    training = [item for item in intervals if item.split == "train"] or intervals
    if clips.fps == "auto" and training:
        rates = Counter(round(indexes[name].rate, 2) for name in {item.video for item in training})
        clips = replace(clips, fps=max(0.01, min(rates, key=lambda rate: (-rates[rate], rate))))
    if clips.stride == "fit" and clips.span is None and training:
        median = float(np.median([seconds_of(item, indexes[item.video]) for item in training]))
        clips = replace(clips, span=round(min(max(median, 0.1), LONGEST_FITTED_SPAN), 2))
    return clips


def seconds_of(item: Interval, index: VideoIndex) -> float:
    return item.end - item.start if item.unit == "seconds" else (min(item.end, len(index)) - item.start) / index.rate


def _leaks(splits: dict[str, Split]) -> list[str]:
    """Videos, or copies of one, that sit in two splits."""
    places = defaultdict(set)
    for name, split in splits.items():
        for video in {run.video for run in split.runs}:
            places[(video.index.checksum, len(video.index)) if video.index.pixels else video.name].add(
                (name, video.name)
            )
    return sorted(
        f"one video is in more than one split: {listing(f'{video} ({split})' for split, video in sorted(found))}"
        for found in places.values()
        if len({split for split, _ in found}) > 1
    )
