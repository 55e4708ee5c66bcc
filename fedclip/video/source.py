"""A video on the clock of the clips, and clips read from it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedclip.pixels import Pixels
from fedclip.settings import ClipSettings
from fedclip.video.container import video_errors
from fedclip.video.decoder import Decoder
from fedclip.video.framing import Framer, View
from fedclip.video.index import VideoIndex

SAME_RATE = 0.01  # 29.97 and 30 frames per second are one rate
TIMESTAMP_ROUNDING = 0.002


@dataclass(frozen=True, eq=False)
class Video:
    """Clips are measured in ticks, `fps` to the second. Without `fps`, or near it, a tick is a frame."""

    name: str
    path: Path
    index: VideoIndex
    fps: float | None

    @classmethod
    def at_rate_of(cls, clips: ClipSettings, name: str, path: Path, index: VideoIndex) -> "Video":
        return cls(name, path, index, None if isinstance(clips.fps, str) else clips.fps)

    @cached_property
    def resampled(self) -> bool:
        if self.fps is None:
            return False
        regular = (np.abs(np.diff(self.index.times) * self.index.rate - 1) < 0.4).all()
        return not (regular and abs(self.index.rate / self.fps - 1) <= SAME_RATE)

    @property
    def tick_rate(self) -> float:
        return self.fps or self.index.rate

    def ticks(self, start: int, end: int) -> int:
        """The length of the frames from `start` to before `end`."""
        if not self.resampled:
            return end - start
        return max(1, int((self.index.times[end] - self.index.times[start] + TIMESTAMP_ROUNDING) * self.tick_rate))

    def frames(self, start: int, end: int, ticks: NDArray[np.int64]) -> NDArray[np.int64]:
        """The frames that show at these ticks after frame `start`."""
        if not self.resampled:
            return start + ticks
        times = self.index.times[start] + ticks / self.tick_rate + TIMESTAMP_ROUNDING
        return np.clip(self.index.times.searchsorted(times, "right") - 1, start, end - 1)


class ClipSource:
    """An open video. Clips come cheapest in the order of their frames."""

    def __init__(self, video: Video, clips: ClipSettings, *, rgb: bool = False, threads: int = 1) -> None:
        self.video = video
        self._decoder = Decoder(video.path, video.index, threads)
        self._framer = Framer(clips, video.index.pixel_aspect, rgb=rgb)

    def read(self, frames: NDArray[np.int64], view: View) -> Pixels:
        numbers, places = np.unique(frames, return_inverse=True)
        data = np.empty((len(numbers), *self._framer.shape), np.uint8)
        with video_errors(self.video.path):
            for frame, out in zip(self._decoder.frames(numbers.tolist()), data, strict=True):
                self._framer.draw(frame, view, out)
        return Pixels(data if np.array_equal(numbers, frames) else data[places], self._framer.colour)

    def close(self) -> None:
        self._decoder.close()
