"""The weights that travel, as one vector."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedclip.errors import FedclipError
from fedclip.models.registry import head_keys
from fedclip.settings import ModelSettings

_NORMS = nn.modules.batchnorm._BatchNorm


class FlatWeights:
    """Freezes what the settings ask, and makes all that can still change a view of one float32 `vector`.

    Trainable parameters come first, in the order of `layers`, then floating-point buffers. Frozen tensors and
    integer buffers stay out.
    """

    def __init__(self, network: nn.Module, settings: ModelSettings) -> None:
        self.network = network
        self._frozen_norms, self._all_norms_frozen = _freeze(network, settings), False
        still = {id(buffer) for norm in self._frozen_norms for buffer in norm.buffers()}
        parameters = {name: value for name, value in network.named_parameters() if value.requires_grad}
        if not parameters:
            raise FedclipError("model.freeze leaves nothing to train")
        saved = network.state_dict()
        buffers = {name: value for name, value in network.named_buffers() if name in saved and id(value) not in still}
        self.counters = {name: value for name, value in buffers.items() if not value.is_floating_point()}
        self.layers = {name: tuple(value.shape) for name, value in parameters.items()}
        self.parameter_count = sum(value.numel() for value in parameters.values())
        self._tensors = parameters | {name: value for name, value in buffers.items() if value.is_floating_point()}
        self.vector = self.gather(saved)
        parts = self.vector.split([value.numel() for value in self._tensors.values()])
        for value, part in zip(self._tensors.values(), parts, strict=True):
            value.data = part.view(value.shape)

    def gather(self, state: dict[str, Tensor]) -> Tensor:
        """The vector of a state dict."""
        return torch.cat([state[name].detach().float().flatten() for name in self._tensors])

    def state_with(self, weights: "Weights") -> dict[str, Tensor]:
        """Put `weights` into the network and return its state dict."""
        self.vector.copy_(torch.from_numpy(weights.vector))
        for name, value in weights.counters.items():
            self.counters[name].copy_(value)
        return self.network.state_dict()

    def training_mode(self) -> None:
        self.network.train()
        for norm in self.network.modules() if self._all_norms_frozen else self._frozen_norms:
            if isinstance(norm, _NORMS):
                norm.eval()

    def freeze_norms(self, frozen: bool) -> None:
        """Have every BatchNorm train on its running statistics, which still travel so that the replicas' agree."""
        if frozen != self._all_norms_frozen:
            self._all_norms_frozen = frozen
            self.training_mode()


@dataclass(frozen=True)
class Weights:
    vector: NDArray[np.float32]
    counters: dict[str, Tensor]


def _freeze(network: nn.Module, settings: ModelSettings) -> list[nn.Module]:
    """Stop the gradients of frozen parameters, and return the BatchNorm layers whose statistics stay fixed."""
    names = [name for name, _ in network.named_parameters()]
    if settings.freeze == "backbone":
        frozen = set(names) - head_keys(network)
    else:
        frozen = set()
        for prefix in settings.freeze:
            if not (found := {name for name in names if f"{name}.".startswith(f"{prefix}.")}):
                raise FedclipError(f"model.freeze: no layer is called {prefix!r}; the first parameter is {names[0]!r}")
            frozen |= found
    for name in frozen:
        network.get_parameter(name).requires_grad_(False)
    return [
        layer
        for name, layer in network.named_modules()
        if isinstance(layer, _NORMS) and (settings.freeze_batchnorm or f"{name}.weight" in frozen)
    ]
