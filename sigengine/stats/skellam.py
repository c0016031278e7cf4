"""The Skellam distribution of d = y1 - y0, in logs, far into its tails.

Where s = sqrt(d^2 + 4 mu0 mu1) is small, Poisson products are summed. Elsewhere the Bessel function comes from
its uniform expansion in 1/s (DLMF 10.41), arranged so that nothing cancels however large the counts.
"""

from __future__ import annotations

import math

import numpy as np

from sigengine.arrays import Floats
from sigengine.jit import kernel

_TERMS = 6
_EXPAND_FROM = 40.0  # the first term left out is then about 1e-10


def _expansion() -> Floats:
    """[0, k]: U_k(p) / p^k, and [1, k]: (V_k - U_k) / (p^2 - 1) / p^k, as coefficients of powers of p^2."""
    table, u = np.zeros((2, _TERMS, _TERMS)), np.ones(1)
    table[0, 0, 0] = 1
    for k in range(1, _TERMS):
        power = k - 1 + 2 * np.arange(k)
        table[1, k, :k] = (0.5 + power) * u
        u = np.append(u * (power / 2 + 1 / (8 * (power + 1))), 0) - np.append(
            0, u * (power / 2 + 5 / (8 * (power + 3)))
        )
        table[0, k, : k + 1] = u
    return table


_EXPANSION = _expansion()


def log_density(d: Floats, mu0: Floats, mu1: Floats) -> tuple[Floats, Floats]:
    """ln f(d) and E[y0 | d], each components x differences."""
    level, base, factor, expected = np.empty((4, len(mu0), len(d)))
    _parts(d, mu0, mu1, level, base, factor, expected)
    np.log(base, out=base)
    base *= abs(d)
    level += base
    level += np.log(factor, out=factor)
    return level, expected


@kernel
def _parts(d: Floats, mu0: Floats, mu1: Floats, level: Floats, base: Floats, factor: Floats, expected: Floats) -> None:
    """ln f = level + |d| ln(base) + ln(factor). The logarithms are left to NumPy, which vectorises them."""
    for j in range(len(mu0)):
        low, high = mu0[j], mu1[j]
        x2 = 4 * low * high
        levels, bases, factors, expectations = level[j], base[j], factor[j], expected[j]
        for i in range(len(d)):
            order = abs(d[i])
            s = math.sqrt(order * order + x2)
            inverse = 1 / s
            t = (order * inverse) ** 2
            u = w = 0.0
            for k in range(_TERMS - 1, -1, -1):
                u_k = w_k = 0.0
                for power in range(_TERMS - 1, -1, -1):
                    u_k, w_k = u_k * t + _EXPANSION[0, k, power], w_k * t + _EXPANSION[1, k, power]
                u, w = u * inverse + u_k, w * inverse + w_k
            levels[i] = (d[i] - (high - low)) * (d[i] + (high - low)) / (s + low + high)
            bases[i] = 2 * (high if d[i] >= 0 else low) / (order + s)
            factors[i] = u * math.sqrt(inverse / (2 * math.pi))
            expectations[i] = x2 / 2 * (1 / (order + s) - w * inverse / u) + max(-d[i], 0.0)
        for i in range(len(d) if x2 < _EXPAND_FROM**2 else 0):
            order = abs(d[i])
            if order * order + x2 < _EXPAND_FROM**2:
                term, total, weighted, smaller = 1.0, 1.0, 0.0, 0
                while term > 1e-17 * total:
                    smaller += 1
                    term *= x2 / 4 / (smaller * (order + smaller))
                    total, weighted = total + term, weighted + smaller * term
                levels[i], bases[i] = -low - high - math.lgamma(order + 1), high if d[i] >= 0 else low
                factors[i], expectations[i] = total, weighted / total + max(-d[i], 0.0)
