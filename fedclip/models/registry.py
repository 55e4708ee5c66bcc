"""Every network by name. Each takes normalised N × 3 × T × H × W clips and returns logits."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from fedclip.errors import FedclipError, suggest
from fedclip.models import kinetics, tsm
from fedclip.models.tiny import Tiny
from fedclip.plugins import load_object

Factory = Callable[[int], nn.Module]


@dataclass(frozen=True)
class Architecture:
    build: Factory
    fetch_weights: Callable[[], dict[str, Tensor]] | None = None
    mean: tuple[float, ...] = (0.45, 0.45, 0.45)
    std: tuple[float, ...] = (0.225, 0.225, 0.225)
    kinetics_clips: dict[str, Any] = field(default_factory=dict)  # how the published weights saw their clips
    tried_in_bfloat16: bool = True  # only such a network gets it without being asked


def _published(build: Factory, file: str, frames: int, stride: int, size: int) -> Architecture:
    clips = {"frames": frames, "stride": stride, "size": size, "fps": 30.0, "framing": "centre-crop"}
    return Architecture(build, partial(kinetics.download, file), kinetics_clips=clips)


ARCHITECTURES = {
    "x3d_xs": _published(kinetics.x3d, "X3D_XS", 4, 12, 182),
    "x3d_s": _published(kinetics.x3d, "X3D_S", 13, 6, 182),
    "x3d_m": _published(kinetics.x3d, "X3D_M", 16, 5, 256),
    "x3d_l": _published(partial(kinetics.x3d, depth_factor=5.0), "X3D_L", 16, 5, 356),
    "slowfast_r50": _published(kinetics.slowfast, "SLOWFAST_8x8_R50", 32, 2, 256),
    "tiny": Architecture(Tiny, tried_in_bfloat16=False),
}


def is_users_own(name: str) -> bool:
    return ":" in name and not name.startswith("tsm:")


def find_architecture(name: str, code: Path | None = None) -> Architecture:
    """Look a name up. `module:factory` is imported, from the folder `code` if it is there."""
    if is_users_own(name):
        return Architecture(load_object(name, code), tried_in_bfloat16=False)
    if name.startswith("tsm:"):
        backbone = name.removeprefix("tsm:").removeprefix("timm/")
        mean, std = tsm.normalisation(backbone)
        build, fetch = partial(tsm.TemporalShiftNetwork, backbone), partial(tsm.download, backbone)
        # Depthwise layers, as in MobileNets, train more slowly in bfloat16.
        return Architecture(build, fetch, mean, std, tried_in_bfloat16=backbone.startswith("resnet"))
    if name not in ARCHITECTURES:
        raise FedclipError(f"unknown model {name!r}; {suggest(name, [*ARCHITECTURES, 'tsm:NAME', 'module:factory'])}")
    return ARCHITECTURES[name]


def head_of(network: nn.Module) -> tuple[str, nn.Module]:
    """The layer that scores the classes: the last linear or convolutional one."""
    kinds = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)
    layers = [(name, layer) for name, layer in network.named_modules() if isinstance(layer, kinds)]
    if not layers:
        raise FedclipError("the network needs a linear or convolutional layer as its head")
    return layers[-1]


def head_keys(network: nn.Module) -> set[str]:
    name, head = head_of(network)
    return {f"{name}.{key}".lstrip(".") for key in head.state_dict()}
