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
    effect: Floats  # the outcome's coefficient; NaN where it has several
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
def _orthogonalise(terms: Floats, weight: Floats, bounds: Ints, basis: Floats, lengths: Floats) -> None:
    """Modified Gram-Schmidt. A term that adds nothing to those before it gets length zero."""
    for k in range(len(terms)):
        for i in range(len(weight)):
            basis[k, i] = terms[k, i]
        before = _dot(basis[k], basis[k], weight)
        _centre(basis[k], weight, bounds)
        for j in range(k):
            if lengths[j]:
                _remove(basis[k], basis[j], weight, lengths[j])
        length = _dot(basis[k], basis[k], weight)
        lengths[k] = length if length > _NEGLIGIBLE * before else 0.0


@summing_kernel
def _fit(values: Floats, weights: Floats, terms: Floats, bounds: Ints, outcome_terms: int, out: Floats) -> None:
    count, n = terms.shape
    weight = np.ones(n)
    bases, all_lengths = np.empty((2, count, n)), np.empty((2, count))
    _orthogonalise(terms, weight, bounds, bases[0], all_lengths[0])  # serves each complete, unweighted feature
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
            _orthogonalise(terms, weight, bounds, basis, lengths)
        floor = 1e-6 * _NEGLIGIBLE * _dot(y, y, weight)
        df = seen - _centre(y, weight, bounds)
        slope, explained, outcome_df = np.nan, 0.0, 0
        for k in range(count):
            if lengths[k]:
                slope = _remove(y, basis[k], weight, lengths[k])
                df -= 1
                if k >= count - outcome_terms:
                    explained += slope * slope * lengths[k]
                    outcome_df += 1
        residual = _dot(y, y, weight)
        out[0, f] = slope if outcome_terms == 1 == outcome_df else np.nan
        out[1, f] = (explained if explained > floor else 0.0) if outcome_df else np.nan
        out[2, f], out[3, f], out[4, f] = outcome_df, residual if residual > floor else 0.0, df
