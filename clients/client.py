"""What a client does with each message."""

import json
import time
from typing import Any

import numpy as np
import torch
from flwr.app import ConfigRecord, Context, Message, MetricRecord, RecordDict
from numpy.typing import NDArray
from safetensors.torch import load, save

from fedclip.machine import cores, keep_freed_memory
from fedclip.schema import from_plain
from fedclip.training import messages as m
from fedclip.training.devices import choose_device
from fedclip.training.replica import DeviceBatch, Replica, ReplicaSpec


class Client:
    replica: Replica
    _merged: NDArray[np.float32]  # the model under validation

    def __init__(self, context: Context) -> None:
        keep_freed_memory()
        self._context = context
        self._setup: dict[str, Any] = {}
        self._staged: dict[int, DeviceBatch] = {}

    @classmethod
    def from_state(cls, context: Context) -> "Client":
        client = cls(context)
        if m.SNAPSHOT in context.state:
            client.setup(context.state)
        return client

    def to_state(self) -> None:
        snapshot = m.pack_bytes(save(self.replica.snapshot()))
        for array in snapshot.values():
            array.data = bytes(array.data)
        self._context.state.update({m.CONFIG: ConfigRecord(self._setup), m.SNAPSHOT: snapshot})

    def handle(self, message: Message) -> RecordDict:
        content = message.content
        if m.MEAN in content:
            self.replica.mix(m.unpack(content[m.MEAN]), **m.values(content, m.MIXING))
        actions = {m.SETUP: self.setup, m.STAGE: self.stage, m.TRAIN: self.train}
        actions |= {m.EVALUATE: self.evaluate, m.FETCH: self.fetch}
        return actions[message.metadata.message_type](content)

    def setup(self, content: RecordDict) -> RecordDict:
        setup, node = m.values(content, m.CONFIG), self._context.node_config
        self._setup, self._staged = setup, {}
        wanted = "cpu" if setup["device"] == "cpu" else str(node.get("device", "auto"))
        device = choose_device(wanted, simulated=setup["simulated"], clients=setup["clients"])
        shared = max(1, cores() // setup["clients"]) if setup["simulated"] else cores()
        torch.set_num_threads(int(setup["threads"] or node.get("threads", shared)))
        self.replica = Replica(from_plain(ReplicaSpec, json.loads(setup["spec"])), device)
        self.replica.restore(load(m.unpack_bytes(content[m.SNAPSHOT])))
        name = torch.cuda.get_device_name(device) if device.type == "cuda" else f"cpu × {torch.get_num_threads()}"
        return RecordDict({m.CONFIG: ConfigRecord({"device": name})})

    def stage(self, content: RecordDict) -> RecordDict:
        self._staged[m.values(content, m.CONFIG)["step"]] = self.replica.upload(m.get_batch(content))
        return RecordDict()

    def train(self, content: RecordDict) -> RecordDict:
        config, began = m.values(content, m.CONFIG), time.perf_counter()
        step = config.get("step", 0)
        batch = self.replica.upload(m.get_batch(content)) if m.CLIPS in content else self._staged.pop(step, None)
        metrics = MetricRecord({"clips": 0})
        if batch is not None:
            mu = m.values(content, m.STRATEGY_CONFIG).get("proximal-mu", 0.0)
            self.replica.weights.freeze_norms(config.get("frozen-norms", False))
            loss, right = self.replica.step(batch, step=step, lr=config["lr"], proximal_mu=mu)
            seconds = time.perf_counter() - began
            metrics = MetricRecord({"clips": len(batch.colours), "loss": loss, "right": right, "seconds": seconds})
        reply = RecordDict({m.METRICS: metrics})
        if config["sync"]:
            reply[m.WEIGHTS] = m.pack(self.replica.vector())
        return reply

    def evaluate(self, content: RecordDict) -> RecordDict:
        if m.CLIPS not in content:
            return RecordDict()
        batch, began = m.get_batch(content), time.perf_counter()
        if m.WEIGHTS in content:
            self._merged = m.unpack(content[m.WEIGHTS])
        scores = self.replica.probabilities(self._merged, batch)
        right = int((scores.argmax(1) == batch.labels).sum())
        metrics = MetricRecord({"clips": len(scores), "right": right, "seconds": time.perf_counter() - began})
        return RecordDict({m.METRICS: metrics, m.PROBABILITIES: m.pack(scores)})

    def fetch(self, content: RecordDict) -> RecordDict:
        counters = save({name: value.cpu() for name, value in self.replica.weights.counters.items()})
        reply = RecordDict({m.WEIGHTS: m.pack(self.replica.vector()), m.COUNTERS: m.pack_bytes(counters)})
        if m.values(content, m.CONFIG)["snapshot"]:
            reply[m.SNAPSHOT] = m.pack_bytes(save(self.replica.snapshot()))
        return reply
