"""Predictions as text."""

import html
import json
from typing import Any

from fedclip.tables import csv_text, printable, text_table

Result = dict[str, Any]
SUFFIXES = {"table": ".txt", "json": ".json", "csv": ".csv", "vtt": ".vtt"}


def render(result: Result, kind: str, *, first: bool = True) -> str:
    """One video's result. Only the `first` of a CSV has the header."""
    if kind == "json":
        return json.dumps(result) + "\n"
    if kind == "vtt":
        cues = (
            f"\n{_stamp(item['start'])} --> {_stamp(item['end'])}\n{html.escape(printable(item['label']), False)}\n"
            for item in result["segments"]
        )
        return "WEBVTT\n" + "".join(cues)
    columns = ["video", *(("start", "end") if "segments" in result else ()), "label", "score"]
    rows = [[{**result, **item}[column] for column in columns] for item in result.get("segments", [{}])]
    if kind == "csv":
        return csv_text([columns, *rows] if first else rows)
    cells = ([f"{c:.2f}" if isinstance(c, float) else "(no label)" if c is None else c for c in row] for row in rows)
    return text_table([columns, *cells] if "segments" in result else cells)


def _stamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
