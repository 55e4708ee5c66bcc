"""Charts as SVG."""

import html
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedclip.tables import printable

Points = Sequence[tuple[float, float]]
PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c6d31"]
MOST_POINTS = 300
CHARACTER = 6.6  # about the width of one, in pixels


def escape(text: object) -> str:
    return html.escape(printable(text))


def colour(number: int) -> str:
    return PALETTE[number] if number < len(PALETTE) else f"hsl({number * 137.5 % 360:.0f},55%,{35 + number % 3 * 14}%)"


def _svg(width: float, height: float, parts: list[str]) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" viewBox="0 0 {width:.0f} {height:.0f}" '
        f'font-family="sans-serif" font-size="11"><rect width="100%" height="100%" fill="#fff"/>{"".join(parts)}</svg>'
    )


def _text(x: float, y: float, text: object, anchor: str = "start", more: str = "", most: int = 60) -> str:
    shown = str(text) if len(str(text)) <= most else str(text)[: most - 1] + "…"
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {more}>{escape(shown)}</text>'


def _box(x: float, y: float, width: float, height: float, fill: str, tip: object = "") -> str:
    shape = f'x="{x:.1f}" y="{y:.1f}" width="{width:.2f}" height="{height:.1f}"'
    return f'<rect {shape} fill="{fill}"><title>{escape(tip)}</title></rect>'


def _ticks(high: float, *, whole: bool = False) -> list[float]:
    """Round numbers from 0 to `high` or just beyond."""
    rough = max(high / 5, 1 if whole else 0) or 1
    step = next(s for factor in (1, 2, 5, 10) if (s := factor * 10 ** math.floor(math.log10(rough))) >= rough)
    return [number * step for number in range(max(1, math.ceil(high / step - 1e-9)) + 1)]


def line_chart(title: str, series: dict[str, Points]) -> str:
    """Values against steps. A long series is averaged down."""
    thinned = {
        name: np.array([part.mean(0) for part in np.array_split(np.array(points), min(len(points), MOST_POINTS))])
        for name, points in series.items()
        if points
    }
    if not thinned:
        return ""
    steps, values = np.concatenate([*thinned.values()]).max(0)
    across, up, left, top, width, height = _ticks(steps, whole=True), _ticks(values), 56, 28, 430, 170
    parts = [_text(left, 16, title, more='font-weight="bold" font-size="13"')]
    for value in up:
        y = top + height * (1 - value / up[-1])
        parts += [_box(left, y, width, 1, "#e4e4e4"), _text(left - 6, y + 4, f"{value:.4g}", "end")]
    parts += [_text(left + width * step / across[-1], top + height + 15, f"{step:.0f}", "middle") for step in across]
    parts.append(_text(left + width, top + height + 30, "step", "end"))
    for number, (name, points) in enumerate(thinned.items()):
        places = [(left + width * x / across[-1], top + height * (1 - y / up[-1])) for x, y in points]
        line = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour(number)}" stroke-width="1.5"/>')
        parts += [_box(x - 2, y - 2, 4, 4, colour(number)) for x, y in places if len(places) < 30]
        y = top + height + 30 + 14 * number
        parts += [_box(left, y - 8, 9, 9, colour(number)), _text(left + 14, y, name)]
    return _svg(left + width + 24, top + height + 26 + 14 * len(thinned), parts)


def bar_chart(title: str, bars: list[tuple[str, float, float]], unit: str = "") -> str:
    """Each bar is a name, a value and its spread."""
    left, width = 12 + CHARACTER * min(60, max(len(name) for name, _, _ in bars)), 320
    scale = width / (max(value + spread for _, value, spread in bars) or 1)
    parts = [_text(8, 16, title, more='font-weight="bold" font-size="13"')]
    for number, (name, value, spread) in enumerate(bars):
        y = 28 + 22 * number
        parts += [_text(left - 6, y + 12, name, "end"), _box(left, y, value * scale, 16, PALETTE[5], name)]
        parts.append(_box(left + (value - spread) * scale, y + 7, 2 * spread * scale, 2, "#222"))
        figure = f"{value:.1f}" + (f" ± {spread:.1f}" if spread else "") + unit
        parts.append(_text(left + (value + spread) * scale + 6, y + 12, figure))
    return _svg(left + width + 100, 34 + 22 * len(bars), parts)


def confusion_chart(confusion: dict[str, dict[str, int]]) -> str:
    """Rows are true classes and columns predicted ones. A cell's shade is its share of the row."""
    used = {name for true, row in confusion.items() if row for name in (true, *row)}
    places = {name: number for number, name in enumerate(name for name in confusion if name in used)}
    cell = max(11, min(40, 600 // len(places)))
    margin, side = 30 + CHARACTER * min(28, max(map(len, places))), cell * len(places)
    parts = [_box(margin, margin, side, side, "#f5f5f5"), _text(margin + side / 2, 12, "predicted", "middle")]
    parts.append(_text(-margin - side / 2, 12, "true", "middle", 'transform="rotate(-90)"'))
    for name, number in places.items():
        middle = margin + (number + 0.5) * cell + 4
        parts.append(_text(margin - 4, middle, name, "end", most=28))
        parts.append(_text(4 - margin, middle, name, more='transform="rotate(-90)"', most=28))
        for guess, count in confusion[name].items():
            share, x, y = count / sum(confusion[name].values()), margin + places[guess] * cell, margin + number * cell
            parts.append(_box(x, y, cell, cell, f"hsl(205,80%,{88 - 58 * share:.0f}%)", f"{name} as {guess}: {count}"))
            if cell >= 26:
                parts.append(
                    _text(x + cell / 2, middle, count, "middle", f'fill="{"#fff" if share > 0.6 else "#000"}"')
                )
    return _svg(margin + side + 8, margin + side + 8, parts)


def timeline_chart(video: dict[str, Any], colours: dict[str, str]) -> str:
    left, width = 66, 940
    parts = [_text(left, 12, video["video"], most=120), _text(left + width, 12, f"{video['seconds']:.1f} s", "end")]
    for y, row in ((18, "true"), (36, "predicted")):
        parts += [_text(left - 6, y + 12, row, "end"), _box(left, y, width, 16, "#f5f5f5")]
        for start, end, label in video[row]:
            x, length = (width * seconds / video["seconds"] for seconds in (start, end - start))
            parts.append(_box(left + x, y, length, 16, colours[label], f"{label}: {start} to {end} s"))
    return _svg(left + width + 8, 60, parts)
