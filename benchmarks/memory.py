"""Whether memory and open files stay flat. Run as a module, it reads one epoch of a recipe as the server does."""

import subprocess
import sys
import time
from collections import defaultdict, deque
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.timing import ROOT, Table

ROUNDS = 20_000


def _watch(*arguments: object, follow: Path | None = None) -> dict[str, list[tuple[int, float, int]]]:
    """By program: the lines in `follow`, the resident MB and the open files, as a command runs."""
    command = psutil.Popen([sys.executable, "-m", *map(str, arguments)], cwd=ROOT, stdout=subprocess.DEVNULL)
    samples = defaultdict(list)
    while command.poll() is None:
        lines = follow.read_bytes().count(b"\n") if follow and follow.exists() else 0
        with suppress(psutil.Error):
            for process in [command, *command.children(recursive=True)]:
                samples[f"{process.name()} {process.pid}"].append(
                    (lines, process.memory_info().rss / 2**20, process.num_fds())
                )
        time.sleep(0.5)
    if command.returncode:
        raise RuntimeError(f"{arguments} failed")
    return samples


def run() -> Table:
    from benchmarks import inputs

    table: Table = [["Memory", "most MB resident", "most open files"]]

    def add(title: str, samples: list[tuple[int, float, int]]) -> None:
        table.append([title, f"{max(sample[1] for sample in samples):.0f}", max(sample[2] for sample in samples)])

    with TemporaryDirectory() as scratch:
        for minutes in (10, 100):
            keys = {"clips.order": "mixed", "clips.stride": 1 if minutes == 10 else 4}
            recipe = inputs.recipe(Path(scratch, str(minutes)), inputs.video(), minutes, 60, "mpii-sequential", keys)
            add(f"reading {minutes} minutes of 720p", next(iter(_watch("benchmarks.memory", recipe).values())))
        keys = {"train.steps": ROUNDS, "train.batch_size": 2, "clips.size": 32, "train.checkpoint_seconds": 5}
        recipe, out = (
            inputs.recipe(Path(scratch, "rounds"), inputs.video(160, 120, 60), 8, 60, "tiny", keys),
            Path(scratch, "run"),
        )
        for name, samples in _watch("fedclip", "train", recipe, "--out", out, follow=out / "metrics.jsonl").items():
            role = {"flwr-simulation": "server", "ray::ClientAppA": "client"}.get(name[:15])
            if role and samples[-1][0]:  # a child that was caught between fork and exec has the same name
                for low, high in ((1000, 5000), (16_000, ROUNDS)):
                    add(f"{role}, rounds {low:,} to {high:,}", [sample for sample in samples if low < sample[0] < high])
    return table


if __name__ == "__main__":
    from fedclip import load_config
    from fedclip.data.dataset import load_dataset
    from fedclip.data.plan import plan_epoch
    from fedclip.data.reader import read_clips
    from fedclip.machine import keep_freed_memory

    keep_freed_memory()
    deque(read_clips(plan_epoch(load_dataset(load_config(sys.argv[1])), "train")), 0)
