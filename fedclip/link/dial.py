"""The client's end of the link."""

from collections.abc import Callable

import zmq
from flwr.app import Message
from zmq.utils.monitor import recv_monitor_message

from fedclip.errors import FedclipError
from fedclip.link import wire

CONNECT_MS = 20_000


def connect(context: zmq.Context, invitation: wire.Invitation) -> tuple[zmq.Socket, zmq.Socket]:
    """The socket, and one that becomes readable when the connection ends."""
    address, encrypted = invitation.address, bool(invitation.server_key)
    if not encrypted and not wire.is_loopback(address):
        raise FedclipError(f"the link at {address} would not be encrypted; set FEDCLIP_LINK on the server")
    socket = wire.open_socket(context, zmq.DEALER, address, encrypted)
    socket.reconnect_ivl = -1  # a node comes back only by a new invitation
    name, secret = invitation.name.encode(), invitation.secret.encode()
    if encrypted:
        socket.curve_serverkey = invitation.server_key.encode()
        socket.curve_publickey, socket.curve_secretkey = name, secret
    else:
        socket.plain_username, socket.plain_password = name, secret
    events = socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | zmq.EVENT_CLOSED)
    socket.connect(f"tcp://{address}")
    event = recv_monitor_message(events)["event"] if events.poll(CONNECT_MS) else None
    if event == zmq.EVENT_DISCONNECTED:
        raise FedclipError(f"the link at {address} refused this node's keys")
    if event != zmq.EVENT_HANDSHAKE_SUCCEEDED:
        raise FedclipError(f"cannot reach the link at {address}; check FEDCLIP_LINK on the server, and its firewall")
    socket.send(wire.HELLO)
    return socket, events


def serve(invitation: wire.Invitation, handle: Callable[[Message], Message]) -> None:
    """Dial the server and answer its messages, until it says goodbye or is gone."""
    context, limit = zmq.Context(), wire.frame_limit(bool(invitation.server_key))
    try:
        socket, ended = connect(context, invitation)
        poller = zmq.Poller()
        for source in (socket, ended):
            poller.register(source, zmq.POLLIN)
        while ended not in dict(poller.poll()):
            frames = socket.recv_multipart(copy=False)
            if len(frames) > 1:
                socket.send_multipart(wire.encode(handle(wire.decode(frames)), limit), zmq.DONTWAIT, copy=False)
            elif frames[0].bytes == wire.GOODBYE:
                return
    except zmq.Again:
        return  # the server went away during a step
    finally:
        context.destroy(linger=0)
