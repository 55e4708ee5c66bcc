"""Choosing validation videos where the labels name none."""

import re
from collections import Counter, defaultdict

import numpy as np

from fedclip.errors import FedclipError, listing
from fedclip.labels.interval import Interval
from fedclip.settings import Config


def assign_splits(intervals: list[Interval], config: Config, problems: list[str]) -> None:
    data = config.data
    groups = _groups(intervals, data.group)
    for interval in intervals:
        interval.split = interval.split or "train"
    if data.val_share and not any(interval.split == "val" for interval in intervals):
        training = [interval for interval in intervals if interval.split == "train"]
        classes = defaultdict(set)
        for interval in training:
            classes[groups[interval.video]].add(interval.label)
        seed = config.train.seed if data.seed is None else data.seed
        held = _choose(classes, data.val_share, seed)
        for interval in training:
            interval.split = "val" if groups[interval.video] in held else "train"
        count = sum(group in held for group in groups.values())
        if held:
            problems.append(
                f"no validation split is given, so {count} of {len(groups)} videos are held out (seed {seed})"
            )
        left = {interval.label for interval in training if interval.split == "train"}
        if gone := sorted({interval.label for interval in training} - left):
            problems.append(f"that leaves nothing of {listing(map(repr, gone))} to train on; see data.val_share")
    if data.group:
        sides = Counter(group for group, _ in {(groups[interval.video], interval.split) for interval in intervals})
        problems += [f"the group {group!r} is in more than one split" for group in sorted(sides) if sides[group] > 1]


def _groups(intervals: list[Interval], pattern: str | None) -> dict[str, str]:
    """Each video's group. Groups that share a video become one, since videos are held out whole."""
    joined: dict[str, str] = {}

    def root(group: str) -> str:
        while joined.setdefault(group, group) != group:
            group = joined[group]
        return group

    groups: dict[str, str] = {}
    for interval in intervals:
        group = interval.group or (_matched(pattern, interval.video) if pattern else interval.video)
        first, second = sorted([root(group), root(groups.setdefault(interval.video, group))])
        joined[second] = first
    return {video: root(group) for video, group in groups.items()}


def _matched(pattern: str, video: str) -> str:
    try:
        match = re.search(pattern, video.rpartition("/")[2]) or re.search(pattern, video)
    except re.error as error:
        raise FedclipError(f"data.group is neither a column nor a regular expression: {error}") from None
    if match is None:
        raise FedclipError(f"data.group {pattern!r} is no column, and as a pattern it does not match {video!r}")
    return match[(match.lastindex and 1) or 0]


def _choose(classes: dict[str, set[str]], share: float, seed: int) -> set[str]:
    """About `share` of each class's groups, rarest class first. Where it can, it leaves every class in training."""
    names = [str(name) for name in np.random.default_rng(seed).permutation(sorted(classes))]
    having = defaultdict(list)
    for name in names:
        for label in classes[name]:
            having[label].append(name)
    held: set[str] = set()
    taken: Counter[str] = Counter()
    for label in sorted(having, key=lambda label: (len(having[label]), label)):
        for group in having[label]:
            if taken[label] >= max(1, round(share * len(having[label]))):
                break
            if group not in held and all(taken[other] + 1 < len(having[other]) for other in classes[group]):
                held.add(group)
                taken.update(classes[group])
    return held or set(names[:1] if len(names) > 1 else [])
