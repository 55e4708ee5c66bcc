"""Opening a video file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from fedclip.errors import VideoError

MAX_PIXELS = 8192 * 8192


@contextmanager
def video_errors(source: object) -> Iterator[None]:
    """Turn what FFmpeg raises into an error that names the video."""
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise VideoError(f"{source}: {error.strerror}") from None


def open_file(path: Path, *, probe: bool = True) -> InputContainer:
    """FFmpeg probes H.264 by decoding a key frame, which is most of the time that opening takes."""
    options = {} if probe else {"skip_frame": "all"}
    # A playlist that poses as a video must not reach the network.
    return av.open(path.absolute(), options=options, container_options={"protocol_whitelist": "file"})


def best_stream(container: InputContainer, source: object) -> VideoStream:
    stream = container.streams.best("video") if container.streams.video else None
    if not isinstance(stream, VideoStream) or stream.codec_context is None:
        raise VideoError(f"{source}: it has no video stream that can be decoded")
    width, height = stream.codec_context.width, stream.codec_context.height
    if width * height > MAX_PIXELS:
        raise VideoError(f"{source}: frames of {width} × {height} are over the limit of 8192 × 8192")
    for other in container.streams:
        if other.index != stream.index:
            other.discard = av.stream.Discard.all
    return stream


def pixel_aspect(stream: VideoStream) -> float:
    return float(stream.sample_aspect_ratio or 1)
