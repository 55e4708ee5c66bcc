"""The answer for one video."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from fedclip.data.cutting import clip_length, clip_ticks, place_clips
from fedclip.data.plan import plan_frames
from fedclip.data.reader import read_all
from fedclip.inference.timeline import Scores, segments, window_scores
from fedclip.models.model import Model
from fedclip.pixels import Batch
from fedclip.settings import ClipSettings
from fedclip.video.index import load_index
from fedclip.video.source import Video


def predict(
    model: Model,
    path: Path,
    reading: ClipSettings | None = None,
    *,
    clips: int = 10,
    timeline: bool = False,
    threshold: float = 0.0,
) -> dict[str, Any]:
    """`video`, `label` (None below the threshold) and `score`; with `timeline`, also `segments`.

    `reading` is the model's clip settings, with the threads and memory that this video's spread clips may take.
    """
    video = Video.at_rate_of(model.info.clips, str(path), path, load_index(path))
    extra = {}
    if timeline:
        middles, scores = window_scores(model, video)
        extra["segments"] = [asdict(segment) for segment in segments(model, video, middles, scores, threshold)]
        mean = scores.mean(0)
    else:
        mean = _spread_scores(model, video, reading or model.info.clips, clips)
    label = model.classes[int(mean.argmax())] if mean.max() >= threshold else None
    return {"video": str(path), "label": label, "score": round(float(mean.max()), 4), **extra}


def _spread_scores(model: Model, video: Video, reading: ClipSettings, count: int) -> Scores:
    clips, end, ones = replace(reading, order="random"), len(video.index), np.ones(count, np.int64)
    ticks, length = ones * video.ticks(0, end), ones * clip_length(clips, video.tick_rate)
    draws = np.stack([np.linspace(0, 1, count) if count > 1 else ones / 2, ones / 2])
    begin, length = place_clips(clips, ticks, length, ones, 0 * ones, draws)
    rows, repeats = np.unique(video.frames(0, end, clip_ticks(clips, begin, length, ticks)), axis=0, return_counts=True)
    if rows.max() - rows.min() < rows.size:  # the clips overlap, so each frame is decoded once for all of them
        numbers, places = np.unique(rows, return_inverse=True)
        (whole,) = read_all(plan_frames(video, clips, numbers[None]))
        batch = Batch(whole.data[places.reshape(rows.shape)], [whole.colour] * len(rows), [])
    else:
        batch = Batch.of(list(read_all(plan_frames(video, clips, rows))))
    return np.average(model.probabilities(batch), axis=0, weights=repeats)
