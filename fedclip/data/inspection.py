"""What `fedclip inspect` finds."""

from collections import Counter
from typing import Any

import numpy as np

from fedclip.data.cutting import clip_counts
from fedclip.data.dataset import Dataset
from fedclip.data.plan import measure, plan_epoch
from fedclip.errors import listing
from fedclip.tables import printable, text_table


def inspect(dataset: Dataset) -> dict[str, Any]:
    names = [name for name, split in dataset.splits.items() if split.intervals or name != "test"]
    splits = {name: _describe(dataset, name) for name in names}
    problems = [*dataset.problems, *dataset.open_questions()]
    for name, facts in splits.items():
        labelled = {item.label for item in dataset.splits[name].intervals} | {dataset.background}
        has = labelled if facts["clips"] is None else facts["clips_by_class"]
        if facts["intervals"] and (missing := [label for label in dataset.classes if label not in has]):
            problems.append(f"the {name} split has no clips of {listing(map(repr, missing), 10)}")
    return {
        "classes": dataset.classes,
        "background": dataset.background,
        "fps": dataset.clips.fps,
        "splits": splits,
        "frames": {key: dataset.frames[key] for key in ("all", "labelled", "unlabelled", "disputed", "overlap")},
        "damaged": dataset.damaged,
        "problems": problems,
    }


def _describe(dataset: Dataset, name: str) -> dict[str, Any]:
    split, clips = dataset.splits[name], dataset.clips
    intervals = [item for item in split.intervals if item.video not in dataset.damaged]
    facts = {"videos": len({item.video for item in intervals}), "intervals": len(intervals)}
    if not split.runs:  # with labels alone, whole videos have no known length
        return {**facts, "clips": None if intervals else 0, "clips_by_class": {}}
    plan = plan_epoch(dataset, name, augment=False)
    runs = [run for run, _ in split.pieces] if clips.order == "random" else split.runs
    ticks, length = measure(runs, clips)
    counts, short = clip_counts(clips, ticks, length), ticks < length
    seconds = [run.video.ticks(run.start, run.end) / run.video.tick_rate for run, _ in split.pieces]
    by_class = Counter(plan.label.tolist())
    per_epoch = len(plan_epoch(dataset, name)) if name == "train" and dataset.background else len(plan)
    return {
        **facts,
        "clips": per_epoch,
        "background_left_out": len(plan) - per_epoch,
        "runs": len(split.runs),
        "short_runs_looped": int((short & (counts > 0)).sum()),
        "short_runs_dropped": int((counts == 0).sum()),
        "clip_seconds": float(length[0] / runs[0].video.tick_rate),
        "interval_seconds": dict(
            zip(("min", "median", "max"), np.percentile(seconds, (0, 50, 100)).tolist(), strict=True)
        ),
        "clips_by_class": {dataset.classes[label]: by_class[label] for label in sorted(by_class)},
    }


def as_text(found: dict[str, Any]) -> str:
    splits, frames = found["splits"], found["frames"]
    lines = {
        "videos": "{videos}",
        "intervals": "{intervals}",
        "clips per epoch": "{clips}",
        "background clips over the cap": "{background_left_out}",
        "runs shorter than a clip, looped or stretched": "{short_runs_looped}",
        "runs shorter than a clip, dropped": "{short_runs_dropped}",
        "seconds in a clip": "{clip_seconds:.2f}",
        "seconds in an interval: least, median, most": ", ".join(
            f"{{interval_seconds[{key}]:.2f}}" for key in ("min", "median", "max")
        ),
    }

    def cell(template: str, facts: dict[str, Any]) -> str:
        try:
            return template.format(**{key: value for key, value in facts.items() if value is not None})
        except KeyError:
            return "-"

    totals = [[title, *(cell(template, facts) for facts in splits.values())] for title, template in lines.items()]
    classes = [
        [name, *(facts["clips_by_class"].get(name, "-") for facts in splits.values())] for name in found["classes"]
    ]
    text = (
        text_table([["", *splits], *totals])
        + "\n"
        + text_table([[f"clips of {len(classes)} classes", *splits], *classes])
    )
    if frames["all"]:
        text += (
            "\nframes: {all} in all, {labelled} labelled, {unlabelled} unlabelled, {disputed} under rival labels; "
            "intervals lost {overlap} to overlap\n"
        ).format(**frames)
    return text + "".join(f"\n! {printable(problem)}" for problem in found["problems"]) + "\n" * bool(found["problems"])
