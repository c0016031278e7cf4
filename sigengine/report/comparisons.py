"""The report's sections on gene-wise tests, the count study and enrichment."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from sigengine.report import diagrams
from sigengine.report.headline import comparison_sentence
from sigengine.report.markup import Tables, figures, join, part, section, select, table, tag, where
from sigengine.report.svg import GREY, Canvas, Plot, colour, extent, histogram

_MOST_LINES, _MOST_ROWS = 40, 300


def comparison_section(tables: Tables, facts: dict[str, Any]) -> Markup | None:
    def own(name: str) -> pd.DataFrame:
        return select(tables, name, comparison=facts["title"])

    features = own("features")
    tested = features[features["status"] == "ok"]
    strongest = tested.iloc[np.lexsort((-tested["statistic"].abs(), tested["p_value"]))[:15]]
    statuses = features["status"].value_counts().sort_index().rename("features").reset_index()
    columns = ["feature", "effect", "statistic", "p_value", "q_value", "mean"]
    return section(
        f"Gene-wise tests: {facts['title']}",
        tag("p", comparison_sentence(facts)),
        *(tag("p", note, css="warning") for note in facts["notes"] if facts["test"] == "fisher"),
        figures(*([] if facts["circular"] else _overview(tested, facts)), _pca(own("sample_pca"))),
        part("Strongest features", table(strongest, columns=columns)),
        figures(diagrams.heat_map(tables, f"compare {facts['title']}", "Heat map of the strongest features")),
        part("Status", table(statuses), about="Only features whose status is ok count towards the correction."),
        _count_study(own, facts) if "count_study" in facts else None,
    )


def _overview(tested: pd.DataFrame, facts: dict[str, Any]) -> list[Markup]:
    if tested.empty:
        return []
    effect, called = tested["effect"].to_numpy(), tested["called"].to_numpy(bool)
    classes = facts["classes"]
    label = {"correlation": "correlation", "cox": "log hazard ratio"}.get(facts["test"]) or (
        f"mean {classes[1]} − mean {classes[0]}"
        if len(classes) == 2
        else "range of class means"
        if classes
        else "slope"
    )
    height = -np.log10(np.maximum(tested["p_value"].to_numpy(), 1e-300))
    plots = []
    for title, x, y, labels in (
        ("MA plot", tested["mean"].to_numpy(), effect, ("mean on the analysis scale", label)),
        ("Volcano plot", effect, height, (label, "−log10 p")),
    ):
        plot = Plot(title, extent(x), extent(y, 0), *labels)
        plot.points(x[~called], y[~called], GREY, "not called", 2.5)
        plot.points(x[called], y[called], colour(1), f"q < {facts['max_q']:g}", 2.5)
        if title == "MA plot":
            plot.across(0, "#202124")
        elif (bonferroni := -np.log10(0.05 / len(y))) < y.max():
            plot.across(bonferroni, "#202124", "Bonferroni 0.05")
        plots.append(plot.render())
    spread = histogram("p-value histogram", tested["p_value"], (0, 1), "p", "features", 20)
    spread.across(len(tested) / 20, "#202124", "if nothing changed")
    return [*plots, spread.render()]


def _pca(points: pd.DataFrame) -> Markup | None:
    if points.empty:
        return None
    x_label, y_label = (f"PC{axis} ({points[f'share{axis}'].iloc[0]:.0%})" for axis in (1, 2))
    plot = Plot("Sample PCA", extent(points["pc1"]), extent(points["pc2"]), x_label, y_label)
    for index, (name, rows) in enumerate(points.groupby(points["class"].fillna(""))):
        plot.points(rows["pc1"], rows["pc2"], colour(index), str(name), 8 if len(points) < 50 else 4)
    return plot.render("On the 500 most variable tested features.")


def _count_study(own: Any, facts: dict[str, Any]) -> Markup:
    rules, about = own("count_rules"), facts["count_study"]
    names = {"called": facts["test"], "two_sd": "two-SD rule", "fold_rule": f"{about['min_fold_change']:g}-fold"}
    venn = diagrams.venn(
        "Venn of the rules", {name: set(rules["feature"][rules[key]].tolist()) for key, name in names.items()}
    )
    ratios = histogram(
        "Log ratios", rules["log2_ratio"], extent(rules["log2_ratio"]), "M = log2 ratio of CPM", "genes", 60
    )
    for sign in (-2, 2) if about["m_sd"] else ():
        ratios.upright(about["m_mean"] + sign * about["m_sd"], colour(1), "mean ± 2 SD")
    parts = [
        part(
            "Rules",
            figures(ratios.render(), venn),
            table(own("top_genes")),
            about="The two-SD rule flags genes whether or not anything changed. "
            "The table has the largest changes called by both it and the test.",
        ),
        part(
            "Poisson fit",
            table(own("poisson_fit")),
            about="Only replicates can show how a gene varies: a ratio above 1 is more than Poisson variation.",
        ),
        part("On and off", table(own("on_off")), about="Called genes with no reads in one class."),
    ]
    for mixture in ("difference", "ratio"):
        members, clusters, criteria, tests = (
            where(own(name), mixture=mixture)
            for name in ("cluster_members", "clusters", "mixture_selection", "cluster_tests")
        )
        if len(members):
            drawings = (
                _criteria(criteria),
                _cluster_lines(members, facts["classes"]),
                _cluster_map(members, mixture, facts["classes"]),
            )
            caveat = "The cluster tests are descriptive: the same data chose and clustered these genes."
            parts.append(
                part(f"Clusters by {mixture}", figures(*drawings), table(clusters), table(tests, 12), about=caveat)
            )
    return join(parts)


def _criteria(criteria: pd.DataFrame) -> Markup:
    excess = {name: np.log10(1 + criteria[name] - criteria[name].min()) for name in ("aic", "bic")}
    plot = Plot(
        "Choosing the number of clusters",
        criteria["clusters"].astype(str).tolist(),
        extent(*excess.values()),
        "clusters",
        "log10(1 + excess over the least)",
    )
    for index, (name, values) in enumerate(excess.items()):
        plot.line(criteria["clusters"] - 1, values, colour(index), name.upper())
    return plot.render()


def _cluster_lines(members: pd.DataFrame, classes: list[str]) -> Markup:
    levels = np.log2(members[["control", "case"]].to_numpy() + 1)
    plot = Plot("Cluster lines", classes, extent(levels), "", "log2(count + 1)")
    groups = sorted(members.groupby("cluster").indices.items())
    for number, rows in groups:
        for row in rows[:: -(-len(rows) * len(groups) // (4 * _MOST_LINES))]:
            plot.line([0, 1], levels[row], colour(int(number) - 1), width=0.15)  # type: ignore[call-overload]
    for number, rows in groups:
        plot.line([0, 1], levels[rows].mean(axis=0), colour(int(number) - 1), f"{number} ({len(rows):,})", width=3)  # type: ignore[call-overload]
    return plot.render("Observed cluster means, over some of the genes. Sizes are in brackets.")


def _cluster_map(members: pd.DataFrame, mixture: str, classes: list[str]) -> Markup:
    members = members.sort_values(["cluster", "control", "feature"]).iloc[:: -(-len(members) // _MOST_ROWS)]
    counts = members[["control", "case"]].to_numpy()
    levels = np.log2(counts + 1)
    change = np.diff(levels) if mixture == "ratio" else np.arcsinh(np.diff(counts))
    canvas, step = Canvas("Heat map by cluster", 300, 250), 230 / len(members)
    diagrams.cells(canvas, levels - levels.mean(), float(abs(levels - levels.mean()).max()), 30, 0, 85, step)
    diagrams.cells(canvas, change, float(np.quantile(abs(change), 0.95)), 210, 0, 85, step)
    for x, name in zip((72, 157, 252), (*classes, mixture), strict=True):
        canvas.text(x, 244, name[:14])
    for number, rows in members.groupby("cluster").indices.items():
        canvas.path(f"M22 {rows[0] * step:.1f}v{len(rows) * step:.1f}", colour(int(number) - 1), width=10)  # type: ignore[call-overload]
    return canvas.render("Log counts, then the change. Red is higher.")


def enrichment_section(tables: Tables) -> Markup | None:
    rows, lists, parts = select(tables, "enrichment"), [], []
    for (source, name), own in rows.groupby(["source", "list"], sort=False) if len(rows) else ():
        found = own[own["q_value"] < 0.05]
        lists.append((source, name, own["list_size"].iloc[0], own["universe"].iloc[0], len(own), len(found)))
        if len(found):
            columns = ["gene_set", "set_size", "overlap", "enrichment", "p_value", "q_value"]
            parts.append(part(f"{source}: {name}", figures(_bars(found.head(8))), table(found, 8, columns)))
    overview = pd.DataFrame(lists, columns=["source", "list", "genes", "universe (tested genes)", "sets", "q < 0.05"])
    return section("Enrichment", table(overview, 100), *parts)


def _bars(top: pd.DataFrame) -> Markup:
    canvas = Canvas("Enrichment, −log10 q", 700, 18 * len(top))
    heights = -np.log10(np.maximum(top["q_value"].to_numpy(), 1e-300)) + 0.0
    for row, (name, height) in enumerate(zip(top["gene_set"], heights, strict=True)):
        length = 260 * height / heights.max()
        canvas.text(385, 18 * row + 13, name[:52], "end", size=10)
        canvas.path(f"M390 {18 * row + 9}h{length:.1f}", colour(0), width=13)
        canvas.text(395 + length, 18 * row + 13, f"{height:.1f}", "start")
    return canvas.render()
