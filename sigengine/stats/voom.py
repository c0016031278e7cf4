"""Counts with replicates: filter, TMM, precision weights (Law et al. 2014) and the moderated t."""

from __future__ import annotations

from functools import partial

import numpy as np

from sigengine.arrays import Array, Floats, Ints
from sigengine.errors import InputError
from sigengine.stats.least_squares import Fit, LinearModel
from sigengine.stats.linear import moderate
from sigengine.stats.lowess import interpolate, lowess
from sigengine.stats.tmm import tmm_factors
from sigengine.stats.trial import Scores, Status, Trial


def voom(trial: Trial) -> Scores:
    design, library = trial.design, trial.data.reader.library
    assert library is not None
    smallest = float(design.outcome.counts().min())
    needed = smallest if smallest <= 10 else 10 + 0.7 * (smallest - 10)
    least = 10 * library / np.median(library[design.columns]) if trial.options.filter_counts else None
    parts = list(trial.data.map(partial(_filter, design.columns, least, needed), "Filtering counts", raw=True))
    status, totals = np.concatenate([part[0] for part in parts]), np.sum([part[1] for part in parts], axis=0)
    fit, mean = np.full((len(Fit._fields), len(status)), np.nan), np.full(len(status), np.nan)
    kept = status == 0
    if kept.sum() < 2 or not totals[design.columns].all():
        raise InputError(
            "voom needs at least two features with enough reads, and some of those reads in every sample. "
            "Remove the empty samples, or set filter_counts = false."
        )
    data = trial.data if kept.all() else trial.data.subset(kept)
    factors = tmm_factors(data, design.columns, totals[design.columns])
    totals[design.columns] *= factors

    model = LinearModel.of(design)
    offset = np.log2(totals[model.columns] + 1)
    level, spread = data.gather(partial(_level_and_spread, model, offset), "Mean-variance trend", raw=True)
    knots, trend = lowess(level, spread)
    fit[:, kept] = data.gather(partial(_weighted_fit, model, offset, knots, trend), "Weighted fits", raw=True)
    mean[kept] = level - offset.mean() + np.log2(1e6)
    scores = moderate(Fit(*fit), status, trial)
    scores.extra["mean"] = mean
    scores.facts["tmm_factors"] = factors
    return scores


def _filter(columns: Ints, least: Floats | None, needed: float, block: Floats) -> tuple[Array, Floats]:
    counts = block[:, columns]
    total = counts.sum(axis=1)
    status = np.where(total == 0, Status.CONSTANT, Status.OK).astype(np.int8)
    if least is not None:
        enough = np.count_nonzero(counts >= least[columns] * (1 - 1e-14), axis=1) >= needed - 1e-9
        status[(total > 0) & ~(enough & (total >= 15))] = Status.LOW_COUNTS
    return status, (status == 0) @ block


def _log_counts(model: LinearModel, block: Floats) -> Floats:
    values = model.gather(block)
    values += 0.5
    return np.log2(values, out=values)


def _level_and_spread(model: LinearModel, offset: Floats, block: Floats) -> Floats:
    values = _log_counts(model, block)
    level = values.mean(axis=1)
    values -= offset
    fit = Fit(*model.fit(values))
    return np.stack([level, (fit.residual / fit.df) ** 0.25])


def _weighted_fit(model: LinearModel, offset: Floats, knots: Floats, trend: Floats, block: Floats) -> Floats:
    weights = _log_counts(model, block)
    values = weights - offset
    residuals = values.copy()
    model.fit(residuals)
    weights -= residuals  # the fitted log counts
    interpolate(weights.reshape(-1), knots, trend)
    np.reciprocal(np.square(np.square(weights, out=weights), out=weights), out=weights)
    return model.fit(values, weights)
