"""The learning rate, α and BatchNorm's mode as functions of the place in the run."""

import math
from dataclasses import replace

from fedclip.settings import FederationSettings, TrainSettings

DEFAULT_ALPHA = 0.3


def replica_settings(train: TrainSettings, federation: FederationSettings) -> TrainSettings:
    """What each replica's optimiser needs for the mean of their steps to match one replica's on the whole batch.

    AdamW divides by the gradient's noise, which is √M times as large on an M-th of the clips. SGD needs no change.
    """
    if train.optimizer != "adamw" or federation.strategy != "mean":
        return train
    gain = math.sqrt(federation.clients)
    return replace(train, lr=train.lr * gain, min_lr=train.min_lr * gain, weight_decay=train.weight_decay / gain)


def norms_are_frozen(train: TrainSettings, step: int, total_steps: int) -> bool:
    return step >= train.freeze_batchnorm_after * total_steps


def learning_rate(train: TrainSettings, step: int, total_steps: int) -> float:
    """The rate of `step`, counted from 0. With restarts, the last cycle repeats."""
    progress = 0.0
    if train.schedule == "cosine":
        progress = step / total_steps
    elif train.schedule == "restarts" and train.cycles:
        into = step
        for length in train.cycles:
            if into < length:
                break
            into -= length
        progress = into % length / length
    rate = train.lr - (train.lr - train.min_lr) * (1 - math.cos(math.pi * progress)) / 2
    return rate * min(1.0, (step + 1) / (train.warmup_steps + 1))


def alpha_in(federation: FederationSettings, epoch: int) -> float | list[float]:
    """α in `epoch`, counted from 0. A schedule comes before `alpha`, and its last value holds from then on."""
    if federation.alpha_schedule:
        return federation.alpha_schedule[min(epoch, len(federation.alpha_schedule) - 1)]
    if federation.alpha is not None:
        return federation.alpha
    return DEFAULT_ALPHA if federation.strategy == "mean" else 0.0
