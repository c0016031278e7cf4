"""Choose a kernel, cut the search into shards and merge their leaderboards."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from sigengine.arrays import Array, Bools, Ints
from sigengine.errors import InputError
from sigengine.mapper import Mapper, serial
from sigengine.search import kernels
from sigengine.search.kernels import BEST, CUTOFF, HELD, LANES, TIED, UNION

MAX_PANELS = 2**40
MAX_SAMPLES = 90_000  # the greatest loss, 2 * cases * controls, must fit in 32 bits
_PANELS_PER_SHARD = 2**30
_NO_LIMIT = 2**62


@dataclass(frozen=True)
class Leaders:
    """The best panels in order, each as ascending marker numbers."""

    panels: list[tuple[int, ...]]
    tied: int  # panels that share the best Youden index; a lower bound unless ties were counted
    union: tuple[int, ...]  # the markers in any of those


@cache
def count_panels(markers: int, max_size: int | None) -> int:
    if max_size is None or max_size >= markers:
        return int(2**markers - 1)
    return sum(math.comb(markers, size) for size in range(1, max_size + 1))


def check_size(markers: int, max_size: int | None) -> None:
    if (panels := count_panels(markers, max_size)) > MAX_PANELS:
        fits = next(size for size in range(1, markers + 1) if count_panels(markers, size + 1) > MAX_PANELS)
        raise InputError(
            f"Panels of up to {min(max_size or markers, markers)} of {markers} markers number about "
            f"1e{math.log10(panels):.0f}; the exact search stops at {MAX_PANELS:.1e}. "
            f"Screen fewer markers, or set max_size to {fits} or less."
        )


def calls(votes: Bools) -> Bools:
    """A panel calls a sample positive when at least half of its markers vote."""
    called: Bools = 2 * votes.sum(axis=0) >= len(votes)
    return called


def best_panels(
    votes: Bools,
    is_case: Bools,
    *,
    max_size: int | None = None,
    top: int = 1,
    count_ties: bool = True,
    mapper: Mapper = serial,
) -> Leaders:
    """Rank panels by Youden index, then fewer markers, then earlier rows of ``votes`` (markers x samples)."""
    markers, samples = votes.shape
    check_size(markers, max_size)
    if samples > MAX_SAMPLES:
        raise InputError(f"The panel search takes at most {MAX_SAMPLES:,} samples, not {samples:,}. Use a subset.")
    size = min(max_size or markers, markers)
    panels = count_panels(markers, size)
    # The sweep scores the lane and tail markers' subsets whatever their size; the walk pays per word.
    middle = markers - kernels.LANE_MARKERS - kernels.TAIL
    swept = (
        count_panels(middle, size) * 2 ** (markers - middle)
        if middle > 0 and markers <= kernels.MAX_MARKERS
        else _NO_LIMIT
    )
    use_sweep = swept < panels * (4 + samples // 64)
    shards = -(-(swept if use_sweep else 4 * panels) // _PANELS_PER_SHARD)
    shards = min(shards, 2**middle if use_sweep else markers)
    search = partial(
        _search_shard,
        np.ascontiguousarray(votes),
        np.ascontiguousarray(is_case),
        use_sweep,
        size,
        min(top, panels),
        count_ties,
        shards,
    )
    found = [search(0)] if shards == 1 else list(mapper(search, range(shards), "Searching panels"))
    ranked = sorted((row[0], row[1], _members(row[2:])) for board, _ in found for row in board.tolist())
    best = [tally for _, tally in found if tally[BEST] == ranked[0][0]]
    return Leaders(
        panels=[members for _, _, members in ranked[:top]],
        tied=sum(int(tally[TIED]) for tally in best),
        union=_members(np.bitwise_or.reduce([tally[UNION:] for tally in best]).tolist()),
    )


def _members(words: list[int]) -> tuple[int, ...]:
    bits = sum((word % 2**64) << 64 * i for i, word in enumerate(words))
    return tuple(marker for marker in range(bits.bit_length()) if bits >> marker & 1)


def _search_shard(
    votes: Bools, is_case: Bools, use_sweep: bool, size: int, top: int, count_ties: bool, shards: int, shard: int
) -> tuple[Ints, Ints]:
    cases = int(np.count_nonzero(is_case))
    controls = len(is_case) - cases
    common = math.gcd(cases, controls)
    miss, alarm = controls // common, cases // common
    width = -(-len(votes) // 64)
    board, tally = np.zeros((top + 1, 2 + width), np.int64), np.zeros(UNION + width, np.int64)
    if not use_sweep:
        tally[CUTOFF] = tally[BEST] = _NO_LIMIT
        rows = np.vstack([votes, np.ones_like(is_case)])
        words = np.vstack([_pack(rows[:, is_case]), _pack(rows[:, ~is_case])])
        packed, everyone = np.ascontiguousarray(words[:, :-1]), words[:, -1].copy()
        kernels.walk(packed, everyone, -(-cases // 64), miss, alarm, size, shard, shards, board, tally)
        return board[: tally[HELD]], tally
    plan = kernels.plan_sweep(votes)
    numbers = 2 ** (len(votes) - kernels.LANE_MARKERS - kernels.TAIL)
    start, stop = numbers * shard // shards, numbers * (shard + 1) // shards
    # Narrow lanes are twice as fast and exact below their ceiling. The wide pass runs if too few panels get there.
    narrow = max(miss, alarm) < 2**16 and miss * cases < 2**18
    for kind in (np.uint16, np.uint32) if narrow else (np.uint32,):
        tally[:] = 0
        tally[CUTOFF], tally[BEST] = np.iinfo(kind).max - 1, _NO_LIMIT
        table, losses = _aligned(plan[-1] + kernels.MAX_ROWS, kind), _aligned(2**kernels.TAIL, kind)
        kernels.sweep(votes, is_case, miss, alarm, plan, table, losses, size, count_ties, start, stop, board, tally)
        if tally[HELD] == top or 2 * miss * cases < np.iinfo(kind).max:
            break
    return board[: tally[HELD]], tally


def _pack(bits: Bools) -> Ints:
    padded = np.zeros((len(bits), -(-bits.shape[1] // 64) * 64), bool)
    padded[:, : bits.shape[1]] = bits
    return np.packbits(padded, axis=1).view(np.int64).T


def _aligned(rows: int, kind: type) -> Array:
    """Rows that start on cache lines: a vector that straddles two costs twice as much."""
    size = rows * LANES * np.dtype(kind).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(kind).reshape(rows, LANES)
