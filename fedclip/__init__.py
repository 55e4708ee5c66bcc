"""Train action and gesture recognisers straight from long, uncut videos."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
__all__ = ["Clip", "ClipReader", "FedclipError", "SlidingClassifier", "load_config", "load_model", "resume", "train"]

if TYPE_CHECKING:
    from fedclip.config import load_config
    from fedclip.data.clip_reader import Clip, ClipReader
    from fedclip.errors import FedclipError
    from fedclip.inference.window import SlidingClassifier
    from fedclip.models.store import load_model
    from fedclip.runs.launch import resume, train

# Loaded on first use, so that importing fedclip pulls in neither torch, Flower nor PyAV.
_HOMES = {
    "Clip": "data.clip_reader",
    "ClipReader": "data.clip_reader",
    "FedclipError": "errors",
    "SlidingClassifier": "inference.window",
    "load_config": "config",
    "load_model": "models.store",
    "resume": "runs.launch",
    "train": "runs.launch",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fedclip' has no attribute {name!r}")
    return getattr(import_module(f"fedclip.{_HOMES[name]}"), name)
