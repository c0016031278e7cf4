"""What a model remembers of the platform it was made on, and the checks that new samples come from it."""

from __future__ import annotations

import hashlib

import numpy as np
import pandas as pd

from sigengine.arrays import Floats, Ints, row_mean_sd, row_medians, row_quantiles
from sigengine.errors import InputError, some
from sigengine.ids import match
from sigengine.options import FloatArray, Options


class Profile(Options):
    """Each model feature in the training cohort: what adaptation maps another platform onto."""

    median: FloatArray
    mean: FloatArray
    sd: FloatArray
    control_median: FloatArray | None = None
    control_iqr: FloatArray | None = None

    @classmethod
    def of(cls, values: Floats, controls: Floats | None = None) -> Profile:
        mean, sd = row_mean_sd(values)
        parts = {"median": row_medians(values), "mean": mean, "sd": sd}
        if controls is not None:
            spread = row_quantiles(controls, 0.75) - row_quantiles(controls, 0.25)
            parts.update(control_median=row_medians(controls), control_iqr=spread)
        return cls(**{name: np.nan_to_num(part) for name, part in parts.items()})


class Band(Options):
    """Where each feature's values sit: between its lowest and highest class medians, give or take a spread."""

    low: FloatArray
    high: FloatArray
    spread: FloatArray

    @classmethod
    def of(cls, values: Floats, codes: Ints, least_spread: Floats | float = 0.0) -> Band:
        groups = [values[:, codes == code] for code in np.unique(codes)]
        medians = np.array([row_medians(group) for group in groups])
        low, high = np.fmin.reduce(medians), np.fmax.reduce(medians)
        spread = np.fmax.reduce([row_mean_sd(group)[1] for group in groups])
        spread = np.fmax(np.fmax(spread, (high - low) / 4), least_spread)
        return cls(low=np.nan_to_num(low), high=np.nan_to_num(high), spread=np.nan_to_num(spread))

    def check(self, values: Floats, features: tuple[str, ...], place: str, remedy: str, censored: bool) -> None:
        """Stop if most features' medians are plainly outside. No mix of the classes can put them there.

        The allowance is five spreads for one sample, and tends to one for many. Among a few ``censored``
        samples, a low value may be a non-detect, and says nothing of the platform.
        """
        medians = row_medians(values)
        n = max(int((~np.isnan(values).all(axis=0)).sum()), 1)
        below = -np.inf if censored and n < 10 else self.low - medians
        beyond = np.fmax(below, medians - self.high) - self.spread * (1 + 4 / np.sqrt(n))
        if 2 * np.count_nonzero(beyond > 0) > len(features):
            worst = np.nanargmax(beyond)
            raise InputError(
                f"{place}: the values plainly sit elsewhere than the model's did, in {np.count_nonzero(beyond > 0)} "
                f"of its {len(features)} features. For {features[worst]!r} the median is {medians[worst]:.3g}, where "
                f"the model expects {self.low[worst]:.3g} to {self.high[worst]:.3g}. {remedy}"
            )


class Library(Options):
    """The features that held 99% of the training reads. A file without them gives a wrong library size."""

    rows: int
    fewest_reads: float
    shares: dict[str, float]

    @classmethod
    def of(cls, features: pd.Index, reads: Floats, totals: Floats) -> Library:
        order = np.argsort(-reads, kind="stable")
        shares = reads[order] / reads.sum()
        count = np.searchsorted(np.cumsum(shares), 0.99) + 1
        rounded = [float(f"{share:.3g}") for share in shares[:count]]
        return cls(
            rows=len(features),
            fewest_reads=totals.min(),
            shares=dict(zip(features[order[:count]].tolist(), rounded, strict=True)),
        )

    def blank_shallow(self, values: Floats, totals: Floats) -> Floats:
        """A library under a twentieth of the smallest in training has failed, and gets no call."""
        return np.where(20 * totals < self.fewest_reads, np.nan, values)

    def check(self, features: pd.Index, place: str) -> None:
        absent = match(list(self.shares), features) < 0
        lost = float(np.array(list(self.shares.values()))[absent].sum())
        # A file of about the full length merely names some features otherwise.
        if lost > 0.02 and len(features) < 0.9 * self.rows:
            raise InputError(
                f"{place} has too few features to give a library size: {len(features):,} of the training assay's "
                f"{self.rows:,}. Those it lacks, such as {some(np.array(list(self.shares))[absent], 3)}, held "
                f"{lost:.0%} of the reads. Give the counts of all features, not only the model's."
            )


def fingerprints(samples: pd.Index, values: Floats) -> list[str]:
    """A digest of each sample's ID with its values. It recognises a sample without naming it."""
    rounded = np.nan_to_num(np.round(values.T, 4), nan=np.inf) + 0.0
    pairs = zip(samples.tolist(), rounded, strict=True)
    return [hashlib.blake2b(name.encode() + row.tobytes(), digest_size=8).hexdigest() for name, row in pairs]
