"""A result in a few lines of plain text."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pandas as pd

from sigengine.report.headline import (
    agreement_sentence,
    comparison_sentence,
    estimates,
    gap_warning,
    metric_name,
    no_call_warning,
)
from sigengine.storage.results import Result

_LISTED_FEATURES = 12


def columns(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def printable(text: str) -> str:
    """IDs from a file must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def summarise(result: Result) -> str:
    facts, lines = result.manifest["facts"], [f"{result.name}@{result.version}"]
    tables = {name: result.table(name) for name in ("performance", "signature") if facts["models"]}
    for name, about in facts["models"].items():
        lines += ["", f"{name} ({about['kind']}): {about['verdict']} ({about['reason']})"]
        rows = estimates(tables, name)
        cells = [("estimate", "cohort", "metric", "value", "95% interval", "AUC", "n")]
        for row in rows.to_dict("records"):
            interval = "" if pd.isna(row["low"]) else f"{row['low']:.3f} to {row['high']:.3f}"
            auc = "" if pd.isna(row["auc"]) else f"{row['auc']:.3f}"
            cells.append(
                (
                    row["estimate"],
                    row["cohort"],
                    metric_name(row["metric"]),
                    f"{row['value']:.3f}",
                    interval,
                    auc,
                    str(row["n"]),
                )
            )
        if len(rows):
            lines.append(columns(cells, "  "))
        lines += [
            f"  ! {text}" for text in (gap_warning(rows, about.get("cohort")), no_call_warning(tables, name)) if text
        ]
        features = tables["signature"].loc[tables["signature"]["model"] == name, "feature"].tolist()
        listed = ": " + ", ".join(features) if 0 < len(features) <= _LISTED_FEATURES else ""
        lines.append(f"  {len(features):,} feature{'s' * (len(features) != 1)}{listed}")
    sentences = [f"{about['title']}: {comparison_sentence(about)}" for about in facts["comparisons"]]
    sentences += [f"{name}: {agreement_sentence(about)}" for name, about in facts["agreement"].items()]
    for block in (sentences, [f"- {note}" for note in result.manifest["notes"]], [f"Report: {result.report_path}"]):
        lines += ["", *block] if block else []
    return printable("\n".join(lines))
