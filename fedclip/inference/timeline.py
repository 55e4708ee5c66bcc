"""Labelled segments of a long video, which is read once."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from fedclip.data.cutting import clip_length, window_hop
from fedclip.data.plan import plan_frames
from fedclip.data.reader import read_all
from fedclip.evaluation.metrics import spans_of
from fedclip.models.model import Model
from fedclip.pixels import Batch, Pixels
from fedclip.video.source import Video

Seconds = NDArray[np.float64]
Scores = NDArray[np.float32]


@dataclass(frozen=True)
class Segment:
    start: float
    end: float
    label: str
    score: float


def window_scores(model: Model, video: Video) -> tuple[Seconds, Scores]:
    """The middle of each sliding window, and its class probabilities."""
    clips, frames = model.info.clips, len(video.index)
    ticks, length, hop = video.ticks(0, frames), clip_length(clips, video.tick_rate), window_hop(clips)
    step = (min(length, ticks) if clips.span else length) / clips.frames
    count = max(clips.frames, int(np.ceil(ticks / step - 1e-6)))
    samples = video.frames(0, frames, (np.arange(count) * step).astype(np.int64) % ticks)  # a short video loops
    starts = sorted({*range(0, count - clips.frames, hop), count - clips.frames})
    rows = np.pad(samples, (0, -count % clips.frames), "edge").reshape(-1, clips.frames)

    def windows() -> Iterator[Pixels]:
        recent, due = deque[NDArray[np.uint8]](maxlen=clips.frames), set(starts)
        with closing(read_all(plan_frames(video, clips, rows))) as reader:
            for number, (frame, colour) in enumerate((frame, row.colour) for row in reader for frame in row.data):
                recent.append(frame)
                if number + 1 - clips.frames in due:
                    yield Pixels(np.stack(recent), colour)

    scores, pending = [], windows()
    while part := list(islice(pending, model.clips_at_once)):
        scores.append(model.probabilities(Batch.of(part)))
    return (np.array(starts) + (clips.frames - 1) / 2) * step / video.tick_rate, np.concatenate(scores)


def frame_labels(
    video: Video, middles: Seconds, scores: Scores, threshold: float = 0.0
) -> tuple[NDArray[np.int64], Scores]:
    """Each frame's class, or -1 below the threshold, and its score.

    Windows are smoothed with their two neighbours, and a frame is interpolated between the windows around it.
    """
    padded = np.pad(scores, ((1, 1), (0, 0)), "edge")
    smooth = (padded[:-2] + 2 * scores + padded[2:]) / 4
    place = np.interp(video.index.times[:-1], middles, np.arange(len(middles)))
    before = place.astype(np.int64)
    after, share = np.minimum(before + 1, len(middles) - 1), (place - before).astype(np.float32)
    rivals = smooth.argmax(1)[np.stack([before, after])]
    values = smooth[before, rivals] * (1 - share) + smooth[after, rivals] * share
    best = values.max(0)
    return np.where(best >= threshold, np.choose(values.argmax(0), rivals), -1), best


def segments(model: Model, video: Video, middles: Seconds, scores: Scores, threshold: float = 0.0) -> list[Segment]:
    labels, best = frame_labels(video, middles, scores, threshold)
    times = video.index.times.round(3).tolist()
    return [
        Segment(times[start], times[end], model.classes[label], round(float(best[start:end].mean()), 4))
        for start, end, label in spans_of(labels)
    ]
