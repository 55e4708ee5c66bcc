"""From a decoded frame to the square that the model sees: upright, cropped before it is scaled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from av import VideoFrame
from av.video.plane import VideoPlane
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from fedclip.pixels import chroma_size, colour_code, frame_bytes, rgb_from_yuv
from fedclip.settings import ClipSettings

Turn = tuple[bool, bool, bool]  # whether to transpose a stored picture, then flip it across, then down
PAPER_ZOOM = (256 / 224, 320 / 224)
JITTER_ZOOM = (1.0, 1.1)
WARP_RANGES = (0.26, 0.3, 0.15, 0.12, 0.12)  # of the last five fields of a `View`, either way, at `clips.warp` = 1
_MATRIX_OF = {1: 1, 9: 2, 10: 2}  # FFmpeg's colour spaces as `pixels.MATRICES`; all others count as BT.601
_FULL_RANGE = 2
_TO_RGB = 255 * rgb_from_yuv()
cv2.setNumThreads(1)  # the reader has threads of its own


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
    angle: float = 0.0  # radians
    growth: float = 0.0  # this and `stretch` are logarithms
    stretch: float = 0.0
    shift_x: float = 0.0  # shares of the picture
    shift_y: float = 0.0

    @classmethod
    def plain(cls, clips: ClipSettings) -> "View":
        return cls(zoom_range(clips)[0])

    @property
    def is_warped(self) -> bool:
        return any((self.angle, self.growth, self.stretch, self.shift_x, self.shift_y))


class Framer:
    """Frames the pictures of one video."""

    def __init__(self, clips: ClipSettings, pixel_aspect: float, *, rgb: bool = False) -> None:
        self._size, self._square, self._aspect, self._rgb = clips.size, clips.framing != "whole", pixel_aspect, rgb
        self._reformatter = VideoReformatter()
        self._turn: Turn | None = None
        self.shape = (clips.size, clips.size, 3) if rgb else (frame_bytes(clips.size),)
        self.colour = 0

    def draw(self, frame: VideoFrame, view: View, out: NDArray[np.uint8]) -> None:
        """Fill `out`, which has `shape`."""
        transposed, flip_x, flip_y = self._turn = self._turn or orientation(frame)
        left, top, right, bottom = self._box(frame, view, self._turn)
        y, u, v = (np.ndarray((p.height, p.width), np.uint8, p, strides=(p.line_size, 1)) for p in self._planes(frame))
        chroma = np.s_[top // 2 : (bottom + 1) // 2, left // 2 : (right + 1) // 2]
        size, half = self._size, self._size if self._rgb else chroma_size(self._size)
        planes = [_scale(y[top:bottom, left:right], size, view, 0)]
        planes += [_scale(plane[chroma], half, view, 128) for plane in (u, v)]
        turn = transposed, flip_x != view.mirror, flip_y
        if any(turn):
            planes = [np.ascontiguousarray(upright(plane, turn)) for plane in planes]
        if self._rgb:
            cv2.transform(cv2.merge(planes), _TO_RGB[self.colour], out)
        else:
            np.concatenate(planes, None, out)

    def _box(self, frame: VideoFrame, view: View, turn: Turn) -> tuple[int, int, int, int]:
        """In the stored picture. It starts on even pixels, so that chroma stays in place."""
        transposed, flip_x, flip_y = turn
        x, y = 1 - view.x if flip_x else view.x, 1 - view.y if flip_y else view.y
        x, y = (y, x) if transposed else (x, y)
        across, down = float(frame.width), float(frame.height)
        if self._square:
            down = min(across * self._aspect, down)
            across = down / self._aspect
        width, height = max(1, round(across / view.zoom)), max(1, round(down / view.zoom))
        left, top = int(x * (frame.width - width)) & ~1, int(y * (frame.height - height)) & ~1
        return left, top, left + width, top + height

    def _planes(self, frame: VideoFrame) -> Sequence[VideoPlane]:
        """As 8-bit 4:2:0, in the source's own colour matrix and range wherever it has them."""
        name = frame.format.name
        if not name.startswith(("yuv", "nv", "yuyv", "uyvy", "p01")):
            self.colour = colour_code(0, False)
            options = {"dst_colorspace": "ITU601", "dst_color_range": "MPEG", "threads": 1}
            return self._reformatter.reformat(frame, format="yuv420p", **options).planes  # type: ignore[arg-type]
        full = frame.color_range == _FULL_RANGE or name.startswith("yuvj")
        self.colour = colour_code(_MATRIX_OF.get(frame.colorspace, 0), full)
        wanted = "yuvj420p" if name.startswith("yuvj") else "yuv420p"
        return (frame if name == wanted else self._reformatter.reformat(frame, format=wanted, threads=1)).planes


def _scale(plane: NDArray[Any], size: int, view: View, black: int) -> NDArray[Any]:
    """By halves at most, so that every pixel counts. That is several times faster than FFmpeg's scaler."""
    while max(plane.shape) > 2 * size:
        plane = _shrink(plane, size)
    if view.is_warped:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(plane, _warp(view, plane.shape, size), (size, size), flags=flags, borderValue=[black])
    return plane if plane.shape == (size, size) else _shrink(plane, size)


def _shrink(plane: NDArray[Any], size: int) -> NDArray[Any]:
    height, width = plane.shape
    if min(height, width) >= 2 * size:  # exact halves are the fastest, and cost at most a line at the edge
        plane = plane[: height & ~1, : width & ~1]
    return cv2.resize(plane, (max(size, width // 2), max(size, height // 2)))


@lru_cache(64)
def _warp(view: View, shape: tuple[int, int], size: int) -> NDArray[np.float64]:
    """The 2 × 3 matrix from a pixel of the result to one of the plane."""
    cos, sin, sides = np.cos(view.angle), np.sin(view.angle), np.array(shape[::-1])
    turned = np.array([[cos, -sin], [sin, cos]]) * np.exp([view.stretch - view.growth, -view.stretch - view.growth])
    linear = sides[:, None] * turned / size
    offset = (sides - 1) / 2 + sides * [view.shift_x, view.shift_y] - linear.sum(1) * (size - 1) / 2
    return np.column_stack([linear, offset])


def upright(picture: NDArray[Any], turn: Turn) -> NDArray[Any]:
    transposed, flip_x, flip_y = turn
    return (picture.swapaxes(0, 1) if transposed else picture)[:: -1 if flip_y else 1, :: -1 if flip_x else 1]


def orientation(frame: VideoFrame) -> Turn:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False, False, False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)
