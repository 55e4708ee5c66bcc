"""What a run was started with, so that a resume can refuse anything else by name."""

from typing import Any

from fedclip.config import flat_settings, override
from fedclip.data.dataset import Dataset
from fedclip.errors import FedclipError, listing
from fedclip.runs.folder import RunFolder
from fedclip.settings import Config

FILE = "checkpoint/origin.json"
# These cannot change a result. The data's paths are among them because the data itself is compared.
FREE_KEYS = {
    *("data.videos", "data.labels", "data.max_lost", "clips.threads", "train.epochs", "train.steps"),
    *("train.checkpoint_seconds", "train.validate_every", "federation.transport", "federation.device"),
    *("federation.threads", "federation.min_clients", "federation.join_seconds", "federation.step_seconds"),
}


def _binding(config: Config) -> dict[str, Any]:
    return {key: value for key, value in flat_settings(config).items() if key not in FREE_KEYS}


def record_or_check(folder: RunFolder, dataset: Dataset) -> None:
    now: dict[str, Any] = {"settings": _binding(dataset.config), "videos": dataset.fingerprints()}
    if not (then := folder.read(FILE)):
        folder.write(FILE, now)
        return
    then["settings"] = _binding(override(Config(), then["settings"]))  # keys of a later release take their defaults
    changed = {
        part: sorted(key for key in {*then[part], *now[part]} if then[part].get(key) != now[part].get(key))
        for part in now
    }
    if changed["settings"]:
        named = (f"{key} was {then['settings'].get(key)}, is {now['settings'].get(key)}" for key in changed["settings"])
        raise FedclipError(f"cannot resume with other settings: {listing(named)}")
    if changed["videos"]:
        raise FedclipError(f"cannot resume: these videos or their labels have changed: {listing(changed['videos'])}")
