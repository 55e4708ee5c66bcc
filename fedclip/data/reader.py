"""Decoding a plan's clips, ahead of their use and in threads."""

import heapq
import threading
from collections.abc import Generator
from contextlib import closing

import numpy as np

from fedclip.data.order import memory_plan
from fedclip.data.plan import PARALLEL_STRETCH, Plan
from fedclip.errors import VideoError
from fedclip.machine import allow_open_files, cores
from fedclip.pixels import Pixels
from fedclip.video.source import ClipSource

MOST_THREADS = 16  # unless the settings ask for more
OTHER_FILES = 512  # that the process may have open beside the streams
SPARE_SOURCES = 4  # videos kept open between stretches


def read_clips(plan: Plan, start: int = 0, *, rgb: bool = False) -> Generator[Pixels | VideoError, None, None]:
    """The plan's clips from number `start` on, each as its pixels or as the reason why it has none."""
    if start >= len(plan):
        return
    reading = _Reading(plan, start, rgb)
    try:
        for clip in range(start, len(plan)):
            yield reading.take(clip)
    finally:
        reading.close()


def read_all(plan: Plan) -> Generator[Pixels, None, None]:
    """As `read_clips`, where an unreadable clip is an error."""
    with closing(read_clips(plan)) as clips:
        for pixels in clips:
            if isinstance(pixels, VideoError):
                raise pixels
            yield pixels


class _Reading:
    """Threads take the earliest clip, in reading order, whose stretch no other thread is on.

    A stretch whose next clip is already within the window goes first, since its decoder is still in the CPU's cache.
    """

    def __init__(self, plan: Plan, start: int, rgb: bool) -> None:
        self._plan, self._rgb = plan, rgb
        allow_open_files(plan.clips.streams + OTHER_FILES)
        threads = plan.clips.threads or min(cores(), MOST_THREADS)
        room = memory_plan(plan.clips, [video.index for video in plan.videos])[2] // (1 + rgb)
        self._window = plan.buffer + max(1, min(threads * PARALLEL_STRETCH, room - plan.buffer))
        clips = start + np.lexsort((plan.read_rank[start:], plan.stretch[start:]))
        continues = plan.stretch[clips[1:]] == plan.stretch[clips[:-1]]
        self._following = np.full(len(plan), -1)
        self._following[clips[:-1][continues]] = clips[1:][continues]
        heads = clips[np.append(True, ~continues)]
        self._ready = sorted(zip(plan.read_rank[heads].tolist(), heads.tolist(), strict=True))
        self._sources: dict[int, ClipSource] = {}  # by the clip that each will read next
        self._spare: list[ClipSource] = []
        self._done: dict[int, Pixels | BaseException] = {}
        self._taken, self._closed = start, False
        lock = threading.Lock()
        self._has_work, self._has_clip = threading.Condition(lock), threading.Condition(lock)
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(min(threads, len(heads)))]
        for thread in self._threads:
            thread.start()

    def take(self, clip: int) -> Pixels | VideoError:
        with self._has_clip:
            self._has_clip.wait_for(lambda: clip in self._done)
            result, self._taken = self._done.pop(clip), clip + 1
            self._has_work.notify()
        if not isinstance(result, Pixels | VideoError):
            raise result
        return result

    def close(self) -> None:
        with self._has_work:
            self._closed = True
            self._has_work.notify_all()
        for thread in self._threads:
            thread.join()
        for source in [*self._sources.values(), *self._spare]:
            source.close()

    def _may_go_on(self) -> bool:
        return self._closed or bool(self._ready and self._ready[0][0] < self._taken + self._window)

    def _work(self) -> None:
        plan = self._plan
        while True:
            with self._has_work:
                self._has_work.wait_for(self._may_go_on)
                if self._closed:
                    return
                _, clip = heapq.heappop(self._ready)
                video = plan.videos[plan.video[clip]]
                source = self._sources.pop(clip, None)
                if source is None and (source := next((s for s in self._spare if s.video is video), None)):
                    self._spare.remove(source)
            result: Pixels | BaseException
            try:
                source = source or ClipSource(video, plan.clips, rgb=self._rgb)
                result = source.read(plan.frames[clip], plan.view(clip))
            except Exception as error:
                result = error
            with self._has_clip:
                self._done[clip] = result
                self._pass_on(source, int(self._following[clip]))
                if clip == self._taken:
                    self._has_clip.notify()

    def _pass_on(self, source: ClipSource | None, following: int) -> None:
        if following >= 0:
            rank = int(self._plan.read_rank[following])
            heapq.heappush(self._ready, (-1 if rank < self._taken + self._window else rank, following))
            if source:
                self._sources[following] = source
        elif source:
            self._spare.append(source)
            if len(self._spare) > SPARE_SOURCES:
                self._spare.pop(0).close()


class Losses:
    """The clips that failed to decode in one pass over a plan."""

    def __init__(self, count: int = 0, causes: dict[str, str] | None = None) -> None:
        self.count, self.causes = count, causes or {}

    def add(self, plan: Plan, clip: int, error: VideoError) -> None:
        self.count += 1
        self.causes.setdefault(plan.videos[plan.video[clip]].name, str(error))
