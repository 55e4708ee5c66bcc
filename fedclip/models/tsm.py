"""Temporal shift (Lin, Gan and Han, 2019) on an image network from timm."""

from typing import Any

import torch
from torch import Tensor, nn

from fedclip.errors import FedclipError, suggest

SHIFTED_SHARE = 8  # one channel in eight looks back a frame, and one looks ahead


def _shift(images: Tensor, frames: int, direction: int) -> Tensor:
    source = images.unflatten(0, (-1, frames))
    result = images.clone()
    target = result.unflatten(0, (-1, frames))
    fold = images.shape[1] // SHIFTED_SHARE
    later, earlier = (slice(0, fold), slice(fold, 2 * fold))[::direction]
    target[:, :-1, later], target[:, -1, later] = source[:, 1:, later], 0
    target[:, 1:, earlier], target[:, 0, earlier] = source[:, :-1, earlier], 0
    return result


class _Shift(torch.autograd.Function):
    """The gradient of a shift is the opposite shift, which saves autograd a full-sized tensor per slice."""

    @staticmethod
    def forward(context: Any, images: Tensor, frames: int) -> Tensor:
        context.frames = frames
        return _shift(images, frames, 1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _shift(gradient, context.frames, -1), None


class TemporalShiftNetwork(nn.Module):
    def __init__(self, backbone: str, classes: int) -> None:
        import timm

        super().__init__()
        images: Any = timm.create_model(backbone, num_classes=0)
        self.backbone = images
        self.dropout = nn.Dropout(0.2)
        self.head = nn.Linear(images.head_hidden_size, classes)
        self.frames = 1
        entries = [entry for block in self.backbone.modules() if (entry := _residual_entry(block))]
        if not entries:
            raise FedclipError(f"{backbone} has no residual blocks to shift; use a ResNet, MobileNet or EfficientNet")
        for entry in entries:
            entry.register_forward_pre_hook(self._shift_input)

    def _shift_input(self, _layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        return _Shift.apply(inputs[0], self.frames)

    def forward(self, clips: Tensor) -> Tensor:
        self.frames = clips.shape[2]
        features = self.backbone(clips.transpose(1, 2).flatten(0, 1))
        return self.head(self.dropout(features.unflatten(0, (-1, self.frames)).mean(1)))


def _residual_entry(block: nn.Module) -> nn.Module | None:
    """The first layer of a block's residual branch. Shifting there leaves each frame whole on the skip path."""
    kind = type(block).__name__
    if kind in ("BasicBlock", "Bottleneck"):
        return getattr(block, "conv1", None)
    if kind in ("InvertedResidual", "UniversalInvertedResidual", "EdgeResidual") and block.has_skip:
        return next(block.children())
    return None


def normalisation(backbone: str) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The mean and deviation that the backbone expects. Only names that timm itself defines are accepted."""
    import timm

    if ":" in backbone or not timm.is_model(backbone):
        raise FedclipError(f"timm has no model {backbone!r}; {suggest(backbone, timm.list_models())}")
    try:
        config = timm.models.get_pretrained_cfg(backbone) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        raise FedclipError(str(error)) from None
    return config.mean, config.std


def download(backbone: str) -> dict[str, Tensor]:
    import timm

    try:
        network = timm.create_model(backbone, pretrained=True, num_classes=0)
    except Exception as error:
        cause = " ".join(str(error).split())
        raise FedclipError(f"cannot fetch the weights of {backbone}: {cause}") from None
    return {f"backbone.{key}": value for key, value in network.state_dict().items()}
