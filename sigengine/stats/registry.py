"""The gene-wise tests by name. ``[compare]`` and every learner's screen run them through ``run_test``."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from sigengine.errors import InputError, suggestion
from sigengine.outcome import Outcome
from sigengine.scales import Scale
from sigengine.stats import cox, fisher, linear, sam, two_sample, voom, wilcoxon
from sigengine.stats.adjust import benjamini_hochberg
from sigengine.stats.trial import Scores, Status, Trial

TWO = ("two-class",)
CLASSES = (*TWO, "multi-class")
DESIGNS = ("pairs", "batches", "covariates")


@dataclass(frozen=True)
class Statistic:
    run: Callable[[Trial], Scores]
    outcomes: tuple[str, ...]
    honours: tuple[str, ...] = ()
    counts_only: bool = False


TESTS = {
    "student": Statistic(linear.student, TWO, DESIGNS),
    "welch": Statistic(two_sample.welch, TWO),
    "moderated-t": Statistic(linear.moderated_t, (*CLASSES, "continuous"), DESIGNS),
    "cyber-t": Statistic(two_sample.cyber_t, TWO),
    "wilcoxon": Statistic(wilcoxon.wilcoxon, TWO),
    "anova": Statistic(linear.anova, CLASSES, DESIGNS),
    "sam": Statistic(sam.sam, TWO),
    "voom": Statistic(voom.voom, (*CLASSES, "continuous"), DESIGNS, counts_only=True),
    "fisher": Statistic(fisher.fisher, TWO, counts_only=True),
    "correlation": Statistic(linear.correlation, (*TWO, "continuous"), DESIGNS),
    "cox": Statistic(cox.cox, ("survival",), ("batches",)),
}


def _known(name: str) -> str:
    if name not in TESTS:
        raise ValueError(f"unknown test {name!r}. {suggestion(name, TESTS)}")
    return name


StatisticName = Annotated[str, AfterValidator(_known)]


def check_test(name: str, scale: Scale, outcome: Outcome, place: str) -> None:
    test = TESTS[name]
    if test.counts_only and scale != "counts":
        raise InputError(f"{place}: test {name!r} needs raw counts, but the scale is {scale!r}. Use moderated-t.")
    kinds = {outcome.kind} | ({"survival"} if outcome.time is not None else set())
    if not kinds.intersection(test.outcomes):
        fitting = [other for other, it in TESTS.items() if outcome.kind in it.outcomes]
        raise InputError(
            f"{place}: test {name!r} needs a {' or '.join(test.outcomes)} outcome, but this one is {outcome.kind}. "
            f"Use {', '.join(fitting)}, or change [outcome]."
        )


def run_test(name: str, trial: Trial) -> Scores:
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = TESTS[name].run(trial)
    scores.status = scores.status.astype(np.int8)
    scores.status[(scores.status == 0) & np.isnan(scores.statistic)] = Status.TOO_FEW_VALUES
    return scores


def significance(scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """p-values and false discovery rates, NaN where the feature was not tested."""
    with np.errstate(divide="ignore", invalid="ignore"):
        p, q = scores.significance()
    p[scores.status != 0] = np.nan
    return p, benjamini_hochberg(p) if q is None else q
