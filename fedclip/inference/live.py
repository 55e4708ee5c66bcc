"""A camera, a stream or a file, classified in real time."""

import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
from av.container import InputContainer

from fedclip.errors import VideoError
from fedclip.inference.window import Prediction, SlidingClassifier
from fedclip.models.model import Model
from fedclip.video.container import best_stream, open_file, pixel_aspect, video_errors

STREAM_TIMEOUT = 10.0


def watch(model: Model, source: str, *, threshold: float = 0.0) -> Iterator[Prediction]:
    """Frames are read in a thread of their own, so a slow model skips windows and never falls behind."""
    is_file = not source.isdecimal() and "://" not in source
    with video_errors(source), open_file(Path(source)) if is_file else _open_live(source) as container:
        stream = best_stream(container, source)
        rate = float(stream.guessed_rate or 30)
        classifier = SlidingClassifier(model, threshold=threshold, fps=rate, pixel_aspect=pixel_aspect(stream))
        due, stop = threading.Event(), threading.Event()

        def read() -> None:
            began, first = time.monotonic(), None
            for number, frame in enumerate(_frames(container, stream)):
                seconds = number / rate if frame.time is None else frame.time
                first = seconds if first is None else first
                if stop.wait(max(0.0, began + seconds - first - time.monotonic()) if is_file else 0):
                    return
                if classifier.add(frame, seconds - first):
                    due.set()

        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(read)
            reading.add_done_callback(lambda _: due.set())
            try:
                ended = False
                while not ended:
                    due.wait()
                    due.clear()
                    if prediction := classifier.classify(final=(ended := reading.done())):
                        yield prediction
            finally:
                stop.set()
            reading.result()


def _frames(container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    for packet in container.demux(stream):
        try:
            yield from stream.codec_context.decode(packet)
        except av.InvalidDataError:  # a stream may be joined midway, or lose packets
            continue


def _open_live(source: str) -> InputContainer:
    if not source.isdecimal():
        return av.open(source, container_options={"analyzeduration": "500000"}, timeout=STREAM_TIMEOUT)
    kind = {"darwin": "avfoundation", "win32": "dshow"}.get(sys.platform, "v4l2")
    try:
        if kind == "dshow":  # it knows cameras only by name
            cameras = [device for device in av.enumerate_input_devices(kind) if "video" in device.media_types]
            return av.open(f"video={cameras[int(source)].name}", format=kind)
        if kind == "avfoundation":
            return av.open(source, format=kind, container_options={"framerate": "30"})
        return av.open(f"/dev/video{source}", format=kind)
    except (av.FFmpegError, OSError, ValueError, IndexError) as error:
        raise VideoError(
            f"cannot open camera {source} through {kind} ({getattr(error, 'strerror', error)}); check that it is "
            "plugged in, that no other program has it, and that this one is allowed to use it"
        ) from None
