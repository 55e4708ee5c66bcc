"""Classifying frames as they arrive."""

import threading
from collections import deque
from dataclasses import dataclass

import numpy as np
from av import VideoFrame
from numpy.typing import NDArray

from fedclip.data.cutting import clip_length, window_hop
from fedclip.models.model import Model
from fedclip.pixels import Batch
from fedclip.video.framing import Framer, View
from fedclip.video.source import TIMESTAMP_ROUNDING


@dataclass(frozen=True)
class Prediction:
    seconds: float  # of the window's last frame
    label: str | None  # None below the threshold
    score: float


class SlidingClassifier:
    """Keeps the latest clip's worth of frames, sampled by their time, and classifies it every so often.

    `fps` matters only to a model that was trained at each video's native rate. One thread may `add` while another
    calls `classify`; windows that pass meanwhile are skipped whole.
    """

    def __init__(self, model: Model, *, threshold: float = 0.0, fps: float = 30.0, pixel_aspect: float = 1.0) -> None:
        self._model, self._threshold, clips = model, threshold, model.info.clips
        rate = fps if isinstance(clips.fps, str) else clips.fps
        self._step, self._hop = clip_length(clips, rate) / clips.frames / rate, window_hop(clips)
        self._framer, self._view = Framer(clips, pixel_aspect), View.plain(clips)
        self._window: deque[NDArray[np.uint8]] = deque(maxlen=clips.frames)
        self._lock = threading.Lock()
        self._next: float | None = None  # when the next sample is due
        self._latest, self._needed = 0.0, clips.frames

    def push(self, frame: NDArray[np.uint8] | VideoFrame, seconds: float) -> Prediction | None:
        """Take a frame, H × W × 3 RGB or PyAV's, with its time. Returns a prediction whenever a window is due."""
        return self.classify() if self.add(frame, seconds) else None

    def add(self, frame: NDArray[np.uint8] | VideoFrame, seconds: float) -> bool:
        """Take a frame, and say whether a window is due."""
        frames = self._model.info.clips.frames
        if self._next is None or abs(seconds - self._next) > max(1.0, frames * self._step):  # a start, or a break
            with self._lock:
                self._window.clear()
                self._next, self._needed = seconds, frames
        if (due := int((seconds + TIMESTAMP_ROUNDING - self._next) // self._step) + 1) > 0:
            if not isinstance(frame, VideoFrame):
                frame = VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")
            self._framer.draw(frame, self._view, sample := np.empty(self._framer.shape, np.uint8))
            with self._lock:
                self._window.extend([sample] * due)
                self._next, self._latest, self._needed = self._next + due * self._step, seconds, self._needed - due
        return self._needed <= 0

    def classify(self, *, final: bool = False) -> Prediction | None:
        """The latest window, if one is due. `final` is for the end of a video: frames too few for a window loop."""
        frames = self._model.info.clips.frames
        with self._lock:
            if not self._window or (self._needed > 0 and not (final and len(self._window) < frames)):
                return None
            window, seconds, self._needed = np.stack(self._window), self._latest, self._hop
        (scores,) = self._model.probabilities(
            Batch(window[None, np.arange(frames) % len(window)], [self._framer.colour], [])
        )
        label = self._model.classes[int(scores.argmax())] if scores.max() >= self._threshold else None
        return Prediction(seconds, label, float(scores.max()))
