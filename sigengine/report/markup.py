"""HTML pieces. Everything passes through MarkupSafe, so users' text stays text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

Tables = Mapping[str, pd.DataFrame]


def join(parts: Iterable[object]) -> Markup:
    return Markup("").join(part for part in parts if part is not None)  # type: ignore[misc]


def tag(name: str, *content: object, css: str = "") -> Markup:
    opening = Markup('<{} class="{}">').format(name, css) if css else Markup("<{}>").format(name)
    return opening + join(content) + Markup("</{}>").format(name)


def section(title: str, *content: object) -> Markup | None:
    return tag("section", tag("h2", title), *content) if any(content) else None


def part(title: str, *content: object, about: str = "") -> Markup | None:
    """A titled block, or nothing if it has no content."""
    return join([tag("h3", title), tag("p", about, css="about") if about else None, *content]) if any(content) else None


def figures(*items: Markup | None) -> Markup | None:
    return tag("div", *items, css="figures") if any(items) else None


def number(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, str):
        return value
    if float(value).is_integer() and abs(value) < 1e15:
        return f"{int(value):,}"
    return f"{value:.2e}" if abs(value) < 1e-3 else f"{value:.3f}" if abs(value) < 10 else f"{value:,.1f}"


def select(tables: Tables, name: str, **keys: object) -> pd.DataFrame:
    """Empty if there is no such table."""
    return where(tables.get(name, pd.DataFrame()), **keys)


def where(table: pd.DataFrame, **keys: object) -> pd.DataFrame:
    """The rows that have those keys, without the key columns."""
    if table.empty:
        return table
    rows = np.ones(len(table), bool)
    for key, value in keys.items():
        rows &= (table[key].isna() if value is None else table[key] == value).to_numpy(bool)
    return table[rows].drop(columns=list(keys))


def table(frame: pd.DataFrame, limit: int = 30, columns: Iterable[str] | None = None) -> Markup | None:
    if frame.empty:
        return None
    shown = frame.head(limit)
    names = [name for name in (frame.columns if columns is None else columns) if name in frame]
    cells = {name: [number(value) for value in shown[name].tolist()] for name in names}
    names = [name for name in names if any(cells[name])]
    kinds = ["number" if pd.api.types.is_numeric_dtype(frame[name]) else "text" for name in names]
    head = tag(
        "tr", *(tag("th", str(name).replace("_", " "), css=kind) for name, kind in zip(names, kinds, strict=True))
    )
    row = Markup("<tr>" + "".join(f'<td class="{kind}">{{}}</td>' for kind in kinds) + "</tr>")
    body = [
        row.format(*(text.replace(";", "; ") for text in texts)) for texts in zip(*map(cells.get, names), strict=True)
    ]
    more = tag("p", f"The first {limit:,} of {len(frame):,} rows.", css="about") if len(frame) > limit else None
    return tag("div", tag("table", tag("thead", head), tag("tbody", *body)), more, css="scroll")
