"""Many runs in one Flower run, and their table."""

import hashlib
import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from fedclip.config import flat_settings, override
from fedclip.errors import FedclipError, listing
from fedclip.files import write_file
from fedclip.report.charts import bar_chart
from fedclip.runs.flower import start_flower
from fedclip.runs.folder import RunFolder
from fedclip.runs.launch import reopen, run_all
from fedclip.runs.prepare import new_run
from fedclip.runs.progress import say
from fedclip.settings import Config
from fedclip.tables import csv_text, markdown_table, safe_name

Summary = dict[str, Any]


@dataclass(frozen=True)
class Cell:
    """One row of the table."""

    choices: dict[str, str]
    runs: list[tuple[Path, Config]]  # one per seed


def sweep(
    configs: Sequence[Config], varied: Sequence[str], seeds: int, out: Path, superlink: str | None = None
) -> tuple[str, list[str]]:
    """Train what is not yet done under `out`. Returns the Markdown table, and why any runs failed."""
    cells = _cells(configs, dict(map(_parse, varied)), seeds, out)
    said: set[str] = set()

    def say_once(text: str) -> None:
        if text not in said:
            said.add(text)
            say(text)

    waiting = []
    for path, config in dict(run for cell in cells for run in cell.runs).items():
        if not (path / "config.toml").exists():
            waiting.append(new_run(config, path, say_once))
        elif (folder := RunFolder.open(path)).summary().get("status") != "completed" and reopen(folder):
            waiting.append(folder)
    if waiting:
        with start_flower(superlink) as flower:
            run_all(flower, waiting, out / "flower.log")
    summaries = [[RunFolder(path).summary() for path, _ in cell.runs] for cell in cells]
    failures = [
        f"{path}: {summary.get('error') or summary.get('status')}"
        for cell, own in zip(cells, summaries, strict=True)
        for (path, _), summary in zip(cell.runs, own, strict=True)
        if summary.get("status") != "completed"
    ]
    return _write_tables(cells, summaries, out), failures


def _parse(text: str) -> tuple[str, list[str]]:
    """KEY=A,B,... where a value may be a list or a table with commas of its own."""
    key, _, rest = text.partition("=")
    values, depth = [""], 0
    for character in rest:
        depth += (character in "[{") - (character in "]}")
        if character == "," and not depth:
            values.append("")
        else:
            values[-1] += character
    if not all(values := [value.strip() for value in values]):
        raise FedclipError(f"--vary needs KEY=A,B,..., such as federation.alpha=0,0.3, not {text!r}")
    return key.strip(), values


def _cells(configs: Sequence[Config], varied: dict[str, list[str]], seeds: int, out: Path) -> list[Cell]:
    if twins := {config.name for config in configs if sum(other.name == config.name for other in configs) > 1}:
        raise FedclipError(f"two recipes are called {listing(twins)}; give each its own `name`")
    cells = []
    for base, values in product(configs, product(*varied.values())):
        choices = dict(zip(varied, values, strict=True))
        config = override(base, [f"{key}={value}" for key, value in choices.items()])
        if config.data.seed is None:  # every seed is scored on the same held-out videos
            config = override(config, {"data.seed": base.train.seed})
        runs = []
        for seed in range(config.train.seed, config.train.seed + seeds):
            seeded = override(config, {"train.seed": seed})
            # Any change to a setting gives another folder, so an old result is never taken for a new one.
            digest = hashlib.sha256(json.dumps(flat_settings(seeded), sort_keys=True).encode()).hexdigest()[:8]
            runs.append((out / f"{safe_name('_'.join([base.name, *values]))}_seed{seed}_{digest}", seeded))
        cells.append(Cell(({"recipe": base.name} if len(configs) > 1 or not varied else {}) | choices, runs))
    return cells


def _spread(values: list[float]) -> tuple[float, float]:
    return statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else 0.0


def _figures(summaries: list[Summary], first: list[Summary]) -> dict[str, tuple[float, float]]:
    """Means and standard deviations over the seeds that have a validated last model."""

    def scored(summary: Summary) -> bool:
        return summary.get("status") == "completed" and bool(summary["val"])

    done = list(filter(scored, summaries))
    pairs = [
        (own["val"], other["val"]) for own, other in zip(summaries, first, strict=True) if scored(own) and scored(other)
    ]
    columns = {
        "clip accuracy %": [100 * item["val"]["clip_top1"] for item in done],
        "less first row, paired": [100 * (own["clip_top1"] - other["clip_top1"]) for own, other in pairs],
        "segment accuracy %": [100 * item["val"]["segment_top1"] for item in done],
        "mean class %": [100 * item["val"]["mean_class"] for item in done],
        "majority baseline %": [100 * item["val"]["majority_baseline"] for item in done],
        "seconds per step": [item["seconds_per_step"] for item in summaries if item.get("status") == "completed"],
    }
    return {name: _spread(values) if values else (float("nan"), 0.0) for name, values in columns.items()}


def _write_tables(cells: list[Cell], summaries: list[list[Summary]], out: Path) -> str:
    figures = [_figures(own, summaries[0]) for own in summaries]
    header = [*cells[0].choices, "seeds", "steps", "clip span s"]
    shown: list[list[object]] = [[*header, *figures[0]]]
    exact: list[list[object]] = [[*header, *(name + end for name in figures[0] for end in ("", " sd"))]]
    for cell, own, row in zip(cells, summaries, figures, strict=True):
        seeds = sum(item.get("status") == "completed" for item in own)
        facts = [*cell.choices.values(), seeds, own[0].get("total_steps"), round(own[0].get("clip_seconds", 0), 2)]
        texts = [
            f"{mean:.{digits}f}" + (f" ± {spread:.{digits}f}" if spread else "")
            for name, (mean, spread) in row.items()
            for digits in [4 if "seconds" in name else 1]
        ]
        shown.append([*facts, *texts])
        exact.append([*facts, *(round(number, 5) for pair in row.values() for number in pair)])
    table = markdown_table(shown) + (
        "\nThe last model of each run, on the validation split: mean ± standard deviation over the seeds. A segment is "
        "one labelled run. Mean class accuracy and the majority baseline count clips.\n"
    )
    bars = [
        (", ".join(cell.choices.values()), *row["clip accuracy %"]) for cell, row in zip(cells, figures, strict=True)
    ]
    write_file(out / "table.md", table)
    write_file(out / "table.csv", csv_text(exact))
    if bars := [bar for bar in bars if bar[1] >= 0]:
        write_file(out / "plot.svg", bar_chart(f"Clip accuracy by {', '.join(cells[0].choices)}", bars, "%"))
    return table
