"""The rank-sum test, by the normal approximation with tie and continuity corrections."""

from __future__ import annotations

from functools import partial

import numpy as np

from sigengine.arrays import Floats, Ints
from sigengine.jit import kernel
from sigengine.mapper import spans
from sigengine.stats import tails
from sigengine.stats.trial import Scores, Trial


def wilcoxon(trial: Trial) -> Scores:
    """The statistic is z; the effect is the difference in means, and ``auc`` the chance that a case is higher."""
    z, auc = trial.data.gather(partial(rank_sums, trial.design.group(0), trial.design.group(1)), "Ranking")
    effect = trial.moments.mean[1] - trial.moments.mean[0]
    return Scores(effect, z, trial.status, partial(tails.from_z, z), extra={"auc": auc})


def rank_sums(controls: Ints, cases: Ints, block: Floats) -> Floats:
    out = np.empty((2, len(block)))
    step = max(8, 32_768 // (len(controls) + len(cases)) // 8 * 8)  # tiles that stay in cache
    tiles = [np.empty((step, len(members))) for members in (controls, cases)]
    for start, stop in spans(len(block), step):
        low, high = (tile[: stop - start] for tile in tiles)
        for tile, members in ((low, controls), (high, cases)):
            _gather(block[start:stop], members, tile)
            tile.sort(axis=1)
        _merge(low, high, out[:, start:stop])
    return out


@kernel
def _gather(block: Floats, members: Ints, tile: Floats) -> None:
    for first in range(0, len(block), 8):
        rows = np.uint64(first), np.uint64(min(first + 8, len(block)))
        for j in range(len(members)):
            column = np.uint64(members[j])
            for f in range(*rows):
                tile[f, j] = block[f, column]


@kernel
def _merge(controls: Floats, cases: Floats, out: Floats) -> None:
    """From each feature's sorted controls and cases, NaN last, one step for each distinct value."""
    one = np.uint64(1)
    ends = np.empty((2, max(controls.shape[1], cases.shape[1]) + 1), np.uint64)
    levels = np.empty(ends.shape)
    for f in range(len(controls)):
        n = np.uint64(0), np.uint64(0)
        for side in range(2):
            row = cases[f] if side else controls[f]
            size = len(row)
            while size and np.isnan(row[size - 1]):
                size -= 1
            level, end, run = levels[side], ends[side], np.uint64(0)
            previous = row[0]
            for i in range(size):
                run += np.uint64(row[i] != previous)
                previous = level[run] = row[i]
                end[run] = i + 1
            run += np.uint64(size > 0)
            level[run], end[run] = np.inf, size
            n = (n[1], np.uint64(size))
        a = b = below_a = below_b = twice_u = ties = np.uint64(0)
        while below_a < n[0] or below_b < n[1]:
            take_a, take_b = levels[0, a] <= levels[1, b], levels[1, b] <= levels[0, a]
            upto_a = below_a + (ends[0, a] - below_a) * np.uint64(take_a)
            upto_b = below_b + (ends[1, b] - below_b) * np.uint64(take_b)
            twice_u += (upto_b - below_b) * (below_a + upto_a)
            tied = upto_a + upto_b - below_a - below_b
            ties += tied * (tied * tied - one)
            a, b, below_a, below_b = a + np.uint64(take_a), b + np.uint64(take_b), upto_a, upto_b
        pairs, total = float(n[0] * n[1]), float(n[0] + n[1])
        excess = (twice_u - pairs) / 2
        variance = pairs / 12 * (total + 1 - ties / (total * (total - 1)))
        out[0, f], out[1, f] = (excess - 0.5 * np.sign(excess)) / np.sqrt(variance), twice_u / 2 / pairs
