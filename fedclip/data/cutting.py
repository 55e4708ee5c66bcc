"""The rule that cuts a run of frames into clips. Lengths are in ticks."""

import numpy as np
from numpy.typing import NDArray

from fedclip.data.order import Numbers
from fedclip.settings import ClipSettings

FIT_SHORTEST = 0.7  # in training, a fitted clip covers between this share of its place and all of it


def clip_length(clips: ClipSettings, tick_rate: float) -> int:
    if clips.span is None and clips.stride != "fit":
        return clips.frames * clips.stride
    return max(1, round((clips.span or 1) * tick_rate))


def window_hop(clips: ClipSettings) -> int:
    """By how many of a clip's frames a sliding window moves: half of them, or a quarter of a fitted clip's."""
    return max(1, clips.frames // (4 if clips.stride == "fit" else 2))


def clip_counts(clips: ClipSettings, ticks: Numbers, length: Numbers) -> Numbers:
    if clips.order == "random":
        return np.ones_like(ticks)
    return np.maximum(ticks // length, clips.short == "loop" or clips.stride == "fit")


def clip_ticks(clips: ClipSettings, begin: Numbers, length: Numbers, ticks: Numbers, samplings: int = 1) -> Numbers:
    """The ticks of each clip's frames, one row per clip, in runs of `ticks`. Samplings alternate within a row."""
    steps = np.arange(clips.frames * samplings)
    if clips.span is None and clips.stride != "fit":
        return (begin[:, None] + steps * clips.stride // samplings) % ticks[:, None]
    return begin[:, None] + (2 * steps + 1) * np.minimum(length, ticks)[:, None] // (2 * len(steps))


def place_clips(
    clips: ClipSettings,
    ticks: Numbers,
    length: Numbers,
    count: Numbers,
    place: Numbers,
    draws: NDArray[np.float64] | None,
) -> tuple[Numbers, Numbers]:
    """Where clip `place` of `count` in its run begins, and its length. `draws` holds two random numbers for each."""
    shift, shrink = (0.5, 0.0) if draws is None else draws
    if clips.order == "random":
        begin, room = np.zeros_like(ticks), ticks
    elif clips.stride == "fit":
        begin, room = place * ticks // count, ticks // count
    else:
        return place * length, length
    if clips.stride == "fit":
        length = np.where(room < 2 * length, room, length)
        length = np.ceil(length * (1 - shrink * (1 - FIT_SHORTEST))).astype(np.int64)
    return begin + (shift * (np.maximum(room - length, 0) + 1) * (1 - 1e-9)).astype(np.int64), length
