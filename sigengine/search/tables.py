"""The search's results as tables, and the public ``search_panels``."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sigengine.arrays import Bools
from sigengine.errors import InputError, some
from sigengine.ids import align, text_ids
from sigengine.search.exact import Leaders, best_panels, calls

MAX_TOP = 1_000_000


def panel_table(leaders: Leaders, votes: Bools, is_case: Bools, names: Sequence[str]) -> pd.DataFrame:
    called = np.array([calls(votes[list(panel)]) for panel in leaders.panels])
    tp, fp = called[:, is_case].sum(axis=1), called[:, ~is_case].sum(axis=1)
    cases, controls = int(is_case.sum()), int((~is_case).sum())
    return pd.DataFrame(
        {
            "rank": np.arange(1, len(tp) + 1),
            "markers": [";".join(names[marker] for marker in panel) for panel in leaders.panels],
            "size": [len(panel) for panel in leaders.panels],
            "sensitivity": tp / cases,
            "specificity": (controls - fp) / controls,
            "youden": (tp * controls - fp * cases) / (cases * controls),
            "tp": tp,
            "fn": cases - tp,
            "tn": controls - fp,
            "fp": fp,
            "tied_for_best": leaders.tied,
        }
    )


def means_by_size(votes: Bools, is_case: Bools, max_size: int | None = None) -> pd.DataFrame:
    """Exact mean sensitivity and specificity over all panels of each size, with no enumeration.

    A sample on which v of m markers vote is called by the fraction P(Hypergeometric(m, v, k) >= k/2) of
    the k-marker panels.
    """
    m, total = len(votes), votes.sum(axis=0)
    seen, which = np.unique(total, return_inverse=True)
    rows = []
    for k in range(1, min(max_size or m, m) + 1):
        ways = [sum(math.comb(v, j) * math.comb(m - v, k - j) for j in range((k + 1) // 2, k + 1)) for v in seen]
        called = np.array([count / math.comb(m, k) for count in ways])[which]
        rows.append((k, math.comb(m, k), called[is_case].mean(), 1 - called[~is_case].mean()))
    return pd.DataFrame(rows, columns=["size", "panels", "sensitivity", "specificity"])


def search_panels(
    votes: pd.DataFrame | ArrayLike, is_case: pd.Series | ArrayLike, max_size: int | None = None, top: int = 25
) -> pd.DataFrame:
    """The best majority-vote panels, by exact search.

    ``votes`` is boolean, markers x samples. A panel calls a case when at least half of its markers vote.
    Panels rank by Youden index, then by fewer markers, then by marker IDs (an array's are its row numbers).
    A DataFrame and a Series are joined by sample ID. The figures are apparent: they are the best of many on
    the samples given, and overstate what new samples will show.
    """
    if not 1 <= top <= MAX_TOP or (max_size is not None and max_size < 1):
        raise InputError(f"top must be from 1 to {MAX_TOP:,}, and max_size at least 1 or None.")
    names = None
    if isinstance(votes, pd.DataFrame):
        if isinstance(is_case, pd.Series):
            is_case = align(is_case, text_ids(votes.columns, "sample", "votes"), "is_case", "votes")
        ids = text_ids(votes.index, "marker", "votes")
        order = np.argsort(votes.index if pd.api.types.is_integer_dtype(votes.index) else ids)
        votes, names = votes.iloc[order], list(ids[order])
    matrix, cases = _booleans(votes, "votes"), _booleans(is_case, "is_case")
    if matrix.ndim != 2 or not len(matrix) or cases.shape != matrix.shape[1:]:
        raise InputError(
            f"votes has shape {matrix.shape} and is_case {cases.shape}. "
            "Give markers as rows and samples as columns, with one is_case value per sample."
        )
    if cases.all() or not cases.any():
        raise InputError("is_case holds one class only. A Youden index needs both cases and controls.")
    leaders = best_panels(matrix, cases, max_size=max_size, top=top)
    table = panel_table(leaders, matrix, cases, names or [str(row) for row in range(len(matrix))])
    table.insert(0, "model", "panel")
    return table


def _booleans(values: object, name: str) -> Bools:
    array = np.asarray(values)
    if array.dtype != bool:
        other = pd.Series(array.ravel()).loc[lambda series: ~series.isin([0, 1])]
        if len(other):
            raise InputError(f"{name} must be true or false throughout, but holds {some(other.unique())}.")
    return array.astype(bool)
