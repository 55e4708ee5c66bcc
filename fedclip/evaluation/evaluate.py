"""`fedclip evaluate`."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

from fedclip.data.dataset import Dataset, load_dataset
from fedclip.errors import FedclipError, VideoError
from fedclip.evaluation.clips import ClipScores, match_classes
from fedclip.evaluation.metrics import OVERLAPS, edit_score, hits, spans_of
from fedclip.inference.timeline import Scores, frame_labels, window_scores
from fedclip.models.model import Model
from fedclip.pixels import Batch
from fedclip.settings import Config


def evaluate(model: Model, config: Config, split: str = "val") -> dict[str, Any]:
    """The data comes from `config`, and the clips are cut and framed as the model's were."""
    clips = replace(model.info.clips, threads=config.clips.threads, memory_mb=config.clips.memory_mb)
    dataset = load_dataset(replace(config, clips=clips))
    dataset.check_lost()
    if not len(scores := ClipScores(dataset, split, model.classes)):
        raise FedclipError(f"the {split} split has no clips")
    with tqdm(desc="clips", total=len(scores) * clips.samplings, leave=False, disable=None) as bar:

        def classify(batch: Batch) -> Scores:
            bar.update(len(batch.data))
            return model.probabilities(batch)

        scores.score_all(classify, model.clips_at_once)
    damaged = {**dataset.damaged, **scores.losses.causes}
    uncut = _timeline_metrics(model, dataset, split, damaged)
    problems = list(dict.fromkeys([*dataset.problems, *(f"{cause}; it is skipped" for cause in damaged.values())]))
    return {"step": model.info.step, "split": split, **uncut, **scores.metrics(), "problems": problems}


def _timeline_metrics(model: Model, dataset: Dataset, split: str, damaged: dict[str, str]) -> dict[str, float]:
    """Of the timeline that `predict` makes without knowing the labels. Unlabelled frames are skipped."""
    runs = dataset.split(split).runs
    if all((run.start, run.end) == (0, len(run.video.index)) for run in runs):
        return {}
    numbers = dict(zip(dataset.classes, match_classes(dataset, split, model.classes).tolist(), strict=True))
    background = numbers.get(dataset.background or "", -1)
    by_video = defaultdict(list)
    for run in runs:
        by_video[run.video].append(run)
    right = frames = spans = 0
    edits, found = [], dict.fromkeys(OVERLAPS, 0)
    for video, own in tqdm(by_video.items(), "timelines", leave=False, disable=None):
        try:
            predicted, _ = frame_labels(video, *window_scores(model, video))
        except VideoError as error:
            damaged.setdefault(video.name, str(error))
            continue
        truth = np.full(len(predicted), -1)
        for run in own:
            truth[run.start : run.end] = numbers[run.label]
        predicted[truth < 0] = -2
        right, frames = right + int((predicted == truth).sum()), frames + int((truth >= 0).sum())
        true, guessed = (spans_of(np.where(labels == background, -1, labels)) for labels in (truth, predicted))
        edits.append(edit_score(true, guessed))
        spans += len(true) + len(guessed)
        for overlap in OVERLAPS:
            found[overlap] += hits(true, guessed, overlap / 100)
    if not edits:
        return {}
    f1 = {f"f1@{overlap}": 2 * count / max(1, spans) for overlap, count in found.items()}
    return {"frame_accuracy": right / frames, "edit": sum(edits) / len(edits), **f1}
