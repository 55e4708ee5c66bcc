"""A network small enough to learn from scratch on a CPU."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class _Norm(nn.BatchNorm3d):
    def forward(self, features: Tensor) -> Tensor:
        if features[:, 0].numel() > 1:
            return super().forward(features)
        # One small clip can shrink to a single value for each channel, which has no variance of its own.
        return functional.batch_norm(features, self.running_mean, self.running_var, self.weight, self.bias)


def _block(inputs: int, outputs: int, kernel: tuple[int, int, int], stride: tuple[int, int, int]) -> list[nn.Module]:
    padding = (kernel[0] // 2, kernel[1] // 2, kernel[2] // 2)
    return [nn.Conv3d(inputs, outputs, kernel, stride, padding, bias=False), _Norm(outputs), nn.ReLU(True)]


class Tiny(nn.Module):
    """Four convolutions on the frames and their changes, and then the strongest response in each frame."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *_block(6, 16, (1, 5, 5), (1, 4, 4)),
            *_block(16, 32, (3, 3, 3), (2, 2, 2)),
            *_block(32, 48, (3, 3, 3), (2, 2, 2)),
            *_block(48, 64, (3, 3, 3), (1, 1, 1)),
        )
        self.head = nn.Linear(64, classes)

    def forward(self, clips: Tensor) -> Tensor:
        changes = torch.diff(clips, dim=2, prepend=clips[:, :, :1])
        both = torch.cat([clips.movedim(1, -1), changes.movedim(1, -1)], -1).movedim(-1, 1)  # channels-last
        return self.head(self.features(both).amax((3, 4)).mean(2))
