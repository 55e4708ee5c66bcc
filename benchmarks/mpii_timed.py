"""Synthetic videos that follow MPII Cooking's own intervals: python -m benchmarks.mpii_timed GROUND_TRUTH.csv FOLDER

The label timing is real and the pixels are not. Each class is a drift in its own direction at its own speed, each
subject has a texture of their own, and each interval strays a little from its class.
"""

import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

import numpy as np
from PIL import Image

from fedclip.config import load_config
from fedclip.data.dataset import load_dataset
from fedclip.video.writer import write_video

SIZE, FINE, FPS = 32, 4, 30  # the texture is drawn FINE times finer, so that it can move by part of a pixel


def draw(name: str, runs: list[tuple[int, int, int]], folder: Path) -> None:
    subject = int(name[1:3])
    look, random = np.random.default_rng(subject), np.random.default_rng([*name.encode()])
    coarse = look.uniform(0, 80, 3) + look.uniform(100, 175) * np.tile(look.random((8, 8, 3)), (4, 4, 1))
    side = SIZE * FINE
    texture = np.asarray(Image.fromarray(coarse.astype(np.uint8)).resize((4 * side,) * 2, Image.Resampling.BICUBIC))
    velocity = np.zeros((runs[-1][1], 2))
    for start, end, number in runs:
        if number:
            angle, speed = (number - 1) % 16 * np.pi / 8 + random.normal(0, 0.06), 0.3 * 1.6 ** ((number - 1) // 16)
            velocity[start:end] = speed * random.lognormal(0, 0.08) * np.array([np.cos(angle), np.sin(angle)])
    places = (np.cumsum(velocity, 0) * FINE).astype(int) % side + side
    frames = (texture[y : y + side : FINE, x : x + side : FINE] for x, y in places.tolist())
    write_video(folder / f"{name}.mp4", frames, FPS, key_every=250)


if __name__ == "__main__":
    dataset = load_dataset(load_config("mpii-sequential", {"data.labels": sys.argv[1]}), labels_only=True)
    classes = sorted(dataset.classes, key=lambda name: name != dataset.background)
    videos = defaultdict(list)
    for split in dataset.splits.values():
        for run in split.runs:
            videos[run.video.name].append((run.start, run.end, classes.index(run.label)))
    (target := Path(sys.argv[2])).mkdir(parents=True)
    with ProcessPoolExecutor() as pool:
        list(pool.map(draw, videos, videos.values(), repeat(target)))
