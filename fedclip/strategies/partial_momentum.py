"""w_m ← (1 − α_m) w̄ + α_m w_m, as a Flower strategy."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from fedclip.strategies.averaging import Vector, mean_of, spread
from fedclip.strategies.wrapped import WrappedStrategy
from fedclip.training import messages as m
from fedclip.training.schedule import DEFAULT_ALPHA

MEASURE_EVERY = 10  # synchronisations between measurements of the replicas' distance from w̄


class PartialMomentum(Strategy):
    """One round is one step. The server makes w̄, and each client mixes it in on receiving its next message.

    `alpha` is one number or one per client, and may be changed between rounds. `nodes` maps the clients, from 0, to
    their nodes; by default they are the Grid's nodes in the order of their ids.
    """

    def __init__(
        self,
        alpha: float | Sequence[float] | None = None,
        sync_every: int = 1,
        wrapped: WrappedStrategy | None = None,
        nodes: dict[int, int] | None = None,
    ) -> None:
        self.alpha = (0.0 if wrapped else DEFAULT_ALPHA) if alpha is None else alpha
        self.sync_every, self.wrapped, self.nodes = sync_every, wrapped, nodes
        self.syncs = 0
        self._owed: dict[int, tuple[Vector, float]] = {}  # by node: the w̄ and α that it has yet to mix in
        self._clients: dict[int, int] = {}  # of the current round, by node

    def summary(self) -> None:
        logging.getLogger("flwr").info("α = %s, synchronising every %d steps", self.alpha, self.sync_every)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        """`arrays` holds the first w̄. A true `sync` in `config` synchronises out of turn."""
        self._clients = self._roll(grid)
        config = ConfigRecord({**config, "sync": bool(config.get("sync")) or server_round % self.sync_every == 0})
        extras: dict[int, ConfigRecord] = {}
        if self.wrapped:
            if self.wrapped.mean is None:
                self.wrapped.mean = m.unpack(arrays)
                self.anchor(self._clients)
            extras = self.wrapped.configure(self.syncs + 1, list(self._clients.values()))
        messages = []
        for node, client in self._clients.items():
            content = self.settle(node, RecordDict({m.CONFIG: config}))
            if client in extras:
                content[m.STRATEGY_CONFIG] = extras[client]
            messages.append(Message(content, node, m.TRAIN, ttl=m.FOR_EVER))
        return messages

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> tuple[ArrayRecord | None, MetricRecord]:
        contents = self._in_client_order(replies)
        reports = {client: m.values(content, m.METRICS) for client, content in contents.items()}
        metrics = _totals(reports.values())
        vectors = {client: m.unpack(content[m.WEIGHTS]) for client, content in contents.items() if m.WEIGHTS in content}
        if not vectors:
            return None, metrics
        self.syncs += 1
        mean = self.wrapped.aggregate(self.syncs, vectors, reports) if self.wrapped else mean_of([*vectors.values()])
        if self.syncs % MEASURE_EVERY == 1:
            metrics["distance"] = spread([*vectors.values()], mean)
        alphas = self.alpha
        self._owed = {
            node: (mean, alphas[client] if isinstance(alphas, Sequence) else alphas)
            for node, client in self._clients.items()
        }
        return m.pack(mean), metrics

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        """`arrays` holds the merged model."""
        self._clients = self._roll(grid)
        records = {m.WEIGHTS: arrays, m.CONFIG: config}
        return [Message(RecordDict(records), node, m.EVALUATE, ttl=m.FOR_EVER) for node in self._clients]  # type: ignore[arg-type]

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord:
        return _totals(m.values(content, m.METRICS) for content in self._in_client_order(replies).values())

    def settle(self, node: int, content: RecordDict) -> RecordDict:
        """Add to a message for `node` the w̄ that it has yet to mix in."""
        if owed := self._owed.pop(node, None):
            content[m.MEAN] = m.pack(owed[0])
            content[m.MIXING] = ConfigRecord({"alpha": float(owed[1]), "keep": self.wrapped is not None})
        return content

    def anchor(self, nodes: Iterable[int]) -> None:
        """Have new replicas told the wrapped strategy's w̄, which a proximal term needs, without moving them."""
        for node in nodes:
            self._owed.pop(node, None)
            if self.wrapped and self.wrapped.mean is not None:
                self._owed[node] = self.wrapped.mean, 1.0

    def merge(self, vectors: Sequence[Vector]) -> Vector:
        """The merged model, given the settled replicas in client order."""
        return self.wrapped.mean if self.wrapped and self.wrapped.mean is not None else mean_of(vectors)

    def state_dict(self) -> dict[str, Any]:
        """Complete once every node has been settled."""
        return {"syncs": self.syncs, "wrapped": self.wrapped.state_dict() if self.wrapped else None}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.syncs = state["syncs"]
        if self.wrapped:
            self.wrapped.load_state_dict(state["wrapped"])

    def _roll(self, grid: Grid) -> dict[int, int]:
        nodes = dict(enumerate(sorted(grid.get_node_ids()))) if self.nodes is None else self.nodes
        return {node: client for client, node in sorted(nodes.items())}

    def _in_client_order(self, replies: Iterable[Message]) -> dict[int, RecordDict]:
        contents = {self._clients[item.metadata.src_node_id]: item.content for item in replies if item.has_content()}
        return dict(sorted(contents.items()))


def _totals(reports: Iterable[dict[str, Any]]) -> MetricRecord:
    busy = [report for report in reports if report.get("clips")]
    if not (clips := sum(report["clips"] for report in busy)):
        return MetricRecord({"clips": 0})
    totals = {"clips": clips, "accuracy": sum(report["right"] for report in busy) / clips}
    totals["seconds"] = max(report["seconds"] for report in busy)
    if "loss" in busy[0]:
        totals["loss"] = sum(report["loss"] * report["clips"] for report in busy) / clips
    return MetricRecord(totals)
