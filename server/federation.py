"""The replicas as one: setting them up, stepping them, merging and validating them."""

import json
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from flwr.app import ConfigRecord, RecordDict
from numpy.typing import NDArray
from safetensors.torch import load, save
from torch import Tensor

import fedclip
from fedclip.pixels import Batch
from fedclip.runs.prepare import Start
from fedclip.schema import to_plain
from fedclip.strategies import PartialMomentum, WrappedStrategy
from fedclip.strategies.averaging import mean_of
from fedclip.training import messages as m
from fedclip.training.flat import Weights
from server.feed import Labelled, batch_of, shares_of
from server.nodes import Nodes
from server.roster import Roster, Ticket

Snapshot = dict[str, Tensor]
Clips = list[Labelled | None]


class Federation:
    def __init__(self, start: Start, nodes: Nodes, roster: Roster) -> None:
        self._start, self._nodes, self.roster = start, nodes, roster
        self._config = start.dataset.config
        wrapped = WrappedStrategy(start.strategy, start.weights.layers) if start.strategy else None
        self.strategy = PartialMomentum(0.0, self._config.federation.sync_every, wrapped, roster.alive)
        self._first_mean = m.pack(mean_of([start.weights.gather(state).numpy() for state in start.states]))
        self._staged: tuple[dict[int, list[Labelled]], Ticket] | None = None
        self._validating: dict[int, int] = {}  # by node: the step whose merged model it was last sent
        self.devices: dict[int, str] = {}

    def set_up(self, snapshots: dict[int, Snapshot]) -> None:
        federation, contents = self._config.federation, {}
        for client, snapshot in snapshots.items():
            setup = {
                "version": fedclip.__version__,
                "spec": json.dumps(to_plain(replace(self._start.spec, client=client))),
                "simulated": self._nodes.simulated,
                "clients": federation.clients,
                "device": federation.device,
                "threads": federation.threads or 0,
            }
            contents[client] = RecordDict({m.CONFIG: ConfigRecord(setup), m.SNAPSHOT: m.pack_bytes(save(snapshot))})  # type: ignore[arg-type]
        replies = self.roster.ask(m.SETUP, contents, federation.join_seconds)
        self.devices |= {client: m.values(reply, m.CONFIG)["device"] for client, reply in replies.items()}
        self.strategy.anchor(self.roster.alive[client] for client in replies)

    def step(
        self, step: int, clips: Clips, config: ConfigRecord, upcoming: Callable[[], Clips | None]
    ) -> dict[str, Any]:
        """One round. While the clients compute, the `upcoming` clips are fetched and, on the link, sent ahead."""
        staged, self._staged = self._staged, None
        shares = staged[0] if staged else self._deal(clips, step)
        ticket = self._send_round(step, config, {} if staged else shares)
        began = time.perf_counter()
        following = upcoming()
        fetching = time.perf_counter() - began
        if following is not None and self._nodes.link:
            self._stage(step + 1, following)
        if staged:
            self.roster.collect(staged[1])
        metrics, orphans = self._end_round(step, ticket, shares)
        while orphans:  # the clips of a lost client go to the others, in a round of their own
            shares = self._deal([*orphans], step)
            more, orphans = self._end_round(step, self._send_round(step, config, shares), shares)
            metrics = more | metrics | {"clips": metrics["clips"] + more["clips"]}
        return metrics | {"fetching": fetching}

    def unstage(self) -> None:
        """Forget the clips that were sent ahead, so that no reply is left behind on the link."""
        if self._staged:
            self.roster.collect(self._staged[1])
        self._staged = None

    def fetch(self, *, snapshots: bool = False) -> tuple[Weights, dict[int, Snapshot]]:
        """The merged model and, if asked, all of each replica. This leaves the replicas' course as it is."""
        contents = {
            client: self.strategy.settle(node, RecordDict({m.CONFIG: ConfigRecord({"snapshot": snapshots})}))
            for client, node in self.roster.alive.items()
        }
        replies = self.roster.ask(m.FETCH, contents)
        vector = self.strategy.merge([m.unpack(reply[m.WEIGHTS]) for reply in replies.values()])
        counters = load(m.unpack_bytes(next(iter(replies.values()))[m.COUNTERS]))
        whole = {client: load(m.unpack_bytes(reply[m.SNAPSHOT])) for client, reply in replies.items() if snapshots}
        return Weights(vector, counters), whole

    def classify(self, step: int, merged: Weights, batch: Batch) -> NDArray[np.float32]:
        """The merged model's class probabilities for each clip. On the link, a node is sent the model only once."""
        results: dict[int, NDArray[np.float32]] = {}
        while left := [key for key in range(len(batch.data)) if key not in results]:
            messages = self.strategy.configure_evaluate(step, m.pack(merged.vector), ConfigRecord(), self._nodes.grid)
            asked = {}
            for place, message in enumerate(messages[: len(left)]):
                keys = asked[node := message.metadata.dst_node_id] = left[place :: len(messages)]
                m.put_batch(message.content, batch.part(keys))
                if self._nodes.link and self._validating.get(node) == step:
                    del message.content[m.WEIGHTS]
                self._validating[node] = step
            for reply in self.roster.collect(self.roster.send(messages[: len(left)])).values():
                results |= zip(asked[reply.metadata.src_node_id], m.unpack(reply.content[m.PROBABILITIES]), strict=True)
        return np.stack([results[key] for key in sorted(results)])

    def _deal(self, clips: Clips, step: int) -> dict[int, list[Labelled]]:
        """By node."""
        shares = shares_of(clips, sorted(self.roster.alive), self._config.train, step)
        return {self.roster.alive[client]: share for client, share in shares.items()}

    def _stage(self, step: int, clips: Clips) -> None:
        shares = self._deal(clips, step)
        contents = {
            client: m.put_batch(RecordDict({m.CONFIG: ConfigRecord({"step": step})}), batch_of(shares[node]))
            for client, node in self.roster.alive.items()
            if node in shares
        }
        self._staged = shares, self.roster.send(self.roster.messages(m.STAGE, contents))

    def _send_round(self, step: int, config: ConfigRecord, shares: dict[int, list[Labelled]]) -> Ticket:
        messages = self.strategy.configure_train(step + 1, self._first_mean, config, self._nodes.grid)
        for message in messages:
            if share := shares.get(message.metadata.dst_node_id):
                m.put_batch(message.content, batch_of(share))
        return self.roster.send(messages)

    def _end_round(
        self, step: int, ticket: Ticket, shares: dict[int, list[Labelled]]
    ) -> tuple[dict[str, Any], list[Labelled]]:
        replies = self.roster.collect(ticket).values()
        _, metrics = self.strategy.aggregate_train(step + 1, replies)
        done = {reply.metadata.src_node_id for reply in replies}
        return dict(metrics), [clip for node, share in shares.items() if node not in done for clip in share]
