"""A Flower message as ZeroMQ frames: Flower's own protobuf without the arrays' bytes, and then those, uncopied."""

import ipaddress
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import zmq
from flwr.app import Array, ArrayRecord, Message
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.message_pb2 import Message as MessageProto

HELLO, PROBE, GOODBYE = b"hello", b"probe", b"goodbye"  # messages of one frame
HEARTBEAT_MS, SILENCE_MS = 1000, 8000
MAX_MESSAGE_BYTES = 2**33
LOOPBACK_BUFFER = 2**18  # bytes; with no distance to cover, the kernel copies fastest what fits in the cache


class BadMessage(Exception):
    pass


@dataclass(frozen=True)
class Invitation:
    """Lets one node in. With `server_key` the link is encrypted, and `name` and `secret` are a CURVE key pair."""

    address: str
    name: str = field(repr=False)
    secret: str = field(repr=False)
    server_key: str = field(repr=False)


def is_loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def frame_limit(encrypted: bool) -> int:
    """Encrypted frames are small enough to stay in the CPU's cache, and for heartbeats to pass between them."""
    return 2**20 if encrypted else 2**28


def open_socket(context: zmq.Context, kind: int, address: str, encrypted: bool) -> zmq.Socket:
    """ZeroMQ's own thread keeps the heartbeats going while Python is busy with a step."""
    socket = context.socket(kind)
    socket.heartbeat_ivl, socket.heartbeat_timeout = HEARTBEAT_MS, SILENCE_MS
    socket.maxmsgsize = frame_limit(encrypted) + 1024  # room for the encryption's own bytes
    socket.linger, socket.ipv6 = 0, address.startswith("[")
    if not encrypted:
        socket.sndbuf = socket.rcvbuf = LOOPBACK_BUFFER
    return socket


def arrays_of(message: Message) -> Iterator[Array]:
    """Flower's `array_records` makes a reference cycle, which would keep dozens of spent messages in memory."""
    for _, record in sorted(message.content.items()) if message.has_content() else ():
        if isinstance(record, ArrayRecord):
            yield from (record[key] for key in sorted(record))


def encode(message: Message, limit: int) -> list[Any]:
    """The header and then each array, in parts of at most `limit` bytes and an empty frame."""
    arrays = list(arrays_of(message))
    contents = [array.data for array in arrays]
    try:
        for array in arrays:
            array.data = b""
        header = message_to_proto(message).SerializeToString()
    finally:
        for array, content in zip(arrays, contents, strict=True):
            array.data = content
    frames: list[Any] = []
    for view in [memoryview(content) for content in (header, *contents)]:
        frames += [*(view[start : start + limit] for start in range(0, len(view), limit)), b""]
    return frames


def decode(frames: Sequence[zmq.Frame]) -> Message:
    if sum(map(len, frames)) > MAX_MESSAGE_BYTES:
        raise BadMessage("an oversized message")
    groups: list[list[memoryview]] = [[]]
    for frame in frames:
        if len(frame):
            groups[-1].append(frame.buffer)
        else:
            groups.append([])
    try:
        header, *contents, () = groups
        message = message_from_proto(MessageProto.FromString(b"".join(header)))
        for array, parts in zip(arrays_of(message), contents, strict=True):
            array.data = parts[0] if len(parts) == 1 else bytearray().join(parts)  # type: ignore[assignment]
    except Exception as error:
        raise BadMessage("a malformed message") from error
    return message


def with_own_bytes(message: Message) -> Message:
    """Flower's own transport takes only `bytes`, where the link also takes views."""
    for array in arrays_of(message):
        array.data = bytes(array.data)
    return message
