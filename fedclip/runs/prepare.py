"""Everything that is worked out, and checked, before the first step."""

import math
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fedclip.config import dump_config, override
from fedclip.data.classes import class_key
from fedclip.data.dataset import Dataset, load_dataset
from fedclip.data.plan import Plan, plan_epoch
from fedclip.errors import FedclipError, suggest
from fedclip.files import write_file
from fedclip.runs import origin
from fedclip.runs.folder import RunFolder
from fedclip.settings import Config
from fedclip.training.schedule import replica_settings

if TYPE_CHECKING:
    from flwr.serverapp.strategy import Strategy
    from torch import Tensor

    from fedclip.training.flat import FlatWeights
    from fedclip.training.replica import ReplicaSpec

MOST_REMARKS = 8


@dataclass(frozen=True)
class Start:
    dataset: Dataset
    clips_per_epoch: int
    spec: "ReplicaSpec"
    weights: "FlatWeights"  # of the server's own copy of the network
    states: list[dict[str, "Tensor"]]
    strategy: "Strategy | None"
    remarks: list[str]

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.clips_per_epoch / self.dataset.config.train.batch_size)

    @property
    def total_steps(self) -> int:
        train = self.dataset.config.train
        return train.steps or train.epochs * self.steps_per_epoch

    def ends_epoch(self, steps: int) -> bool:
        return steps % self.steps_per_epoch == 0 or steps == self.total_steps


def prepare(config: Config, folder: RunFolder | None = None) -> Start:
    """With a `folder`, also check that its run began with the same data and settings."""
    dataset = load_dataset(config)
    if folder:
        origin.record_or_check(folder, dataset)
    plan = _check_data(dataset)
    # Bad data is reported before the seconds that these imports take.
    from fedclip.models.initial import initial_replicas
    from fedclip.runs import checkpoint
    from fedclip.strategies.choice import build_strategy, remarks_on
    from fedclip.strategies.wrapped import WrappedStrategy, can_be_saved
    from fedclip.training.flat import FlatWeights
    from fedclip.training.replica import ReplicaSpec

    resuming = folder is not None and checkpoint.file_of(folder).exists()
    strategy = build_strategy(config)
    if resuming and strategy and not can_be_saved(strategy):
        name = type(strategy).__name__
        raise FedclipError(f"cannot resume: the strategy {name} has no state_dict and load_state_dict")
    model, states = initial_replicas(
        config, dataset.classes, dataset.clips, dataset.background, pretrained=not resuming
    )
    weights = FlatWeights(model.network, config.model)
    if strategy:
        checkpoint.to_tree(WrappedStrategy(strategy, weights.layers).state_dict(), {})  # fail now, not at a checkpoint
    train = replica_settings(config.train, config.federation)
    spec = ReplicaSpec(0, model.info, config.model, train, _class_weights(dataset, plan), config.code)
    return Start(dataset, len(plan), spec, weights, states, strategy, remarks_on(strategy, config))


def new_run(config: Config, out: Path | None, say: Callable[[str], None]) -> RunFolder:
    """Check a recipe and make its folder. A recipe that is refused leaves nothing behind."""
    config, existed = override(config), out is not None and out.exists()
    folder = RunFolder.create(out, Path(config.name).name or "run")
    try:
        if config.name == "demo" and config.data.videos is None:
            from fedclip.demo import draw_demo

            draw_demo(data := folder.path / "data")
            config = override(config, {"data.videos": data, "data.labels": data / "intervals.csv"})
        start = prepare(config, folder)
        write_file(folder.path / "config.toml", dump_config(config))
    except BaseException:
        for made in ("checkpoint", "data"):
            shutil.rmtree(folder.path / made, ignore_errors=True)
        if not existed:
            folder.path.rmdir()
        raise
    problems = start.dataset.problems
    more = [f"and {len(problems) - MOST_REMARKS} more; see `fedclip inspect`"] if len(problems) > MOST_REMARKS else []
    for remark in [*problems[:MOST_REMARKS], *more, *start.remarks]:
        say(remark)
    return folder


def _check_data(dataset: Dataset) -> Plan:
    dataset.check_lost()
    if question := next(dataset.open_questions(), None):
        raise FedclipError(question)
    plans = {name: plan_epoch(dataset, name) for name in ("train", "val")}
    for name, plan in plans.items():
        if not len(plan) and (name == "train" or dataset.splits[name].intervals):
            hint = '; its intervals are shorter than a clip, so set clips.short = "loop"'
            raise FedclipError(f"the {name} split has no clips{hint if dataset.splits[name].runs else ''}")
    if len(dataset.classes) < 2:
        raise FedclipError(f"there is only one class, {dataset.classes[0]!r}; add another, or set data.background")
    return plans["train"]


def _class_weights(dataset: Dataset, plan: Plan) -> list[float] | None:
    wanted = dataset.config.train.class_weights
    if wanted == "none":
        return None
    if isinstance(wanted, dict):
        weights = dict.fromkeys(map(class_key, dataset.classes), 1.0)
        for name, weight in wanted.items():
            if class_key(name) not in weights:
                raise FedclipError(
                    f"train.class_weights: no class is called {name!r}; {suggest(name, dataset.classes)}"
                )
            weights[class_key(name)] = weight
        return list(weights.values())
    counts = np.bincount(plan.label, minlength=len(dataset.classes))
    return (len(plan) / (np.count_nonzero(counts) * np.maximum(counts, 1))).tolist()
