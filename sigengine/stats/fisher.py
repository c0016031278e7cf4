"""Fisher's exact test of each feature's share of two libraries."""

from __future__ import annotations

from functools import partial

import numpy as np

from sigengine.arrays import Floats, Ints
from sigengine.jit import kernel
from sigengine.stats.trial import Scores, Status, Trial

_LANES = 32
_TIE = 1 + 1e-7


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
    status = np.int8(Status.CONSTANT) * (((y0 == 0) & (y1 == 0)) | ((y0 == n0) & (y1 == n1)))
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
    """Sum probabilities relative to the observed table's, moving reads one at a time in each direction."""
    p = np.empty(len(y0))
    given, taken, room, freed = np.empty(_LANES), np.empty(_LANES), np.empty(_LANES), np.empty(_LANES)
    latest, everything, unlikely = np.empty(_LANES), np.empty(_LANES), np.empty(_LANES)
    for first in range(0, len(p), _LANES):
        everything[:] = unlikely[:] = 1.0
        for direction in range(2):
            for lane in range(_LANES):
                f = min(first + lane, len(p) - 1)
                # Every lane takes its short way, into the tail, first; then its long way, over the mode.
                swapped = (y1[f] * n0 < y0[f] * n1) != direction
                giver, taker, giver_size, taker_size = (y1[f], y0[f], n1, n0) if swapped else (y0[f], y1[f], n0, n1)
                given[lane], room[lane], taken[lane], freed[lane] = giver, taker_size - taker, taker, giver_size - giver
                latest[lane] = 1.0
            moved, busy = 0.0, 1
            while busy:
                busy = 0
                for lane in range(_LANES):
                    weight, total, tail = latest[lane], 0.0, 0.0
                    for pair in range(4):  # two steps share one division
                        k = moved + 2 * pair
                        up1, up2 = (given[lane] - k) * (room[lane] - k), (given[lane] - k - 1) * (room[lane] - k - 1)
                        down2 = (taken[lane] + k + 2) * (freed[lane] + k + 2)
                        ratio = up1 / ((taken[lane] + k + 1) * (freed[lane] + k + 1) * down2)
                        between, weight = weight * (ratio * down2), weight * (ratio * up2)
                        total += between + weight
                        tail += (between if between <= _TIE else 0.0) + (weight if weight <= _TIE else 0.0)
                    everything[lane] += total
                    unlikely[lane] += tail
                    alive = (weight > 1e-14) & (weight < np.inf)
                    latest[lane] = weight if alive else 0.0
                    busy += alive
                moved += 8
        for lane in range(min(_LANES, len(p) - first)):
            p[first + lane] = unlikely[lane] / everything[lane] if everything[lane] < np.inf else 0.0
    return p
