"""Elastic averaging (Zhang, Choromanska and LeCun, 2015), as an example of a strategy of one's own."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg


class ElasticAveraging(FedAvg):
    """w̄ is a centre that each replica pulls by `pull`. With α = 1 − `pull`, it pulls them back as hard."""

    def __init__(self, pull: float = 0.1) -> None:
        super().__init__()
        self.pull, self.centre = pull, np.zeros(0, np.float32)

    def configure_train(self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid) -> Any:
        if server_round == 1:
            self.centre = arrays["weights"].numpy()
        return super().configure_train(server_round, arrays, config, grid)

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> tuple[ArrayRecord, None]:
        replicas = [reply.content.array_records["arrays"]["weights"].numpy() for reply in replies]
        self.centre = self.centre + self.pull * sum(replica - self.centre for replica in replicas)
        return ArrayRecord({"weights": Array(self.centre)}), None

    def state_dict(self) -> dict[str, Any]:
        return {"centre": self.centre}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.centre = state["centre"]
