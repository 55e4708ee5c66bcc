"""X3D and SlowFast from pytorchvideo, under the keys of their published Kinetics-400 checkpoints."""

import os
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from fedclip.errors import FedclipError
from fedclip.models.fast_layers import use_fast_layers

ADDRESS = "https://dl.fbaipublicfiles.com/pytorchvideo/model_zoo/kinetics"
warnings.filterwarnings("ignore", message=".*torch.jit.script.*")  # raised by importing pytorchvideo


def x3d(classes: int, depth_factor: float = 2.2) -> nn.Module:
    from pytorchvideo.models.x3d import create_x3d

    network = create_x3d(model_num_class=classes, depth_factor=depth_factor, head_activation=None)
    network.blocks[-1].pool.pool = GlobalMean()
    return use_fast_layers(network)


class SlowFast(nn.Module):
    """Takes one clip and makes the two pathways from it."""

    SLOWDOWN = 4

    def __init__(self, classes: int) -> None:
        from pytorchvideo.models.slowfast import create_slowfast

        super().__init__()
        self.blocks = create_slowfast(model_num_class=classes, head_activation=None).blocks
        self.blocks[-2].pool = nn.ModuleList([GlobalMean(), GlobalMean()])

    def forward(self, clips: Tensor) -> Tensor:
        frames = clips.shape[2]
        slow = torch.linspace(0, frames - 1, -(-frames // self.SLOWDOWN), device=clips.device).long()
        pathways = [clips.index_select(2, slow), clips]
        for block in self.blocks[:-1]:
            pathways = block(pathways)
        return self.blocks[-1](pathways)


def slowfast(classes: int) -> nn.Module:
    return use_fast_layers(SlowFast(classes))


class GlobalMean(nn.Module):
    """Stands in for the pools of fixed size, so that clips may have any length and size."""

    def forward(self, features: Tensor) -> Tensor:
        return features.mean((2, 3, 4), keepdim=True)


def class_names() -> list[str]:
    from torchvision.models.video import R3D_18_Weights

    return list(R3D_18_Weights.KINETICS400_V1.meta["categories"])


def download(name: str) -> dict[str, Tensor]:
    """The published weights, fetched once into torch's cache."""
    file = Path(torch.hub.get_dir(), "checkpoints", f"{name}.pyth")
    if file.exists():
        return read_checkpoint(file)
    address = f"{os.environ.get('FEDCLIP_KINETICS_URL', ADDRESS)}/{file.name}"
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        torch.hub.download_url_to_file(address, str(file))
        return read_checkpoint(file)
    except (OSError, FedclipError) as error:
        file.unlink(missing_ok=True)
        raise FedclipError(
            f"cannot download {address} ({error}); fetch it elsewhere and set model.pretrained to the file"
        ) from None


def read_checkpoint(file: Path) -> dict[str, Tensor]:
    """Read a PyTorch state dict, bare or in the published layout. Anything but tensors and plain data is refused."""
    try:
        content = torch.load(file, map_location="cpu", weights_only=True)
        return dict(content.get("model_state", content))
    except Exception as error:
        raise FedclipError(f"{file} is not a checkpoint of plain tensors ({type(error).__name__})") from None
