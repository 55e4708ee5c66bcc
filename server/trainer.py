"""One run from its start or its checkpoint to its end."""

import math
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from flwr.app import ConfigRecord
from numpy.typing import NDArray

from fedclip.errors import FedclipError, describe
from fedclip.evaluation.clips import ClipScores
from fedclip.machine import keep_freed_memory
from fedclip.models.store import save_model
from fedclip.pixels import Batch, frame_bytes
from fedclip.runs import checkpoint
from fedclip.runs.folder import Interrupted, RunFolder
from fedclip.runs.journal import Journal
from fedclip.runs.prepare import prepare
from fedclip.training.flat import Weights
from fedclip.training.schedule import alpha_in, learning_rate, norms_are_frozen
from server.federation import Clips, Federation, Snapshot
from server.feed import batches
from server.nodes import Nodes
from server.roster import Roster

CHECK_SECONDS = 0.5  # how often to look for a request to stop
REJOIN_SECONDS = 2.0
VALIDATION_BYTES, VALIDATION_CLIPS = 2**25, 64  # for each client in one round


class Trainer:
    def __init__(self, folder: RunFolder, nodes: Nodes, is_cancelled: Callable[[], bool]) -> None:
        keep_freed_memory()
        torch.set_num_threads(1)
        self._folder, self._nodes, self._is_cancelled = folder, nodes, is_cancelled
        self._config = config = folder.config()
        saved = checkpoint.load(folder)
        self._start = start = prepare(config, folder)
        self._journal = Journal(folder, start, saved.progress if saved else None)
        self._checked = self._recruited = self._saved = time.monotonic()
        chosen = nodes.gather(config.federation, folder.note, self._check_cancelled)
        self._roster = Roster(nodes, chosen, config.federation.step_seconds, self._journal.client_lost)
        self._federation = Federation(start, nodes, self._roster)
        self._federation.set_up(saved.replicas if saved else dict(enumerate(map(_fresh, start.states))))
        if saved:
            self._federation.strategy.load_state_dict(saved.strategy)
        self._journal.begin(self._federation.devices, "link" if nodes.link else "flower")
        start.states.clear()

    def run(self) -> None:
        try:
            self._train()
        except Interrupted:
            self._checkpoint()
            self._journal.publish("interrupted")
            raise
        except Exception as error:
            with suppress(FedclipError):  # a full disk must not hide the cause
                self._journal.publish("failed", describe(error))
            raise
        else:
            self._journal.publish("completed")
        finally:
            self._journal.close()

    def _train(self) -> None:
        start, journal, train = self._start, self._journal, self._start.spec.train
        with closing(batches(start.dataset, journal.step, start.total_steps, start.steps_per_epoch)) as feed:
            ahead = [next(feed, None)]

            def upcoming() -> Clips | None:
                ahead.append(batch := next(feed, None))
                return batch.clips if batch else None

            self._validate_if_due()
            while batch := ahead.pop():
                self._look_after_clients()
                step, began = journal.step, time.perf_counter()
                epoch, lr = step // start.steps_per_epoch, learning_rate(train, step, start.total_steps)
                self._roster.doing = f"taking step {step + 1}"
                self._federation.strategy.alpha = alpha_in(self._config.federation, epoch)
                # A wrapped strategy's w̄ is the merged model, so it must take in the last steps of an epoch.
                sync = start.strategy is not None and start.ends_epoch(step + 1)
                frozen = norms_are_frozen(train, step, start.total_steps)
                config = ConfigRecord({"step": step, "lr": lr, "sync": sync, "frozen-norms": frozen})
                metrics = self._federation.step(step, batch.clips, config, upcoming)
                journal.stepped(metrics, lr, time.perf_counter() - began, batch.unreadable)
                if train.best == "loss" and step + 1 >= train.best_after and start.ends_epoch(step + 1):
                    self._keep_if_best(-journal.epoch_loss(), lambda: self._federation.fetch()[0])
                self._validate_if_due()
                if time.monotonic() - self._saved >= train.checkpoint_seconds and ahead[0]:
                    self._checkpoint()
        self._checkpoint()

    def _check_cancelled(self) -> None:
        if time.monotonic() - self._checked >= CHECK_SECONDS:
            self._checked = time.monotonic()
            if self._is_cancelled():
                raise Interrupted

    def _look_after_clients(self) -> None:
        self._check_cancelled()
        alive, federation = self._roster.alive, self._config.federation
        if len(alive) < federation.min_clients:
            self._checkpoint()
            raise FedclipError(
                f"{len(alive)} clients are left, fewer than federation.min_clients = {federation.min_clients}; "
                f"step {self._journal.step} is saved"
            )
        if time.monotonic() - self._recruited < REJOIN_SECONDS:
            return
        self._recruited = time.monotonic()
        vacant = [client for client in range(federation.clients) if client not in alive]
        if joining := dict(zip(vacant, self._nodes.spare([*alive.values()], len(vacant)), strict=False)):
            self._roster.doing = "rejoining"
            self._federation.unstage()
            merged = _fresh(self._start.weights.state_with(self._federation.fetch()[0]))
            alive.update(joining)
            self._federation.set_up(dict.fromkeys(joining, merged))
            for client in joining.keys() & alive.keys():
                self._journal.client_rejoined(client)

    def _validate_if_due(self) -> None:
        start, step, train = self._start, self._journal.step, self._config.train
        due = step == start.total_steps or step % (start.steps_per_epoch * train.validate_every) == 0
        if not due or step <= self._journal.progress.validated:
            return
        self._roster.doing, began = f"validating step {step}", time.perf_counter()
        merged, _ = self._federation.fetch()
        self._save("model", merged)
        scores = self._score(merged) if start.dataset.splits["val"].runs else None
        metrics = self._journal.validated(scores, time.perf_counter() - began)
        if metrics and train.best == "macro_f1" and step >= train.best_after:
            self._keep_if_best(metrics["macro_f1"], lambda: merged, metrics)

    def _score(self, merged: Weights) -> ClipScores:
        dataset, clips = self._start.dataset, self._start.dataset.clips
        each = min(VALIDATION_CLIPS, math.ceil(VALIDATION_BYTES / (clips.frames * frame_bytes(clips.size))))
        scores = ClipScores(dataset, "val", dataset.classes)

        def classify(batch: Batch) -> NDArray[np.float32]:
            self._check_cancelled()
            return self._federation.classify(self._journal.step, merged, batch)

        scores.score_all(classify, each * self._config.federation.clients)
        return scores

    def _keep_if_best(self, score: float, merged: Callable[[], Weights], val: dict[str, Any] | None = None) -> None:
        if self._journal.is_best(score, val):
            self._save("best", merged())

    def _save(self, name: str, merged: Weights) -> None:
        info = replace(self._start.spec.info, step=self._journal.step)
        save_model(self._folder.path / f"{name}.safetensors", self._start.weights.state_with(merged), info)

    def _checkpoint(self) -> None:
        self._roster.doing = f"saving step {self._journal.step}"
        self._federation.unstage()
        merged, replicas = self._federation.fetch(snapshots=True)
        for client in range(self._config.federation.clients):
            if client not in replicas:
                replicas[client] = _fresh(self._start.weights.state_with(merged))
        state = self._federation.strategy.state_dict()
        checkpoint.save(self._folder, checkpoint.Checkpoint(self._journal.settled(), replicas, state))
        self._save("model", merged)
        self._saved = time.monotonic()


def _fresh(state: dict[str, torch.Tensor]) -> Snapshot:
    """A replica with these weights and a new optimiser."""
    return {f"model/{key}": value.contiguous().clone() for key, value in state.items()}
