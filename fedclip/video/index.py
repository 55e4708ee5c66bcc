"""Where each frame of a video is. Headers are not trusted: the index comes from the packets themselves."""

import hashlib
import json
import os
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path
from safetensors import SafetensorError
from safetensors.numpy import load, save

from fedclip.errors import FedclipError, VideoError
from fedclip.files import write_file
from fedclip.video.container import best_stream, open_file, pixel_aspect, video_errors

CACHE_VERSION = 2
EXACT_CONTAINERS = ("mov", "matroska", "avi")  # one packet for each frame, with its time


@dataclass(frozen=True)
class VideoIndex:
    pts: NDArray[np.int64]  # one per frame, rising
    keys: NDArray[np.int64]  # one row per key frame: its number, and its packet's pts and place in the file
    time_base: float
    header_rate: float  # only for a video of one frame
    pixels: int
    counted: bool = False  # the decoder's timestamps are unusable, so frames are known by counting
    checksum: int = 0  # of the packets
    pixel_aspect: float = 1.0
    reorder_depth: int | None = None  # how many frames the decoder holds back, where nothing else needs a probe

    @classmethod
    def assumed(cls, frames: int, rate: float) -> "VideoIndex":
        """The index of a video that is not at hand."""
        return cls(np.arange(frames), np.zeros((1, 3), np.int64), 1 / rate, rate, 0)

    def __len__(self) -> int:
        return len(self.pts)

    @cached_property
    def rate(self) -> float:
        """The usual frames per second, whatever the gaps and the rounding of timestamps."""
        steps = np.diff(self.pts)
        usual = np.sort(steps)[len(steps) // 2] if len(steps) else 0
        near = steps[np.abs(steps - usual) <= usual / 4]
        return float(1 / (near.mean() * self.time_base)) if usual else self.header_rate

    @cached_property
    def times(self) -> NDArray[np.float64]:
        """Seconds from the first frame to each frame's start, and then to the video's end."""
        starts = (self.pts - self.pts[0]) * self.time_base
        return np.append(starts, starts[-1] + 1 / self.rate)

    def frame_at(self, seconds: NDArray[np.float64]) -> NDArray[np.intp]:
        """The frame boundary nearest to each time. An interval thus holds the frames that it mostly covers."""
        return np.searchsorted((self.times[:-1] + self.times[1:]) / 2, seconds - 1e-9)

    def key_before(self, frame: int) -> int:
        return int(np.searchsorted(self.keys[:, 0], frame, "right")) - 1


def cache_folder() -> Path:
    return Path(os.environ.get("FEDCLIP_CACHE") or user_cache_path("fedclip"))


def load_index(path: Path) -> VideoIndex:
    """From the cache, unless the file has changed."""
    with video_errors(path):
        status = path.stat()
    stamp = [CACHE_VERSION, av.__version__, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    cached = cache_folder() / "index" / f"{hashlib.sha256(os.fsencode(path.absolute())).hexdigest()}.safetensors"
    with suppress(OSError, ValueError, KeyError, SafetensorError):
        stored = load(cached.read_bytes())
        facts = json.loads(stored["facts"].tobytes())
        if facts.pop("stamp") == stamp:
            return VideoIndex(stored["pts"], stored["keys"], **facts)
    index = build_index(path)
    facts = {name: value for name, value in vars(index).items() if not isinstance(value, np.ndarray)}
    text = np.frombuffer(json.dumps({**facts, "stamp": stamp}).encode(), np.uint8)
    with suppress(OSError, FedclipError):  # a cache that cannot be written only costs time
        cached.parent.mkdir(parents=True, exist_ok=True)
        write_file(cached, save({"pts": index.pts, "keys": index.keys, "facts": text}), durable=False)
    return index


def build_index(path: Path) -> VideoIndex:
    with video_errors(path), open_file(path) as container:
        stream = best_stream(container, path)
        kind, codec = container.format.name.split(",")[0], stream.codec_context
        listed = len(stream.index_entries) if kind == "mov" else 0
        stamps, keys, packets, checksum, placeholders = [], [], 0, 0, False
        for packet in container.demux(stream):
            if not packet.size:
                continue
            if packet.is_corrupt and kind in EXACT_CONTAINERS:
                raise VideoError(f"{path}: it is cut short or damaged after {packets} frames")
            packets, checksum = packets + 1, zlib.crc32(packet, checksum)
            placeholders |= packet.size <= 8 and codec.name == "mpeg4"  # they stand for no frame, or a packed one
            if not packet.is_discard:
                stamps.append(packet.pts)
            if packet.is_keyframe and packet.pts is not None and packet.pos is not None:
                keys.append((packet.pts, packet.pos))
        if packets < listed:
            raise VideoError(f"{path}: it is cut short after {packets} of {listed} frames")
        exact = (
            kind in EXACT_CONTAINERS
            and not (placeholders or codec.name == "vp8" or (kind == "avi" and codec.has_b_frames))
            and bool(keys and stamps)
            and None not in stamps
            and len(set(stamps)) == len(stamps)
            and keys[0][0] <= min(stamp or 0 for stamp in stamps)
        )
        time_base, header_rate = float(stream.time_base or 1), float(stream.guessed_rate or 25)
        pixels, aspect = codec.width * codec.height, pixel_aspect(stream)
        depth = codec.reorder_depth if exact and codec.name == "h264" and len(container.streams.video) == 1 else None
    counted = False
    if exact:
        pts = np.sort(np.array(stamps, np.int64))
        numbered = [(int(np.searchsorted(pts, stamp)), stamp, place) for stamp, place in keys]
    else:
        decoded, key_frames = _decode_all(path)
        numbered = [(key_frames[stamp], stamp, place) for stamp, place in keys if stamp in key_frames]
        pts = np.array(sorted({stamp for stamp in decoded if stamp is not None}), np.int64)
        counted = pts.tolist() != decoded or kind == "avi"
        if len(pts) != len(decoded):
            pts, time_base = np.arange(len(decoded)), 1 / header_rate
    if not len(pts):
        raise VideoError(f"{path}: it has no frames")
    # Frame 0 is always reached by reading from the start of the file.
    rows = [(0, 0, 0), *sorted(row for row in numbered if 0 < row[0] < len(pts))]
    return VideoIndex(pts, np.array(rows, np.int64), time_base, header_rate, pixels, counted, checksum, aspect, depth)


def _decode_all(path: Path) -> tuple[list[int | None], dict[int | None, int]]:
    """Each frame's timestamp in the decoder's order, and the numbers of the key frames by theirs."""
    stamps: list[int | None] = []
    key_frames: dict[int | None, int] = {}
    with video_errors(path), open_file(path) as container:
        stream = best_stream(container, path)
        stream.codec_context.thread_count = 1
        for frame in container.decode(stream):
            if frame.key_frame:
                key_frames[frame.pts] = len(stamps)
            stamps.append(frame.pts)
    return stamps, key_frames
