"""Networks that the tests name as a user would, some of which misbehave on purpose."""

import os
import time
from pathlib import Path

import torch
from marks import first_to
from torch import nn


class Small(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.conv, self.norm = nn.Conv3d(3, 4, (2, 4, 4), (2, 4, 4)), nn.BatchNorm3d(4)
        self.head, self.steps = nn.Linear(64, classes), 0

    def forward(self, clips):
        if self.training:
            self.steps += 1
            clips = self.act(clips)
        return self.head(self.norm(self.conv(clips)).tanh().mean(2).flatten(1))

    def act(self, clips):
        return clips


class Dropping(Small):
    """Random, and slow enough to be stopped midway."""

    def act(self, clips):
        time.sleep(0.01)
        return nn.functional.dropout(clips, 0.2)


class Recording(Small):
    def act(self, clips):
        bits = (clips[:, 1, 0, 2::4, 2::4].flatten(1) > 0).long()
        with Path(os.environ["TEST_MARKS"], f"seen-{os.getpid()}").open("a") as file:
            print((bits << torch.arange(16)).sum(1).tolist(), file=file)
        return clips


class Raising(Small):
    def act(self, clips):
        if self.steps == 3:
            raise ValueError("out of cheese")
        return clips


class Diverging(Small):
    def act(self, clips):
        return clips * float("nan") if self.steps == 2 else clips


class Dying(Small):
    def act(self, clips):
        if self.steps == 3 and first_to("die"):
            os._exit(1)
        return clips


class Hanging(Small):
    def act(self, clips):
        if self.steps == 3 and first_to("hang"):
            time.sleep(600)
        return clips


class Outlying(Small):
    """One replica's weights and statistics are far off after every step."""

    def act(self, clips):
        if self.steps == 1:
            self.is_outlier = first_to("outlier-" + type(self).__name__)
        if self.is_outlier:
            self.conv.bias.data += 1000
        return clips


OutlyingA, OutlyingB, OutlyingC = (type(name, (Outlying,), {}) for name in "ABC")
