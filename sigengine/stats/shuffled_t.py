"""Two-sample t statistics under many labellings at once, from matrix products."""

from __future__ import annotations

import numpy as np

from sigengine.arrays import Floats, stream
from sigengine.jit import kernel
from sigengine.stats.trial import Trial


def shuffled_cases(trial: Trial, stage: str, count: int) -> Floats:
    """Shuffles x samples: 1 where the sample is a case."""
    cases = trial.design.outcome.codes.astype(float)
    return stream(trial.seed, stage).permuted(np.tile(cases, (count, 1)), axis=1)


def shuffled_t(values: Floats, cases: Floats, *, welch: bool = False, s0: float = 0.0) -> Floats:
    """Shuffles x features of difference / (standard error + s0). ``values`` is overwritten."""
    gaps = np.isnan(values)
    incomplete = gaps.any()
    if incomplete:
        values[gaps] = 0.0
    n = values.shape[1] - gaps.sum(axis=1) if incomplete else np.full(len(values), values.shape[1])
    values -= (values.sum(axis=1) / n)[:, None]
    if incomplete:
        values[gaps] = 0.0
    sums, none = cases @ values.T, np.empty((0, len(values)))
    counts = cases @ (~gaps).T.astype(float) if incomplete else none
    squared = np.square(values, out=values)
    case_squares = cases @ squared.T if welch else none
    _finish(sums, counts, case_squares, n.astype(float), squared.sum(axis=1), cases[0].sum(), s0)
    return sums


@kernel
def _finish(
    sums: Floats, counts: Floats, case_squares: Floats, n: Floats, squares: Floats, cases: float, s0: float
) -> None:
    """Turn the cases' sums of centred values into statistics, in place."""
    n1 = np.full(len(n), cases)
    inverse1, inverse0 = 1 / n1, 1 / (n - n1)
    scale1, scale0, pooled = inverse1 / (n1 - 1), inverse0 / (n - n1 - 1), (inverse0 + inverse1) / (n - 2)
    for shuffle in range(len(sums)):
        if len(counts):
            n1 = counts[shuffle]
            inverse1, inverse0 = 1 / n1, 1 / (n - n1)
            scale1, scale0, pooled = inverse1 / (n1 - 1), inverse0 / (n - n1 - 1), (inverse0 + inverse1) / (n - 2)
        row = sums[shuffle]
        for f in range(len(n)):
            total = row[f]
            difference = total * (inverse1[f] + inverse0[f])
            if len(case_squares):
                within1 = case_squares[shuffle, f] - total * total * inverse1[f]
                within0 = squares[f] - case_squares[shuffle, f] - total * total * inverse0[f]
                variance = within1 * scale1[f] + within0 * scale0[f]
            else:
                variance = (squares[f] - total * difference) * pooled[f]
            exact_fit = variance < 1e-13 * squares[f] * pooled[f]
            row[f] = difference / (np.sqrt(0.0 if exact_fit else variance) + s0)
