"""Sharing the cores among the videos of one command."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch

from fedclip.machine import cores
from fedclip.settings import ClipSettings

Result = TypeVar("Result")
MOST_WORKERS = 8  # each holds a network's activations
VIDEOS_PER_WORKER = 4  # with fewer, the last video would leave the others idle for too large a share


def for_each_video(
    work: Callable[[Path, ClipSettings], Result], videos: Sequence[Path], clips: ClipSettings, *, brief: bool
) -> Generator[Callable[[], Result], None, None]:
    """For each video in order, a call that returns the result of `work` or raises its error.

    `brief` work cannot keep several cores busy, so it is done side by side, and given `clips` with its share of the
    threads and memory. Other work stays in this thread, where Ctrl-C can end it.
    """
    workers = min(cores(), MOST_WORKERS, len(videos) // VIDEOS_PER_WORKER)
    if workers < 2 or not brief:
        yield from (partial(work, video, clips) for video in videos)
        return
    threads, share = torch.get_num_threads(), cores() // workers
    clips = replace(clips, threads=share, memory_mb=clips.memory_mb // workers)
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(share,))
    ahead = deque[Future[Result]]()
    try:
        for video in videos:
            ahead.append(pool.submit(work, video, clips))
            if len(ahead) > workers * VIDEOS_PER_WORKER:
                yield ahead.popleft().result
        yield from (future.result for future in ahead)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        torch.set_num_threads(threads)
