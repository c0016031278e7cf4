"""The few figures and sentences that sum up a result, for the report and the terminal alike."""

from __future__ import annotations

from typing import Any

import pandas as pd

from sigengine.report.markup import Tables, select

METRIC_NAMES = {"youden": "Youden index", "balanced_accuracy": "balanced accuracy", "auc": "AUC", "c_index": "C-index"}
LARGE_GAP = 0.1


def metric_name(metric: str) -> str:
    return METRIC_NAMES.get(metric, metric.replace("_", " "))


def estimates(tables: Tables, model: str) -> pd.DataFrame:
    """One row for each estimate, the honest ones first: its leading metric with the interval, and the AUC."""
    performance, rows = select(tables, "performance", model=model, stratum=None), []
    for (estimate, cohort), own in performance.groupby(["estimate", "cohort"], sort=False) if len(performance) else ():
        leading = own[own["metric"] == "agreement"]
        first, auc = (leading if len(leading) else own).iloc[0], own.loc[own["metric"] == "auc", "value"].max()
        rows.append(
            {"estimate": estimate, "cohort": cohort, **first[["metric", "value", "low", "high", "n"]], "auc": auc}
        )
    return pd.DataFrame(rows, columns=["estimate", "cohort", "metric", "value", "low", "high", "n", "auc"])


def gap_warning(rows: pd.DataFrame, cohort: str | None) -> str:
    """A sentence if the apparent figure flatters the model, otherwise nothing."""
    own = rows[rows["cohort"] == cohort].set_index("estimate")
    if not {"apparent", "cross-validated"} <= set(own.index):
        return ""
    apparent, honest = own["value"]["apparent"], own["value"]["cross-validated"]
    if apparent - honest < LARGE_GAP:
        return ""
    return (
        f"The apparent {metric_name(own['metric']['apparent'])} of {apparent:.2f} overstates this model by "
        f"{apparent - honest:.2f}. On samples that selection did not see, expect about {honest:.2f}."
    )


def no_call_warning(tables: Tables, model: str) -> str:
    rates = select(tables, "performance", model=model, stratum=None, metric="call_rate")
    shares = [f"{1 - row['value']:.0%} {row['estimate']} in {row['cohort']}" for row in rates.to_dict("records")]
    return f"No-calls count as misses: {'; '.join(shares)}." if shares else ""


def comparison_sentence(facts: dict[str, Any]) -> str:
    if facts["circular"]:
        return (
            f"{facts['tested']:,} features are ranked by {facts['test']}. They get no p-values, "
            "because the labels were "
            "clustered from the data, and clusters of pure noise differ too."
        )
    adjust = {"bh": "Benjamini-Hochberg", "bonferroni": "Bonferroni", "maxt": "maxT"}.get(
        facts["adjust"], facts["adjust"]
    )
    allowing = f", allowing for {' and '.join(facts['allows_for'])}" if facts["allows_for"] else ""
    return (
        f"{facts['called']:,} of {facts['tested']:,} tested features have q < {facts['max_q']:g} "
        f"({facts['test']}, {adjust}{allowing}). {facts['informative_samples']:,} samples informed the effect."
    )


def agreement_sentence(facts: dict[str, Any]) -> str:
    medians = ", ".join(f"{value:.2f} {stage}" for stage, value in facts["median_ccc"].items() if value is not None)
    return (
        f"{facts['x']} against {facts['y']}, {facts['features']:,} features in {facts['samples']:,} pairs: "
        f"median ccc {medians}."
    )
