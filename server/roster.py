"""The clients of one run: exchanging messages with them, and noticing when one is lost."""

import time
from collections.abc import Callable, Iterable

from flwr.app import Message, RecordDict

from fedclip.errors import FedclipError
from fedclip.link.wire import with_own_bytes
from fedclip.training import messages as m
from server.nodes import Nodes, last_line

POLL_SECONDS = 0.02  # on Flower's own Grid; the link does its own waiting
Ticket = dict[str, int]  # the nodes that owe a reply, by message


class Roster:
    def __init__(self, nodes: Nodes, chosen: list[int], timeout: float, on_loss: Callable[[int, str], None]) -> None:
        self._nodes, self._timeout, self._on_loss = nodes, timeout, on_loss
        self.alive = dict(enumerate(chosen))  # the nodes, by client
        self.doing = "starting"  # for messages

    def client_of(self, node: int) -> int | None:
        return next((client for client, own in self.alive.items() if own == node), None)

    def send(self, messages: Iterable[Message]) -> Ticket:
        sent = list(messages if self._nodes.link else map(with_own_bytes, messages))
        numbers = self._nodes.grid.push_messages(sent) if sent else []
        return dict(zip(numbers, (message.metadata.dst_node_id for message in sent), strict=True))

    def collect(self, ticket: Ticket, more_seconds: float = 0.0) -> dict[int, Message]:
        """The replies, by client and in client order. A client's exception ends the run; its absence does not."""
        waiting, replies, deadline = dict(ticket), {}, time.monotonic() + self._timeout + more_seconds
        while waiting:
            for reply in self._nodes.grid.pull_messages(list(waiting)):
                node = waiting.pop(reply.metadata.reply_to_message_id)
                if (client := self.client_of(node)) is None:
                    continue
                if not reply.has_error():
                    replies[client] = reply
                elif reply.error.code == m.CLIENT_FAILED:
                    raise FedclipError(f"client {client} failed while {self.doing}: {reply.error.reason}")
                else:
                    self._lose(node, last_line(reply.error.reason))
            if waiting and time.monotonic() > deadline:
                for node in set(waiting.values()):
                    self._lose(node, f"it gave no answer within federation.step_seconds = {self._timeout:g}")
                break
            if waiting and not self._nodes.link:
                time.sleep(POLL_SECONDS)
        if not self.alive:
            raise FedclipError(f"every client is lost (the last while {self.doing}); resume from the last checkpoint")
        return dict(sorted(replies.items()))

    def ask(self, kind: str, contents: dict[int, RecordDict], more_seconds: float = 0.0) -> dict[int, RecordDict]:
        replies = self.collect(self.send(self.messages(kind, contents)), more_seconds)
        return {client: reply.content for client, reply in replies.items()}

    def messages(self, kind: str, contents: dict[int, RecordDict]) -> list[Message]:
        return [Message(content, self.alive[client], kind, ttl=m.FOR_EVER) for client, content in contents.items()]

    def _lose(self, node: int, reason: str) -> None:
        if (client := self.client_of(node)) is not None:
            del self.alive[client]
            self._nodes.dismiss(node, reason)
            self._on_loss(client, reason)
