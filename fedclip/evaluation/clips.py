"""Scores over the clips of a split, each counted once."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedclip.data.classes import class_key
from fedclip.data.dataset import Dataset
from fedclip.data.plan import plan_epoch
from fedclip.data.reader import Losses, read_clips
from fedclip.errors import FedclipError, VideoError, listing
from fedclip.evaluation.metrics import class_metrics, ranks
from fedclip.pixels import Batch, Pixels

SHOWN_VIDEOS = 12
Classify = Callable[[Batch], NDArray[np.float32]]


def match_classes(dataset: Dataset, split: str, classes: list[str]) -> NDArray[np.int64]:
    """For each of the data's classes, the model's class of that name."""
    numbers = {class_key(name): number for number, name in enumerate(classes)}
    if unknown := sorted({run.label for run in dataset.split(split).runs if class_key(run.label) not in numbers}):
        raise FedclipError(
            f"the model has no class {listing(map(repr, unknown))}; it has {listing(map(repr, classes))}"
        )
    return np.array([numbers.get(class_key(name), -1) for name in dataset.classes])


class ClipScores:
    def __init__(self, dataset: Dataset, split: str, classes: list[str]) -> None:
        plan = plan_epoch(dataset, split, augment=False, samplings=dataset.clips.samplings)
        self._dataset, self._runs, self._plan, self._classes = dataset, dataset.split(split).runs, plan, classes
        self._truth = match_classes(dataset, split, classes)[plan.label]
        self._predicted, self._rank = np.full(len(plan), -1), np.zeros(len(plan), np.int64)
        self._sums = np.zeros((len(self._runs), len(classes)), np.float32)
        self._loss, self.losses = 0.0, Losses()

    def __len__(self) -> int:
        return len(self._plan)

    def score_all(self, classify: Classify, at_once: int) -> None:
        """Read the split's clips, and have `classify` give the class probabilities of `at_once` at a time."""
        samplings = self._dataset.clips.samplings
        with closing(read_clips(self._plan)) as reader:
            numbered = enumerate(reader)
            while part := dict(islice(numbered, at_once)):
                for number, error in part.items():
                    if isinstance(error, VideoError):
                        self._lose(number, error)
                if readable := {number: pixels for number, pixels in part.items() if isinstance(pixels, Pixels)}:
                    batch = Batch.of([*readable.values()], self._truth[[*readable]].tolist())
                    each = [classify(replace(batch, data=batch.data[:, n::samplings])) for n in range(samplings)]
                    self._add([*readable], np.mean(each, 0))

    def _add(self, clips: Sequence[int], probabilities: NDArray[np.float32]) -> None:
        if not np.isfinite(probabilities).all():
            raise FedclipError("the model's scores are not finite; train it with a lower train.lr")
        truth = self._truth[clips]
        self._predicted[clips], self._rank[clips] = probabilities.argmax(1), ranks(probabilities, truth)
        self._loss -= float(np.log(probabilities[np.arange(len(truth)), truth].clip(1e-12)).sum())
        np.add.at(self._sums, self._plan.segment[clips], probabilities)

    def _lose(self, clip: int, error: VideoError) -> None:
        self.losses.add(self._plan, clip, error)
        self._dataset.check_lost(self.losses.count / len(self._plan), self.losses.causes)

    def metrics(self) -> dict[str, Any]:
        if not (scored := self._predicted >= 0).any():
            raise FedclipError("no clip of the split could be read")
        truth, rank = self._truth[scored], self._rank[scored]
        segments, first = np.unique(self._plan.segment[scored], return_index=True)
        segment_rank = ranks(self._sums[segments], truth[first])
        return {
            "clips": len(truth),
            "segments": len(segments),
            "clip_top1": float((rank < 1).mean()),
            "clip_top5": float((rank < 5).mean()),
            "segment_top1": float((segment_rank < 1).mean()),
            "segment_top5": float((segment_rank < 5).mean()),
            "loss": self._loss / len(truth),
            **class_metrics(truth.tolist(), self._predicted[scored].tolist(), self._classes),
        }

    def timelines(self) -> list[dict[str, Any]]:
        """For the videos with the most runs: the true runs, and each clip's answer, as [start, end, label]."""
        plan = self._plan
        runs = {video: list[list[Any]]() for video in plan.videos}
        for video, start, end, label in self._runs:
            runs.get(video, []).append([*video.index.times[[start, end]].round(2).tolist(), label])
        shown = []
        for number, video in sorted(enumerate(plan.videos), key=lambda item: -len(runs[item[1]]))[:SHOWN_VIDEOS]:
            clips = np.flatnonzero((plan.video == number) & (self._predicted >= 0))
            starts, guesses = video.index.times[plan.frames[clips].min(1)].round(2).tolist(), list[list[Any]]()
            for clip, start in zip(clips, starts, strict=True):
                label, run = self._classes[self._predicted[clip]], self._runs[plan.segment[clip]]
                if guesses and guesses[-1][1] > start:  # an answer holds until the next clip of its run
                    guesses[-1][1] = start
                first = guesses.pop()[0] if guesses and guesses[-1][1:] == [start, label] else start
                guesses.append([first, round(float(video.index.times[run.end]), 2), label])
            shown.append(
                {"video": video.name, "seconds": video.index.times[-1], "true": runs[video], "predicted": guesses}
            )
        return shown
