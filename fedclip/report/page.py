"""report.html, for one run or comparing several."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from fedclip.config import flat_settings
from fedclip.files import write_file
from fedclip.report.charts import bar_chart, colour, confusion_chart, escape, line_chart, timeline_chart
from fedclip.runs.folder import RunFolder
from fedclip.tables import Rows

MOST_PROBLEMS = 200
STYLE = """
body{font:14px/1.45 sans-serif;color:#222;background:#fff;max-width:1060px;margin:24px auto;padding:0 12px}
h2{font-size:17px;margin:26px 0 8px}svg{max-width:100%;vertical-align:top}.wide{overflow:auto}
table{border-collapse:collapse}td,th{padding:3px 18px 3px 0;text-align:left;border-bottom:1px solid #e4e4e4}
.key{display:inline-block;margin-right:12px}.key i{display:inline-block;width:10px;height:10px;margin-right:4px}
"""
SCORES = {
    "clip_top1": "clip accuracy",
    "clip_top5": "clip top-5",
    "segment_top1": "segment accuracy",
    "mean_class": "mean class accuracy",
    "macro_f1": "macro-F1",
    "majority_baseline": "majority baseline",
}
Curves = dict[str, list[tuple[float, float]]]


def write_report(folder: RunFolder, summary: dict[str, Any]) -> None:
    curves, val = _curves(folder), summary.get("val")
    parts = [f"<p>{escape(_status(summary))}</p>"]
    if models := [scores for scores in (val, summary.get("best")) if scores]:
        rows = [[item["model"], item["step"], *(_percent(item.get(key)) for key in SCORES)] for item in models]
        parts.append(_table([["validation of", "step", *SCORES.values()], *rows]))
    accuracy = {"training clips, by the replicas": curves["accuracy"], "validation clips": curves["val_clip_top1"]}
    parts += [
        "<h2>Training</h2>",
        line_chart("Loss", {"training": curves["loss"], "validation": curves["val_loss"]}),
        line_chart("Accuracy", accuracy | {"validation segments": curves["val_segment_top1"]}),
        line_chart("Learning rate", {"each step": curves["lr"]}),
        line_chart("Distance of the replicas from their mean", {"before mixing": curves["distance"]}),
    ]
    if seconds := summary.get("seconds"):
        names = {"waiting": "waiting for clips"}
        parts.append(bar_chart("Where the time went", [(names.get(k, k), v, 0) for k, v in seconds.items()], " s"))
    if val:
        parts += [f"<h2>Confusion of validation clips at step {val['step']}</h2>", confusion_chart(val["confusion"])]
        parts += _timelines(folder.read("timelines.json").get("videos", []), summary["classes"])
        parts += ["<h2>Classes</h2>", _table(class_rows(val))]
    events = [
        f"step {e['step']}: client {e['client']} {e['event']} {e.get('reason', '')}" for e in summary.get("events", [])
    ]
    if notes := [*events, *summary.get("damaged", {}).values(), *summary.get("problems", [])][:MOST_PROBLEMS]:
        parts += ["<h2>Notes</h2><ul>", *(f"<li>{escape(note)}</li>" for note in notes), "</ul>"]
    parts += ["<h2>Settings</h2>", _table([["key", "value"], *flat_settings(folder.config()).items()])]
    write_file(folder.path / "report.html", _page(folder.path.name, parts), durable=False)


def class_rows(metrics: dict[str, Any]) -> list[list[object]]:
    keys, classes = ("precision", "recall", "f1"), metrics["per_class"].items()
    return [
        ["class", "clips", *keys],
        *([name, row["clips"], *(_percent(row[k]) for k in keys)] for name, row in classes),
    ]


def comparison_rows(folders: dict[str, RunFolder]) -> list[list[object]]:
    """Each run's last model, and the settings in which the runs differ."""
    settings = [flat_settings(folder.config()) for folder in folders.values()]
    differing = [key for key in sorted(set().union(*settings)) if len({str(own.get(key)) for own in settings}) > 1]
    rows: list[list[object]] = [["run", "status", "steps", "clips/s", *SCORES.values(), *differing]]
    for (name, folder), own in zip(folders.items(), settings, strict=True):
        summary = folder.summary()
        facts = [summary.get("status", "-"), summary.get("steps", 0), f"{summary.get('clips_per_second', 0):.1f}"]
        scores = [_percent((summary.get("val") or {}).get(key)) for key in SCORES]
        rows.append([name, *facts, *scores, *(own.get(key, "-") for key in differing)])
    return rows


def comparison_page(folders: dict[str, RunFolder]) -> str:
    curves = {name: _curves(folder) for name, folder in folders.items()}
    titles = {"loss": "Training loss", "val_clip_top1": "Validation clip accuracy", "lr": "Learning rate"}
    titles["distance"] = "Distance of the replicas from their mean"
    charts = [line_chart(title, {name: own[key] for name, own in curves.items()}) for key, title in titles.items()]
    return _page("Runs compared", [_table(comparison_rows(folders)), "<h2>Training</h2>", *charts])


def _status(summary: dict[str, Any]) -> str:
    text = (
        f"{summary.get('status', 'not started')}: step {summary.get('steps', 0)} of {summary.get('total_steps', '?')}"
    )
    text += f", {summary.get('clips_per_second', 0):.1f} clips/s on {', '.join(summary.get('devices', []))}"
    return f"{text}. {summary.get('error') or ''}"


def _timelines(videos: list[dict[str, Any]], classes: list[str]) -> list[str]:
    shown = {label for video in videos for *_, label in video["true"] + video["predicted"]}
    colours = {name: colour(number) for number, name in enumerate(classes) if name in shown}
    keys = "".join(
        f'<span class="key"><i style="background:{c}"></i>{escape(name)}</span>' for name, c in colours.items()
    )
    charts = [timeline_chart(video, colours) for video in videos]
    return ["<h2>True and predicted labels of validation clips</h2>", *charts, f"<p>{keys}</p>"]


def _curves(folder: RunFolder) -> Curves:
    curves: Curves = defaultdict(list)
    with suppress(FileNotFoundError), (folder.path / "metrics.jsonl").open("rb") as file:
        for entry in (json.loads(line) for line in file if line.endswith(b"\n")):
            entry |= {f"val_{key}": value for key, value in entry.get("val", {}).items()}
            for key in entry.keys() & {
                "loss",
                "accuracy",
                "lr",
                "distance",
                "val_loss",
                "val_clip_top1",
                "val_segment_top1",
            }:
                curves[key].append((entry["step"], entry[key]))
    return curves


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _table(rows: Rows) -> str:
    lines = (
        "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
        for number, row in enumerate(rows)
        for tag in ["td" if number else "th"]
    )
    return f'<div class="wide"><table>{"".join(lines)}</table></div>'


def _page(title: str, parts: Sequence[str]) -> str:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>{escape(title)}</title><style>{STYLE}</style><h1>{escape(title)}</h1>{''.join(parts)}</html>\n"
    )
