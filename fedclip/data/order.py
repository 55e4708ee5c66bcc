"""In which order clips are read, and in which they come out."""

import heapq

import numpy as np
from numpy.typing import NDArray

from fedclip.pixels import frame_bytes
from fedclip.settings import ClipSettings

Numbers = NDArray[np.int64]
MOST_WASTE = 0.1  # the share of decoding that may be repeated because a video is read in stretches
MOST_BUFFERED = 0.05  # of an epoch; training waits while the buffer fills
SEEK_FRAMES = 2  # the cost of a seek, in decoded frames
DECODER_BYTES_PER_PIXEL = 24  # an open decoder holds about a dozen frames and their motion data


def memory_plan(clips: ClipSettings, pixels: int) -> tuple[int, int, int]:
    """The streams, the shuffle buffer and all clips at once that fit in `memory_mb`, for frames of `pixels`."""
    budget, decoder = clips.memory_mb * 2**20, max(1, pixels * DECODER_BYTES_PER_PIXEL)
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


def interleave(stretch: Numbers, streams: int, random: np.random.Generator) -> Numbers:
    """Deal the stretches, shuffled, to `streams` lanes, and read all lanes at the pace that ends them together."""
    sizes = np.bincount(stretch)
    lanes = [(0, lane) for lane in range(streams)]
    offset, lane_of, length = np.empty_like(sizes), np.empty_like(sizes), np.zeros(streams)
    for number in random.permutation(len(sizes)).tolist():
        filled, lane = lanes[0]
        offset[number], lane_of[number], length[lane] = filled, lane, filled + sizes[number]
        heapq.heapreplace(lanes, (filled + int(sizes[number]), lane))
    place = offset[stretch] + places_within(sizes) + random.random(len(stretch))
    return np.argsort(place / length[lane_of[stretch]], kind="stable")


def through_buffer(count: int, size: int, random: np.random.Generator) -> Numbers:
    """The order in which 0 to `count` leave a shuffle buffer. Number n leaves no earlier than at n - `size` + 1."""
    held, out = list(range(min(size, count))), []
    for incoming, slot in enumerate(random.integers(0, size, count - len(held)).tolist(), size):
        out.append(held[slot])
        held[slot] = incoming
    return np.array(out + random.permutation(held).tolist(), np.int64)


def places_within(sizes: Numbers) -> Numbers:
    """0, 1, ... within each of consecutive groups of these sizes."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def deal(count: int, clients: int, batch_size: int, seed: int, step: int) -> list[list[int]]:
    """For each client, which of a batch's `count` clips it gets."""
    order = np.random.default_rng([seed, step, 1]).permutation(clients) if batch_size % clients else range(clients)
    return [list(range(first, count, clients)) for first in order]
