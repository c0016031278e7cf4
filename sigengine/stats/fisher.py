"""Fisher's exact test of each feature's share of two libraries."""

from __future__ import annotations

from functools import partial

import numpy as np

from sigengine.arrays import Floats, Ints
from sigengine.jit import kernel
from sigengine.stats.trial import Scores, Status, Trial

_LANES = 32


def fisher(trial: Trial) -> Scores:
    """The statistic is the odds ratio, and the effect the log2 ratio of shares with half a read added.

    When it screens for a learner, each class's libraries are pooled into one.
    """
    library = trial.data.reader.library
    assert library is not None
    sides = trial.design.group(0), trial.design.group(1)
    n0, n1 = (float(library[side].sum()) for side in sides)
    y0, y1, p = trial.data.gather(partial(_summarise, sides, n0, n1), "Fisher's test", raw=True)
    low, high = np.log2((y0 + 0.5) * (1e6 / n0)), np.log2((y1 + 0.5) * (1e6 / n1))
    status = np.where((y0 + y1 == 0) | (y0 + y1 == n0 + n1), Status.CONSTANT, Status.OK)
    if len(trial.design.columns) > 2:
        status = np.where(status == 0, trial.status, status)

    def strength() -> Floats:
        # Past the smallest float, p-values are all zero. The squared z of the two shares goes on ordering them.
        excess = (y1 * n0 - y0 * n1) ** 2 / (np.maximum(y0 + y1, 1) * n0 * n1)
        return np.asarray(np.where(p > 1e-300, -np.log(np.maximum(p, 1e-300)), 1000 + excess))

    odds = y1 * (n0 - y0) / (y0 * (n1 - y1))
    return Scores(high - low, odds, status, lambda: (p, None), strength, extra={"mean": (low + high) / 2})


def _summarise(sides: tuple[Ints, Ints], n0: float, n1: float, block: Floats) -> Floats:
    y0, y1 = (block[:, side].sum(axis=1) if len(side) > 1 else block[:, side[0]] for side in sides)
    return np.stack([y0, y1, two_sided(y0, y1, n0, n1)])


def two_sided(y0: Floats, y1: Floats, n0: float, n1: float) -> Floats:
    """The chance of a table no likelier than the one observed, to a relative tolerance of 1e-7."""
    total = y0 + y1
    sd = np.sqrt(total * (n0 * n1)) / (n0 + n1)
    steps = np.minimum(abs(y1 - total * (n1 / (n0 + n1))), 40 * sd) + 4 * sd
    order = np.argsort(steps.astype(np.uint16), kind="stable")  # features with like walks share vector lanes
    p = np.empty(len(order))
    p[order] = _walk(y0[order], y1[order], n0, n1)
    return p


@kernel
def _walk(y0: Floats, y1: Floats, n0: float, n1: float) -> Floats:
    """Sum probabilities relative to the observed table's, moving one read at a time each way."""
    p = np.empty(len(y0))
    state = np.empty((7, _LANES))
    for first in range(0, len(p), _LANES):
        state[5:] = 1.0  # sums over all tables, and over those no likelier
        for direction in range(2):
            for lane in range(_LANES):
                f = min(first + lane, len(p) - 1)
                giver, taker = (y0[f], y1[f]) if (y1[f] * n0 < y0[f] * n1) == direction else (y1[f], y0[f])
                swapped = (y1[f] * n0 < y0[f] * n1) != direction
                giver_size, taker_size = (n1, n0) if swapped else (n0, n1)
                state[0, lane], state[1, lane] = giver, taker_size - taker
                state[2, lane], state[3, lane] = taker + 1, giver_size - giver + 1
                state[4, lane] = 1.0
            moved, busy = 0.0, True
            while busy:
                for _ in range(4):
                    for lane in range(_LANES):
                        shrinking = max(state[0, lane] - moved, 0.0) * max(state[1, lane] - moved, 0.0)
                        weight = state[4, lane] * (shrinking / ((state[2, lane] + moved) * (state[3, lane] + moved)))
                        state[5, lane] += weight
                        state[6, lane] += weight if weight <= 1 + 1e-7 else 0.0
                        state[4, lane] = weight if 1e-15 < weight < np.inf else 0.0
                    moved += 1
                busy = False
                for lane in range(_LANES):
                    busy |= state[4, lane] > 0
        for lane in range(min(_LANES, len(p) - first)):
            p[first + lane] = state[6, lane] / state[5, lane]
    return p
