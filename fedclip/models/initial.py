"""The weights that training starts from."""

import numpy as np
import torch
from torch import Tensor

from fedclip.errors import FedclipError
from fedclip.models import kinetics
from fedclip.models.model import Model, ModelInfo
from fedclip.models.registry import find_architecture, head_keys, head_of
from fedclip.models.store import load_weights, read_weights
from fedclip.settings import ClipSettings, Config


def torch_seed(*parts: int) -> int:
    return int(np.random.SeedSequence([len(parts), *parts]).generate_state(1)[0])


def initial_replicas(
    config: Config, classes: list[str], clips: ClipSettings, background: str | None, *, pretrained: bool = True
) -> tuple[Model, list[dict[str, Tensor]]]:
    """The model, and each client's state: one backbone, and a head of its own.

    A fedclip model with the very same classes keeps its head. `pretrained=False` skips the loading, for a
    caller that has weights of its own.
    """
    architecture = find_architecture(config.model.name, config.code)
    info = ModelInfo(config.model.name, classes, clips, list(architecture.mean), list(architecture.std), background)
    source = config.model.pretrained if pretrained else False
    if source is None:
        source = architecture.fetch_weights is not None
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(config.train.seed)
        network = architecture.build(len(classes))
        keep_head = False
        if source is True:
            if architecture.fetch_weights is None:
                raise FedclipError(f"{info.architecture} has no published weights; set model.pretrained = false")
            load_weights(network, architecture.fetch_weights(), info.architecture, head_keys(network))
        elif source:
            source = source / "model.safetensors" if source.is_dir() else source
            if not source.is_file():
                raise FedclipError(f"model.pretrained: there is no file {source}")
            is_safetensors = source.suffix == ".safetensors"
            state, earlier = read_weights(source) if is_safetensors else (kinetics.read_checkpoint(source), None)
            keep_head = earlier is not None and earlier.classes == classes
            load_weights(network, state, source, set() if keep_head else head_keys(network))
        states = []
        for client in range(config.federation.clients):
            if not keep_head:
                torch.manual_seed(torch_seed(config.train.seed, client))
                head_of(network)[1].reset_parameters()  # type: ignore[operator]
            states.append({key: value.clone() for key, value in network.state_dict().items()})
    return Model(network, info), states
