"""What a batch or a stratum predicts by itself."""

from __future__ import annotations

import numpy as np
import pandas as pd

from sigengine import metrics
from sigengine.arrays import stream
from sigengine.cohort import Layer
from sigengine.errors import InputError
from sigengine.findings import Findings
from sigengine.splits import assign_folds


def check_batch(layer: Layer) -> None:
    if layer.batch is not None and layer.outcome.classes:
        classes = pd.Series(layer.outcome.codes).groupby(layer.batch.to_numpy()).nunique()
        if len(classes) > 1 and classes.max() == 1:
            raise InputError(
                f"Cohort {layer.cohort!r}: the batch {layer.batch.name!r} is fully confounded with the outcome: each "
                f"of its {len(classes)} levels holds one class, so no analysis can tell biology from batch. "
                "Add samples that put both classes in one batch."
            )


def level_alone(layer: Layer, levels: pd.Series, role: str, folds: int, seed: int) -> Findings:
    """Levels by class, and the cross-validated figures of a classifier that knows only each sample's level."""
    found, truth, classes = Findings(), layer.outcome.codes, layer.outcome.classes
    level, names = pd.factorize(levels, sort=True)

    def counts(rows: np.ndarray) -> np.ndarray:
        return np.bincount((level * len(classes) + truth)[rows], minlength=len(names) * len(classes)).reshape(
            len(names), -1
        )

    keys = {"cohort": layer.cohort, "role": role, "column": str(levels.name)}
    table = {
        "level": np.repeat(names, len(classes)),
        "class": np.tile(classes, len(names)),
        "samples": counts(truth >= 0).ravel(),
    }
    found.add("levels", pd.DataFrame(table), **keys)
    fold = assign_folds(truth, layer.subject_codes, folds, stream(seed, "folds", 0, 0))
    if fold.any():
        share = np.zeros((len(truth), len(classes)))
        for number in range(fold.max() + 1):
            seen = counts(fold != number)
            share[fold == number] = (seen / np.maximum(seen.sum(axis=0), 1))[level[fold == number]]
        score = (share[:, -1] + 1e-9) / (share.sum(axis=1) + 2e-9)
        figures = metrics.weighted_figures(
            truth, share.argmax(axis=1)[None], score[None], fold[None], len(classes), np.ones((len(truth), 1))
        )
        shown = [(name, figures[name][0]) for name in (metrics.headline(len(classes)), "auc") if name in figures]
        found.add("confounding", pd.DataFrame(shown, columns=["metric", "value"]), **keys)
    return found
