"""Finding the nodes, and bringing them onto the link."""

import os
import time
from collections.abc import Callable
from dataclasses import asdict

from flwr.app import ConfigRecord, Message, RecordDict
from flwr.serverapp import Grid
from flwr.supercore.run import RunNotRunningException
from httpx import HTTPStatusError

import fedclip
from fedclip.errors import FedclipError
from fedclip.link.grid import LinkGrid
from fedclip.runs.folder import Interrupted
from fedclip.runs.simulation import federation_flags
from fedclip.settings import FederationSettings
from fedclip.training import messages as m

SIMULATED_WAIT = 10.0  # seconds for simulated nodes to appear, and for all to follow the first onto the link
INVITATION_SECONDS = 45.0  # after this, a node that has not come back is invited again
Note = Callable[[str], None]


class Nodes:
    """Lasts for all the runs of a job. `patient` is for a simulation that is known to run all its nodes at once."""

    def __init__(self, flower: Grid, *, patient: bool) -> None:
        self._flower, self._patient = flower, patient
        self.simulated = type(flower).__name__ == "InMemoryGrid"
        self.link: LinkGrid | None = None
        self._chosen: list[int] = []
        self._invitations: dict[str, tuple[int, float]] = {}  # by message: the node, and when it was invited

    @property
    def grid(self) -> Grid:
        return self.link or self._flower

    def open(self, federation: FederationSettings, note: Note) -> None:
        """Wait for enough nodes, and invite them without waiting for them to come."""
        count, began, said = federation.clients, time.monotonic(), -1
        while len(online := sorted(self._flower.get_node_ids())) < count:
            waited = time.monotonic() - began
            if self.simulated and waited > SIMULATED_WAIT:
                raise FedclipError(f"the recipe needs {count} nodes and there are {len(online)}; {self._rerun(count)}")
            if waited > federation.join_seconds:
                raise FedclipError(
                    f"only {len(online)} of {count} SuperNodes came within {federation.join_seconds:g} s; "
                    "start more, or lower federation.clients"
                )
            if not self.simulated and said != len(online):
                note(f"waiting for SuperNodes: {(said := len(online))} of {count} are connected")
            time.sleep(0.1 if self.simulated else 1)
        if federation.transport == "flower":
            self.close()
        elif self.link is None:
            address = None if self.simulated else os.environ.get("FEDCLIP_LINK")
            self.link = LinkGrid(address or "127.0.0.1:0", encrypt=bool(address))
            self.link.set_run(self._flower.run)
        linked = self.link.get_node_ids() if self.link else []
        self._chosen = [*linked, *(node for node in online if node not in linked)][:count]
        self._invite([node for node in self._chosen if node not in linked])

    def gather(self, federation: FederationSettings, note: Note, check: Callable[[], None]) -> list[int]:
        """The chosen nodes, once they can be spoken to."""
        began, first = time.monotonic(), None
        while self.link and (missing := set(self._chosen) - set(self.link.get_node_ids())):
            check()
            for node, reason in self._failed_invitations():
                if node in missing:
                    raise FedclipError(f"node {node} could not join: {reason}")
            now = time.monotonic()
            first = first or (now if len(missing) < len(self._chosen) else None)
            if self.simulated and not self._patient and first and now - first > SIMULATED_WAIT:
                note(
                    "the nodes cannot all run at once, so training goes over Flower's own, slower Grid; "
                    f"for the fast path, {self._rerun(len(self._chosen))}"
                )
                self.close()
            elif now - began > federation.join_seconds:
                raise FedclipError(f"{len(missing)} nodes did not join the link within {federation.join_seconds:g} s")
            time.sleep(0.05 if self.simulated else 0.25)
        return self._chosen

    def spare(self, busy: list[int], wanted: int) -> list[int]:
        """Nodes that can take a lost client's place now. Others are invited, for a later call."""
        if self.simulated:  # Ray's dead actors never come back
            return []
        try:
            online = [node for node in self._flower.get_node_ids() if node not in busy]
        except (HTTPStatusError, RunNotRunningException):  # how the SuperLink answers after `flwr stop`
            raise Interrupted from None
        if self.link is None or not wanted:
            return online[:wanted]
        linked, now = self.link.get_node_ids(), time.monotonic()
        self._failed_invitations()
        awaited = {node for node, sent in self._invitations.values() if now - sent < INVITATION_SECONDS}
        self._invite([node for node in online if node not in linked and node not in awaited])
        return [node for node in linked if node not in busy][:wanted]

    def dismiss(self, node: int, reason: str) -> None:
        self._invitations = {key: entry for key, entry in self._invitations.items() if entry[0] != node}
        if self.link:
            self.link.drop(node, reason)

    def close(self) -> None:
        if self.link:
            self.link.close()
        self.link, self._invitations = None, {}

    def _invite(self, nodes: list[int]) -> None:
        for node in nodes if self.link else ():
            assert self.link is not None
            self.dismiss(node, "it was invited again")
            offer = ConfigRecord({**asdict(self.link.invite(node)), "version": fedclip.__version__})
            invitation = Message(RecordDict({m.CONFIG: offer}), node, m.JOIN, ttl=m.FOR_EVER)
            self._invitations |= dict.fromkeys(self._flower.push_messages([invitation]), (node, time.monotonic()))

    def _failed_invitations(self) -> list[tuple[int, str]]:
        replies = self._flower.pull_messages(list(self._invitations)) if self._invitations else []
        ended = [(self._invitations.pop(reply.metadata.reply_to_message_id)[0], reply) for reply in replies]
        return [(node, last_line(reply.error.reason) if reply.has_error() else "it left") for node, reply in ended]

    def _rerun(self, count: int) -> str:
        given = {key: value for key, value in self._flower.run.override_config.items() if key != "job"}
        run_config = " ".join(f"{key}={value!r}" for key, value in given.items())
        flags = f' --run-config "{run_config}"' if given else ""
        return f'run: flwr run . --stream{flags} --federation-config "{federation_flags(count)}"'


def last_line(reason: str | None) -> str:
    """Flower's reasons may hold a whole traceback."""
    return (reason or "no reason given").strip().splitlines()[-1]
