"""Clips with the paper's crop through other libraries, each kept open, on one thread, cropping before it scales."""

import random
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.inputs import FPS

Read = Callable[[int], Tensor]  # from a first frame to T × 3 × 224 × 224
FRAMES, SIZE = 16, 224


def _crop(frames: Tensor, side: int) -> Tensor:
    top, left = (random.randint(0, length - side) for length in frames.shape[-2:])
    return frames[..., top : top + side, left : left + side]


def _crop_and_scale(frames: Tensor) -> Tensor:
    square = _crop(frames, min(frames.shape[-2:]) * SIZE // random.randint(256, 320))
    return functional.interpolate(square, (SIZE, SIZE), mode="bilinear", antialias=frames.dtype == torch.uint8)


def pytorchvideo(path: Path, stride: int = 1) -> Read:
    from pytorchvideo.data.encoded_video import EncodedVideo

    video = EncodedVideo.from_path(str(path), decode_audio=False)

    def read(first: int) -> Tensor:
        clip = video.get_clip((first - 0.01) / FPS if first else 0, (first + (FRAMES - 1) * stride + 0.5) / FPS)[
            "video"
        ]
        return _crop_and_scale(clip[:, ::stride].transpose(0, 1))

    return read


def torchcodec(path: Path) -> Read:
    from torchcodec.decoders import VideoDecoder

    decoder = VideoDecoder(path, num_ffmpeg_threads=1)
    return lambda first: _crop_and_scale(decoder.get_frames_in_range(first, first + FRAMES).data)


def decord2(path: Path) -> Read:
    """It scales while it decodes, but only to one size, so it is spared the scale jitter."""
    from decord import VideoReader

    reader = VideoReader(str(path), width=512, height=288, num_threads=1)
    return lambda first: _crop(
        torch.from_numpy(reader.get_batch(range(first, first + FRAMES)).asnumpy()).permute(0, 3, 1, 2), SIZE
    )
