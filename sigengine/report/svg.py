"""A small plotting surface that writes SVG. Loading a plotting library would take longer than most studies do."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from sigengine.arrays import Floats
from sigengine.report.markup import join, tag

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31")
GREY = "#9aa0a6"
Range = tuple[float, float]


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def extent(*values: Any) -> Range:
    """A range a little wider than the finite values."""
    flat = np.concatenate([np.ravel(np.asarray(value, float)) for value in values])
    flat = flat[np.isfinite(flat)]
    low, high = (flat.min(), flat.max()) if len(flat) else (0.0, 1.0)
    margin = max((high - low) * 0.05, 1e-6 * abs(high)) if high > low else max(abs(high) * 0.1, 0.5)
    return float(low - margin), float(high + margin)


def _ticks(low: float, high: float) -> list[tuple[float, str]]:
    magnitude = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(size * magnitude for size in (1, 2, 5, 10) if (high - low) / (size * magnitude) <= 7)
    return [
        (k * step, f"{k * step:g}") for k in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    ]


class Canvas:
    """Shapes in pixels."""

    def __init__(self, title: str, width: float, height: float) -> None:
        self.title, self.width, self.height = title, width, height
        self.shapes: list[Markup] = []
        self.legend: dict[str, str] = {}

    def path(self, steps: str, stroke: str = "none", fill: str = "none", width: float = 1.5, style: str = "") -> None:
        shape = Markup('<path d="{}" stroke="{}" fill="{}" stroke-width="{}" class="{}"/>')
        self.shapes.append(shape.format(steps, stroke, fill, width, style))

    def text(self, x: float, y: float, text: object, anchor: str = "middle", turn: int = 0, size: float = 11) -> None:
        shape = Markup(
            '<text transform="translate({:.1f} {:.1f}) rotate({})" text-anchor="{}" font-size="{}">{}</text>'
        )
        self.shapes.append(shape.format(x, y, turn, anchor, size, text))

    def render(self, caption: str = "") -> Markup:
        svg = Markup('<svg role="img" aria-label="{}" viewBox="0 0 {} {}" width="{}">{}</svg>')
        drawing = svg.format(self.title, self.width, self.height, self.width, join(self.shapes))
        keys = [
            Markup('<span><i style="background:{}"></i>{}</span>').format(ink, name)
            for name, ink in self.legend.items()
        ]
        below = tag("figcaption", tag("div", *keys, css="legend"), caption)
        return Markup('<figure style="width:{}px">{}{}{}</figure>').format(
            self.width, tag("h4", self.title), drawing, below
        )


class Plot(Canvas):
    """Shapes in data coordinates, inside axes. Names in place of a range make a categorical x axis."""

    def __init__(
        self,
        title: str,
        x: Range | Sequence[str],
        y: Range,
        x_label: str,
        y_label: str,
        width: int = 340,
        height: int = 250,
    ) -> None:
        super().__init__(title, width, height)
        named = isinstance(x[0], str)
        self.x_range: Any = (-0.5, len(x) - 0.5) if named else x
        slanted = named and sum(len(str(name)) for name in x) * 7 > width - 60
        self.y_range, self.left, self.right, self.top = y, 50, width - 10, 8
        self.bottom = height - (70 if slanted else 36 if x_label else 22)
        for value, label in _ticks(*y):
            self.path(f"M{self.left} {self.y(value):.1f}H{self.right}", "#e6e8eb", width=1)
            self.text(self.left - 5, float(self.y(value)) + 4, label, "end")
        for value, label in enumerate(map(str, x)) if named else _ticks(*self.x_range):
            self.text(float(self.x(value)), self.bottom + 14, label[:18], "end" if slanted else "middle", -40 * slanted)
        self.path(f"M{self.left} {self.top}V{self.bottom}H{self.right}", "#5f6368", width=1)
        self.text((self.left + self.right) / 2, height - 4, x_label)
        self.text(11, (self.top + self.bottom) / 2, y_label, turn=-90)

    def x(self, values: Any) -> Floats:
        return np.asarray(np.interp(values, self.x_range, (self.left, self.right)))

    def y(self, values: Any) -> Floats:
        return np.asarray(np.interp(values, self.y_range, (self.bottom, self.top)))

    def _pixels(self, x: Any, y: Any, name: str, ink: str) -> Floats:
        if name:
            self.legend[name] = ink
        points = np.column_stack([self.x(np.asarray(x, float)), self.y(np.asarray(y, float))])
        return points[~np.isnan(points).any(axis=1)]

    def line(self, x: Any, y: Any, ink: str, name: str = "", dashed: bool = False, width: float = 1.8) -> None:
        if len(points := self._pixels(x, y, name, ink)):
            steps = "M" + "L".join(f"{a:.1f} {b:.1f}" for a, b in points.tolist())
            self.path(steps, ink, width=width, style="dashed" if dashed else "")

    def points(self, x: Any, y: Any, ink: str, name: str = "", size: float = 5) -> None:
        """Points that fall on one pixel are drawn once, so the size of the page does not grow with the data."""
        pixels = np.unique(self._pixels(x, y, name, ink).round().astype(int) @ [4096, 1])
        self.path(
            "".join(f"M{pixel // 4096} {pixel % 4096}h0" for pixel in pixels.tolist()), ink, width=size, style="dots"
        )

    def boxes(self, x0: Any, x1: Any, y0: Any, y1: Any, ink: str, name: str = "") -> None:
        x0, x1, y0, y1 = np.broadcast_arrays(*map(np.atleast_1d, (x0, x1, y0, y1)))
        corners = np.column_stack([self.x(x0), self.y(y0), self.x(x1), self.y(y1)])
        self._pixels([], [], name, ink)
        self.path(
            "".join(
                f"M{a:.1f} {b:.1f}H{c:.1f}V{d:.1f}H{a:.1f}z"
                for a, b, c, d in corners.tolist()
                if not math.isnan(a + b + c + d)
            ),
            fill=ink,
        )

    def across(self, y: float, ink: str = GREY, name: str = "") -> None:
        self.line(self.x_range, [y, y], ink, name, dashed=True, width=1.2)

    def upright(self, x: float, ink: str = GREY, name: str = "", dashed: bool = True) -> None:
        self.line([x, x], self.y_range, ink, name, dashed, 1.2 if dashed else 2.2)


def histogram(title: str, values: Any, x: Range, x_label: str, y_label: str, bins: int = 30) -> Plot:
    finite = np.asarray(values, float)
    counts, edges = np.histogram(finite[np.isfinite(finite)], bins, x)
    plot = Plot(title, x, (0, max(counts.max(), 1) * 1.05), x_label, y_label)
    plot.boxes(edges[:-1], edges[1:] - (x[1] - x[0]) / 400, 0, counts, GREY)
    return plot
