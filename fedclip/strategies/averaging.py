"""Arithmetic on the replicas' vectors."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]
BLOCK = 2**16  # values; a block stays in the cache while all replicas are added to it


def mean_of(vectors: Sequence[Vector]) -> Vector:
    """Summed in the given order, so that the result never depends on who answered first."""
    if len(vectors) == 1:
        return vectors[0]
    mean = np.empty_like(vectors[0])
    for start in range(0, len(mean), BLOCK):
        part = slice(start, start + BLOCK)
        block = np.add(vectors[0][part], vectors[1][part], out=mean[part])
        for vector in vectors[2:]:
            block += vector[part]
        block /= len(vectors)
    return mean


def spread(vectors: Sequence[Vector], centre: Vector) -> float:
    """The mean Euclidean distance from `centre`."""
    offsets = (vector - centre for vector in vectors)
    return float(np.mean([np.einsum("i,i", offset, offset) ** 0.5 for offset in offsets]))
