"""Two-sided p-values from survival functions. SciPy loads only when one is wanted."""

from __future__ import annotations

import numpy as np

from sigengine.arrays import Floats


def from_t(t: Floats, df: Floats) -> tuple[Floats, None]:
    from scipy.special import stdtr

    return 2 * stdtr(df, -np.abs(t)), None


def from_f(f: Floats, between_df: Floats, df: Floats) -> tuple[Floats, None]:
    from scipy.special import fdtrc

    return np.asarray(fdtrc(between_df, df, f), float), None


def from_z(z: Floats) -> tuple[Floats, None]:
    from scipy.special import ndtr

    return 2 * ndtr(-np.abs(z)), None
