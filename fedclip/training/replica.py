"""One copy of the network, with its optimiser, on one device."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from fedclip.errors import FedclipError
from fedclip.models.initial import torch_seed
from fedclip.models.model import Model, ModelInfo
from fedclip.models.registry import find_architecture
from fedclip.pixels import Batch
from fedclip.settings import ModelSettings, TrainSettings
from fedclip.training.devices import low_precision
from fedclip.training.flat import FlatWeights


@dataclass(frozen=True)
class ReplicaSpec:
    """All that a client needs to build its replica, but the weights."""

    client: int
    info: ModelInfo
    model: ModelSettings
    train: TrainSettings
    class_weights: list[float] | None = None
    code: Path | None = None


class DeviceBatch(NamedTuple):
    yuv: Tensor
    colours: Tensor
    labels: Tensor


class Replica:
    def __init__(self, spec: ReplicaSpec, device: torch.device) -> None:
        self.spec, self.device = spec, device
        if device.type == "cuda" and device.index is not None:
            torch.cuda.set_device(device)  # seeding and pinning act on the current GPU
        architecture = find_architecture(spec.info.architecture, spec.code)
        network = architecture.build(len(spec.info.classes))
        self.model = Model(network, spec.info).to(device)
        self.weights = FlatWeights(network, spec.model)
        self.weights.training_mode()
        self._speedups = set(spec.train.gpu_speedups) if device.type == "cuda" else {"fused"}
        self._optimizer = _optimizer(network, spec.train, fused="fused" in self._speedups)
        self._parameters = [value for group in self._optimizer.param_groups for value in group["params"]]
        self._forward = torch.compile(network, mode="reduce-overhead") if "compile" in self._speedups else network
        measured = architecture.tried_in_bfloat16 and device.type == "cpu"
        mixed = spec.train.precision == "mixed" or (spec.train.precision == "auto" and measured)
        self._precision = low_precision(device) if mixed else None
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._precision is torch.float16)
        self._uploads = torch.cuda.Stream(device) if "pinned" in self._speedups else None
        self._class_weights = torch.tensor(spec.class_weights, device=device) if spec.class_weights else None
        self._anchor: Tensor | None = None  # the latest w̄, kept only for a proximal term
        self._host_vector: Tensor | None = None

    def upload(self, batch: Batch) -> DeviceBatch:
        host = torch.from_numpy(batch.data), torch.tensor(batch.colours), torch.tensor(batch.labels)
        if self._uploads is None:
            return DeviceBatch(*(value.to(self.device) for value in host))
        with torch.cuda.stream(self._uploads):
            uploaded = DeviceBatch(*(value.pin_memory().to(self.device, non_blocking=True) for value in host))
        for value in uploaded:
            value.record_stream(torch.cuda.current_stream(self.device))
        return uploaded

    def step(self, batch: DeviceBatch, *, step: int, lr: float, proximal_mu: float = 0.0) -> tuple[float, int]:
        """Take one optimiser step. Returns the mean loss and how many clips were right."""
        train = self.spec.train
        seed = torch_seed(train.seed, self.spec.client, step)
        (torch.cuda.manual_seed if self.device.type == "cuda" else torch.default_generator.manual_seed)(seed)
        if self._uploads is not None:
            torch.cuda.current_stream(self.device).wait_stream(self._uploads)
        inputs = self.model.inputs(batch.yuv, batch.colours)
        if "channels-last" in self._speedups:
            inputs = inputs.contiguous(memory_format=torch.channels_last_3d)
        with torch.autocast(self.device.type, self._precision, enabled=self._precision is not None):
            logits = self._forward(inputs).float()
        losses = functional.cross_entropy(logits, batch.labels, reduction="none", label_smoothing=train.label_smoothing)
        # torch's own weighting divides by the weights in the batch, which undoes it for a replica's few clips.
        loss = (losses if self._class_weights is None else losses * self._class_weights[batch.labels]).mean()
        self._scaler.scale(loss).backward()
        if proximal_mu:
            self._scaler.unscale_(self._optimizer)
            self._add_proximal_gradient(proximal_mu)
        for group in self._optimizer.param_groups:
            group["lr"] = lr
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        value, right = torch.stack([loss.detach(), (logits.argmax(1) == batch.labels).sum()]).tolist()
        if not math.isfinite(value):
            raise FedclipError(f"the loss is {value}; try a lower train.lr")
        return value, int(right)

    def _add_proximal_gradient(self, mu: float) -> None:
        assert self._anchor is not None
        pull = (self.weights.vector - self._anchor).mul_(mu)
        for value in self._parameters:
            if value.grad is not None:
                start = int(value.storage_offset())
                value.grad += pull[start : start + value.numel()].view_as(value)

    def mix(self, mean: NDArray[np.float32], alpha: float, *, keep: bool = False) -> None:
        """w ← (1 − α) w̄ + α w. With `keep`, w̄ stays as the anchor of the proximal term."""
        target = torch.from_numpy(mean).to(self.device)
        self.weights.vector.lerp_(target, 1 - alpha)
        self._anchor = target if keep else None

    def vector(self) -> NDArray[np.float32]:
        """The travelling weights. Not a copy: valid until the replica next changes."""
        if self._uploads is None:
            return self.weights.vector.cpu().numpy()
        if self._host_vector is None:
            self._host_vector = torch.empty_like(self.weights.vector, device="cpu", pin_memory=True)
        return self._host_vector.copy_(self.weights.vector).numpy()

    def probabilities(self, merged: NDArray[np.float32], batch: Batch) -> NDArray[np.float32]:
        """Classify with the merged weights, and leave the replica as it was."""
        own = self.weights.vector.clone()
        self.weights.vector.copy_(torch.from_numpy(merged))
        try:
            return self.model.eval().probabilities(batch)
        finally:
            self.weights.vector.copy_(own)
            self.weights.training_mode()

    def snapshot(self) -> dict[str, Tensor]:
        """Everything that a later step depends on."""
        tensors = {f"model/{key}": value for key, value in self.model.network.state_dict().items()}
        for number, state in self._optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{number}/{key}": value for key, value in state.items() if value is not None}
        tensors |= {f"scaler/{key}": torch.tensor(value) for key, value in self._scaler.state_dict().items()}
        if self._anchor is not None:
            tensors["anchor"] = self._anchor
        return {key: value.to("cpu", copy=True).contiguous() for key, value in tensors.items()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        """The inverse of `snapshot`. With the `model/` tensors alone, the optimiser starts afresh."""

        def under(prefix: str) -> dict[str, Tensor]:
            return {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}

        self.model.network.load_state_dict(under("model/"))
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in under("optimizer/").items():
            number, name = key.split("/")
            state.setdefault(int(number), {})[name] = value.clone()
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": state})
        if scaler := under("scaler/"):
            self._scaler.load_state_dict({key: value.item() for key, value in scaler.items()})
        self._anchor = tensors["anchor"].to(self.device) if "anchor" in tensors else None


def _optimizer(network: nn.Module, train: TrainSettings, *, fused: bool) -> torch.optim.Optimizer:
    trained = [value for value in network.parameters() if value.requires_grad]
    decayed = [value for value in trained if train.decay_norms_and_biases or value.ndim > 1]
    spared = [value for value in trained if not train.decay_norms_and_biases and value.ndim <= 1]
    groups = [{"params": decayed, "weight_decay": train.weight_decay}, {"params": spared, "weight_decay": 0.0}]
    if train.optimizer == "adamw":
        return torch.optim.AdamW(groups, lr=train.lr, fused=fused or None)
    return torch.optim.SGD(groups, lr=train.lr, momentum=train.momentum, fused=fused or None)
