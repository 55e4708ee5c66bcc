"""Videos and models to measure on. They are made once and kept in fedclip's cache."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fedclip.config import dump_config, load_config
from fedclip.models.initial import initial_replicas
from fedclip.models.store import save_model
from fedclip.settings import ClipSettings
from fedclip.tables import csv_text
from fedclip.video.index import cache_folder
from fedclip.video.writer import write_video

FPS = 25


def scene(width: int, height: int, frames: int) -> Iterator[NDArray[np.uint8]]:
    """A textured backdrop that pans, under a patch that moves another way."""
    random = np.random.default_rng(0)
    coarse = Image.fromarray(random.integers(0, 256, (height // 12, width // 12, 3), np.uint8))
    canvas = np.asarray(coarse.resize((2 * width, 2 * height), Image.Resampling.BICUBIC))
    for number in range(frames):
        x, y = (int(side / 2 * (1 + np.sin(number / pace))) for side, pace in ((width, 190), (height, 270)))
        frame = canvas[y : y + height, x : x + width].copy()
        left, top = number * 5 % (width // 2), number * 3 % (height // 2)
        frame[top : top + height // 2, left : left + width // 3] = canvas[: height // 2, : width // 3]
        yield frame


def video(width: int = 1280, height: int = 720, seconds: int = 60) -> Path:
    """H.264 with x264's usual 250 frames between key frames."""
    path = cache_folder() / "benchmarks" / f"{width}x{height}-{seconds}s.mp4"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_video(path, scene(width, height, seconds * FPS), FPS, key_every=250)
    return path


def recipe(folder: Path, source: Path, copies: int, seconds: float, base: str, keys: dict[str, Any]) -> Path:
    """A recipe on links to one video, with another label every 20 seconds, and no validation."""
    folder.mkdir(parents=True, exist_ok=True)
    rows: list[tuple[object, ...]] = [("video", "start", "end", "label")]
    for copy in range(copies):
        os.symlink(source, folder / f"{copy}{source.suffix}")
        starts = range(0, int(seconds), 20)
        rows += [(copy, start, min(seconds, start + 20), "abc"[(copy + start) % 3]) for start in starts]
    (folder / "labels.csv").write_text(csv_text(rows))
    data = {"format": "intervals", "videos": folder, "labels": folder / "labels.csv", "val_share": 0}
    config = load_config(base, {"data": data, "model.pretrained": False, **keys})
    (folder / "recipe.toml").write_text(dump_config(config))
    return folder / "recipe.toml"


def untrained_model(path: Path, name: str, clips: ClipSettings) -> Path:
    config = load_config("cpu", {"model.name": name, "model.pretrained": False})
    model, (state, *_) = initial_replicas(config, [*"abc"], clips, None)
    save_model(path, state, model.info)
    return path
