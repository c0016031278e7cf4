"""Corrections for many tests. NaN stays NaN and is not counted."""

from __future__ import annotations

import numpy as np

from sigengine.arrays import Floats


def benjamini_hochberg(p: Floats) -> Floats:
    tested = np.flatnonzero(~np.isnan(p))
    order = tested[np.argsort(p[tested])[::-1]]
    q = np.full(len(p), np.nan)
    q[order] = np.minimum(np.minimum.accumulate(p[order] * len(order) / np.arange(len(order), 0, -1)), 1)
    return q


def bonferroni(p: Floats) -> Floats:
    return np.minimum(p * np.count_nonzero(~np.isnan(p)), 1)
