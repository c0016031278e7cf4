"""Distance-weighted discrimination between two platforms (Marron, Todd & Ahn 2007)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sigengine.arrays import Floats
from sigengine.errors import InputError


@dataclass(frozen=True)
class Separation:
    direction: Floats
    intercept: float
    penalty: float
    objective: float


def dwd(old: Floats, new: Floats) -> Separation:
    """Minimise the sum of V(y (w.x + b)) over |w| <= 1, with y = -1 for ``old`` and +1 for ``new``.

    Both are samples x features.
    V(u) = 1/u from 1/sqrt(C) up and continues linearly below; C = 100 / (median distance between platforms)^2.
    The solution lies in the span of the samples, so the work is in whichever is fewer, samples or features.
    """
    x, y = np.vstack([old, new]), np.repeat([-1.0, 1.0], [len(old), len(new)])
    centre = x.mean(axis=0)
    x -= centre
    wide = x.shape[1] > len(x)
    gram = x @ x.T if wide else None
    lengths = np.einsum("ij,ij->i", x, x)
    cross = x[: len(old)] @ x[len(old) :].T if gram is None else gram[: len(old), len(old) :]
    distance = float(np.median(np.sqrt(np.maximum(lengths[: len(old), None] + lengths[len(old) :] - 2 * cross, 0))))
    if not distance > 1e-7 * np.sqrt(lengths.max()):
        raise InputError("DWD needs platforms that differ, but these samples are alike. Use the method 'none'.")
    # In units of a tenth of that distance, C is 1.
    unit = distance / 10
    if gram is None:
        weights, intercept, objective = _solve(x / unit, y)
    else:
        ridge = 1e-12 * lengths.max()  # centring, and any repeated sample, make the Gram matrix singular
        factor = np.linalg.cholesky(gram + ridge * np.eye(len(x)))
        weights, intercept, objective = _solve(factor / unit, y)
        weights = x.T @ np.linalg.solve(factor.T, weights)
    return Separation(weights, float(intercept * unit - weights @ centre), 1 / unit**2, objective / unit)


def _loss(margins: Floats) -> float:
    return float(np.where(margins > 1, 1 / np.maximum(margins, 1), 2 - margins).sum())


def _solve(x: Floats, y: Floats) -> tuple[Floats, float, float]:
    """Newton's method. Each step minimises the local quadratic over the unit ball, then backtracks."""
    signed = np.column_stack([x, np.ones(len(x))]) * y[:, None]
    start = x[y > 0].mean(axis=0) - x[y < 0].mean(axis=0)
    start /= max(np.linalg.norm(start), 1e-300)
    point = np.append(start, -start @ (x[y > 0].mean(axis=0) + x[y < 0].mean(axis=0)) / 2)
    multiplier, value = 0.0, _loss(signed @ point)
    for _ in range(500):
        margins = signed @ point
        inverse = 1 / np.maximum(margins, 1)
        gradient = -(inverse**2) @ signed
        # The linear part of V has no curvature. A little, fading as the margins near its end, keeps steps finite.
        curvature = np.where(margins > 1, 2 * inverse**3, 1e-4 / (1.01 - np.minimum(margins, 1)))
        scaled = signed * np.sqrt(curvature)[:, None]
        multiplier = multiplier or float(np.linalg.norm(gradient[:-1]))
        target, multiplier = _within_ball(scaled.T @ scaled, gradient, point, multiplier)
        promised, step = gradient @ (point - target), 1.0
        if promised <= 1e-11 * value:
            break
        while (
            step > 1e-10
            and (trial := _loss(signed @ (point + step * (target - point)))) > value - 0.1 * step * promised
        ):
            step /= 2
        if step <= 1e-10:
            break
        point, value = point + step * (target - point), trial
    return point[:-1], float(point[-1]), value


def _within_ball(hessian: Floats, gradient: Floats, point: Floats, multiplier: float) -> tuple[Floats, float]:
    """The quadratic's minimum with |w| <= 1 and b free, by Newton's method on 1/|w| (Moré & Sorensen 1983)."""
    from scipy.linalg import cho_factor, cho_solve

    pull, size, least = hessian @ point - gradient, len(point) - 1, 1e-12 * np.trace(hessian)
    on_weights = np.append(np.ones(size), 0)
    for _ in range(60):
        multiplier = max(multiplier, least)
        factor = cho_factor(hessian + np.diag(multiplier * on_weights), overwrite_a=True, check_finite=False)
        target = cho_solve(factor, pull, check_finite=False)
        weights = target * on_weights
        length = float(np.linalg.norm(weights))
        if length < 1 and (multiplier == least or length == 0):
            break
        change = cho_solve(factor, weights, check_finite=False)
        step = (length - 1) * length**2 / (weights @ change)
        if abs(length - 1) < 1e-4:  # near enough to follow the tangent in place of another factorisation
            target, multiplier = target - step * change, multiplier + step
            break
        multiplier = max(multiplier + step, multiplier / 100)
    target[:-1] /= max(float(np.linalg.norm(target[:-1])), 1)
    return target, multiplier


def shift(old: Floats, new: Floats) -> tuple[Floats, float]:
    """What to subtract from every new sample, and the share of the platforms' distance that this leaves."""
    direction, apart = dwd(old, new).direction, new.mean(axis=0) - old.mean(axis=0)
    if not direction.any() or not apart.any():
        return np.zeros(len(apart)), 0.0
    along = (direction @ apart) * direction / (direction @ direction)
    return along, float(np.linalg.norm(apart - along) / np.linalg.norm(apart))
