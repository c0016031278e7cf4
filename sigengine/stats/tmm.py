"""Library sizes by the trimmed mean of M values (Robinson & Oshlack 2010)."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from sigengine.arrays import Array, Bools, Floats, Ints
from sigengine.blocks import Blocks
from sigengine.jit import kernel


def tmm_factors(data: Blocks, columns: Ints, totals: Floats) -> Floats:
    """One factor for each of ``columns``, with geometric mean 1."""
    with data.by_sample(columns, totals.max()) as map_samples:
        quartile = map_samples(_upper_quartiles, "Upper quartiles") / totals
        if np.median(quartile) < 1e-20:
            chosen = np.argmax(map_samples(_root_sums, "Choosing a reference"))
        else:
            chosen = np.argmin(abs(quartile - quartile.mean()))
        reference = data.gather(partial(_column, int(columns[chosen])), "Reading the reference", raw=True)
        factors = map_samples(partial(_factors, reference), "TMM")
    result: Floats = factors / np.exp(np.log(factors).mean())
    return result


def _column(column: int, block: Floats) -> Floats:
    return block[:, column].copy()


def _upper_quartiles(samples: Array) -> Floats:
    position = 0.75 * (samples.shape[1] - 1)
    below = int(position)
    samples.partition(below, axis=1)
    low = samples[:, below].astype(float)
    high = samples[:, min(below + 1, samples.shape[1] - 1) :].min(axis=1)
    quartiles: Floats = low + (high - low) * (position - below)
    return quartiles


def _root_sums(samples: Array) -> Floats:
    return np.array([np.sqrt(sample.astype(float)).sum() for sample in samples])


def _factors(reference: Floats, samples: Array) -> Floats:
    share = reference / reference.sum()
    variance = (1 - share) / np.maximum(reference, 1)
    scratch, factors = np.empty((5, len(reference))), np.ones(len(samples))
    for i, counts in enumerate(samples):
        genes = _shared_genes(counts, float(counts.sum(dtype=float)), share, variance, scratch)
        if not genes:
            continue
        own, theirs, ratio, product, weight = scratch[:, :genes]
        kept = np.ones(genes, bool)
        for keys, trim in ((ratio, 0.3), (product, 0.05)):
            skip = math.floor(genes * trim)
            rest = np.partition(keys, skip)[skip:]
            low = rest[0]
            rest.partition(len(rest) - 1 - skip)
            _trim(keys, own, theirs, keys is ratio, low, rest[len(rest) - 1 - skip], skip + 1, kept)
        if len(rows := np.flatnonzero(kept)):
            factors[i] = 2 ** (_exact_sum(np.log2(ratio[rows]) * weight[rows]) / _exact_sum(weight[rows]))
    return np.nan_to_num(factors, nan=1.0)


@kernel
def _shared_genes(counts: Array, total: float, share: Floats, variance: Floats, out: Floats) -> int:
    """Both shares, 2^M, 4^A and the weight of each gene that is positive in both libraries."""
    genes = np.uint64(0)
    own, theirs, ratio, product, weight = out[0], out[1], out[2], out[3], out[4]
    for g in range(len(counts)):
        own[genes], theirs[genes], weight[genes] = counts[g], share[g], variance[g]
        genes += np.uint64((counts[g] > 0) & (share[g] > 0))
    for g in range(genes):
        weight[g] = own[g] / (1 - own[g] / total + weight[g] * own[g])
        own[g] /= total
    for g in range(genes):
        ratio[g], product[g] = own[g] / theirs[g], own[g] * theirs[g]
    return int(genes)


@kernel
def _trim(
    keys: Floats, own: Floats, theirs: Floats, on_ratio: bool, low: float, high: float, least: int, kept: Bools
) -> None:
    """Drop genes whose average rank is outside [least, G + 1 - least]; ``low`` and ``high`` are the keys there.

    Keys order genes as M and A do, with no logarithms. At the two edges, genes that tie on paper differ in
    their last bits, so those few are ranked on M and A as edgeR computes them, to give edgeR's factors.
    """
    for g in range(len(keys)):
        kept[g] &= (keys[g] >= low * (1 - 1e-12)) & (keys[g] <= high * (1 + 1e-12))
    for edge in (low, high):
        start, stop = edge * (1 - 1e-12), edge * (1 + 1e-12)
        below = upto = 0
        for g in range(len(keys)):
            below += keys[g] < start
            upto += keys[g] <= stop
        if upto - below == 1:
            continue
        near = np.flatnonzero((keys >= start) & (keys <= stop))
        exact = np.log2(keys[near]) if on_ratio else np.log2(own[near]) + np.log2(theirs[near])
        ordered = np.sort(exact)
        rank = below + (np.searchsorted(ordered, exact) + np.searchsorted(ordered, exact, side="right") + 1) / 2
        for i in range(len(near)):
            kept[near[i]] &= least <= rank[i] <= len(keys) + 1 - least


@kernel
def _exact_sum(values: Floats) -> float:
    """A compensated sum: the order of features does not reach its last bit."""
    total = lost = 0.0
    for value in values:
        new = total + value
        taken = new - total
        lost += (total - (new - taken)) + (value - taken)
        total = new
    return total + lost
