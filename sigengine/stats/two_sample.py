"""Welch's t and Cyber-T."""

from __future__ import annotations

from functools import partial

import numpy as np

from sigengine.arrays import Floats
from sigengine.stats import tails
from sigengine.stats.trial import Scores, Trial


def welch(trial: Trial) -> Scores:
    n, mean, _ = trial.moments
    share = trial.moments.variance / n
    effect, variance = mean[1] - mean[0], share.sum(axis=0)
    # A perfect separator has no variance to apportion. Its t is infinite, so any df gives p = 0.
    df = np.where(variance > 0, variance**2 / (share**2 / (n - 1)).sum(axis=0), n.sum(axis=0) - 2)
    t = effect / np.sqrt(variance)
    return Scores(effect, t, trial.status, partial(tails.from_t, t, df))


def cyber_t(trial: Trial) -> Scores:
    """Student's t with each variance shrunk towards that of features with a like mean (Baldi & Long 2001)."""
    n, mean, squares = trial.moments
    confidence = trial.options.confidence
    by_id = trial.data.id_order
    tested = by_id[(trial.usable & (n > 1).all(axis=0))[by_id]]
    background = np.full(n.shape, np.nan)
    for group, sd in enumerate(np.sqrt(trial.moments.variance)):
        order = tested[np.argsort(mean[group, tested], kind="stable")]
        background[group, order] = _window_means(sd[order], trial.options.window // 2)
    shrunk = (confidence * background**2 + squares) / (confidence + n - 2)
    total = n.sum(axis=0)
    effect = mean[1] - mean[0]
    t = effect / np.sqrt(((n - 1) * shrunk).sum(axis=0) / (total - 2) * (1 / n).sum(axis=0))
    return Scores(effect, t, trial.status, partial(tails.from_t, t, total + 2 * confidence - 4))


def _window_means(values: Floats, reach: int) -> Floats:
    position = np.arange(len(values))
    first, last = np.maximum(position - reach, 0), np.minimum(position + reach + 1, len(values))
    running = np.concatenate([[0], np.cumsum(values)])
    means: Floats = (running[last] - running[first]) / (last - first)
    return means
