"""The clips of one epoch: a pure function of the labels, the settings and the seed."""

from dataclasses import astuple, dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fedclip.data import order
from fedclip.data.classes import class_key
from fedclip.data.cutting import clip_counts, clip_length, clip_ticks, place_clips
from fedclip.data.dataset import Dataset
from fedclip.data.order import Numbers
from fedclip.data.runs import Run
from fedclip.errors import FedclipError, suggest
from fedclip.settings import ClipSettings
from fedclip.video.framing import WARP_RANGES, View, zoom_range
from fedclip.video.source import Video

PARALLEL_STRETCH = 32  # clips; where order is kept, stretches only let threads share a video


@dataclass(frozen=True)
class Plan:
    """Arrays have one entry per clip, in the order in which the clips come out."""

    clips: ClipSettings
    videos: list[Video]
    video: Numbers
    frames: NDArray[np.int32]  # one row per clip
    label: Numbers
    segment: Numbers  # the index of the clip's run in its split
    views: NDArray[np.float32]  # the fields of `View`
    stretch: Numbers
    read_rank: Numbers  # the clip's place in the order of reading
    buffer: int = 1  # clip n is read before the first n + `buffer` have been

    def __len__(self) -> int:
        return len(self.video)

    def view(self, clip: int) -> View:
        zoom, x, y, mirror, *warp = self.views[clip].tolist()
        return View(zoom, x, y, bool(mirror), *warp)


def plan_epoch(
    dataset: Dataset, split: str, epoch: int = 0, *, augment: bool | None = None, samplings: int = 1
) -> Plan:
    """Only the training split is shuffled and augmented, unless `augment` says otherwise.

    With several `samplings`, each clip has that many times the frames over the same time.
    """
    clips, part = dataset.clips, dataset.split(split)
    training = split == "train" if augment is None else augment
    random = np.random.default_rng([dataset.config.train.seed, epoch, 0])
    sources = part.pieces if clips.order == "random" else [(run, number) for number, run in enumerate(part.runs)]
    runs = [run for run, _ in sources]
    videos = list(dict.fromkeys(run.video for run in runs))
    video_numbers = {video: number for number, video in enumerate(videos)}
    class_numbers = {name: number for number, name in enumerate(dataset.classes)}
    ticks, length = measure(runs, clips)
    counts = clip_counts(clips, ticks, length)
    owner, place = np.repeat(np.arange(len(runs)), counts), order.places_within(counts)
    labels = np.array([class_numbers[run.label] for run in runs], np.int64)
    if training and dataset.background is not None:
        is_background = labels[owner] == class_numbers[dataset.background]
        kept = _cap(is_background, dataset.config.data.background_share, random)
        owner, place = owner[kept], place[kept]
    draws = random.random((2, len(owner))) if training else None
    begin, spans = place_clips(clips, ticks[owner], length[owner], counts[owner], place, draws)
    frames = _frames(runs, owner, clip_ticks(clips, begin, spans, ticks[owner], samplings))
    video = np.array([video_numbers[run.video] for run in runs], np.int64)[owner]
    label, views = labels[owner], _plain_views(clips, len(owner))
    if training:
        views[:, 0] = random.uniform(*zoom_range(clips), len(owner))
        views[:, 1:3] = 0.5 if clips.framing == "centre-crop" else random.random((len(owner), 2))
        views[:, 3] = random.random(len(owner)) < clips.mirror
        if clips.warp:
            views[:, 4:] = random.uniform(-clips.warp, clips.warp, (len(owner), len(WARP_RANGES))) * WARP_RANGES
        label = np.where(views[:, 3], mirrored_classes(dataset)[label], label)
    stretch, read, out, buffer = _arrange(clips, videos, video, frames, label, random if training else None)
    segment = np.array([number for _, number in sources], np.int64)[owner]
    final = read[out]
    columns = (video[final], frames[final], label[final], segment[final], views[final], stretch[final])
    return Plan(replace(clips, frames=frames.shape[1]), videos, *columns, read_rank=out, buffer=buffer)


