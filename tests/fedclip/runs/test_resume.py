import os
import resource
import shutil
import signal

import psutil
import pytest

from fedclip import FedclipError, resume
from fedclip.config import dump_config
from fedclip.runs import checkpoint
from fedclip.runs.flower import start_flower
from fedclip.runs.folder import RunFolder
from fedclip.runs.launch import reopen, run_all
from tests.helpers import (
    cli,
    configured,
    living,
    logged,
    same_weights,
    start_cli,
    steps_logged,
    train_all,
    wait_for,
    write_numbered,
)

BASE = {"model__name": "nets:Dropping", "train__steps": 11}
CASES = {
    **{order: {"clips__order": order} for order in ("sequential", "mixed", "shuffled", "random")},
    "adamw": {"train__optimizer": "adamw", "federation__sync_every": 3, "federation__alpha": [0.2, 0.6]},
}
WRAPPED = {
    "federation__strategy": "FedAdam",
    "federation__sync_every": 2,
    "train__schedule": "cosine",
    "train__steps": 150,
}


@pytest.fixture(scope="module")
def runs(numbered, tmp_path_factory):
    """Each case unbroken, and in two parts. The long one is stopped by Ctrl-C in one run, and by kill -9 in another."""
    folder = tmp_path_factory.mktemp("resume")
    configs = {
        (name, steps): configured(numbered, **BASE | keys | {"train__steps": steps})
        for name, keys in CASES.items()
        for steps in (11, 7)
    }
    configs["long", 150] = configured(numbered, **BASE | WRAPPED)
    configs["forgetful", 11] = configured(numbered, **BASE, federation__strategy="rules:Forgetful")
    done = train_all(folder, configs)
    (folder / "long.toml").write_text(dump_config(configs["long", 150]))
    seconds = {signal.SIGINT: 300, signal.SIGKILL: 0.2}
    commands = {  # two runs share the machine
        how: start_cli(
            "train",
            folder / "long.toml",
            "--out",
            folder / how.name,
            "--set",
            f"train.checkpoint_seconds={every}",
            start_new_session=True,
        )
        for how, every in seconds.items()
    }
    ends = {}

    def stop_when_midway():
        for how, command in commands.items():
            run = done[how.name, 7] = RunFolder(folder / how.name)
            if (
                how not in ends
                and len(steps_logged(run.path)) > 20
                and (how == signal.SIGINT or checkpoint.file_of(run).exists())
            ):
                ends[how] = psutil.Process(command.pid).children(recursive=True)
                os.killpg(command.pid, how)
        return len(ends) == 2

    wait_for(stop_when_midway)
    for how, command in commands.items():
        command.communicate()
        run = done[how.name, 7]
        done[how] = (
            command.returncode,
            ends[how],
            run.summary()["status"],
            checkpoint.load(run).progress["step"],
            steps_logged(run.path),
        )
    broken = [done[name, 7] for name in [*CASES, "SIGINT", "SIGKILL"]]
    assert all(reopen(run, {} if "SIG" in run.path.name else {"train.steps": 11}) for run in broken)
    with start_flower(None) as flower:
        run_all(flower, broken, folder / "flower.log")
    return done


@pytest.mark.parametrize("name", CASES)
def test_a_run_in_two_parts_equals_an_unbroken_one(runs, name):
    assert same_weights(runs[name, 7].path, runs[name, 11].path)
    assert steps_logged(runs[name, 7].path) == [*range(1, 12)]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_bit_for_bit_and_leaves_no_process(runs, how):
    status, family, state, saved, steps = runs[how]
    assert len(family) > 5 and wait_for(lambda: not living(family), 10)
    assert 0 < saved <= steps[-1] < 150
    if how == signal.SIGINT:
        assert (status, state, saved) == (130, "interrupted", steps[-1])
    resumed, unbroken = runs[how.name, 7].path, runs["long", 150].path
    assert same_weights(resumed, unbroken)
    assert [entry | {"seconds": 0} for entry in logged(resumed)] == [
        entry | {"seconds": 0} for entry in logged(unbroken)
    ]


def test_changes_are_refused_by_name(runs, numbered, tmp_path, capsys):
    run = runs["mixed", 11].path
    before = (run / "config.toml").read_text()
    assert cli(capsys, "resume", run)[0] == 0
    assert "train.lr was 0.01, is 0.1" in cli(capsys, "resume", run, "--set", "train.lr=0.1")[2]
    assert "has taken 11 steps" in cli(capsys, "resume", run, "--set", "train.steps=3")[2]
    moved = shutil.copytree(numbered.parent, tmp_path / "moved")
    write_numbered(moved / "v1.mp4", 80, video=9)
    assert "have changed: v1.mp4" in cli(capsys, "resume", run, "--set", f"data.videos={moved}")[2]
    assert (run / "config.toml").read_text() == before
    with pytest.raises(FedclipError, match="Forgetful has no state_dict"):
        resume(runs["forgetful", 11].path, {"train.steps": 12})


def test_a_full_disk_leaves_the_last_checkpoint_whole(runs):
    run = runs["random", 11]
    saved, before = checkpoint.load(run), checkpoint.file_of(run).read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(FedclipError, match="cannot write"):
            checkpoint.save(run, saved)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert checkpoint.file_of(run).read_bytes() == before and not list(run.path.rglob("*.partial"))
