"""Faster CPU versions of the layers of 3-D networks, with the same parameters and results.

PyTorch's CPU kernels are good at 2-D convolutions on channels-last data, and slow at
3-D convolutions, above all the backward pass of depthwise ones. On any other device, and while a network is
being traced, each layer is the stock one.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def _applies(features: Tensor) -> bool:
    return features.is_cpu and not torch.compiler.is_compiling()


def _to_last(features: Tensor) -> Tensor:
    """N × C × T × H × W as a dense N × T × H × W × C; free for channels-last data."""
    return features.permute(0, 2, 3, 4, 1).contiguous()


def _to_first(features: Tensor) -> Tensor:
    return features.permute(0, 4, 1, 2, 3)


def _images(features: Tensor) -> Tensor:
    """N × H × W × C as the channels-last N × C × H × W that 2-D kernels take."""
    return features.permute(0, 3, 1, 2)


def _conv2d(images: Tensor, weight: Tensor, *arguments: Any) -> Tensor:
    return functional.conv2d(_images(images), weight, *arguments).permute(0, 2, 3, 1)


class _Depthwise(torch.autograd.Function):
    """A 3 × 3 × 3 depthwise convolution whose gradients come from forward and 2-D convolutions."""

    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, stride: tuple[int, ...]) -> Tensor:
        features = _to_last(features)
        context.save_for_backward(features, weight)
        context.stride = stride
        return functional.conv3d(_to_first(features), weight, None, stride, 1, 1, len(weight))

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, Tensor, None]:
        features, weight = context.saved_tensors
        outer, stride, channels, frames = _to_last(outer), context.stride[1:], len(weight), features.shape[1]
        weight_gradient = torch.zeros_like(weight, dtype=torch.float32)
        for tap, shift in enumerate((-1, 0, 1)):
            seen = slice(max(shift, 0), frames + min(shift, 0))
            made = slice(max(-shift, 0), frames - max(shift, 0))
            for clip in range(len(features) if frames > abs(shift) else 0):
                weight_gradient[:, :, tap] += torch.ops.aten.convolution_backward(
                    _images(outer[clip, made]),
                    _images(features[clip, seen]),
                    weight[:, :, tap].contiguous(),
                    *(None, stride, (1, 1), (1, 1), False, (0, 0), channels, (False, True, False)),
                )[1]
        if stride != (1, 1):  # the gradient of a stride is a grid with zeros between its values
            spaced = torch.zeros_like(features)
            spaced[:, :, :: stride[0], :: stride[1]] = outer
            outer = spaced
        inner = functional.conv3d(_to_first(outer), weight.flip(2, 3, 4), None, 1, 1, 1, channels)
        return inner, weight_gradient, None


class FastConv3d(nn.Conv3d):
    def forward(self, features: Tensor) -> Tensor:
        if not _applies(features):
            return super().forward(features)
        kernel, stride, padding, weight = self.kernel_size, self.stride, self.padding, self.weight
        clips, channels, frames, height, width = features.shape
        if kernel == (1, 1, 1) and max(stride) > 1:
            kept = _to_last(features)[:, :: stride[0], :: stride[1], :: stride[2]]  # so its gradient is channels-last
            features, stride, frames = _to_first(kept), (1, 1, 1), kept.shape[1]
        if kernel[0] == stride[0] == 1:  # each frame is an image
            images = _to_last(features).flatten(0, 1)
            result = _conv2d(images, weight[:, :, 0], self.bias, stride[1:], padding[1:], 1, self.groups)
            return _to_first(result.unflatten(0, (clips, frames)))
        if kernel[1:] == stride[1:] == (1, 1):  # each clip is an image of time by position
            images = _to_last(features).flatten(2, 3)
            result = _conv2d(images, weight[..., 0], self.bias, (stride[0], 1), (padding[0], 0), 1, self.groups)
            return _to_first(result.unflatten(2, (height, width)))
        if self.groups == channels and kernel == (3, 3, 3) and stride[0] == 1 and self.bias is None:
            return _Depthwise.apply(features, weight.to(features.dtype), stride)
        return super().forward(_to_first(_to_last(features)))


class _SqueezeExcitation(nn.Module):
    """The gradient of a mean is a whole tensor in the wrong layout, where that of a sum is only a view."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block

    def forward(self, features: Tensor) -> Tensor:
        if not _applies(features):
            return features * self.block(features.mean((2, 3, 4), keepdim=True))
        return features * self.block(features.sum((2, 3, 4), keepdim=True) / features.shape[2:].numel())


def use_fast_layers(network: nn.Module) -> nn.Module:
    """Change the layers of one of pytorchvideo's networks in place."""
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if type(layer) is nn.Conv3d:
                layer.__class__ = FastConv3d
            elif type(layer).__name__ == "Swish":
                setattr(parent, name, nn.SiLU())
            elif type(layer).__name__ == "SqueezeExcitation":
                setattr(parent, name, _SqueezeExcitation(layer.get_submodule("block")))
    return network
