"""Kills clients, the server and the command at seeded random moments: python -m tests.soak [KILLS] [SEED]"""

import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from fedclip.runs import checkpoint
from fedclip.runs.folder import RunFolder
from tests.helpers import living, make_numbered_set, start_cli, steps_logged, wait_for

SETTINGS = ("federation.clients=3", "train.checkpoint_seconds=0.05", "train.steps=1000000", "model.name=nets:Dropping")


def named(command, word):
    found = []
    for process in psutil.Process(command.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [process] if word in " ".join(process.cmdline()[:2]) else []
    return living(found)


def saved_step(run):
    saved = checkpoint.load(run)
    return saved.progress["step"] if saved else 0


def soak(folder, kills, draw):
    run, done, safe = RunFolder(folder / "run"), Counter(), 0
    arguments = ["train", make_numbered_set(folder), "--out", run.path, *(f"--set={item}" for item in SETTINGS)]
    while done.total() < kills:
        command, arguments = start_cli(*arguments), ["resume", run.path]

        def wait_for_progress():
            before = saved_step(run)
            wait_for(lambda: saved_step(run) > before)
            time.sleep(draw.uniform(0, 0.5))

        wait_for_progress()
        for _ in range(min(draw.choice([0, 1, 2, 2, 2]), kills - done.total() - 1)):
            draw.choice(named(command, "ray::ClientAppActor")).kill()
            done["client"] += 1
            wait_for_progress()
        family, safe = psutil.Process(command.pid).children(recursive=True), saved_step(run)
        victim = draw.choice(["server", "command"])
        (named(command, "flwr-simulation")[0] if victim == "server" else command).kill()
        done[victim] += 1
        command.communicate(timeout=60)
        assert command.returncode != 0 and wait_for(lambda family=family: not living(family), 20)
        assert saved_step(run) >= safe
        print(f"{dict(done)}: step {saved_step(run)} is safe", flush=True)
    total = steps_logged(run.path)[-1] + 10
    command = start_cli("resume", run.path, f"--set=train.steps={total}")
    command.communicate(timeout=120)
    assert command.returncode == 0 and steps_logged(run.path) == [*range(1, total + 1)]
    print(f"{done.total()} kills, no hang, no lost checkpoint, each of {total} steps logged once")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FEDCLIP_CACHE"] = scratch + "/cache"
        soak(
            Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 50, random.Random(sys.argv[2] if sys.argv[2:] else "0")
        )
