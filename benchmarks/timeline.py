"""`predict --timeline` on a minute of 720p, start-up included. Run as a module, it is the peer."""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from pytorchvideo.models.x3d import create_x3d

from benchmarks import inputs, peers
from benchmarks.timing import Table, module_seconds
from fedclip import load_config
from fedclip.settings import ClipSettings


@torch.inference_mode()
def get_clip_loop(path: Path) -> None:
    """The same windows: 16 frames at stride 4, every 32 frames."""
    network = create_x3d(model_num_class=3, input_clip_length=16, input_crop_size=224).eval()
    read = peers.pytorchvideo(path, stride=4)
    for first in range(0, 60 * inputs.FPS - 64, 32):
        print(network((read(first).transpose(0, 1)[None] / 255 - 0.45) / 0.225).argmax())


def run() -> Table:
    path, cpu = inputs.video(), load_config("cpu")
    models = {"x3d_m": ClipSettings(fps=inputs.FPS), cpu.model.name: replace(cpu.clips, fps=inputs.FPS, span=2.0)}
    table: Table = [["Timeline of 60 s", "seconds", "times real time", "lead"]]
    peer = module_seconds("benchmarks.timeline", path)
    table.append(["get_clip around stock X3D-M", f"{peer:.1f}", f"{60 / peer:.1f}", ""])
    with TemporaryDirectory() as scratch:
        for name, clips in models.items():
            model = inputs.untrained_model(Path(scratch, "model.safetensors"), name, clips)
            ours = module_seconds("fedclip", "predict", model, path, "--timeline")
            table.append([name, f"{ours:.1f}", f"{60 / ours:.1f}", f"{peer / ours:.1f}" if name == "x3d_m" else ""])
    return table


if __name__ == "__main__":
    get_clip_loop(Path(sys.argv[1]))
