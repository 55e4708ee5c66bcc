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


def _cpu(work: Callable[[], object]) -> float:
    """The better of two passes, since the first also pays for touching new memory."""
    return min(seconds(work, time.process_time) for _ in range(2))


def _read(read: peers.Read, starts: list[int]) -> None:
    deque(map(read, starts), 0)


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
        rates = {
            "fedclip, mixed order": len(plan) / _cpu(lambda: deque(read_clips(plan), 0)),
            "fedclip's ClipReader (RGB), mixed order": len(rgb) / _cpu(lambda: deque(rgb, 0)),
        }
    in_order = list(range(0, 60 * inputs.FPS - 16, 16))
    scattered = random.Random(0).sample(in_order, 30)
    for peer in (peers.pytorchvideo, peers.torchcodec, peers.decord2):
        for order, starts in (("random", scattered), ("in order", in_order)):
            if peer is not peers.pytorchvideo or order == "random":
                rates[f"{peer.__name__}, {order}"] = len(starts) / _cpu(partial(_read, peer(path), starts))
    rates["bare decoding, the limit"] = 60 * inputs.FPS / 16 / _cpu(partial(_decode, path))
    ours = next(iter(rates.values()))
    rows: Table = [[name, f"{rate:.1f}", f"{ours / rate:.2f}"] for name, rate in rates.items()]
    return [["Reader", "clips per CPU-second", "fedclip's lead"], *rows]
