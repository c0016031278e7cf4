"""The report's sections on the cohorts, qPCR, and agreement between measurements or calls."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from sigengine.report import diagrams
from sigengine.report.headline import agreement_sentence
from sigengine.report.markup import Tables, figures, part, section, select, table, tag, where
from sigengine.report.svg import GREY, Plot, colour, extent


def cohort_section(tables: Tables) -> Markup | None:
    levels, primers, changes = (select(tables, name) for name in ("levels", "primers", "qpcr_changes"))
    if len(levels):
        levels = levels.pivot_table(
            "samples", ["cohort", "column", "level"], levels["class"] + " samples"
        ).reset_index()
    groups = changes.groupby(["cohort", "assay"], sort=False) if len(changes) else ()
    return section(
        "Cohorts",
        table(select(tables, "cohorts"), 100),
        part(
            "Batches and strata",
            table(select(tables, "confounding")),
            table(levels),
            about="What each column predicts by itself, cross-validated. "
            "A model must do better to have learned biology.",
        ),
        part("Near-identical samples", table(select(tables, "near_identical"))),
        part("Labels from clustering", figures(diagrams.heat_map(tables, "clustering", "Dendrogram and heat map"))),
        part("Primer checks", table(primers.sort_values("accepted", kind="stable"), 12) if len(primers) else None),
        part("qPCR changes", figures(*(_ratios(f"{cohort}, {assay}", rows) for (cohort, assay), rows in groups))),
    )


def _ratios(title: str, changes: pd.DataFrame) -> Markup | None:
    rows = changes.dropna(subset="p_value").nsmallest(25, "p_value").sort_values("log2_ratio")
    if rows.empty:
        return None
    ratio, sd, at = rows["log2_ratio"].to_numpy(), rows["case_sd"].to_numpy(), np.arange(len(rows))
    plot = Plot(
        title, rows["feature"].tolist(), extent(ratio + sd, ratio - sd, ratio, 0), "", "log2 ratio (−ΔΔCq)", 520, 280
    )
    for called, ink, name in ((True, colour(0), "p < 0.05"), (False, GREY, "otherwise")):
        own = (rows["p_value"] < 0.05).to_numpy() == called
        plot.boxes(at[own] - 0.35, at[own] + 0.35, 0, ratio[own], ink, name)
    plot.boxes(at - 0.02, at + 0.02, ratio - sd, ratio + sd, "#202124")
    return plot.render("Cases against controls, ± the cases' SD, with Student's t on ΔCq.")


def agreement_section(tables: Tables, name: str, facts: dict[str, Any]) -> Markup | None:
    rows, points = select(tables, "agreement", pair=name), select(tables, "agreement_points", pair=name)
    stages = list(facts["median_ccc"])
    last = where(rows, stage=stages[-1]).sort_values("rank")
    genes = points.groupby("feature", sort=False) if len(points) else ()
    adapted = f" The adapted stage fits {facts['adapt']} on these same pairs." if "adapted" in stages else ""
    return section(
        f"Agreement: {name}",
        tag("p", agreement_sentence(facts), adapted),
        figures(*(_by_stage(rows[~rows["reference"]], stages, key) for key in ("ccc", "bias", "diagonal_sd"))),
        part("Best and worst genes", figures(*(_scatter(str(gene), own, facts) for gene, own in genes))),
        part(f"Genes by diagonal SD over range, {stages[-1]}", table(last, 20)),
    )


def _by_stage(rows: pd.DataFrame, stages: list[str], key: str) -> Markup:
    label = key.replace("_sd", " SD")
    plot = Plot(f"Agreement by stage: {label}", stages, extent(rows[key]), "", label)
    for index, stage in enumerate(stages):
        values = rows.loc[rows["stage"] == stage, key]
        plot.points(index + np.linspace(-0.25, 0.25, len(values)), values, colour(0), size=3.5)
        plot.line([index - 0.35, index + 0.35], [values.median()] * 2, colour(1), "median", width=2.5)
    return plot.render()


def _scatter(gene: str, points: pd.DataFrame, facts: dict[str, Any]) -> Markup:
    span = extent(points["x"], points["y"])
    plot, bias = Plot(gene, span, span, facts["x"], facts["y"], 260, 240), (points["y"] - points["x"]).mean()
    plot.line(span, span, GREY, "identity", width=1)
    ends = np.array([span[0] + max(-bias, 0), span[1] - max(bias, 0)])
    plot.line(ends, ends + bias, colour(1), f"bias {bias:.2f}", dashed=True, width=1)
    plot.points(points["x"], points["y"], colour(0))
    return plot.render()


def between_section(tables: Tables) -> Markup | None:
    markers = select(tables, "markers")
    candidates = (
        {str(name): set(rows["feature"]) for name, rows in markers.groupby("model", sort=False)} if len(markers) else {}
    )
    return section(
        "Between models and cohorts",
        part(
            "Concordance of calls",
            table(select(tables, "concordance"), 60),
            table(select(tables, "discordant"), 12),
            about="With Wilson's interval and Cohen's kappa. On a training cohort, "
            "two models are compared out of fold.",
        ),
        part(
            "External AUCs",
            table(select(tables, "auc_tests")),
            table(select(tables, "auc_differences")),
            about="Two-sided Wilcoxon tests, and DeLong's test between models.",
        ),
        figures(diagrams.venn("Panel candidates", candidates)) if 2 <= len(candidates) <= 3 else None,
    )
