"""The server's end of the link."""

import secrets
import socket
import time
from collections.abc import Iterable
from itertools import count

import zmq
from flwr.app import Error, Message, RecordDict
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from zmq.auth.thread import ThreadAuthenticator

from fedclip.errors import FedclipError
from fedclip.link import wire
from fedclip.machine import cores

PROBE_SECONDS = 0.25
MOST_THREADS = 8  # that send, receive and encrypt; each connection stays on one


class LinkGrid(Grid):
    """Admits only the nodes that it has invited. Off loopback it is always encrypted."""

    def __init__(self, address: str = "127.0.0.1:0", *, encrypt: bool = False) -> None:
        encrypted = encrypt or not wire.is_loopback(address)
        self._context = zmq.Context(min(cores(), MOST_THREADS))
        self._socket = wire.open_socket(self._context, zmq.ROUTER, address, encrypted)
        self._socket.router_mandatory = True  # so that sending to a node that is gone fails
        self._limit, self._server_key = wire.frame_limit(encrypted), ""
        self._passwords: dict[str, str] = {}
        self._invited: dict[str, int] = {}  # the nodes, by the names in their invitations
        self._routes: dict[int, bytes] = {}
        self._awaited: dict[str, Message] = {}
        self._replies: dict[str, Message] = {}
        self._numbers, self._probed = count(1), 0.0
        self._gate = ThreadAuthenticator(self._context)
        self._gate.start()
        if encrypted:
            public, self._socket.curve_secretkey = zmq.curve_keypair()
            self._server_key, self._socket.curve_server = public.decode(), True
            self._gate.configure_curve_callback(credentials_provider=self)
        else:
            self._socket.plain_server = True
            self._gate.passwords["*"] = self._passwords
        host, _, port = address.rpartition(":")
        try:
            self._socket.bind(f"tcp://{host if host.startswith('[') else socket.gethostbyname(host)}:{int(port)}")
        except (zmq.ZMQError, OSError, ValueError) as error:
            self.close()
            raise FedclipError(f"the link cannot listen on {address!r}: {error}") from None
        self.address = f"{host}:{self._socket.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(':')[2]}"

    def callback(self, _domain: str, key: bytes) -> bool:
        """Asked by the authenticator about each public key."""
        return key.decode() in self._invited

    def invite(self, node: int) -> wire.Invitation:
        """New credentials for a node. Its earlier ones stop working."""
        self.drop(node, "it was invited again")
        if self._server_key:
            name, secret = (key.decode() for key in zmq.curve_keypair())
        else:
            name, secret = secrets.token_hex(16), secrets.token_hex(32)
            self._passwords[name] = secret
        self._invited[name] = node
        return wire.Invitation(self.address, name, secret, self._server_key)

    def drop(self, node: int, reason: str) -> None:
        """Send a node away. Whatever it has not answered is answered with `reason`."""
        if route := self._routes.pop(node, None):
            self._try_to_send(route, [wire.GOODBYE])
        for name in [name for name, invited in self._invited.items() if invited == node]:
            del self._invited[name]
            self._passwords.pop(name, None)
        for number, message in list(self._awaited.items()):
            if message.metadata.dst_node_id == node:
                del self._awaited[number]
                self._replies[number] = Message(Error(ErrorCode.NODE_UNAVAILABLE, reason), reply_to=message)

    def close(self) -> None:
        for node in list(self._routes):
            self.drop(node, "the link is closed")
        self._gate.stop()
        self._context.destroy(linger=500)

    def get_node_ids(self) -> list[int]:
        self._receive(0)
        return list(self._routes)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        numbers = []
        for message in messages:
            number = message.metadata.__dict__["_message_id"] = str(next(self._numbers))
            self._awaited[number] = message
            numbers.append(number)
            route = self._routes.get(node := message.metadata.dst_node_id)
            if not (route and self._try_to_send(route, wire.encode(message, self._limit))):
                self.drop(node, "its connection was lost")
        return numbers

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        """The replies that have come. It waits a moment for one, so that callers need not sleep."""
        numbers = list(message_ids)
        self._receive(0 if self._replies.keys() & numbers else PROBE_SECONDS)
        return [self._replies.pop(number) for number in numbers if number in self._replies]

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        numbers, replies, began = self.push_messages(messages), list[Message](), time.monotonic()
        while len(replies) < len(numbers) and (timeout is None or time.monotonic() - began < timeout):
            replies += self.pull_messages(numbers)
        return replies

    def _try_to_send(self, route: bytes, frames: list[bytes]) -> bool:
        try:
            self._socket.send_multipart([route, *frames], zmq.DONTWAIT, copy=False)
        except zmq.ZMQError as error:
            return error.errno == zmq.EAGAIN and frames == [wire.PROBE]  # probes pile up during a very slow step
        return True

    def _receive(self, seconds: float) -> None:
        while self._socket.poll(int(seconds * 1000)):
            seconds = 0
            route, *frames = self._socket.recv_multipart(copy=False)
            if (node := self._invited.get(str(frames[0].get("User-Id")))) is None:
                continue
            if node not in self._routes and len(frames) == 1 and frames[0].bytes == wire.HELLO:
                self._routes[node] = route.bytes
            elif self._routes.get(node, route.bytes) == route.bytes:
                self._accept(node, frames)
        if time.monotonic() - self._probed >= PROBE_SECONDS:
            self._probed = time.monotonic()
            for node in [node for node, route in self._routes.items() if not self._try_to_send(route, [wire.PROBE])]:
                self.drop(node, "its connection was lost")

    def _accept(self, node: int, frames: list[zmq.Frame]) -> None:
        try:
            reply = wire.decode(frames)
            question = self._awaited.get(number := reply.metadata.reply_to_message_id)
            if question is None or not question.metadata.dst_node_id == reply.metadata.src_node_id == node:
                raise wire.BadMessage("a reply that was not asked of it")
        except wire.BadMessage as error:
            self.drop(node, f"it sent {error}")
        else:
            del self._awaited[number]
            self._replies[number] = reply

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self, content: RecordDict, message_type: str, dst_node_id: int, group_id: str, ttl: float | None = None
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)
