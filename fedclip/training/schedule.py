"""The learning rate and α as functions of the place in the run."""

import math

from fedclip.settings import FederationSettings, TrainSettings

DEFAULT_ALPHA = 0.3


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
