"""Showing a run's progress by following its folder."""

import json
import sys
import time
from collections import deque
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fedclip.runs.folder import RunFolder
from fedclip.tables import printable

PLAIN_SECONDS = 15.0  # between lines of progress where there is no terminal


def say(text: str) -> None:
    tqdm.write(printable(text), file=sys.stderr)


class _Tail:
    """The whole lines that are added to a file from now on."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, path.stat().st_size if path.exists() else 0

    def lines(self) -> list[bytes]:
        if not self._path.exists():
            return []
        with self._path.open("rb") as file:
            file.seek(min(self._offset, self._path.stat().st_size))  # a resume cuts the metrics back
            content = file.read()
            whole = content[: content.rfind(b"\n") + 1]
            self._offset = file.tell() - len(content) + len(whole)
        return whole.splitlines()


class Follower:
    def __init__(self, folder: RunFolder, title: str) -> None:
        self._folder, self._title = folder, title
        self._notes, self._metrics = _Tail(folder.path / "notes.log"), _Tail(folder.path / "metrics.jsonl")
        self._recent: deque[dict[str, Any]] = deque(maxlen=50)
        self._bar: tqdm | None = None
        self._total, self._printed = 0, -PLAIN_SECONDS

    def update(self, summary: dict[str, Any]) -> None:
        self._total = summary.get("total_steps", 0)
        lines = [line for line in self._metrics.lines()[-60:] if line.startswith(b'{"step"') and b'"loss"' in line]
        if steps := [entry for entry in map(json.loads, lines) if "val" not in entry]:
            self._recent += steps
            self._show()
        for line in self._notes.lines():
            say(line.decode(errors="replace"))

    def _show(self) -> None:
        step, count = self._recent[-1]["step"], len(self._recent)
        loss, clips, seconds = (sum(entry[key] for entry in self._recent) for key in ("loss", "clips", "seconds"))
        left = tqdm.format_interval((self._total - step) * seconds / count)
        text = f"step {step}/{self._total}, loss {loss / count:.3f}, {clips / seconds:.1f} clips/s, {left} left"
        if sys.stderr.isatty():
            if self._bar is None:
                self._bar = tqdm(total=self._total, bar_format="{percentage:3.0f}%|{bar}| {desc}", leave=False)
            self._bar.n = step
            self._bar.set_description_str(self._title + text)
        elif time.monotonic() - self._printed >= PLAIN_SECONDS:
            self._printed = time.monotonic()
            say(self._title + text)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
