"""A network together with what is needed to use it: classes, preprocessing and normalisation."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedclip.pixels import Batch, chroma_size, rgb_from_yuv
from fedclip.settings import ClipSettings


@dataclass(frozen=True)
class ModelInfo:
    architecture: str
    classes: list[str]
    clips: ClipSettings  # with `fps` and `span` as they were worked out for the training videos
    mean: list[float]
    std: list[float]
    background: str | None = None
    step: int = 0


class Model(nn.Module):
    """Called on uint8 RGB clips of N × T × H × W × 3, as `ClipReader` gives them, it returns logits."""

    mean: Tensor
    std: Tensor
    colour_matrices: Tensor

    def __init__(self, network: nn.Module, info: ModelInfo) -> None:
        super().__init__()
        self.network, self.info = network, info
        self.register_buffer("mean", torch.tensor(info.mean), persistent=False)
        self.register_buffer("std", torch.tensor(info.std), persistent=False)
        self.register_buffer("colour_matrices", torch.from_numpy(rgb_from_yuv()).float(), persistent=False)

    @property
    def classes(self) -> list[str]:
        return self.info.classes

    @property
    def clips_at_once(self) -> int:
        pixels = 2**19 if self.mean.is_cpu else 2**24  # a CPU is fastest while its cache holds the work
        return max(1, pixels // (self.info.clips.frames * self.info.clips.size**2))

    def forward(self, clips: Tensor) -> Tensor:
        return self.network(((clips / 255 - self.mean) / self.std).permute(0, 4, 1, 2, 3))

    def inputs(self, yuv: Tensor, colours: Tensor | list[int]) -> Tensor:
        """What the network takes, from the packed clips of a `Batch` on the model's device."""
        clips, frames, _ = yuv.shape
        size = self.info.clips.size
        half = chroma_size(size)
        planes = yuv.new_empty((clips, 3, frames, size, size), dtype=torch.float32)
        planes[:, 0] = yuv[..., : size**2].view(clips, frames, size, size)
        chroma = yuv[..., size**2 :].view(clips, frames, 2, half, half).transpose(1, 2)
        wide = torch.stack([chroma, chroma], -1).flatten(-2)[..., :size]
        planes[:, 1:, :, 0::2], planes[:, 1:, :, 1::2] = wide, wide[..., : size // 2, :]
        matrices = self.colour_matrices[colours]
        rgb = torch.baddbmm(matrices[..., 3:], matrices[..., :3], planes.flatten(2)).clamp_(0, 1)
        rgb = rgb.sub_(self.mean[:, None]).div_(self.std[:, None]).view_as(planes)
        return rgb.contiguous(memory_format=torch.channels_last_3d) if rgb.is_cpu else rgb

    @torch.no_grad()
    def probabilities(self, batch: Batch) -> NDArray[np.float32]:
        """Class probabilities for each clip. The network must be in evaluation mode."""
        device, at_once, results = self.mean.device, self.clips_at_once, []
        for start in range(0, len(batch.data), at_once):
            part = slice(start, start + at_once)
            inputs = self.inputs(torch.from_numpy(batch.data[part]).to(device), batch.colours[part])
            results.append(self.network(inputs).softmax(1))
        return torch.cat(results).cpu().numpy()
