"""In which order clips are read, and in which they come out."""

import heapq
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fedclip.pixels import frame_bytes
from fedclip.settings import ClipSettings
from fedclip.video.index import VideoIndex

Numbers = NDArray[np.int64]
MOST_WASTE = 0.1  # the share of decoding that may be repeated because a video is read in stretches
MOST_BUFFERED = 0.05  # of an epoch; training waits while the buffer fills
SEEK_FRAMES = 2  # the cost of a seek, in decoded frames
DECODER_BYTES_PER_PIXEL = 24  # an open decoder holds about a dozen frames and their motion data
DECODER_BYTES_PER_FRAME = 40  # and the container's table of the whole file
DECODER_BYTES = 2**19


def decoder_bytes(indexes: Sequence[VideoIndex]) -> int:
    """What an open video takes. A video's chance of being open goes with its length."""
    lengths = [len(index) for index in indexes]
    frames, pixels = int(np.average(lengths, weights=lengths)), max(index.pixels for index in indexes)
    return DECODER_BYTES + pixels * DECODER_BYTES_PER_PIXEL + frames * DECODER_BYTES_PER_FRAME


def memory_plan(clips: ClipSettings, indexes: Sequence[VideoIndex]) -> tuple[int, int, int]:
    """The streams, the shuffle buffer and all clips at once that fit in `memory_mb`, for these videos."""
    budget, decoder = clips.memory_mb * 2**20, decoder_bytes(indexes)
    streams = max(1, min(clips.streams, budget // 2 // decoder))
    room = max(2, (budget - streams * decoder) // (clips.frames * frame_bytes(clips.size)))
    return streams, max(1, min(clips.buffer, room * 7 // 8)), room


def stretches(videos: Numbers, first: Numbers, last: Numbers, key: Numbers, shortest: int = 1) -> Numbers:
    """Number each clip by its stretch: clips that one decoder reads in a row.

    A stretch ends as soon as starting afresh, at the key frame before the next clip, wastes little enough.
    """
    numbers, number, video, began, reached, count = [], -1, -1, 0, 0, 0
    for own, start, end, entry in zip(videos.tolist(), first.tolist(), last.tolist(), key.tolist(), strict=True):
        waste = max(0, reached - entry) + SEEK_FRAMES
        if own != video or (count >= shortest and waste <= MOST_WASTE * (reached - began)):
            number, video, began, count = number + 1, own, start, 0
        numbers.append(number)
        reached, count = end + 1, count + 1
    return np.array(numbers, np.int64)


def interleave(stretch: Numbers, labels: Numbers, streams: int, random: np.random.Generator) -> Numbers:
    """Deal the stretches to `streams` lanes, and read all lanes at the pace that ends them together.

    The stretches are shuffled, with each class spread over the epoch. A stretch has the class of its middle clip.
    """
    sizes = np.bincount(stretch)
    shuffled, middles = random.permutation(len(sizes)), np.cumsum(sizes) - (sizes + 1) // 2
    dealt = shuffled[np.argsort(_due(labels[middles[shuffled]], sizes[shuffled], random))]
    lanes = [(0, lane) for lane in range(streams)]
    offset, lane_of, length = np.empty_like(sizes), np.empty_like(sizes), np.zeros(streams)
    for number in dealt.tolist():
        filled, lane = lanes[0]
        offset[number], lane_of[number], length[lane] = filled, lane, filled + sizes[number]
        heapq.heapreplace(lanes, (filled + int(sizes[number]), lane))
    place = offset[stretch] + places_within(sizes) + random.random(len(stretch))
    return np.argsort(place / length[lane_of[stretch]], kind="stable")


def through_buffer(labels: Numbers, size: int, streams: int, random: np.random.Generator) -> Numbers:
    """The order in which clips that arrive with these labels leave the buffer: always the one that is most due.

    Number n leaves no earlier than at n - `size` + 1. The fewer `streams` take turns, the more of the buffer goes
    to shuffling each class's own clips.
    """
    shuffled = np.argsort(np.arange(len(labels)) + random.uniform(0, size / streams, len(labels)))
    due = np.empty(len(labels))
    due[shuffled] = _due(labels[shuffled], np.ones_like(labels), random)
    arriving = list(zip(due.tolist(), range(len(labels)), strict=True))
    held = sorted(arriving[:size])
    out = [heapq.heapreplace(held, incoming) for incoming in arriving[size:]]
    return np.array([number for _, number in out + sorted(held)], np.int64)


def _due(labels: Numbers, sizes: Numbers, random: np.random.Generator) -> NDArray[np.float64]:
    """For each item a time from 0 to 1, so that the items of every class keep their order and are evenly spread."""
    by_class, totals = np.argsort(labels, kind="stable"), np.bincount(labels, sizes)
    ends = np.empty(len(labels))
    ends[by_class] = np.cumsum(sizes[by_class])
    return (ends - (np.cumsum(totals) - totals)[labels] - sizes * random.random(len(labels))) / totals[labels]


def places_within(sizes: Numbers) -> Numbers:
    """0, 1, ... within each of consecutive groups of these sizes."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def deal(count: int, clients: int, batch_size: int, seed: int, step: int) -> list[list[int]]:
    """For each client, which of a batch's `count` clips it gets."""
    order = np.random.default_rng([seed, step, 1]).permutation(clients) if batch_size % clients else range(clients)
    return [list(range(first, count, clients)) for first in order]
