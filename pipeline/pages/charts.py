"""Every chart. Each function returns markup to put in a page, in which users' text stays text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pipeline.files import replacing
from pipeline.pages.html import macro

Span = tuple[float, float]
Point = tuple[float, float]
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#aa4499", "#8a6d00", "#332288", "#56b4e9", "#882255")
GREY, _GRID = "#8a94a6", "#e8ebf0"
_LETTER, _LINE, _LONGEST_NAME = 6.6, 18, 48
_WIDTHS = {"line": 1.8, "marked": 1.8, "bold": 3.2, "dashed": 1.3, "points": 0}


@dataclass(frozen=True)
class Series:
    """`low` and `high` bound `y`: as error bars on points, or as a band round a line. A missing `y` is skipped."""

    label: str
    x: ArrayLike
    y: ArrayLike
    low: ArrayLike = np.nan
    high: ArrayLike = np.nan
    style: Literal["line", "marked", "bold", "dashed", "points"] = "line"
    colour: str | None = None

    def table(self) -> np.ndarray:
        columns = (np.array(each, float) for each in (self.x, self.y, self.low, self.high))
        rows = np.column_stack(np.broadcast_arrays(*columns))
        return np.asarray(rows[np.isfinite(rows[:, 1])])


@dataclass
class Plot:
    """Shapes in pixels. A stroke is (points, colour, width, dashed), and a text is (x, y, words, anchor)."""

    title: str
    size: Span
    bands: list[tuple[list[Point], str]] = field(default_factory=list)
    strokes: list[tuple[list[Point], str, float, bool]] = field(default_factory=list)
    dots: list[tuple[Point, str]] = field(default_factory=list)
    texts: list[tuple[float, float, str, str]] = field(default_factory=list)

    def __html__(self) -> str:
        return macro("svg", self)

    def save_png(self, path: Path, scale: int = 2) -> None:
        """The same shapes as an image file, with solid lines and no bands."""
        from PIL import Image, ImageDraw

        image = Image.new("RGB", (int(self.size[0] * scale), int(self.size[1] * scale)), "white")
        pen = ImageDraw.Draw(image)
        for points, colour, width, _ in self.strokes:
            pen.line((scale * np.ravel(points)).tolist(), colour, round(scale * width))
        for (x, y), colour in self.dots:
            pen.circle((scale * x, scale * y), 3 * scale, colour)
        for x, y, words, anchor in self.texts:
            side = {"start": "ls", "middle": "ms", "end": "rs"}[anchor]
            pen.text((scale * x, scale * y), words, "#1d2430", anchor=side, font_size=12 * scale)
        with replacing(path) as aside:
            image.save(aside, "png")


def plot(
    series: Sequence[Series], x_label: str = "", y_label: str = "", *, title: str = "", size: Span = (480, 330),
    x_span: Span | None = None, y_span: Span | None = None, names: Sequence[str] = (),
) -> Plot:  # fmt: skip
    """Lines and points, with a legend of the series that have labels. A span fixes an axis.

    With `names`, each `x` is a position in that list, and the chart lies on its side with a row for each name.
    """
    tables = [each.table() for each in series]
    every = np.concatenate([np.empty((0, 4)), *tables])
    across, up = _axis(every[:, 0], x_span, size[0] / 70), _axis(every[:, 1:], y_span, size[1] / 50)
    if names:
        across, x_label, y_label = _axis(every[:, 1:], y_span, 5), y_label, x_label
        up = (len(names) - 0.5, -0.5), {at: name[-_LONGEST_NAME:] for at, name in enumerate(names)}
    left, top = 14 + _LETTER * max(map(len, up[1].values())), 8 + _LINE * bool(y_label)
    right, bottom = size[0] - 14, top + 30 * len(names) if names else size[1] - _LINE * (1.3 + bool(x_label))

    def place(x: ArrayLike, y: ArrayLike) -> list[Point]:
        pixels = _scaled(x, across[0], left, right), _scaled(y, up[0], bottom, top)
        return list(zip(*(each.tolist() for each in np.broadcast_arrays(*pixels)), strict=True))

    drawn = Plot(title, size, texts=[(0, 13, y_label, "start"), ((left + right) / 2, bottom + 35, x_label, "middle")])
    for value, words in across[1].items():
        drawn.strokes.append((ends := place(value, up[0]), GREY if names and not value else _GRID, 1, False))
        drawn.texts.append((ends[0][0], bottom + 16, words, "middle"))
    for value, words in up[1].items():
        drawn.strokes.append((ends := place(across[0], value), _GRID, 1, False))
        drawn.texts.append((left - 7, ends[0][1] + 4, words, "end"))
    x, y = left, bottom + _LINE * (1.8 + bool(x_label))
    for at, (each, table) in enumerate(zip(series, tables, strict=True)):
        lines = [place(*(table[:, 0], column)[:: -1 if names else 1]) for column in table.T[1:]]
        _draw(drawn, each.style, colour := each.colour or COLOURS[at % len(COLOURS)], *lines)
        if each.label:
            if x > left and x + 26 + _LETTER * len(each.label) > size[0]:
                x, y = left, y + _LINE
            _draw(drawn, each.style, colour, [(x + 9, y)] if each.style == "points" else [(x, y), (x + 18, y)], [], [])
            drawn.texts.append((x + 24, y + 4, each.label, "start"))
            x += 36 + _LETTER * len(each.label)
    drawn.size = size[0], y + (10 if x > left else -8)
    return drawn


def bars(title: str, pairs: Sequence[tuple[str, float]], pattern: str) -> str:
    """A bar for each (label, value). `pattern`, such as "{:.1%}", formats a value."""
    return macro("bars", title, pairs, pattern)


def heat_map(title: str, rows: Sequence[str], columns: Sequence[str], shares: ArrayLike) -> str:
    """A table of `shares` from 0 (orange) to 1 (blue). NaN is left blank."""
    return macro("heat_map", title, list(zip(rows, np.asarray(shares, float).tolist(), strict=True)), columns)


def _draw(drawn: Plot, style: str, colour: str, points: list[Point], low: list[Point], high: list[Point]) -> None:
    ranges = [[start, end] for start, end in zip(low, high, strict=True) if np.isfinite([start, end]).all()]
    if style in ("points", "marked"):
        drawn.strokes += [(ends, colour, 1.3, False) for ends in ranges]
        drawn.dots += [(point, colour) for point in points]
    elif ranges:
        drawn.bands.append(([start for start, _ in ranges] + [end for _, end in reversed(ranges)], colour))
    if _WIDTHS[style] and points:
        drawn.strokes.append((points, colour, _WIDTHS[style], style == "dashed"))


def _scaled(values: ArrayLike, span: Span, start: float, end: float) -> np.ndarray:
    return np.asarray(start + (end - start) * np.clip(np.subtract(values, span[0]) / (span[1] - span[0]), 0, 1))


def _axis(values: np.ndarray, span: Span | None, most: float) -> tuple[Span, dict[float, str]]:
    """The span, and its labelled ticks at multiples of 1, 2 or 5."""
    values = values[np.isfinite(values)]
    low, high = span or ((values.min(), values.max()) if values.size else (0, 1))
    pad = 0 if span else 0.04 * (high - low if high - low > 1e-9 else 1)
    low, high = low - pad, high + pad
    unit = 10 ** np.floor(np.log10(least := (high - low) / max(most, 2)))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)
    step = step if span or (values % 1).any() or high - low < 2 else max(step, 1)
    ticks = step * np.arange(np.ceil(low / step - 1e-9), high / step + 1e-9)
    return (low, high), {tick: f"{tick:z,.8g}" for tick in ticks.tolist()}
