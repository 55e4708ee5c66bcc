import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import zmq
from flwr.app import ConfigRecord, Message, RecordDict

from fedclip import FedclipError
from fedclip.link import dial, wire
from fedclip.link.grid import LinkGrid
from fedclip.training import messages as m
from tests.helpers import wait_for

pytestmark = pytest.mark.usefixtures("flower_identity")


@pytest.fixture(params=[False, True], ids=["plain", "encrypted"])
def link(request, monkeypatch):
    monkeypatch.setattr(wire, "HEARTBEAT_MS", 100)
    monkeypatch.setattr(wire, "SILENCE_MS", 600)
    with ThreadPoolExecutor() as pool:
        grid = LinkGrid(encrypt=request.param)
        grid.pool = pool
        yield grid
        grid.close()


def echo(message):
    return Message(message.content, reply_to=message)


def join(link, node, handle=echo):
    serving = link.pool.submit(dial.serve, link.invite(node), handle)
    wait_for(lambda: node in link.get_node_ids(), 10)
    return serving


def ask(link, node, size=5):
    values = np.arange(size, dtype=np.int32)
    (reply,) = link.send_and_receive([Message(RecordDict({"x": m.pack(values)}), node, "query")], timeout=20)
    return reply.error.reason if reply.has_error() else np.array_equal(m.unpack(reply.content["x"]), values)


def test_arrays_of_any_size_pass_and_a_goodbye_ends_the_client(link):
    serving = join(link, 7)
    assert [ask(link, 7, size) for size in (0, 1, 5_000_000)] == [True] * 3
    link.drop(7, "enough")
    assert serving.result(5) is None and link.get_node_ids() == []


def test_a_header_may_be_longer_than_a_frame(link):
    join(link, 7)
    content = RecordDict({"x": ConfigRecord({"classes": "c" * 3_000_000})})
    (reply,) = link.send_and_receive([Message(content, 7, "query")], timeout=20)
    assert reply.content == content


def test_spent_messages_are_freed_at_once(link, most_bytes):
    join(link, 7)
    assert all(ask(link, 7, 250_000) is True for _ in range(30))
    assert most_bytes() < 10e6


def test_a_client_without_the_keys_gets_nothing_and_disturbs_nothing(link):
    join(link, 7)
    withdrawn, invitation = link.invite(8), link.invite(8)
    public, secret = (key.decode() for key in zmq.curve_keypair())
    strangers = [withdrawn, replace(invitation, secret=secret), replace(invitation, name=public, secret=secret)]
    received = []
    for stranger in [
        *strangers,
        wire.Invitation(link.address, public, secret, "" if invitation.server_key else public),
    ]:
        with pytest.raises(FedclipError, match="refused this node's keys"):
            dial.serve(stranger, received.append)
    assert not received and link.get_node_ids() == [7] and ask(link, 7) is True
    assert invitation.secret not in repr(invitation)


@pytest.mark.parametrize("fault", ["malformed", "oversized", "unasked"])
def test_a_bad_message_costs_only_its_sender(link, fault):
    join(link, 7)
    invitation, context = link.invite(8), zmq.Context()
    socket, _ = dial.connect(context, invitation)
    wait_for(lambda: 8 in link.get_node_ids(), 10)
    frames = {
        "malformed": lambda: [b"\xff\xff", b""],
        "oversized": lambda: [bytes(wire.frame_limit(bool(invitation.server_key)) + 2048)],
        "unasked": lambda: wire.encode(Message(RecordDict(), 7, "query"), 100),
    }
    socket.send_multipart(frames[fault](), copy=False)
    wait_for(lambda: link.get_node_ids() == [7], 10)
    context.destroy(0)
    assert ask(link, 7) is True


def test_heartbeats_go_on_through_a_slow_step(link):
    join(link, 7, lambda message: time.sleep(1.5) or echo(message))
    assert ask(link, 7) is True


def test_a_client_that_dies_is_noticed(link):
    join(link, 7, lambda _: 1 / 0)
    assert ask(link, 7) == "its connection was lost"


def test_off_loopback_the_link_is_always_encrypted():
    assert [wire.is_loopback(address) for address in ("127.0.0.1:1", "[::1]:1", "0.0.0.0:1", "lab:1")] == [1, 1, 0, 0]
    with pytest.raises(FedclipError, match="would not be encrypted"):
        dial.serve(wire.Invitation("0.0.0.0:1", "a", "b", ""), echo)
