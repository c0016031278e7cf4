"""Least squares for each feature, with weights, gaps and any number of blocks.

Blocks are absorbed by centring within each, so a thousand subjects cost no more than two.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sigengine.arrays import Floats, Ints
from sigengine.jit import summing_kernel
from sigengine.stats.trial import Design

_NEGLIGIBLE = 1e-20  # of a vector's squared length: what rounding leaves after an exact fit


class Fit(NamedTuple):
    effect: Floats  # the outcome's coefficient; with several classes, the range of their fitted means
    explained: Floats  # sum of squares due to the outcome, after all else
    outcome_df: Floats
    residual: Floats  # sum of squares
    df: Floats


@dataclass(frozen=True, eq=False)
class LinearModel:
    columns: Ints  # block by block
    bounds: Ints
    terms: Floats  # terms x samples: covariates, then the outcome's
    outcome_terms: int

    @classmethod
    def of(cls, design: Design) -> LinearModel:
        outcome = design.outcome
        if outcome.value is not None:
            terms = outcome.value[None]
        else:
            terms = (outcome.codes == np.arange(1, len(outcome.classes))[:, None]).astype(float)
        outcome_terms = len(terms)
        if design.covariates is not None:
            terms = np.vstack([design.covariates.T, terms])
        blocks = np.zeros(len(outcome), np.int64) if design.blocks is None else design.blocks
        order = np.argsort(blocks, kind="stable")
        bounds = np.append(np.unique(blocks[order], return_index=True)[1], len(order))
        return cls(design.columns[order], bounds, np.ascontiguousarray(terms[:, order]), outcome_terms)

    def gather(self, block: Floats) -> Floats:
        """The model's samples, one feature to a row."""
        return np.ascontiguousarray(block[:, self.columns])

    def fit(self, values: Floats, weights: Floats | None = None) -> Floats:
        """A stacked ``Fit`` of gathered ``values``, which are overwritten with their residuals."""
        out = np.empty((len(Fit._fields), len(values)))
        _fit(values, values[:0] if weights is None else weights, self.terms, self.bounds, self.outcome_terms, out)
        return out

    def summarise(self, block: Floats) -> Floats:
        return self.fit(self.gather(block))


@summing_kernel
def _dot(a: Floats, b: Floats, weight: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i] * weight[i]
    return total


@summing_kernel
def _centre(vector: Floats, weight: Floats, bounds: Ints) -> int:
    """Remove each block's weighted mean, and count the blocks that hold anything."""
    filled = 0
    for block in range(len(bounds) - 1):
        start, stop = np.uint64(bounds[block]), np.uint64(bounds[block + 1])
        total = mass = 0.0
        for i in range(start, stop):
            total += vector[i] * weight[i]
            mass += weight[i]
        if mass > 0:
            filled += 1
            for i in range(start, stop):
                vector[i] -= total / mass
    return filled


@summing_kernel
def _remove(vector: Floats, direction: Floats, weight: Floats, length: float) -> float:
    slope = _dot(vector, direction, weight) / length
    for i in range(len(vector)):
        vector[i] -= slope * direction[i]
    return slope


@summing_kernel
def _orthogonalise(
    terms: Floats, weight: Floats, bounds: Ints, basis: Floats, lengths: Floats, overlap: Floats
) -> None:
    """Modified Gram-Schmidt. A term that adds nothing to those before it gets length zero."""
    for k in range(len(terms)):
        for i in range(len(weight)):
            basis[k, i] = terms[k, i]
        before = _dot(basis[k], basis[k], weight)
        _centre(basis[k], weight, bounds)
        for j in range(k):
            overlap[k, j] = _remove(basis[k], basis[j], weight, lengths[j]) if lengths[j] else 0.0
        length = _dot(basis[k], basis[k], weight)
        lengths[k] = length if length > _NEGLIGIBLE * before else 0.0


@summing_kernel
def _fit(values: Floats, weights: Floats, terms: Floats, bounds: Ints, outcome_terms: int, out: Floats) -> None:
    count, n = terms.shape
    weight = np.ones(n)
    bases, all_lengths, overlaps = np.empty((2, count, n)), np.empty((2, count)), np.empty((2, count, count))
    slopes = np.empty(count)
    # The first basis serves every complete, unweighted feature.
    _orthogonalise(terms, weight, bounds, bases[0], all_lengths[0], overlaps[0])
    for f in range(len(values)):
        y, seen = values[f], 0
        for i in range(n):
            present = not np.isnan(y[i])
            weight[i] = (weights[f, i] if len(weights) else 1.0) if present else 0.0
            y[i] = y[i] if present else 0.0
            seen += present
        own = 1 if seen < n or len(weights) else 0
        basis, lengths = bases[own], all_lengths[own]
        if own:
            _orthogonalise(terms, weight, bounds, basis, lengths, overlaps[1])
        floor = 1e-6 * _NEGLIGIBLE * _dot(y, y, weight)
        df = seen - _centre(y, weight, bounds)
        explained, outcome_df = 0.0, 0
        for k in range(count):
            slopes[k] = 0.0
            if lengths[k]:
                slopes[k] = _remove(y, basis[k], weight, lengths[k])
                df -= 1
                if k >= count - outcome_terms:
                    explained += slopes[k] ** 2 * lengths[k]
                    outcome_df += 1
        residual = _dot(y, y, weight)
        low = high = 0.0
        for k in range(count - 1, count - 1 - outcome_terms, -1):  # from the basis back to the outcome's terms
            for later in range(k + 1, count):
                slopes[k] -= overlaps[own, later, k] * slopes[later]
            low, high = min(low, slopes[k]), max(high, slopes[k])
        out[0, f] = np.nan if not outcome_df else slopes[-1] if outcome_terms == 1 else high - low
        out[1, f] = (explained if explained > floor else 0.0) if outcome_df else np.nan
        out[2, f], out[3, f], out[4, f] = outcome_df, residual if residual > floor else 0.0, df
