"""The checkpoint: one safetensors file, replaced atomically. It holds nothing pickled."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from flwr.app import Array, ArrayRecord
from safetensors import SafetensorError, safe_open
from safetensors.torch import save as to_bytes
from torch import Tensor

from fedclip.errors import FedclipError
from fedclip.files import check_version, write_file
from fedclip.runs.folder import RunFolder

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    progress: dict[str, Any]
    replicas: dict[int, dict[str, Tensor]]
    strategy: dict[str, Any]


def file_of(folder: RunFolder) -> Path:
    return folder.path / "checkpoint" / "state.safetensors"


def save(folder: RunFolder, checkpoint: Checkpoint) -> None:
    tensors: dict[str, Tensor] = {}
    tree = json.dumps(to_tree(vars(checkpoint), tensors)).encode()
    tensors["tree"] = torch.frombuffer(bytearray(tree), dtype=torch.uint8)
    write_file(file_of(folder), to_bytes(tensors, {"format_version": str(FORMAT_VERSION)}))


def load(folder: RunFolder) -> Checkpoint | None:
    if not (path := file_of(folder)).exists():
        return None
    try:
        with safe_open(path, "pt") as file:
            check_version(int(file.metadata()["format_version"]), FORMAT_VERSION, path)
            return Checkpoint(**_from_tree(json.loads(file.get_tensor("tree").numpy().tobytes()), file))
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise FedclipError(f"{path} is damaged: {error}") from None


def to_tree(value: Any, tensors: dict[str, Tensor]) -> Any:
    """JSON for `value`, in which each container is {kind: content} and each array is the name of one of `tensors`."""
    if isinstance(value, Tensor | np.ndarray | np.generic):
        name = str(len(tensors))
        own = value.detach().cpu().clone() if isinstance(value, Tensor) else torch.from_numpy(np.array(value))
        tensors[name] = own.contiguous()
        return {"tensor" if isinstance(value, Tensor) else "array" if isinstance(value, np.ndarray) else "scalar": name}
    if isinstance(value, ArrayRecord):
        return {"record": to_tree({key: array.numpy() for key, array in value.items()}, tensors)}
    if isinstance(value, dict):
        return {"dict": [[to_tree(key, tensors), to_tree(item, tensors)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return {"list" if isinstance(value, list) else "tuple": [to_tree(item, tensors) for item in value]}
    if value is None or isinstance(value, str | int | float):
        return value
    raise FedclipError(
        f"a strategy's state_dict may hold numbers, text, arrays, lists and dicts, but no {type(value).__name__}"
    )


def _from_tree(tree: Any, file: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    ((kind, content),) = tree.items()
    if kind == "dict":
        return {_from_tree(key, file): _from_tree(item, file) for key, item in content}
    if kind in ("list", "tuple"):
        return (list if kind == "list" else tuple)(_from_tree(item, file) for item in content)
    if kind == "record":
        return ArrayRecord({key: Array(array) for key, array in _from_tree(content, file).items()})
    tensor = file.get_tensor(content).clone()
    return tensor if kind == "tensor" else tensor.numpy() if kind == "array" else tensor.numpy()[()]
