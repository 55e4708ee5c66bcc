"""Rows as terminal text, CSV or Markdown. Whatever a cell holds stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

Rows = Iterable[Sequence[object]]


def printable(text: object) -> str:
    """Control characters, which a terminal would obey, are spelled out."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], str(text))


def text_table(rows: Rows) -> str:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in cells)


def csv_text(rows: Rows) -> str:
    """A cell that a spreadsheet would run gets a leading apostrophe, which the interval table's reader removes."""
    guarded = ([re.sub(r"^(?='*[=+\-@\t\r])", "'", c) if isinstance(c, str) else c for c in row] for row in rows)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(guarded)
    return text.getvalue()


def markdown_table(rows: Rows) -> str:
    header, *body = ([re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", printable(cell)) for cell in row] for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *body])


def safe_name(text: str) -> str:
    """A file name on any system, which never leaves its folder."""
    name = re.sub(r'[\x00-\x1f\\/:*?"<>|]', "_", text).encode(errors="replace")[:120].decode(errors="ignore")
    name = re.sub(r"^\.|[. ]$", "_", name)
    return f"_{name}" if re.fullmatch(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|", name, re.IGNORECASE) else name
