"""Clips of 16 × 224 × 224 with the paper's crop, per CPU-second, from long 720p H.264."""

import random
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import torch

from benchmarks import inputs, peers
from benchmarks.timing import Table, seconds
from fedclip import ClipReader, load_config
from fedclip.data.dataset import load_dataset
from fedclip.data.plan import plan_epoch
from fedclip.data.reader import read_clips
from fedclip.machine import keep_freed_memory

PASSES = 3


def _rate(clips: float, work: Callable[[], object]) -> float:
    return clips / seconds(work, time.process_time)


def _read(peer: Callable[[Path], peers.Read], path: Path, starts: list[int]) -> float:
    read = peer(path)
    return _rate(len(starts), lambda: deque(map(read, starts), 0))


def _decode(path: Path) -> None:
    with av.open(path) as container:
        container.streams.video[0].codec_context.thread_count = 1
        deque(container.decode(video=0), 0)


def run() -> Table:
    torch.set_num_threads(1)
    keep_freed_memory()
    path = inputs.video()
    with TemporaryDirectory() as scratch:
        config = load_config(
            inputs.recipe(Path(scratch), path, 6, 60, "mpii-sequential", {"clips.order": "mixed", "clips.threads": 1})
        )
        plan, rgb = plan_epoch(load_dataset(config), "train"), ClipReader(config)
        readers: dict[str, Callable[[], float]] = {
            "fedclip, mixed order": partial(_rate, len(plan), lambda: deque(read_clips(plan), 0)),
            "fedclip's ClipReader (RGB), mixed order": partial(_rate, len(rgb), lambda: deque(rgb, 0)),
        }
        in_order = list(range(0, 60 * inputs.FPS - 16, 16))
        scattered = random.Random(0).sample(in_order, 30)
        for peer in (peers.pytorchvideo, peers.torchcodec, peers.decord2):
            for order, starts in (("random", scattered), ("in order", in_order)):
                if peer is not peers.pytorchvideo or order == "random":
                    readers[f"{peer.__name__}, {order}"] = partial(_read, peer, path, starts)
        readers["bare decoding, the limit"] = partial(_rate, 60 * inputs.FPS / 16, partial(_decode, path))
        # They take turns, so that a change in the machine's pace touches all.
        passes = [{name: measure() for name, measure in readers.items()} for _ in range(PASSES)]
    rates = {name: max(found[name] for found in passes) for name in readers}
    ours = next(iter(rates.values()))
    rows: Table = [[name, f"{rate:.1f}", f"{ours / rate:.2f}"] for name, rate in rates.items()]
    return [["Reader", "clips per CPU-second", "fedclip's lead"], *rows]
