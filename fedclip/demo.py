"""Long videos to try fedclip on. No single frame gives the action away: only the motion does."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedclip.files import write_file
from fedclip.tables import csv_text
from fedclip.video.writer import write_video

MOTIONS = {"swipe left": (-1, 0), "swipe right": (1, 0), "swipe up": (0, -1), "swipe down": (0, 1)}
WIDTH, HEIGHT, FPS = 96, 72, 25
VIDEOS = {"train": 8, "val": 2}
ACTIONS = 12  # in each video


def draw_demo(folder: Path) -> None:
    """Write the videos and their `intervals.csv`. Between actions the discs rest, with no label."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(0)
    rows: list[tuple[object, ...]] = [("video", "start", "end", "label", "split")]
    for split, count in VIDEOS.items():
        for number in range(1, count + 1):
            name, velocities = f"{split}{number}.mp4", list[NDArray[np.float64]]()
            for label in random.permutation([*MOTIONS] * (ACTIONS // len(MOTIONS))).tolist():
                velocities += [np.zeros(2)] * int(random.integers(2) * random.integers(25, 50))
                start = len(velocities)
                velocities += [random.uniform(1, 2) * np.array(MOTIONS[label])] * int(random.integers(40, 90))
                rows.append((name, start / FPS, len(velocities) / FPS, label, split))
            write_video(folder / name, _scene(np.cumsum(velocities, axis=0), random), FPS)
    write_file(folder / "intervals.csv", csv_text(rows))


def _scene(offsets: NDArray[np.float64], random: np.random.Generator) -> Iterator[NDArray[np.uint8]]:
    """Bright discs that wrap around the edges, over a still backdrop."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    backdrop = (random.uniform(10, 60, 3) + (x / WIDTH)[..., None] * random.uniform(0, 40, 3)).astype(np.uint8)
    discs = np.zeros_like(backdrop)
    for centre_x, centre_y, radius in random.uniform((10, 10, 6), (WIDTH - 10, HEIGHT - 10, 10), (4, 3)):
        discs[np.hypot(x - centre_x, y - centre_y) < radius] = random.integers(150, 256, 3)
    for across, down in offsets.round().astype(int).tolist():
        yield np.maximum(backdrop, np.roll(discs, (down, across), (0, 1)))
