"""Heat maps, dendrograms, confusion matrices and Venn diagrams."""

from __future__ import annotations

import numpy as np
import pandas as pd
from markupsafe import Markup

from sigengine.arrays import Floats
from sigengine.report.markup import Tables, number, select
from sigengine.report.svg import GREY, Canvas, colour

_DIVERGING = ("#2166ac", "#4393c3", "#92c5de", "#d1e5f0", "#f7f7f7", "#fddbc7", "#f4a582", "#d6604d", "#b2182b")


def cells(canvas: Canvas, values: Floats, limit: float, left: float, top: float, width: float, height: float) -> None:
    """Blue below zero and red above, saturating at ``limit``. Each cell is ``width`` by ``height``."""
    shade = np.clip(np.rint(np.nan_to_num(values) / (limit or 1) * 4), -4, 4).astype(int) + 4
    canvas.shapes.append(
        Markup('<g transform="translate({} {}) scale({:.4f} {:.4f})">').format(left, top, width, height)
    )
    for level, ink in enumerate(_DIVERGING):
        steps = "".join(f"M{column} {row}.5h1" for row, column in np.argwhere(shade == level).tolist())
        canvas.path(steps, ink, width=1, style="crisp")
    canvas.shapes.append(Markup("</g>"))


def heat_map(tables: Tables, figure: str, title: str) -> Markup | None:
    """With the dendrogram of its samples on top, if one was stored."""
    rows, tree = select(tables, "heat_maps", figure=figure), select(tables, "dendrogram", figure=figure)
    if rows.empty:
        return None
    features = rows["feature"].unique()
    values = rows["value"].to_numpy().reshape(len(features), -1)
    samples, top = values.shape[1], 100 if len(tree) else 20
    step = min(40, 600 / samples)
    canvas = Canvas(title, max(340, step * samples + 130), top + 9 * len(features) + 4)
    cells(canvas, values, limit := float(np.quantile(abs(values), 0.97)), 0, top, step, 9)
    for row, feature in enumerate(features):
        canvas.text(step * samples + 4, top + 9 * row + 7.5, feature[:24], "start", size=8.5)
    classes = rows["class"].fillna("").to_numpy()[:samples]
    for index, name in enumerate(sorted(set(classes) - {""})):
        canvas.legend[name] = colour(index)
        bar = "".join(f"M{i * step:.1f} {top - 9}h{step:.2f}" for i in np.flatnonzero(classes == name))
        canvas.path(bar, colour(index), width=10, style="crisp")
    if len(tree):
        x, y, steps = [(leaf + 0.5) * step for leaf in range(samples)], [top - 16.0] * samples, ""
        for left, right, height in tree[["left", "right", "height"]].itertuples(index=False):
            x.append((x[left] + x[right]) / 2)
            y.append(top - 16 - 80 * height / (tree["height"].max() or 1))
            steps += f"M{x[left]:.1f} {y[left]:.1f}V{y[-1]:.1f}H{x[right]:.1f}V{y[right]:.1f}"
        canvas.path(steps, "#3c4043", width=0.7)
    return canvas.render(
        f"{samples} samples. Each feature less its median: blue is −{limit:.2g} or less, red +{limit:.2g} or more."
    )


def confusion(title: str, counts: pd.DataFrame) -> Markup:
    truths, calls = counts["truth"].unique(), counts["call"].unique()
    values = counts["count"].to_numpy().reshape(len(truths), len(calls))
    step = max(44, min(80, 220 // len(calls)))
    canvas = Canvas(title, max(300, 100 + step * len(calls)), 48 + 30 * len(truths))
    cells(canvas, -values / np.maximum(values.sum(axis=1, keepdims=True), 1e-9), 1.6, 96, 44, step, 30)
    canvas.text(96 + step * len(calls) / 2, 12, "called")
    for j, call in enumerate(calls):
        canvas.text(96 + step * (j + 0.5), 36, call[: step // 5], size=9.5)
    for i, truth in enumerate(truths):
        canvas.text(90, 63 + 30 * i, truth[:15], "end")
        for j in range(len(calls)):
            canvas.text(96 + step * (j + 0.5), 63 + 30 * i, f"{round(values[i, j], 1):,g}")
    return canvas.render("Rows are the labels." + (" Counts are means over repeats." if (values % 1).any() else ""))


def venn(title: str, sets: dict[str, set[str]]) -> Markup:
    """Of two or three sets. Areas are not to scale."""
    canvas, members = Canvas(title, 340, 230 if len(sets) == 3 else 160), list(sets.values())
    for index, (name, (x, y)) in enumerate(zip(sets, ((130, 80), (210, 80), (170, 148)), strict=False)):
        canvas.legend[f"{name} ({len(sets[name]):,})"] = colour(index)
        canvas.path(f"M{x - 72} {y}a72 72 0 1 0 144 0a72 72 0 1 0 -144 0", GREY, colour(index), 1, "wash")
    places = {1: (98, 72), 2: (242, 72), 3: (170, 58), 4: (170, 190), 5: (130, 130), 6: (210, 130), 7: (170, 108)}
    for region in range(1, 2 ** len(sets)):
        inside = set.intersection(*(it for bit, it in enumerate(members) if region >> bit & 1))
        count = len(inside.difference(*(it for bit, it in enumerate(members) if not region >> bit & 1)))
        canvas.text(places[region][0], places[region][1] if len(sets) == 3 else 84, number(count), size=13)
    return canvas.render()
