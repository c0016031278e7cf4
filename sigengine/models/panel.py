"""The marker panel: a majority vote of thresholded markers, chosen by exact search."""

from __future__ import annotations

from typing import Literal, get_args

import numpy as np
import pandas as pd
from pydantic import Field

from sigengine.arrays import Array, Bools, Floats, Ints
from sigengine.errors import InputError
from sigengine.jit import kernel
from sigengine.models.forest import ForestSettings, most_important
from sigengine.models.learner import Calls, Fitted, Rule, no_signal
from sigengine.models.screen import ScreeningLearner
from sigengine.models.training import Training
from sigengine.options import FloatArray
from sigengine.search.exact import Leaders, best_panels, calls, check_size
from sigengine.search.tables import MAX_TOP, means_by_size, panel_table

ThresholdRule = Literal["balanced", "p80", "p90"]


class Vote(Rule):
    """An up marker votes above its threshold and a down marker below; a case has at least half the votes."""

    kind: Literal["panel"] = "panel"
    direction: tuple[Literal["up", "down"], ...]
    threshold: FloatArray
    control_share: FloatArray  # of training controls that do not vote; control-percentile adaptation keeps it

    @property
    def signs(self) -> Floats:
        return np.array([1.0 if direction == "up" else -1.0 for direction in self.direction])

    def apply(self, samples: Floats) -> Calls:
        signs = self.signs
        votes = (samples * signs > self.threshold * signs).T
        return Calls(calls(votes).astype(np.int64), votes.sum(axis=0) / len(votes))

    def fits(self, features: int, classes: int) -> bool:
        return classes == 2 and self.threshold.shape == self.control_share.shape == (len(self.direction),) == (
            features,
        )

    def signature(self, classes: tuple[str, ...]) -> dict[str, Array]:
        return {"direction": np.array(self.direction), "threshold": self.threshold}


class Panel(ScreeningLearner):
    kind: Literal["panel"] = "panel"
    choose: Literal["apparent"] = "apparent"  # the best Youden index on the training samples
    threshold: ThresholdRule = "balanced"
    max_size: int | None = Field(None, ge=1)
    top_panels: int = Field(25, ge=1, le=MAX_TOP)
    candidates_from: Literal["screen", "forest"] = "screen"
    forest: ForestSettings = Field(default_factory=ForestSettings)

    @property
    def comparator(self) -> bool:
        return self.candidates_from == "forest"

    def check(self, training: Training, place: str) -> None:
        if training.outcome.kind != "two-class":
            raise InputError(
                f"{place}: a panel separates two classes, but the outcome is {training.outcome.kind}. "
                "Name positive and negative in [outcome], or use centroid or pam."
            )
        super().check(training, place)
        try:
            check_size(min(self.screen.top, len(training.matrix.features)), self.max_size)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None

    def fit(self, training: Training) -> Fitted:
        markers = self.candidates(training)
        if self.candidates_from == "forest" and len(markers):
            markers = most_important(training, self.forest, self.max_missing, len(markers))
        if not len(markers):
            return no_signal()
        markers = np.sort(markers)  # ID order, which settles ties between panels
        signs, is_case = training.directions()[markers], training.outcome.codes == 1
        signed = training.filled(markers) * signs[:, None]
        cuts = thresholds(signed, is_case, self.threshold)
        votes, final = signed > cuts[:, None], training.findings is not None
        top = self.top_panels if final else 1
        leaders = best_panels(votes, is_case, max_size=self.max_size, top=top, count_ties=final, mapper=training.mapper)
        if final:
            self._tabulate(training, markers, signs, signed, cuts, leaders)
        best = list(leaders.panels[0])
        rule = Vote(
            direction=tuple("up" if sign > 0 else "down" for sign in signs[best]),
            threshold=(cuts * signs)[best] + 0.0,
            control_share=1 - votes[best][:, ~is_case].mean(axis=1),
        )
        return Fitted(markers[best], rule)

    def _tabulate(
        self, training: Training, markers: Ints, signs: Floats, signed: Floats, cuts: Floats, leaders: Leaders
    ) -> None:
        found, is_case = training.findings, training.outcome.codes == 1
        assert found is not None
        names, votes = training.matrix.features[markers].tolist(), signed > cuts[:, None]
        found.add("panels", panel_table(leaders, votes, is_case, names))
        table = {
            "feature": names,
            "direction": np.where(signs > 0, "up", "down"),
            "threshold": cuts * signs + 0.0,
            "sensitivity": votes[:, is_case].mean(axis=1),
            "specificity": 1 - votes[:, ~is_case].mean(axis=1),
            "in_a_best_panel": np.isin(np.arange(len(names)), leaders.union),
        }
        found.add("markers", pd.DataFrame(table))
        for rule in get_args(ThresholdRule):
            by_size = means_by_size(signed > thresholds(signed, is_case, rule)[:, None], is_case, self.max_size)
            found.add("panel_sizes", by_size, threshold=rule)


def thresholds(signed: Floats, is_case: Bools, rule: ThresholdRule) -> Floats:
    """For markers that vote above their threshold: down markers arrive negated."""
    controls = signed.compress(~is_case, axis=1)
    if rule != "balanced":
        percentile: Floats = np.quantile(controls, int(rule[1:]) / 100, axis=1)
        return percentile
    cases = signed.compress(is_case, axis=1)
    controls.sort(axis=1)
    cases.sort(axis=1)
    return _balanced(controls, cases)


@kernel
def _balanced(controls: Floats, cases: Floats) -> Floats:
    """The control value with the best Youden index; ties go to the higher specificity. Rows are sorted."""
    n0, n1 = controls.shape[1], cases.shape[1]
    cuts = np.empty(len(controls))
    for marker in range(len(controls)):
        best, missed = -n0 * n1, 0
        for i in range(n0):
            while missed < n1 and cases[marker, missed] <= controls[marker, i]:
                missed += 1
            # Among equal controls the last scores highest, so no threshold splits them.
            if (i + 1) * n1 - missed * n0 >= best:
                best, cuts[marker] = (i + 1) * n1 - missed * n0, controls[marker, i]
    return cuts
