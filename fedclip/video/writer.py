"""Writing H.264 files."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from fedclip.files import replacing
from fedclip.video.container import video_errors

CLOCK = Fraction(1, 90_000)


def write_video(
    path: Path,
    frames: Iterable[NDArray[np.uint8]],
    fps: float,
    *,
    times: Sequence[float] | None = None,
    pixel_aspect: float = 1.0,
    key_every: int = 50,
) -> None:
    """Write RGB frames as MP4, with square pixels. `times` gives each frame's second where the rate varies."""
    with video_errors(path), replacing(path, durable=False) as scratch, av.open(scratch, "w", "mp4") as container:
        options = {"crf": "18", "preset": "veryfast", "g": str(key_every), "threads": "2"}
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
        codec = stream.codec_context
        codec.time_base, codec.colorspace = CLOCK, 6  # BT.601, which the conversion from RGB uses
        for number, picture in enumerate(frames):
            if number == 0:
                codec.width = max(2, round(picture.shape[1] * pixel_aspect / 2) * 2)
                codec.height = max(2, round(picture.shape[0] / 2) * 2)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.time_base, frame.pts = CLOCK, round((number / fps if times is None else times[number]) / CLOCK)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
