"""An epoch of the paper's recipe, start-up included, against a plain PyTorch loop. Run as a module, it is that loop."""

import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from pytorchvideo.models.x3d import create_x3d
from torch.utils.data import DataLoader, Dataset

from benchmarks import inputs, peers
from benchmarks.timing import Table, module_seconds

COPIES, CLIPS = 2, 186


class RandomClips(Dataset[tuple[torch.Tensor, int]]):
    def __init__(self, path: Path) -> None:
        self._path = path

    def __len__(self) -> int:
        return CLIPS

    def __getitem__(self, number: int) -> tuple[torch.Tensor, int]:
        clip = peers.pytorchvideo(self._path)(random.randrange(60 * inputs.FPS - 17))
        return (clip.transpose(0, 1) / 255 - 0.45) / 0.225, number % 3


def plain_loop(path: Path) -> None:
    network = create_x3d(model_num_class=3, input_clip_length=16, input_crop_size=224, head_activation=None)
    optimizer = torch.optim.SGD(network.parameters(), 1e-3, 0.9, weight_decay=5e-5)
    for clips, labels in DataLoader(RandomClips(path), 8, num_workers=1):
        torch.nn.functional.cross_entropy(network(clips), labels).backward()
        optimizer.step()
        optimizer.zero_grad()


def run() -> Table:
    with TemporaryDirectory() as scratch:
        recipe = inputs.recipe(Path(scratch), inputs.video(), COPIES, 60, "mpii-sequential", {"train.epochs": 1})
        ours = module_seconds("fedclip", "train", recipe, "--out", Path(scratch, "run"))
    peer = module_seconds("benchmarks.epoch", inputs.video())
    figures = (f"{CLIPS / peer:.2f}", f"{CLIPS / ours:.2f}", f"{peer / ours:.1f}")
    return [["Epoch", "plain loop, clips/s", "fedclip, clips/s", "lead"], [f"{CLIPS} clips, M = 2", *figures]]


if __name__ == "__main__":
    plain_loop(Path(sys.argv[1]))
