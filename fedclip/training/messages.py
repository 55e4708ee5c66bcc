"""What the server and the clients say to each other: message types, record names, and arrays without copies."""

from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from numpy.typing import NDArray

from fedclip.pixels import Batch

JOIN = "query.join"  # an invitation to the link; answered when the link ends
SETUP = "query.setup"  # build a replica
STAGE = "query.stage"  # the clips of a later step
TRAIN = "train"  # mix, step, and on a synchronising step return the weights
EVALUATE = "evaluate"  # classify clips with the merged weights, or with the last ones sent
FETCH = "query.fetch"  # mix, and return the weights, or everything for a checkpoint

CONFIG, METRICS = "config", "metrics"
STRATEGY_CONFIG = "strategy-config"  # the wrapped strategy's own config record
WEIGHTS = "weights"  # a replica's vector, or the merged one
MEAN, MIXING = "mean", "mixing"  # w̄, and how to mix it in
CLIPS, CLIP_FACTS = "clips", "clip-facts"
SNAPSHOT, COUNTERS, PROBABILITIES = "snapshot", "counters", "probabilities"

CLIENT_FAILED = 100  # the error code for an exception in a client, as against a client that is gone
FOR_EVER = 10 * 365 * 86400.0  # a time to live; Flower's default is 12 hours


def pack(values: NDArray[Any]) -> ArrayRecord:
    """A record that views `values`, which must stay as they are until it has been sent."""
    array = Array(values.dtype.name, tuple(values.shape), "raw", b"")
    array.data = np.ascontiguousarray(values).reshape(-1).view(np.uint8).data  # type: ignore[assignment]
    record = ArrayRecord()
    record["values"] = array
    return record


def unpack(record: Any) -> NDArray[Any]:
    array = record["values"]
    return np.require(np.frombuffer(array.data, array.dtype).reshape(array.shape), requirements=["A", "W"])


def pack_bytes(content: bytes) -> ArrayRecord:
    return pack(np.frombuffer(content, np.uint8))


def unpack_bytes(record: Any) -> bytes:
    return bytes(record["values"].data)


def put_batch(content: RecordDict, batch: Batch) -> RecordDict:
    content[CLIPS] = pack(batch.data)
    content[CLIP_FACTS] = ConfigRecord({"colours": batch.colours, "labels": batch.labels})
    return content


def get_batch(content: RecordDict) -> Batch:
    facts = values(content, CLIP_FACTS)
    return Batch(unpack(content[CLIPS]), facts["colours"], facts["labels"])


def values(content: RecordDict, name: str) -> dict[str, Any]:
    """A config or metric record as a dict; empty if there is none."""
    return dict(content.get(name, {}))
