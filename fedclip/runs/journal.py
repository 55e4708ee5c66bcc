"""What the server writes down as a run goes: metrics.jsonl, summary.json and the report."""

import json
import logging
import os
import time
from dataclasses import asdict, dataclass, field
from typing import Any

from fedclip import __version__
from fedclip.data.cutting import clip_length
from fedclip.errors import FedclipError
from fedclip.evaluation.clips import ClipScores
from fedclip.evaluation.metrics import headline
from fedclip.report.page import write_report
from fedclip.runs.folder import RunFolder
from fedclip.runs.prepare import Start

PUBLISH_SECONDS = 10.0
PUBLISH_SHARE = 0.01  # of the time, at most, goes into rewriting the report


@dataclass
class Progress:
    """The part of a checkpoint that is neither replicas nor strategy."""

    step: int = 0
    clips: int = 0
    validated: int = 0  # the last step that was
    metrics_bytes: int = 0
    seconds: dict[str, float] = field(
        default_factory=lambda: dict.fromkeys(("waiting", "computing", "exchanging", "validating"), 0.0)
    )
    val: dict[str, Any] | None = None
    best: dict[str, Any] | None = None
    events: list[dict[str, Any]] = field(default_factory=list)
    damaged: dict[str, str] = field(default_factory=dict)
    epoch: dict[str, float] = field(default_factory=dict)  # sums over the current one: clips, loss, lost


class Journal:
    def __init__(self, folder: RunFolder, start: Start, progress: dict[str, Any] | None) -> None:
        self._folder, self._start = folder, start
        self.progress = Progress(**progress or {})
        if self.step > start.total_steps:
            raise FedclipError(f"the run has taken {self.step} steps, more than the {start.total_steps} now asked for")
        # Lines written after the checkpoint will be written again.
        self._metrics = (folder.path / "metrics.jsonl").open("ab", buffering=0)
        self._metrics.truncate(min(self.progress.metrics_bytes, self._metrics.tell()))
        self._facts: dict[str, Any] = {}
        self._next_publication = 0.0

    @property
    def step(self) -> int:
        """How many steps have been taken."""
        return self.progress.step

    def begin(self, devices: dict[int, str], transport: str) -> None:
        self._facts = {"devices": [devices[client] for client in sorted(devices)], "transport": transport}
        self.publish()

    def stepped(self, metrics: dict[str, Any], lr: float, seconds: float, unreadable: list[tuple[str, str]]) -> None:
        progress, start = self.progress, self._start
        epoch, into = divmod(progress.step, start.steps_per_epoch)
        progress.step += 1
        progress.clips += metrics["clips"]
        computing = min(seconds, metrics.pop("seconds", 0.0))
        waiting = max(0.0, metrics.pop("fetching") - computing)
        for name, spent in (
            ("waiting", waiting),
            ("computing", computing),
            ("exchanging", seconds - computing - waiting),
        ):
            progress.seconds[name] += spent
        self._write({"step": self.step, "epoch": epoch + 1, "lr": lr, **metrics, "seconds": round(seconds, 5)})
        added = {"clips": metrics["clips"], "loss": metrics.get("loss", 0) * metrics["clips"], "lost": len(unreadable)}
        progress.epoch = {key: value + (progress.epoch[key] if into else 0) for key, value in added.items()}
        if unreadable:
            self._damaged(dict(unreadable))
            start.dataset.check_lost(progress.epoch["lost"] / start.clips_per_epoch, progress.damaged)
        if time.monotonic() >= self._next_publication:
            logging.getLogger("flwr").info("step %d of %d, loss %s", self.step, start.total_steps, metrics.get("loss"))
            self.publish()

    def epoch_loss(self) -> float:
        return self.progress.epoch["loss"] / max(1, self.progress.epoch["clips"])

    def validated(self, scores: ClipScores | None, seconds: float) -> dict[str, Any] | None:
        progress = self.progress
        progress.validated = self.step
        if scores is None:
            return None
        progress.seconds["validating"] += seconds
        self._damaged(scores.losses.causes)
        progress.val = metrics = {"model": "model.safetensors", "step": self.step, **scores.metrics()}
        self._write({"step": self.step, "val": headline(metrics)})
        self._folder.write("timelines.json", {"step": self.step, "videos": scores.timelines()})
        self._folder.note(
            f"step {self.step}: validation accuracy {metrics['clip_top1']:.1%} of clips, "
            f"{metrics['segment_top1']:.1%} of segments"
        )
        return metrics

    def is_best(self, score: float, val: dict[str, Any] | None) -> bool:
        """Higher is better, so a loss comes negated."""
        by, best = self._start.dataset.config.train.best, self.progress.best
        if best and score <= (-best[by] if by == "loss" else best[by]):
            return False
        self.progress.best = {"model": "best.safetensors", "step": self.step, **headline(val or {}), by: abs(score)}
        return True

    def client_lost(self, client: int, reason: str) -> None:
        self.progress.events.append({"step": self.step + 1, "client": client, "event": "lost", "reason": reason})
        self._folder.note(f"client {client} is lost at step {self.step + 1}: {reason}")

    def client_rejoined(self, client: int) -> None:
        self.progress.events.append({"step": self.step + 1, "client": client, "event": "rejoined"})
        self._folder.note(f"client {client} rejoins at step {self.step + 1}, from the merged model")

    def settled(self) -> dict[str, Any]:
        """The progress, once the metrics that it counts are on the disk."""
        os.fsync(self._metrics.fileno())
        self.progress.metrics_bytes = os.fstat(self._metrics.fileno()).st_size
        return asdict(self.progress)

    def close(self) -> None:
        self._metrics.close()

    def publish(self, status: str = "running", error: str | None = None) -> None:
        began, progress, start, dataset = time.monotonic(), self.progress, self._start, self._start.dataset
        training = sum(progress.seconds.values()) - progress.seconds["validating"]
        rate = dataset.splits["train"].runs[0].video.tick_rate
        summary = {
            "status": status,
            "error": error,
            "fedclip": __version__,
            "steps": self.step,
            "total_steps": start.total_steps,
            "steps_per_epoch": start.steps_per_epoch,
            "clips": progress.clips,
            "clip_seconds": clip_length(dataset.clips, rate) / rate,
            "clips_per_second": progress.clips / training if training else 0.0,
            "seconds_per_step": training / max(1, self.step),
            "seconds": progress.seconds,
            **self._facts,
            "classes": dataset.classes,
            "val": progress.val,
            "best": progress.best,
            "events": progress.events,
            "damaged": {**dataset.damaged, **progress.damaged},
            "problems": [*dataset.problems, *start.remarks],
        }
        write_report(self._folder, summary)
        self._folder.write("summary.json", summary)
        now = time.monotonic()
        self._next_publication = now + max(PUBLISH_SECONDS, (now - began) / PUBLISH_SHARE)

    def _damaged(self, causes: dict[str, str]) -> None:
        for video in sorted(causes.keys() - self.progress.damaged.keys()):
            self.progress.damaged[video] = causes[video]
            self._folder.note(f"{causes[video]}; its unreadable clips are skipped")

    def _write(self, line: dict[str, Any]) -> None:
        self._metrics.write(json.dumps(line).encode() + b"\n")
