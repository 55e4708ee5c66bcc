"""One training step against stock pytorchvideo. It needs neither Flower nor PyAV, and uses a GPU when there is one."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from pytorchvideo.models.slowfast import create_slowfast
from pytorchvideo.models.x3d import create_x3d

from benchmarks.timing import Table, seconds
from fedclip.machine import keep_freed_memory
from fedclip.models.model import ModelInfo
from fedclip.pixels import Batch, frame_bytes
from fedclip.settings import ClipSettings, ModelSettings, TrainSettings
from fedclip.training.devices import low_precision
from fedclip.training.replica import Replica, ReplicaSpec

CLIPS, CLASSES = 2, 101
SHAPES = {"x3d_m": (16, 224), "slowfast_r50": (32, 224)}
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
PRECISIONS = {"float32": None, **({"mixed": low} if (low := low_precision(DEVICE)) else {})}
LAYOUTS = {"contiguous": torch.contiguous_format, "channels-last": torch.channels_last_3d}
Step = Callable[[], object]


def _stock(name: str, kind: str, layout_name: str) -> Step:
    (frames, size), precision, layout = SHAPES[name], PRECISIONS[kind], LAYOUTS[layout_name]
    build = create_x3d if name == "x3d_m" else create_slowfast
    extra = {"input_clip_length": frames, "input_crop_size": size} if name == "x3d_m" else {}
    network = build(model_num_class=CLASSES, head_activation=None, **extra).to(DEVICE, memory_format=layout)
    optimizer = torch.optim.SGD(network.parameters(), 1e-3, 0.9, weight_decay=5e-5)
    host, labels = torch.randn(CLIPS, 3, frames, size, size).contiguous(memory_format=layout), torch.arange(CLIPS)

    def step() -> float:
        clips = host.to(DEVICE)
        with torch.autocast(DEVICE.type, precision, enabled=precision is not None):
            logits = network(clips if name == "x3d_m" else [clips[:, :, ::4].contiguous(memory_format=layout), clips])
        (loss := torch.nn.functional.cross_entropy(logits.float(), labels.to(DEVICE))).backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


def _ours(name: str, **train: Any) -> Step:
    frames, size = SHAPES[name]
    info = ModelInfo(name, [*map(str, range(CLASSES))], ClipSettings(frames=frames, size=size), [0.45] * 3, [0.225] * 3)
    replica = Replica(ReplicaSpec(0, info, ModelSettings(), TrainSettings(**train)), DEVICE)
    pixels = np.random.default_rng(0).integers(0, 256, (CLIPS, frames, frame_bytes(size)), np.uint8)
    batch = Batch(pixels, [0] * CLIPS, [*range(CLIPS)])
    return lambda: replica.step(replica.upload(batch), step=0, lr=1e-3)


def _best(step: Step) -> float:
    return min(seconds(step) for _ in range(30 if DEVICE.type == "cuda" else 5))


def _stock_seconds(name: str) -> dict[tuple[str, str], float]:
    """By precision and layout."""
    return {(kind, layout): _best(_stock(name, kind, layout)) for kind in PRECISIONS for layout in LAYOUTS}


def run() -> Table:
    torch.set_num_threads(1)
    tried = {name: _stock_seconds(name) for name in SHAPES}
    stock = {(name, kind): min(tried[name][kind, each] for each in LAYOUTS) for name in SHAPES for kind in PRECISIONS}
    keep_freed_memory()  # as a client does; it cannot be undone, so the stock runs come first
    speedups: list[list[str]] = [[]]
    if DEVICE.type == "cuda":
        speedups += [["channels-last", "pinned", "fused"], ["channels-last", "pinned", "fused", "compile"]]
    place = torch.cuda.get_device_name() if DEVICE.type == "cuda" else "one core"
    table: Table = [[f"Step of {CLIPS} clips, {place}", "stock s", "fedclip s", "lead", "lead on the best stock"]]
    for (name, kind), peer in stock.items():
        for extra in speedups:
            ours, best = _best(_ours(name, precision=kind, gpu_speedups=extra)), min(tried[name].values())
            figures = (f"{peer:.3f}", f"{ours:.3f}", f"{peer / ours:.1f}", f"{best / ours:.1f}")
            table.append([" ".join([name, kind, *extra]), *figures])
    return table
