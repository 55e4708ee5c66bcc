"""From a decoded frame to the square that the model sees: upright, cropped before it is scaled."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from av import VideoFrame
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from fedclip.pixels import chroma_size, colour_code, frame_bytes
from fedclip.settings import ClipSettings

Turn = tuple[bool, bool, bool]  # whether to transpose a stored picture, then flip it across, then down
PAPER_ZOOM = (256 / 224, 320 / 224)
JITTER_ZOOM = (1.0, 1.1)
_MATRIX_OF = {1: 1, 9: 2, 10: 2}  # FFmpeg's colour spaces as `pixels.MATRICES`; all others count as BT.601
_FULL_RANGE = 2


def zoom_range(clips: ClipSettings) -> tuple[float, float]:
    low, high = clips.scale or (PAPER_ZOOM if clips.framing == "crop" else JITTER_ZOOM)
    return low, high


@dataclass(frozen=True)
class View:
    """One clip's augmentation. `x` and `y` go from 0 to 1 across the room that the zoom leaves."""

    zoom: float
    x: float = 0.5
    y: float = 0.5
    mirror: bool = False

    @classmethod
    def plain(cls, clips: ClipSettings) -> "View":
        return cls(zoom_range(clips)[0])


class Framer:
    """Frames the pictures of one video."""

    def __init__(self, clips: ClipSettings, pixel_aspect: float, *, rgb: bool = False) -> None:
        self._size, self._square, self._aspect, self._rgb = clips.size, clips.framing != "whole", pixel_aspect, rgb
        self._reformatter = VideoReformatter()
        self._turn: Turn | None = None
        self.shape = (clips.size, clips.size, 3) if rgb else (frame_bytes(clips.size),)
        self.colour = 0

    def draw(self, frame: VideoFrame, view: View, out: NDArray[np.uint8]) -> None:
        """Fill `out`, which has `shape`. The frame is cropped in place."""
        transposed, flip_x, flip_y = self._turn = self._turn or orientation(frame)
        self._crop(frame, view, self._turn)
        size, half = self._size, chroma_size(self._size)
        if self._rgb:
            scaled = self._reformatter.reformat(frame, size, size, "rgb24", interpolation="BILINEAR", threads=1)
            pairs = [(scaled.to_ndarray(), out)]
        else:
            scaled = self._to_yuv(frame)
            targets = [out[: size**2].reshape(size, size), *out[size**2 :].reshape(2, half, half)]
            pairs = [
                (np.ndarray(target.shape, np.uint8, plane, strides=(plane.line_size, 1)), target)
                for plane, target in zip(scaled.planes, targets, strict=True)
            ]
        for source, target in pairs:
            target[:] = upright(source, (transposed, flip_x != view.mirror, flip_y))

    def _crop(self, frame: VideoFrame, view: View, turn: Turn) -> None:
        transposed, flip_x, flip_y = turn
        x, y = 1 - view.x if flip_x else view.x, 1 - view.y if flip_y else view.y
        x, y = (y, x) if transposed else (x, y)
        width, height = float(frame.width), float(frame.height)
        if self._square:
            height = min(width * self._aspect, height)
            width = height / self._aspect
        spare_x, spare_y = frame.width - round(width / view.zoom), frame.height - round(height / view.zoom)
        spare_x, spare_y = min(spare_x, frame.width - 1), min(spare_y, frame.height - 1)
        if spare_x or spare_y:
            left, top = int(x * spare_x) & ~1, int(y * spare_y) & ~1  # even, so that chroma stays in place
            frame.crop_left, frame.crop_right = left, spare_x - left
            frame.crop_top, frame.crop_bottom = top, spare_y - top
            frame.apply_cropping(unaligned=True)

    def _to_yuv(self, frame: VideoFrame) -> VideoFrame:
        """Scale, leaving the colour matrix and range as they are wherever the source has them."""
        size, name = self._size, frame.format.name
        if name.startswith(("yuv", "nv", "yuyv", "uyvy", "p01")):
            full = frame.color_range == _FULL_RANGE or name.startswith("yuvj")
            self.colour = colour_code(_MATRIX_OF.get(frame.colorspace, 0), full)
            target = "yuvj420p" if name.startswith("yuvj") else "yuv420p"
            return self._reformatter.reformat(frame, size, size, target, interpolation="BILINEAR", threads=1)
        self.colour = colour_code(0, False)
        return self._reformatter.reformat(
            frame, size, size, "yuv420p", None, "ITU601", "BILINEAR", dst_color_range="MPEG", threads=1
        )


def copy_of(frame: VideoFrame) -> VideoFrame:
    """A frame that outlives the cropping of the original."""
    copy = VideoFrame(frame.width, frame.height, frame.format.name)
    copy.colorspace, copy.color_range, copy.chroma_location = frame.colorspace, frame.color_range, frame.chroma_location
    for source, target in zip(frame.planes, copy.planes, strict=True):
        rows, into = (np.frombuffer(plane, np.uint8).reshape(plane.height, -1) for plane in (source, target))
        width = min(rows.shape[1], into.shape[1])
        into[:, :width] = rows[:, :width]
    return copy


def upright(picture: NDArray[Any], turn: Turn) -> NDArray[Any]:
    transposed, flip_x, flip_y = turn
    return (picture.swapaxes(0, 1) if transposed else picture)[:: -1 if flip_y else 1, :: -1 if flip_x else 1]


def orientation(frame: VideoFrame) -> Turn:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False, False, False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)
