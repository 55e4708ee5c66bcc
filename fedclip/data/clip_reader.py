"""Clips for a training loop of one's own."""

import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedclip.data.dataset import load_dataset
from fedclip.data.plan import plan_epoch
from fedclip.data.reader import Losses, read_clips
from fedclip.errors import VideoError
from fedclip.settings import Config


@dataclass(frozen=True)
class Clip:
    frames: NDArray[np.uint8]  # T × H × W × 3, RGB
    label: str
    video: str  # the path from `data.videos`
    start_frame: int
    class_index: int


class ClipReader:
    """Yields one epoch of clips. It decodes in threads of its own, so it needs no DataLoader workers.

    As with PyTorch's distributed sampler, call `set_epoch` for another order and augmentation.
    """

    def __init__(self, config: Config, split: str = "train", *, epoch: int = 0) -> None:
        self._dataset, self._split = load_dataset(config), split
        self._dataset.check_lost()
        for cause in self._dataset.damaged.values():
            warnings.warn(f"{cause}; it is skipped", stacklevel=2)
        self.classes, self.problems = self._dataset.classes, self._dataset.problems
        self.set_epoch(epoch)

    def set_epoch(self, epoch: int) -> None:
        self._plan = plan_epoch(self._dataset, self._split, epoch)

    def __len__(self) -> int:
        return len(self._plan)

    def __iter__(self) -> Iterator[Clip]:
        plan, losses = self._plan, Losses()
        with closing(read_clips(plan, rgb=True)) as clips:
            for number, pixels in enumerate(clips):
                video, label = plan.videos[plan.video[number]].name, int(plan.label[number])
                if isinstance(pixels, VideoError):
                    if video not in losses.causes:
                        warnings.warn(f"{pixels}; its unreadable clips are skipped", stacklevel=2)
                    losses.add(plan, number, pixels)
                    self._dataset.check_lost(losses.count / len(plan), losses.causes)
                else:
                    yield Clip(pixels.data, self.classes[label], video, int(plan.frames[number, 0]), label)
