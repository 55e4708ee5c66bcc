"""Any Flower strategy as the source of w̄."""

import gc
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp import strategy as flower

from fedclip.errors import FedclipError
from fedclip.strategies.averaging import Vector, mean_of

FIRST_NODE = 1000  # the strategy knows client m as node 1000 + m, which holds across resumes
_OPTIMISER_STATE = ("current_arrays", "m_t", "v_t")
# Flower has no interface for saving a strategy. These are the attributes that change in its own.
STOCK_STATE: dict[type, tuple[str, ...]] = {
    **dict.fromkeys([flower.FedAvg, flower.FedProx, flower.FedMedian, flower.FedTrimmedAvg], ()),
    **dict.fromkeys([flower.Krum, flower.MultiKrum], ()),
    **dict.fromkeys([flower.FedAdam, flower.FedYogi, flower.FedAdagrad], _OPTIMISER_STATE),
    flower.FedAvgM: ("current_arrays", "momentum_vector"),
}
_BY_DISTANCE = (flower.MultiKrum, flower.Bulyan)  # in float32, near-equal replicas get negative distances
_ROBUST = (flower.FedMedian, flower.FedTrimmedAvg, *_BY_DISTANCE)


class _Roll:
    """All that a strategy may ask of its Grid."""

    def __init__(self, clients: list[int]) -> None:
        self._nodes = [FIRST_NODE + client for client in clients]

    def get_node_ids(self) -> list[int]:
        return list(self._nodes)


class WrappedStrategy:
    """Shows a strategy the trainable parameters, whose shapes `layers` gives, and averages the buffers itself."""

    def __init__(self, strategy: flower.Strategy, layers: dict[str, tuple[int, ...]]) -> None:
        self.strategy, self.name = strategy, type(strategy).__name__
        self.mean: Vector | None = None
        self._count = sum(map(math.prod, layers.values()))
        self._shapes = layers if getattr(strategy, "by_layer", False) else {"weights": (self._count,)}
        self._configs: dict[int, dict[str, Any]] | None = None  # by client, until the next synchronisation
        everyone = {"fraction_train": 1.0, "min_train_nodes": 1, "min_available_nodes": 1}
        vars(strategy).update({name: value for name, value in everyone.items() if hasattr(strategy, name)})

    def configure(self, number: int, clients: list[int]) -> dict[int, ConfigRecord]:
        """Each client's config record for the steps up to synchronisation `number`."""
        if self._configs is None:
            assert self.mean is not None
            roll = cast(Grid, _Roll(clients))
            with self._calling(number):
                sent = list(self.strategy.configure_train(number, self._record(self.mean), ConfigRecord(), roll))
            self._configs = {
                message.metadata.dst_node_id - FIRST_NODE: dict(record)
                for message in sent
                for record in message.content.config_records.values()
            }
        return {client: ConfigRecord(config) for client, config in self._configs.items()}

    def aggregate(self, number: int, vectors: dict[int, Vector], reports: dict[int, dict[str, Any]]) -> Vector:
        replies = []
        for client, vector in vectors.items():
            weight = getattr(self.strategy, "weighted_by_key", "num-examples")
            metrics = MetricRecord({weight: 1, "train_loss": reports[client].get("loss", 0.0)})
            content = RecordDict({"arrays": self._record(vector), "metrics": metrics})
            replies.append(Message(content, reply_to=Message(RecordDict(), FIRST_NODE + client, "train")))
        with self._calling(number):
            record, _ = self.strategy.aggregate_train(number, replies)
        if record is None or {key: tuple(array.shape) for key, array in record.items()} != self._shapes:
            raise FedclipError(f"the strategy {self.name} must return arrays with the names and shapes it was given")
        buffers = [vector[self._count :] for vector in vectors.values()]
        # The plain mean would let an outlier into the saved model through its BatchNorm statistics.
        merged = np.median(buffers, axis=0) if isinstance(self.strategy, _ROBUST) else mean_of(buffers)
        mean = np.concatenate([*(record[key].numpy().ravel() for key in self._shapes), merged], dtype=np.float32)
        if not np.isfinite(mean).all():
            raise FedclipError(f"the strategy {self.name} gave weights that are not finite at synchronisation {number}")
        self.mean, self._configs = mean, None
        return mean

    def state_dict(self) -> dict[str, Any]:
        strategy: Any = self.strategy
        if _saves_itself(strategy):
            own = strategy.state_dict()
        else:
            own = {name: getattr(strategy, name) for name in STOCK_STATE.get(type(strategy), ())}
        return {"mean": self.mean, "configs": self._configs, "own": own}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        strategy: Any = self.strategy
        self.mean, self._configs = state["mean"], state["configs"]
        (strategy.load_state_dict if _saves_itself(strategy) else vars(strategy).update)(state["own"])

    def _record(self, vector: Vector) -> ArrayRecord:
        """A copy, since some strategies empty the records that they are given."""
        values = vector.astype(np.float64) if isinstance(self.strategy, _BY_DISTANCE) else vector
        parts = np.split(values, np.cumsum([math.prod(shape) for shape in self._shapes.values()]))
        named = zip(self._shapes.items(), parts, strict=False)
        return ArrayRecord({name: Array(part.reshape(shape)) for (name, shape), part in named})

    @contextmanager
    def _calling(self, number: int) -> Iterator[None]:
        logging.disable(logging.INFO)  # Flower's strategies log every round
        try:
            yield
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise FedclipError(f"the strategy {self.name} failed at synchronisation {number}: {cause}") from error
        finally:
            logging.disable(logging.NOTSET)
            gc.collect(1)  # reading `array_records` leaves a young reference cycle, which holds a whole replica


def _saves_itself(strategy: flower.Strategy) -> bool:
    return hasattr(strategy, "state_dict") and hasattr(strategy, "load_state_dict")


def can_be_saved(strategy: flower.Strategy) -> bool:
    return _saves_itself(strategy) or type(strategy) in STOCK_STATE
