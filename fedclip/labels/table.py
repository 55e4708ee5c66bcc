"""The interval table: CSV or TSV, with times or frame numbers."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from fedclip.errors import FedclipError, listing, suggest
from fedclip.files import read_text
from fedclip.labels.interval import SPLITS, Interval, frame_span, required_path
from fedclip.settings import DataSettings

ROLES = ("video", "label", "start", "end", "start_frame", "end_frame", "split")
HEADER_WITHIN = 30  # rows
FORMULA_GUARD = re.compile(r"^'(?='*[=+\-@\t\r])")  # what `tables.csv_text` puts before a cell that could run
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+[.,]?\d*(?:[eE][-+]?\d\d?)?|[.,]\d+)", re.ASCII)


def read(data: DataSettings) -> list[Interval]:
    path = required_path(data, "labels")
    for role in data.columns:
        if role not in ROLES:
            raise FedclipError(f"unknown key 'data.columns.{role}'; {suggest(role, ROLES)}")
    names = {role: _plain(data.columns.get(role, role)) for role in ROLES}
    header, rows = _find_header(path, names)

    def column(name: str, key: str) -> int:
        if header.count(name) > 1:
            raise FedclipError(f"{path} has two columns called {name!r}")
        if name not in header:
            raise FedclipError(f"{path} has no column {name!r}, only {listing(filter(None, header), 20)}; set {key}")
        return header.index(name)

    has_times = bool({"start", "end"} & set(data.columns)) or {"start", "end"} <= set(header)
    in_frames = "start_frame" in data.columns or (not has_times and names["start_frame"] in header)
    roles = ["video", "label", *(("start_frame", "end_frame") if in_frames else ("start", "end"))]
    places = [column(names[role], f"data.columns.{role}") for role in roles]
    has_split = "split" in data.columns or "split" in header
    split = column(names["split"], "data.columns.split") if has_split else None
    group = column(_plain(data.group), "data.group") if data.group and _plain(data.group) in header else None
    filters = {
        column(_plain(name), "data.where"): {str(v).casefold() for v in (want if isinstance(want, list) else [want])}
        for name, want in data.where.items()
    }
    intervals = []
    for line, cells in rows:
        origin = f"{path}:{line}"
        if any(cells[len(header) :]):
            raise FedclipError(f"{origin}: more cells than the header has; put quotes around a cell with a separator")
        cells += [""] * (len(header) - len(cells))
        if any(cells[place].casefold() not in wanted for place, wanted in filters.items()):
            continue
        video, label, start, end = (FORMULA_GUARD.sub("", cells[place]) for place in places)
        if "\n" in label or "\r" in label:
            raise FedclipError(f"{origin}: the label runs over several lines; is a closing quote missing?")
        if in_frames:
            span = frame_span(origin, _frame(start, origin), _frame(end, origin), data.frame_base or 0, data.label_fps)
        else:
            span = (_seconds(start, origin), _seconds(end, origin), "seconds")
        interval = Interval(origin, video, label, *span)
        if split is not None:
            if (word := cells[split].lower()) not in SPLITS:
                raise FedclipError(f"{origin}: the split must be train, val or test, not {cells[split]!r}")
            interval.split = SPLITS[word]
        if group is not None:
            if not cells[group]:
                raise FedclipError(f"{origin}: the column {data.group!r} is empty")
            interval.group = cells[group].casefold()
        intervals.append(interval)
    if filters and not intervals:
        raise FedclipError(f"no row of {path} passes data.where")
    return intervals


def rows_of(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, with their line numbers."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise FedclipError(f"{path}:{reader.line_num}: {error}") from None


def _plain(name: str) -> str:
    return "_".join(name.casefold().split())


def _find_header(path: Path, names: dict[str, str]) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The header is the early row that, under some separator, has the most of the expected names."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise FedclipError(f"{path} is a spreadsheet; save it as CSV (UTF-8)")
    text, wanted = read_text(path), set(names.values())
    candidates = [
        (len(wanted.intersection(map(_plain, cells))), len(cells), -number, separator)
        for separator in ",;\t|"
        for number, (_, cells) in enumerate(islice(rows_of(path, text[:100_000], separator), HEADER_WITHIN))
    ]
    if not candidates:
        raise FedclipError(f"{path} is empty")
    *_, number, separator = max(candidates)
    rows = islice(rows_of(path, text, separator), -number, None)
    header = [_plain(cell) for cell in next(rows)[1]]
    while not header[-1]:
        header.pop()
    return header, rows


def _seconds(text: str, origin: str) -> float:
    if not (match := _TIME.fullmatch(text)) or len(text) > 32:
        raise FedclipError(f"{origin}: {text!r} is not a time; write seconds, such as 12.5, or HH:MM:SS.ff")
    hours, minutes, seconds = match.groups("0")
    return 3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", "."))


def _frame(text: str, origin: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,12})(?:[.,]00?)?", text)):
        raise FedclipError(f"{origin}: {text!r} is not a frame number")
    return int(match[1])
