"""An epoch of the paper's recipe, start-up included, against a plain PyTorch loop. Run as a module, it is that loop."""

import random
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from pytorchvideo.models.x3d import create_x3d
from torch.utils.data import DataLoader, Dataset

from benchmarks import inputs, peers
from benchmarks.step import DEVICE, LAYOUTS, PRECISIONS
from benchmarks.timing import Table, module_seconds
from fedclip.machine import cores

COPIES, CLIPS = 2, 186


class RandomClips(Dataset[tuple[torch.Tensor, int]]):
    def __init__(self, path: Path, count: int) -> None:
        self._path, self._count = path, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> tuple[torch.Tensor, int]:
        clip = peers.pytorchvideo(self._path)(random.randrange(60 * inputs.FPS - 17))
        return (clip.transpose(0, 1) / 255 - 0.45) / 0.225, number % 3


def plain_loop(path: Path, count: int, kind: str, layout_name: str) -> None:
    precision, layout = PRECISIONS[kind], LAYOUTS[layout_name]
    network = create_x3d(model_num_class=3, input_clip_length=16, input_crop_size=224, head_activation=None)
    network.to(DEVICE, memory_format=layout)
    optimizer = torch.optim.SGD(network.parameters(), 1e-3, 0.9, weight_decay=5e-5)
    for clips, labels in DataLoader(RandomClips(path, count), 8, num_workers=max(1, cores() - 1)):
        with torch.autocast(DEVICE.type, precision, enabled=precision is not None):
            logits = network(clips.to(DEVICE, memory_format=layout))
        torch.nn.functional.cross_entropy(logits.float(), labels.to(DEVICE)).backward()
        optimizer.step()
        optimizer.zero_grad()


def run() -> Table:
    with TemporaryDirectory() as scratch:
        recipe = inputs.recipe(Path(scratch), inputs.video(), COPIES, 60, "mpii-sequential", {"train.epochs": 1})
        ours = module_seconds("fedclip", "train", recipe, "--out", Path(scratch, "run"))
    peer, best = min(  # each in full, since the settings that win a short trial can lose the epoch
        (module_seconds("benchmarks.epoch", inputs.video(), CLIPS, *settings), settings)
        for settings in product(PRECISIONS, LAYOUTS)
    )
    figures = (f"{CLIPS / peer:.2f}", f"{CLIPS / ours:.2f}", f"{peer / ours:.1f}")
    heads: list[object] = ["Epoch", f"plain loop ({', '.join(best)}), clips/s", "fedclip, clips/s", "lead"]
    return [heads, [f"{CLIPS} clips, M = 2", *figures]]


if __name__ == "__main__":
    plain_loop(Path(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:])
