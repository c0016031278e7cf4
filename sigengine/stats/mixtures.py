"""Clusters of changed genes, by EM: on the difference of counts (Skellam) or on their ratio (binomial)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import ClassVar

import numpy as np
import pandas as pd

from sigengine.arrays import Floats, Ints, stream
from sigengine.jit import kernel
from sigengine.mapper import Mapper, serial
from sigengine.stats import skellam, tails

_FLOOR = 1e-8
Constraint = tuple[int, ...]  # (j,): cluster j does not change; (j, k): they change alike; (): none


@dataclass(frozen=True, eq=False)
class Family:
    """The distinct observations, and how many genes have each. Parameters are arrays with a column per cluster."""

    points: Floats
    genes: Floats
    point_of: Ints
    name: ClassVar[str]
    per_cluster: ClassVar[int]

    def position(self) -> Floats:
        """Where each point lies on the line along which starts are spread."""
        raise NotImplementedError

    def start(self, members: Floats) -> Floats:
        raise NotImplementedError

    def log_density(self, parameters: Floats) -> tuple[Floats, Floats | None]:
        """Clusters x points, and the expected value of whatever is hidden."""
        raise NotImplementedError

    def steps(self, parameters: Floats, members: Floats, hidden: Floats | None, constraint: Constraint) -> list[Floats]:
        """Updates to try in turn. The last is the plain M step, which cannot lower the likelihood."""
        raise NotImplementedError

    def effect(self, parameters: Floats) -> Floats:
        raise NotImplementedError


class Difference(Family):
    """Parameters are (mu0, mu1)."""

    name, per_cluster = "difference", 2

    @classmethod
    def of(cls, y0: Floats, y1: Floats) -> Family:
        points, point_of, genes = np.unique(y1 - y0, return_inverse=True, return_counts=True)
        return cls(points.astype(float), genes.astype(float), point_of)

    def position(self) -> Floats:
        return np.arcsinh(self.points)

    def start(self, members: Floats) -> Floats:
        size = members.sum(axis=1)
        mean = members @ self.points / size
        spread = np.maximum((members * (self.points - mean[:, None]) ** 2).sum(axis=1) / size, 1.5 * abs(mean) + 1)
        return np.stack([(spread - mean) / 2, (spread + mean) / 2])

    def log_density(self, parameters: Floats) -> tuple[Floats, Floats | None]:
        return skellam.log_density(self.points, *parameters)

    def steps(self, parameters: Floats, members: Floats, hidden: Floats | None, constraint: Constraint) -> list[Floats]:
        size = members.sum(axis=1)
        assert hidden is not None
        low, mean = np.einsum("ji,ji->j", members, hidden) / size, members @ self.points / size
        plain = np.stack([low, low + mean])
        if len(constraint) == 1:
            plain[:, constraint] = plain[:, constraint].mean()
        elif constraint:
            _equalise_change(plain, size, *constraint)
        plain = np.maximum(plain, _FLOOR)
        # Plain EM moves mu0 + mu1 by about one count a step, which is no progress when counts are in the
        # thousands. A scoring step on it has the same fixed points, and gets there in a few.
        spread, change, new_change = parameters.sum(axis=0), self.effect(parameters), self.effect(plain)
        slope = (low - parameters[0]) / parameters[0] + (low + mean - parameters[1]) / parameters[1]
        target = spread + spread**2 * slope - (mean - change) ** 2 + (mean - new_change) ** 2
        smaller = plain.min(axis=0)
        bold = plain - smaller + np.clip((target - abs(new_change)) / 2, smaller / 4, smaller * 4)
        return [np.maximum(bold, _FLOOR), plain]

    def effect(self, parameters: Floats) -> Floats:
        effect: Floats = parameters[1] - parameters[0]
        return effect


@kernel
def _equalise_change(means: Floats, size: Floats, j: int, k: int) -> None:
    """Give clusters j and k their likeliest Poisson means with mu1 - mu0 the same in both, by bisection."""
    free = means.copy()
    low, high = free[1, j] - free[0, j], free[1, k] - free[0, k]
    low, high = min(low, high), max(low, high)
    for _ in range(60):
        change, slope = (low + high) / 2, 0.0
        larger = int(change >= 0)
        for c in (j, k):
            excess = free[0, c] + free[1, c] - 2 * abs(change)
            smaller = (excess + np.sqrt(excess**2 + 8 * free[1 - larger, c] * abs(change))) / 4
            means[1 - larger, c], means[larger, c] = smaller, smaller + abs(change)
            slope += size[c] * (free[larger, c] / means[larger, c] - 1)
        low, high = (change, high) if (slope > 0) == larger else (low, change)


class Ratio(Family):
    """y1 given y0 + y1 is binomial. The parameter is (theta,); points are (y0, y1, ln of the binomial coefficient)."""

    name, per_cluster = "ratio", 1

    @classmethod
    def of(cls, y0: Floats, y1: Floats) -> Family:
        from scipy.special import gammaln

        pairs, point_of, genes = np.unique(np.stack([y0, y1]), axis=1, return_inverse=True, return_counts=True)
        ways = gammaln(pairs.sum(axis=0) + 1) - gammaln(pairs + 1).sum(axis=0)
        return cls(np.vstack([pairs, ways]), genes.astype(float), point_of)

    def position(self) -> Floats:
        return np.asarray(np.log((self.points[1] + 0.5) / (self.points[0] + 0.5)))

    def start(self, members: Floats) -> Floats:
        return self.steps(members, members, None, ())[0]

    def log_density(self, parameters: Floats) -> tuple[Floats, Floats | None]:
        theta = parameters[0]
        return np.column_stack([np.log1p(-theta), np.log(theta), np.ones(len(theta))]) @ self.points, None

    def steps(self, parameters: Floats, members: Floats, hidden: Floats | None, constraint: Constraint) -> list[Floats]:
        reads = members @ self.points[:2].T + 1e-300
        if constraint:
            reads[constraint, :] = reads[constraint, :].sum(axis=0) if len(constraint) == 2 else 1
        return [np.clip(reads[:, 1] / reads.sum(axis=1), _FLOOR, 1 - _FLOOR)[None]]

    def effect(self, parameters: Floats) -> Floats:
        ratio: Floats = parameters[0] / (1 - parameters[0])
        return ratio


@dataclass(frozen=True, eq=False)
class Mixture:
    likelihood: float
    shares: Floats
    parameters: Floats
    converged: bool


def _expect(family: Family, shares: Floats, parameters: Floats) -> tuple[float, Floats, Floats | None]:
    """The log likelihood, and the genes at each point that each cluster is expected to hold."""
    members, hidden = family.log_density(parameters)
    members += np.log(shares)[:, None]
    top = members.max(axis=0)
    members -= top
    np.exp(np.maximum(members, -600, out=members), out=members)  # no cluster empties, and nothing is subnormal
    total = members.sum(axis=0)
    members *= family.genes / total
    return float(family.genes @ (top + np.log(total))), members, hidden


def fit_from(family: Family, shares: Floats, parameters: Floats, constraint: Constraint = ()) -> Mixture:
    likelihood, members, hidden = _expect(family, shares, parameters)
    likelihood = -np.inf if constraint else likelihood
    for _ in range(1000):
        previous, shares = likelihood, members.sum(axis=1) / family.genes.sum()
        steps = family.steps(parameters, members, hidden, constraint)
        for parameters in steps[-1:] if np.isinf(previous) else steps:
            likelihood, members, hidden = _expect(family, shares, parameters)
            if likelihood >= previous:
                break
        assert likelihood >= previous - 1e-7 * (abs(previous) + 1), "the likelihood fell during EM"
        if likelihood - previous < 1e-8 * abs(likelihood):
            return Mixture(likelihood, shares, parameters, True)
    return Mixture(likelihood, shares, parameters, False)


def _fit_start(family: Family, seed: int, unit: tuple[int, int]) -> Mixture:
    """The first start spreads the clusters evenly over the genes; the others centre them on random genes."""
    clusters, start = unit
    position = family.position()
    if start:
        centres = stream(seed, family.name, clusters, start).choice(len(position), clusters, replace=False)
    else:
        centres = np.argsort(position)[((np.arange(clusters) + 0.5) / clusters * len(position)).astype(int)]
    nearest = abs(position - position[centres, None]).argmin(axis=0)
    nearest[centres] = np.arange(clusters)
    members = (nearest == np.arange(clusters)[:, None]) * family.genes
    return fit_from(family, members.sum(axis=1) / family.genes.sum(), family.start(members))


def select(
    family: Family, most: int = 8, starts: int = 10, seed: int = 0, mapper: Mapper = serial
) -> tuple[Mixture, pd.DataFrame]:
    """The mixture of least AIC, its clusters in order of effect, and the criteria for every number of clusters."""
    sizes = range(1, min(most, len(family.genes)) + 1)
    units = [(clusters, start) for clusters in sizes for start in range(starts if clusters > 1 else 1)]
    best: dict[int, Mixture] = {}
    for fit in mapper(partial(_fit_start, family, seed), units, f"Mixtures of the {family.name}"):
        if len(fit.shares) not in best or fit.likelihood > best[len(fit.shares)].likelihood:
            best[len(fit.shares)] = fit
    table = pd.DataFrame({"clusters": sizes, "log_likelihood": [best[size].likelihood for size in sizes]})
    free = (family.per_cluster + 1) * table["clusters"] - 1
    table["aic"] = 2 * free - 2 * table["log_likelihood"]
    table["bic"] = free * np.log(family.genes.sum()) - 2 * table["log_likelihood"]
    table["converged"] = [best[size].converged for size in sizes]
    table["chosen"] = table.index == table["aic"].argmin()
    fit = best[int(table["aic"].argmin()) + 1]
    order = np.argsort(family.effect(fit.parameters))
    return Mixture(fit.likelihood, fit.shares[order], fit.parameters[:, order], fit.converged), table


def assign(family: Family, fit: Mixture) -> tuple[Ints, Floats]:
    """Each gene's likeliest cluster, from 1, and its probability."""
    members = _expect(family, fit.shares, fit.parameters)[1] / family.genes
    return members.argmax(axis=0)[family.point_of] + 1, members.max(axis=0)[family.point_of]


def cluster_tests(family: Family, fit: Mixture, mapper: Mapper = serial) -> pd.DataFrame:
    """Likelihood ratios for "this cluster changes" and "these two change differently".

    They are descriptive: the same data chose and clustered the genes.
    """
    clusters = range(len(fit.shares))
    constraints: list[Constraint] = [*((j,) for j in clusters), *combinations(clusters, 2)]
    refits = mapper(partial(fit_from, family, fit.shares, fit.parameters), constraints, "Cluster tests")
    statistic = np.maximum([2 * (fit.likelihood - refit.likelihood) for refit in refits], 0)
    return pd.DataFrame(
        {
            "test": ["changes" if len(pair) == 1 else "differ" for pair in constraints],
            "cluster": [pair[0] + 1 for pair in constraints],
            "other": pd.array([pair[1] + 1 if len(pair) == 2 else None for pair in constraints], "Int64"),
            "statistic": statistic,
            "p_value": tails.from_z(np.sqrt(statistic))[0],
        }
    )
