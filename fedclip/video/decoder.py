"""Frames by number. A seek gives the same frames as reading from the start."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from av import Packet, VideoFrame

from fedclip.errors import VideoError
from fedclip.video.container import best_stream, open_file, video_errors
from fedclip.video.index import VideoIndex


class Decoder:
    """One open file. It reads on where that is the shortest way to a frame, and seeks otherwise."""

    def __init__(self, path: Path, index: VideoIndex, threads: int = 1) -> None:
        self.path, self._index, self._threads = path, index, threads
        self._frames: Iterator[tuple[int, VideoFrame]] | None = None
        self._next = 0
        self._last: VideoFrame | None = None
        self._wanted_pts = 0
        self._wanted: set[int] = set()
        with video_errors(path):
            self._open()

    def _open(self) -> None:
        depth = self._index.reorder_depth
        self._container = open_file(self.path, probe=depth is None)
        self._stream = best_stream(self._container, self.path)
        codec = self._stream.codec_context
        codec.thread_count, codec.thread_type = self._threads, "AUTO"
        if depth is not None:
            codec.reorder_depth = depth
        self._untouched = True

    def close(self) -> None:
        self._frames = None
        self._container.close()

    def frames(self, numbers: Sequence[int]) -> Iterator[VideoFrame]:
        """The frames with these numbers, which must rise."""
        index = self._index
        self._wanted, self._wanted_pts = set(index.pts[numbers].tolist()), int(index.pts[numbers[-1]])
        for number in numbers:
            if self._last is not None and number == self._next - 1:  # a slow video shows one frame in two clips
                yield self._last
                continue
            key = index.key_before(number)
            if self._frames is None or not index.keys[key, 0] <= self._next <= number:
                self._frames = self._decode_from(key)
            first = index.keys[key, 0]  # damage spreads from a frame to the rest of its group
            ends = (item for item in self._frames if item[0] >= number or (item[0] >= first and item[1].is_corrupt))
            found, frame = next(ends, (-1, None))
            if frame is None or found != number or frame.is_corrupt:
                self._frames = None
                raise VideoError(f"{self.path}: frame {number} is damaged or missing")
            self._next, self._last = number + 1, frame
            yield frame

    def _decode_from(self, key: int) -> Iterator[tuple[int, VideoFrame]]:
        index, count = self._index, int(self._index.keys[key, 0])
        try:
            with video_errors(self.path):
                packets, codec = self._packets_from(key), self._stream.codec_context
                can_skip, skipping, started = codec.name == "h264" and not index.counted, None, key == 0
                for packet in packets:
                    if can_skip:  # a frame that is not wanted, and that no other refers to, need not be decoded
                        pts = packet.pts
                        if (skip := pts is not None and pts < self._wanted_pts and pts not in self._wanted) != skipping:
                            codec.skip_frame, skipping = "NONREF" if skip else "DEFAULT", skip
                    for frame in codec.decode(packet):
                        if not index.counted:
                            yield int(index.pts.searchsorted(frame.pts or 0)), frame
                        elif started := started or frame.key_frame:
                            yield count, frame
                            count += 1
        except VideoError:
            self._frames = None
            raise

    def _packets_from(self, key: int) -> Iterator[Packet]:
        """Containers seek only roughly, so the key frame's packet is then looked for by its place in the file."""
        keys = self._index.keys
        for aim in (key, key - 1, 0):
            if aim > 0:
                self._container.seek(int(keys[aim, 1]), stream=self._stream)
            elif not self._untouched:
                self._container.close()
                self._open()
            self._untouched = False
            packets = self._container.demux(self._stream)
            if key == 0:
                return packets
            first = next((packet for packet in packets if (packet.pos or -1) >= keys[key, 2]), None)
            if first is not None and first.pos == keys[key, 2]:
                return chain([first], packets)
        raise VideoError(f"{self.path}: frame {keys[key, 0]} is missing; has the file changed?")
