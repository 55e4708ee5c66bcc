"""Clips as they wait and travel: planar YUV 4:2:0, half the bytes of RGB. The model's device makes RGB of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# The shares of red and blue in luma: BT.601, BT.709, BT.2020.
MATRICES = [(0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)]


def colour_code(matrix: int, full_range: bool) -> int:
    return 2 * matrix + full_range


def chroma_size(size: int) -> int:
    return (size + 1) // 2


def frame_bytes(size: int) -> int:
    return size**2 + 2 * chroma_size(size) ** 2


def rgb_from_yuv() -> NDArray[np.float64]:
    """For each colour code, the 3 × 4 matrix from (Y, U, V, 1) in bytes to RGB between 0 and 1."""
    tables = []
    for red, blue in MATRICES:
        green = 1 - red - blue
        u, v = 2 * (1 - blue), 2 * (1 - red)
        mixing = np.array([[1, 0, v], [1, -u * blue / green, -v * red / green], [1, u, 0]])
        for spans, zeros in (([219, 224, 224], [16, 128, 128]), ([255, 255, 255], [0, 128, 128])):
            scaled = mixing / spans
            tables.append(np.column_stack([scaled, -scaled @ zeros]))
    return np.stack(tables)


@dataclass(frozen=True)
class Pixels:
    """One clip: `data` is T × `frame_bytes`, or T × H × W × 3 where RGB was asked for."""

    data: NDArray[np.uint8]
    colour: int


@dataclass(frozen=True)
class Batch:
    data: NDArray[np.uint8]
    colours: list[int]
    labels: list[int]

    @classmethod
    def of(cls, clips: Sequence[Pixels], labels: Sequence[int] = ()) -> "Batch":
        return cls(np.stack([clip.data for clip in clips]), [clip.colour for clip in clips], list(labels))

    def part(self, places: list[int]) -> "Batch":
        return Batch(self.data[places], [self.colours[n] for n in places], [self.labels[n] for n in places])
