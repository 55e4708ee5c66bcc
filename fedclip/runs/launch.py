"""Training from Python and from the command line."""

import os
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from subprocess import TimeoutExpired
from typing import Any

from fedclip.config import Overrides, dump_config, load_config, override
from fedclip.errors import FedclipError
from fedclip.files import write_file
from fedclip.runs.flower import Flower, last_words, start_flower
from fedclip.runs.folder import LOCK_WAIT, RunFolder
from fedclip.runs.prepare import new_run, prepare
from fedclip.runs.progress import Follower, say
from fedclip.settings import Config

PathLike = str | os.PathLike[str]
POLL_SECONDS = 0.2
LOG_SECONDS = 3.0  # after a failure, for the last lines of Flower's log to arrive


def train(config: Config | PathLike, out: PathLike | None = None, *, superlink: str | None = None) -> dict[str, Any]:
    """Train a recipe into a new run folder. Returns the summary, with the folder under `run`."""
    config = config if isinstance(config, Config) else load_config(config)
    with start_flower(superlink) as flower:  # it starts up while the recipe is checked
        return _train_one(flower, new_run(config, Path(out) if out else None, say))


def resume(run: PathLike, overrides: Overrides = (), *, superlink: str | None = None) -> dict[str, Any]:
    """Go on from a run's checkpoint. `overrides` may add epochs, or say where the data has moved."""
    folder = RunFolder.open(Path(run))
    with start_flower(superlink) as flower:
        return _train_one(flower, folder) if reopen(folder, overrides) else {**folder.summary(), "run": folder.path}


def reopen(folder: RunFolder, overrides: Overrides = ()) -> bool:
    """Check that a run can go on, and say whether it has anything left to do."""
    if folder.is_training(LOCK_WAIT):
        raise FedclipError(f"{folder.path} is still being trained")
    config, summary = override(folder.config(), overrides), folder.summary()
    total = prepare(config, folder).total_steps
    if total < summary.get("steps", 0):
        raise FedclipError(f"the run has taken {summary['steps']} steps, more than the {total} now asked for")
    if overrides:
        write_file(folder.path / "config.toml", dump_config(config))
    for leftover in [*folder.path.glob(".*.partial"), *folder.path.glob("checkpoint/.*.partial")]:
        leftover.unlink()
    return summary.get("status") != "completed" or summary["steps"] != total


def _train_one(flower: Flower, folder: RunFolder) -> dict[str, Any]:
    say(f"training in {folder.path}")
    (summary,) = run_all(flower, [folder], folder.path / "flower.log")
    if summary["status"] != "completed":
        raise FedclipError(summary["error"] or f"the run was stopped; go on with `fedclip resume {folder.path}`")
    return {**summary, "run": folder.path}


def run_all(flower: Flower, folders: list[RunFolder], log: Path) -> list[dict[str, Any]]:
    """Train checked run folders one after another, in one Flower run. Returns their summaries."""
    for folder in folders:
        folder.set_status("queued")
    titles = [f"run {number} of {len(folders)}: " if len(folders) > 1 else "" for number in range(1, len(folders) + 1)]
    followers = [Follower(folder, title) for folder, title in zip(folders, titles, strict=True)]
    process, lock = flower.submit(folders, log)
    for folder, follower in zip(folders, followers, strict=True):
        with closing(follower):
            try:
                _follow(folder, follower, lambda: process.poll() is None)
            except KeyboardInterrupt:
                lock.release()
                if folder.summary()["status"] == "running":
                    say("saving a checkpoint; press Ctrl-C again to stop without one")
                    _follow(folder, follower, lambda: process.poll() is None)
                say(f"stopped; go on with `fedclip resume {folder.path}`")
                raise
        if (status := folder.summary()["status"]) != "completed" and (status != "failed" or folder is folders[-1]):
            with suppress(TimeoutExpired):
                process.wait(LOG_SECONDS)
            if status in ("queued", "running"):
                cause = f"did not start ({last_words(log)})" if status == "queued" else "was killed or crashed"
                folder.set_status("failed", f"the ServerApp {cause}; see {log}, then `fedclip resume {folder.path}`")
            break
    return [folder.summary() for folder in folders]


def _follow(folder: RunFolder, follower: Follower, flower_is_up: Callable[[], bool]) -> None:
    while True:
        summary = folder.summary()
        follower.update(summary)
        if summary["status"] == "queued":
            going = flower_is_up()
        else:
            going = summary["status"] == "running" and folder.is_training()
        if not going:
            follower.update(folder.summary())
            return
        time.sleep(POLL_SECONDS)