def plan_frames(video: Video, clips: ClipSettings, frames: Numbers) -> Plan:
    """Plain clips of one video with no labels, one for each row of `frames`."""
    zeros, rows = np.zeros(len(frames), np.int64), frames.astype(np.int32)
    stretch, read, _, _ = _arrange(clips, [video], zeros, rows, zeros, None)
    return Plan(clips, [video], zeros, rows, zeros, zeros, _plain_views(clips, len(rows)), stretch, read)


def _plain_views(clips: ClipSettings, count: int) -> NDArray[np.float32]:
    return np.tile(np.array(astuple(View.plain(clips)), np.float32), (count, 1))


def measure(runs: list[Run], clips: ClipSettings) -> tuple[Numbers, Numbers]:
    """For each run, its length and that of a clip."""
    ticks = [run.video.ticks(run.start, run.end) for run in runs]
    return np.array(ticks, np.int64), np.array([clip_length(clips, run.video.tick_rate) for run in runs], np.int64)


def mirrored_classes(dataset: Dataset) -> Numbers:
    numbers = {class_key(name): number for number, name in enumerate(dataset.classes)}
    swapped = np.arange(len(numbers))
    for pair in dataset.clips.mirror_swap:
        for name in pair:
            if class_key(name) not in numbers:
                raise FedclipError(f"clips.mirror_swap: there is no class {name!r}; {suggest(name, dataset.classes)}")
        left, right = (numbers[class_key(name)] for name in pair)
        swapped[left], swapped[right] = right, left
    return swapped


def _cap(is_background: NDArray[np.bool_], share: float, random: np.random.Generator) -> NDArray[np.bool_]:
    """Keep all other clips, and as much background as makes up `share` of the epoch."""
    kept, others = np.ones_like(is_background), int((~is_background).sum())
    if share < 1 and others:
        most = max(1, round(others * share / (1 - share)))
        kept[random.permutation(np.flatnonzero(is_background))[most:]] = False
    return kept


def _frames(runs: list[Run], owner: Numbers, ticks: Numbers) -> NDArray[np.int32]:
    frames = np.empty(ticks.shape, np.int32)
    edges = np.searchsorted(owner, np.arange(len(runs) + 1)).tolist()
    for run, first, last in zip(runs, edges, edges[1:], strict=False):
        frames[first:last] = run.video.frames(run.start, run.end, ticks[first:last])
    return frames


def _arrange(
    clips: ClipSettings,
    videos: list[Video],
    video: Numbers,
    frames: NDArray[np.int32],
    label: Numbers,
    random: np.random.Generator | None,
) -> tuple[Numbers, Numbers, Numbers, int]:
    """Each clip's stretch, the clips in reading order, those ranks in the order of coming out, and the buffer."""
    everything = np.arange(len(video))
    if not len(video) or (random and clips.order in ("shuffled", "random")):
        return everything, random.permutation(len(video)) if random else everything, everything, 1
    first, last, key = frames.min(1).astype(np.int64), frames.max(1).astype(np.int64), np.empty_like(video)
    edges = np.searchsorted(video, np.arange(len(videos) + 1)).tolist()
    for source, start, end in zip(videos, edges, edges[1:], strict=False):
        keys = source.index.keys[:, 0]
        key[start:end] = keys[keys.searchsorted(first[start:end], "right") - 1]
    if random and clips.order == "mixed":
        streams, buffer, _ = order.memory_plan(clips, [source.index for source in videos])
        buffer = max(1, min(buffer, int(len(video) * order.MOST_BUFFERED)))
        stretch = order.stretches(video, first, last, key)
        streams = min(streams, int(stretch[-1]) + 1)
        read = order.interleave(stretch, label, streams, random)
        return stretch, read, order.through_buffer(label[read], buffer, streams, random), buffer
    read = np.argsort(random.permutation(len(videos))[video], kind="stable") if random else everything
    return order.stretches(video, first, last, key, PARALLEL_STRETCH), read, everything, 1
