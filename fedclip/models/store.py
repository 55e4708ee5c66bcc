"""The model file: safetensors whose header describes the model. Opening one runs no code that it names."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from fedclip.errors import FedclipError, listing
from fedclip.files import check_version, write_file
from fedclip.models import kinetics
from fedclip.models.model import Model, ModelInfo
from fedclip.models.registry import ARCHITECTURES, Factory, find_architecture, is_users_own
from fedclip.plugins import load_object
from fedclip.schema import from_plain, to_plain
from fedclip.settings import ClipSettings

FORMAT_VERSION = 1


def save_model(path: Path, state: Mapping[str, Tensor], info: ModelInfo) -> None:
    description = json.dumps({"format_version": FORMAT_VERSION, **to_plain(info)})
    write_file(path, save({key: value.contiguous().clone() for key, value in state.items()}, {"fedclip": description}))


def read_weights(path: Path) -> tuple[dict[str, Tensor], ModelInfo | None]:
    """The tensors of a safetensors file, and its description if fedclip wrote it."""
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata() or {}
            state = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (not a dict)
        if "fedclip" not in header:
            return state, None
        description = dict(json.loads(header["fedclip"]))
        check_version(description.pop("format_version", None), FORMAT_VERSION, path)
        return state, from_plain(ModelInfo, description)
    except (SafetensorError, OSError, ValueError, TypeError) as error:
        raise FedclipError(f"{path} is not a model file: {error}") from None


def load_weights(network: nn.Module, state: Mapping[str, Tensor], source: object, skip: set[str] | None = None) -> None:
    """Load every tensor but those in `skip`, or fail naming the ones that do not fit."""
    own = {key: value for key, value in network.state_dict().items() if key not in (skip or ())}
    given = {key: value for key, value in state.items() if key not in (skip or ())}
    faults = {
        "missing": [key for key in own if key not in given and not key.endswith("num_batches_tracked")],
        "unexpected": [key for key in given if key not in own],
        "of another shape": [k for k in own if k in given and getattr(given[k], "shape", None) != own[k].shape],
    }
    if any(faults.values()):
        details = "; ".join(f"{kind}: {listing(keys, 3)}" for kind, keys in faults.items() if keys)
        raise FedclipError(f"the weights of {source} do not fit the network ({details})")
    network.load_state_dict(given, strict=False)


def load_model(
    path: str | os.PathLike[str],
    *,
    factory: Factory | str | None = None,
    weights: str | os.PathLike[str] | None = None,
    device: str | torch.device | None = "cpu",
) -> Model:
    """Open a model file or a run folder's last model, ready to classify.

    A network of the user's own needs its `factory` again. A name such as `x3d_m` gives the published Kinetics-400
    classifier, downloaded or from the file `weights`. `device=None` takes a GPU when there is one.
    """
    file = Path(path)
    if str(path) in ARCHITECTURES and not file.exists():
        state, info = _kinetics_classifier(str(path), weights)
    else:
        file = file / "model.safetensors" if file.is_dir() else file
        if not file.is_file():
            raise FedclipError(f"there is no model file at {file}")
        state, described = read_weights(file)
        if described is None:
            raise FedclipError(f"{file} holds weights but no fedclip description")
        info = described
    if factory is None and is_users_own(info.architecture):
        raise FedclipError(
            f"{file} needs the network {info.architecture!r}, and a model file never runs code by itself; "
            "if you trust that code, pass it with --factory (in Python, factory=)"
        )
    build = load_object(factory, Path.cwd()) if isinstance(factory, str) else factory
    network = (build or find_architecture(info.architecture).build)(len(info.classes))
    load_weights(network, state, weights or file)
    try:
        return Model(network, info).to(device or ("cuda" if torch.cuda.is_available() else "cpu")).eval()
    except (RuntimeError, AssertionError) as error:
        raise FedclipError(f"cannot use the device {device!r}: {str(error).splitlines()[0]}") from None


def _kinetics_classifier(name: str, weights: str | os.PathLike[str] | None) -> tuple[dict[str, Tensor], ModelInfo]:
    architecture = ARCHITECTURES[name]
    if architecture.fetch_weights is None:
        raise FedclipError(f"{name} has no published weights; train it first")
    state = kinetics.read_checkpoint(Path(weights)) if weights else architecture.fetch_weights()
    clips = ClipSettings(**architecture.kinetics_clips)
    return state, ModelInfo(name, kinetics.class_names(), clips, list(architecture.mean), list(architecture.std))
