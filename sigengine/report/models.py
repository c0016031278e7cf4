"""The report's section on one model."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from sigengine.arrays import Floats
from sigengine.report import diagrams
from sigengine.report.headline import estimates, gap_warning, metric_name, no_call_warning
from sigengine.report.markup import Tables, figures, part, section, select, table, tag, where
from sigengine.report.svg import GREY, Plot, colour, extent, histogram

_MEANINGS = {
    "cross-validated": (
        "The whole procedure was rerun without the samples it was scored on. The interval is approximate."
    ),
    "external": "The frozen model, on samples that played no part in it.",
    "apparent": "Scored on the samples that shaped it, so too good. Do not quote it.",
}


def summary_card(tables: Tables, name: str, facts: dict[str, Any]) -> Markup:
    rows, tiles = estimates(tables, name), []
    for row in rows.to_dict("records"):
        interval = "" if pd.isna(row["low"]) else f"95% interval {row['low']:.2f} to {row['high']:.2f}; "
        tiles.append(
            tag(
                "div",
                tag("div", f"{row['estimate']} {metric_name(row['metric'])}, {row['cohort']}", css="label"),
                tag("div", f"{row['value']:.2f}", css="value"),
                tag("div", f"{interval}n = {row['n']:,}"),
                tag("div", _MEANINGS[row["estimate"]], css="about"),
                css=f"tile {row['estimate']}",
            )
        )
    warnings = gap_warning(rows, facts.get("cohort")), no_call_warning(tables, name)
    mood = {"signal found": "good", "no signal found": "bad"}.get(facts["verdict"], "plain")
    return tag(
        "div",
        tag("h3", f"{name} ", tag("span", facts["verdict"], css=f"verdict {mood}")),
        tag("p", f"{facts['kind']} with {facts['features']:,} features; {facts['reason']}.", css="about"),
        *(tag("p", text, css="warning") for text in warnings if text),
        tag("div", *tiles, css="tiles"),
        css="card",
    )


def model_section(tables: Tables, name: str, facts: dict[str, Any]) -> Markup | None:
    def own(key: str) -> pd.DataFrame:
        return select(tables, key, model=name)

    confusion, performance = own("confusion"), own("performance")
    groups = confusion.groupby(["estimate", "cohort"], sort=False) if len(confusion) else ()
    matrices = [
        diagrams.confusion(f"Confusion matrix: {estimate}, {cohort}", rows) for (estimate, cohort), rows in groups
    ]
    plan = (
        f"{facts['repeats']} repeats of {facts['folds']} folds; {facts['fits']:,} fits in all."
        if "folds" in facts
        else ""
    )
    panels, markers = own("panels"), own("candidates")
    if len(markers) and len(own("markers")):
        markers = own("markers").merge(markers, how="left", on="feature").sort_values(["p_value", "feature"])
    signature = own("signature")
    return section(
        f"Model {name}",
        part(
            "Performance",
            figures(
                _roc(own("predictions"), performance, confusion),
                _null(own("null"), own("permutations")),
                _tuning(own("tuning"), facts["metric"]),
            ),
            figures(*matrices),
            table(performance, 80),
            about=plan,
        ),
        part(
            "Signature",
            table(signature.sort_values(["stability", "feature"], ascending=[False, True]), 60)
            if len(signature)
            else None,
            figures(diagrams.heat_map(tables, f"model {name}", "Training samples clustered on the model's features")),
            about=f"Stability is the share of folds that selected the feature. Values are in {facts['units']}. "
            f"Model files: {', '.join('models/' + file for file in facts['files'])}.",
        ),
        part(
            "Markers",
            figures(*_marker_plots(own("marker_summaries"))),
            about="Boxes span the quartiles and whiskers the 5th to 95th percentiles. A dashed line is the threshold.",
        ),
        part(
            "Screening",
            table(own("gates")),
            table(markers),
            about="Features left after each gate. Fold change is the signed ratio of linear class means.",
        ),
        part(
            "Top panels",
            table(panels.drop(columns="tied_for_best", errors="ignore"), 25),
            figures(_by_size(own("panel_sizes"))),
            about=_about_panels(panels),
        ),
    )


def _about_panels(panels: pd.DataFrame) -> str:
    if panels.empty:
        return ""
    return (
        f"Apparent figures, from an exact search. Panels tied for best: {panels['tied_for_best'].iloc[0]:,}. The top "
        f"{len(panels)} average {panels['size'].mean():.2f} markers, sensitivity {panels['sensitivity'].mean():.3f} "
        f"and specificity {panels['specificity'].mean():.3f}."
    )


def _curve(score: Floats, is_case: np.ndarray) -> tuple[Floats, Floats]:
    _, level = np.unique(-score, return_inverse=True)
    x, y = (np.append(0, np.cumsum(np.bincount(level, side))) / side.sum() for side in (~is_case, is_case))
    return x, y


def _roc(predictions: pd.DataFrame, performance: pd.DataFrame, confusion: pd.DataFrame) -> Markup | None:
    aucs = where(performance, metric="auc", stratum=None)
    if aucs.empty:
        return None
    plot, grid = (
        Plot("ROC curves", (0, 1), (0, 1), "1 − specificity", "sensitivity", height=300),
        np.linspace(0, 1, 201),
    )
    plot.line([0, 1], [0, 1], GREY, width=1)
    for index, (estimate, cohort, auc) in enumerate(aucs[["estimate", "cohort", "value"]].itertuples(index=False)):
        rows = where(predictions, estimate=estimate, cohort=cohort).dropna(subset=["truth", "score"])
        case = where(confusion, estimate=estimate, cohort=cohort)["truth"].iloc[-1]
        score, is_case = rows["score"].to_numpy(), (rows["truth"] == case).to_numpy()
        if estimate == "cross-validated":
            folds = [at for at in rows.groupby(["repeat", "fold"]).indices.values() if 0 < is_case[at].mean() < 1]
            x, y = (
                np.append(0, grid),
                np.append(0, np.mean([np.interp(grid, *_curve(score[at], is_case[at])) for at in folds], axis=0)),
            )
        else:
            x, y = _curve(score, is_case)
        apparent = estimate == "apparent"
        plot.line(x, y, GREY if apparent else colour(index), f"{estimate}, {cohort}: AUC {auc:.3f}", dashed=apparent)
    return plot.render("A cross-validated curve is the mean over folds.")


def _null(null: pd.DataFrame, test: pd.DataFrame) -> Markup | None:
    if null.empty:
        return None
    row = test.iloc[0]
    plot = histogram(
        "Null distribution",
        null["value"],
        extent(null["value"], row["observed"]),
        f"cross-validated {metric_name(row['metric'])}",
        "permutations",
    )
    plot.upright(
        row["observed"], colour(1), f"true labels: {row['observed']:.3f}, p = {row['p_value']:.3g}", dashed=False
    )
    plot.upright(row["null_mean"], colour(0), f"null mean: {row['null_mean']:.3f}")
    return plot.render(
        f"Labels were shuffled {row['n']:,} times {row['shuffled']}. "
        "What is held fixed can move the null away from chance."
    )


def _tuning(path: pd.DataFrame, metric: str) -> Markup | None:
    if path.empty:
        return None
    x, chosen = np.log10(np.maximum(path["features"], 1)), path["chosen"].to_numpy(bool)
    plot = Plot(
        f"{'Agreement' if metric == 'agreement' else 'Accuracy'} against list size",
        extent(x),
        extent(path["called_as_labelled"]),
        "log10 features",
        "share called as labelled",
    )
    plot.line(x, path["called_as_labelled"], colour(0))
    plot.points(x, path["called_as_labelled"], colour(0))
    best = path[chosen].iloc[0]
    delta = f", Δ = {best['value']:.2f}" if best["parameter"] == "delta" else ""
    plot.points(
        x[chosen], path["called_as_labelled"][chosen], colour(1), f"chosen: {best['features']:,} features{delta}", 10
    )
    return plot.render("From the tuning folds inside the final fit. Its best point is optimistic.")


def _marker_plots(summaries: pd.DataFrame) -> list[Markup]:
    plots = []
    for (cohort, feature), rows in summaries.groupby(["cohort", "feature"], sort=False) if len(summaries) else ():
        p5, p25, median, p75, p95, cut = (
            rows[key].to_numpy() for key in ("p5", "p25", "median", "p75", "p95", "threshold")
        )
        plot = Plot(f"{feature}, {cohort}", rows["class"].tolist(), extent(p5, p95, cut), "", "", width=190, height=150)
        for i in range(len(rows)):
            plot.line([i, i], [p5[i], p95[i]], colour(i))
            plot.boxes(i - 0.28, i + 0.28, p25[i], p75[i], colour(i))
            plot.line([i - 0.33, i + 0.33], [median[i]] * 2, "#202124")
        plot.across(cut[0], "#202124")
        plots.append(plot.render())
    return plots


def _by_size(means: pd.DataFrame) -> Markup | None:
    if means.empty:
        return None
    y = extent(means["sensitivity"], means["specificity"])
    plot = Plot("Mean over all panels of each size", extent(means["size"]), y, "markers", "apparent rate", width=460)
    for index, (rule, rows) in enumerate(means.groupby("threshold", sort=False)):
        plot.line(rows["size"], rows["sensitivity"], colour(index), f"{rule} thresholds")
        plot.line(rows["size"], rows["specificity"], colour(index), dashed=True)
    return plot.render(
        "Sensitivity is solid and specificity dashed. An even panel calls a tie positive, hence the zigzag."
    )
