"""Two exact enumerations of majority-vote panels, and the leaderboard that both fill.

A panel's *loss* is FN * miss + FP * alarm, with miss : alarm = controls : cases in lowest terms, so a
lower loss is a higher Youden index and all comparisons are between integers.

``sweep`` visits every subset. It decides markers one at a time. Samples that vote alike on all the
undecided markers can no longer be told apart, so their losses are added into one short table, indexed by
the votes still to come. Each decision halves the number of tables, and a panel costs about 25 additions
however many samples there are. Vector lanes hold the subsets of six further markers.

``walk`` visits subsets up to a size, depth first, on bit masks of "at least c votes", and skips a branch
whose certain errors already exceed the cut-off.

Vectors are generic LLVM ones, so the same code compiles for AVX-512, AVX2, SSE and NEON.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sigengine.arrays import Array, Bools, Ints
from sigengine.jit import kernel

LANE_MARKERS = 6
LANES = 2 ** (LANE_MARKERS - 1)  # one vector holds the subsets of even size, or those of odd size
TAIL = 5  # the last markers are decided in straight-line code
TAIL_ROWS = TAIL // 2 + 2
MAX_MARKERS = 48  # in a sweep
MAX_ROWS = (MAX_MARKERS - LANE_MARKERS + 3) // 2

# One merge of tables a and b. Each source's mask holds its votes on the markers decided since it was formed.
# Unsigned table numbers spare the kernel numba's test for negative indices.
_MERGE = np.dtype(
    [("mask_a", "i8"), ("mask_b", "i8"), ("a", "u4"), ("b", "u4"), ("target", "u4"), ("row", "i4"), ("silent", "i8")]
)

# A leaderboard is a heap of rows (loss, size, marker bits...) with the worst panel on top, and a tally.
HELD, CUTOFF, BEST, TIED, UNION = range(5)


@intrinsic
def _popcount(_: Any, value: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


class _Rows:
    """Emits vector code on the rows of an array that has one column per lane."""

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any) -> None:
        self.builder = builder
        self.bits = kind.dtype.bitwidth
        self.vector = ir.VectorType(ir.IntType(self.bits), LANES)
        self.data = builder.bitcast(context.make_array(kind)(context, builder, array).data, self.vector.as_pointer())

    def _at(self, row: Any) -> Any:
        return self.builder.gep(self.data, [ir.IntType(64)(row) if isinstance(row, int) else row])

    def load(self, row: Any) -> Any:
        return self.builder.load(self._at(row), align=self.bits // 8)

    def store(self, row: Any, value: Any) -> None:
        self.builder.store(value, self._at(row), align=self.bits // 8)

    def call(self, name: str, result: Any, *args: Any) -> Any:
        kind = ir.FunctionType(result, [arg.type for arg in args])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}.v{LANES}i{self.bits}")
        return self.builder.call(function, args)

    def add(self, a: Any, b: Any) -> Any:
        """Sixteen-bit losses saturate, so every loss below 65,535 is exact. Wider ones cannot overflow."""
        return self.call("uadd.sat", self.vector, a, b) if self.bits == 16 else self.builder.add(a, b)


@intrinsic
def _add_rows(_: Any, table: Any, target: Any, a: Any, b: Any, length: Any) -> Any:
    """table[target:][:length] = table[a:][:length] + table[b:][:length], for TAIL_ROWS to MAX_ROWS rows.

    Runs are so short that a loop's set-up would cost more than its additions, so this is straight-line code.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows, done = _Rows(context, builder, table, args[0]), builder.append_basic_block()
        for entry in range(MAX_ROWS):
            offset = ir.IntType(64)(entry)
            if entry >= TAIL_ROWS:
                more = builder.append_basic_block()
                builder.cbranch(builder.icmp_signed("<", offset, args[4]), more, done)
                builder.position_at_end(more)
            to, x, y = (builder.add(row, offset) for row in args[1:4])
            rows.store(to, rows.add(rows.load(x), rows.load(y)))
        builder.branch(done)
        builder.position_at_end(done)

    return types.void(table, *[types.int64] * 4), emit


@intrinsic(prefer_literal=True)
def _decide_tail(_: Any, table: Any, losses: Any, parity: Any) -> Any:
    """Write the losses of all subsets of the tail markers, and return the least."""
    if not isinstance(parity, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows, out = _Rows(context, builder, table, args[0]), _Rows(context, builder, losses, args[1])
        odd = signature.args[2].literal_value

        @cache
        def loss(decided: int, chosen: int, pattern: int, spare: int) -> Any:
            if not decided:
                lowest = (pattern.bit_count() - TAIL - odd) >> 1
                return rows.load(pattern * TAIL_ROWS + spare - lowest)
            take, earlier = divmod(chosen, 1 << decided - 1)
            silent = loss(decided - 1, earlier, 2 * pattern, spare)
            return rows.add(silent, loss(decided - 1, earlier, 2 * pattern + 1, spare + take))

        least = None
        # In this order, subsets that share their first decisions are neighbours and share registers.
        for chosen in sorted(range(2**TAIL), key=lambda bits: f"{bits:0{TAIL}b}"[::-1]):
            value = loss(TAIL, chosen, 0, -(chosen.bit_count() + odd) >> 1)
            out.store(chosen, value)
            least = value if least is None else rows.call("umin", rows.vector, least, value)
        return builder.zext(rows.call("vector.reduce.umin", rows.vector.element, least), ir.IntType(64))

    return types.int64(table, losses, parity), emit


@kernel
def _precedes(board: Ints, a: int, b: int) -> bool:
    """The total order on panels: lower loss, then fewer markers, then the earlier markers."""
    for column in range(board.shape[1]):
        x, y = board[a, column], board[b, column]
        if x != y:
            return bool(x < y if column < 2 else (x ^ y) & -(x ^ y) & x != 0)
    return False


@kernel
def _swap(board: Ints, a: int, b: int) -> None:
    for column in range(board.shape[1]):
        board[a, column], board[b, column] = board[b, column], board[a, column]


@kernel
def _offer(board: Ints, tally: Ints) -> None:
    """Count the panel in the board's spare last row, and keep it if it is among the best."""
    top = len(board) - 1
    if board[top, 0] < tally[BEST]:
        tally[BEST] = board[top, 0]
        tally[TIED:] = 0
    if board[top, 0] == tally[BEST]:
        tally[TIED] += 1
        for word in range(board.shape[1] - 2):
            tally[UNION + word] |= board[top, 2 + word]
    if tally[HELD] < top:
        at = tally[HELD]
        tally[HELD] += 1
        _swap(board, at, top)
        while at and _precedes(board, (at - 1) // 2, at):
            _swap(board, at, (at - 1) // 2)
            at = (at - 1) // 2
    elif _precedes(board, top, 0):
        at = 0
        _swap(board, at, top)
        while 2 * at + 1 < top:
            child = 2 * at + 1
            if child + 1 < top and _precedes(board, child, child + 1):
                child += 1
            if not _precedes(board, at, child):
                break
            _swap(board, at, child)
            at = child
    if tally[HELD] == top:
        tally[CUTOFF] = board[0, 0]


@kernel
def plan_sweep(votes: Bools) -> tuple[Ints, Ints, Array, Ints, int]:
    """Which loss tables merge at which decision.

    Returns each sample's table, each table's (first row, undecided markers on which it is silent), the
    merges, each step's first merge, and the number of rows. Table 0 is all zeros. The tail's rows come first.
    """
    inner, n = len(votes) - LANE_MARKERS, votes.shape[1]
    steps = inner - TAIL
    pattern = np.zeros(n, np.int64)
    for bit in range(inner):
        for sample in range(n):
            pattern[sample] |= np.int64(votes[LANE_MARKERS + bit, sample]) << bit
    tables = np.zeros((2 * n + 2**TAIL + 1, 2), np.int64)
    tables[0, 0] = 2**TAIL * TAIL_ROWS + inner + 2
    rows, count = tables[0, 0] + 2 * inner + 4, 1
    leaf = np.zeros(n, np.int64)
    live = np.zeros((n, 3), np.int64)  # pattern, table, step at which the table was formed
    alive = 0
    for sample in np.argsort(pattern):
        if not alive or live[alive - 1, 0] != pattern[sample]:
            live[alive, 0], live[alive, 1] = pattern[sample], count
            tables[count, 0], tables[count, 1] = rows, inner - _popcount(pattern[sample])
            rows, count, alive = rows + (inner + 3) // 2, count + 1, alive + 1
        leaf[sample] = count - 1
    merges = np.zeros(n + 2**TAIL, _MERGE)
    first = np.zeros(steps + 1, np.int64)
    made = 0
    for step in range(steps):
        left, last = inner - step - 1, step == steps - 1
        if last:
            for key in range(2**TAIL):
                merges[made + key]["target"] = count + key
                tables[count + key, 0], tables[count + key, 1] = key * TAIL_ROWS, TAIL - _popcount(key)
        at = kept = 0
        while at < alive:
            key = live[at, 0] >> step + 1
            group = 2 if at + 1 < alive and live[at + 1, 0] >> step + 1 == key else 1
            if group == 2 or last:
                merge = merges[made + key if last else made]
                for side in range(group):
                    own, formed = live[at + side, 0], live[at + side, 2]
                    if side:
                        merge["b"], merge["mask_b"] = live[at + side, 1], own >> formed << formed
                    else:
                        merge["a"], merge["mask_a"] = live[at + side, 1], own >> formed << formed
                if not last:
                    merge["target"] = live[at, 1] = count
                    live[at, 2] = step + 1
                    tables[count, 0], tables[count, 1] = rows, left - _popcount(key)
                    rows, count, made = rows + (left + 3) // 2, count + 1, made + 1
            for column in range(3):
                live[kept, column] = live[at, column]
            at, kept = at + group, kept + 1
        alive, first[step + 1] = kept, made + 2**TAIL if last else made
    for merge in merges:
        merge["row"], merge["silent"] = tables[merge["target"], 0], tables[merge["target"], 1]
    return leaf, tables, merges, first, rows


@kernel
def sweep(
    votes: Bools,
    is_case: Bools,
    miss: int,
    alarm: int,
    plan: tuple[Ints, Ints, Array, Ints, int],
    table: Array,
    losses: Array,
    max_size: int,
    count_ties: bool,
    start: int,
    stop: int,
    board: Ints,
    tally: Ints,
) -> None:
    """Offer every panel whose middle markers, read as a binary number, lie in ``start:stop``.

    Row ``origin[t] + spare`` holds the loss of table t's samples if ``spare`` is the votes still to come
    less the votes needed: a sample is called where its votes so far plus ``spare`` reach zero.
    """
    leaf, tables, merges, first, _ = plan
    inner = len(votes) - LANE_MARKERS
    steps, top = inner - TAIL, len(board) - 1
    origin = np.zeros(len(tables), np.int64)
    subsets = np.zeros(LANES, np.int64)
    ahead = np.zeros((2**LANE_MARKERS, LANES), np.int16)
    for parity in range(2):
        for lane in range(LANES):
            subsets[lane] = 2 * lane + (_popcount(lane) + parity) % 2
        for own in range(2**LANE_MARKERS):
            for lane in range(LANES):
                ahead[own, lane] = _popcount(subsets[lane] & own) - (_popcount(subsets[lane]) >> 1)
        table.fill(0)
        origin[0] = tables[0, 0]
        for sample in range(len(leaf)):
            own = 0
            for bit in range(LANE_MARKERS):
                own |= int(votes[bit, sample]) << bit
            row, lowest = tables[leaf[sample], 0], (-tables[leaf[sample], 1] - parity) >> 1
            origin[leaf[sample]] = row - lowest
            called, not_called = (0, miss) if is_case[sample] else (alarm, 0)
            length = (inner + 3) // 2
            scratch = np.uint64(len(table) - length)
            for entry in range(length):
                for lane in range(LANES):
                    loss = called if ahead[own, lane] >= np.int16(-lowest - entry) else not_called
                    table[scratch + np.uint64(entry), lane] = loss
            _add_rows(table, row, row, scratch, length)

        number, previous, chosen = start, ~start, 0
        while number < stop:
            if _popcount(number) > max_size:
                number += number & -number
                continue
            changed, step = number ^ previous, steps
            while step and changed:
                step, changed = step - 1, changed >> 1
            chosen &= (1 << step) - 1
            while step < steps:
                chosen |= (number >> steps - 1 - step & 1) << step
                size, length = _popcount(chosen) + parity, (inner - step + 2) // 2
                for index in range(np.uint64(first[step]), np.uint64(first[step + 1])):
                    merge = merges[index]
                    lowest = (-merge["silent"] - size) >> 1
                    origin[merge["target"]] = merge["row"] - lowest
                    a = origin[merge["a"]] + _popcount(chosen & merge["mask_a"]) + lowest
                    b = origin[merge["b"]] + _popcount(chosen & merge["mask_b"]) + lowest
                    _add_rows(table, merge["row"], a, b, length)
                step += 1
            odd = (_popcount(chosen) + parity) % 2
            least = _decide_tail(table, losses, 1) if odd else _decide_tail(table, losses, 0)
            if least <= tally[CUTOFF]:
                for tail in range(2**TAIL):
                    for lane in range(LANES):
                        if losses[tail, lane] <= tally[CUTOFF]:
                            panel = subsets[lane] | (chosen | tail << steps) << LANE_MARKERS
                            if 0 < _popcount(panel) <= max_size:
                                board[top, 0], board[top, 1] = losses[tail, lane], _popcount(panel)
                                board[top, 2] = panel
                                _offer(board, tally)
                                if tally[CUTOFF] == 0 and not count_ties:
                                    max_size = board[0, 1]  # only a smaller flawless panel can still win
            previous, number = number, number + 1


@kernel
def walk(
    words: Ints,
    everyone: Ints,
    case_words: int,
    miss: int,
    alarm: int,
    max_size: int,
    shard: int,
    shards: int,
    board: Ints,
    tally: Ints,
) -> None:
    """Offer every panel of up to ``max_size`` markers whose first marker is ``shard`` modulo ``shards``.

    ``words[w, marker]`` holds 64 samples' votes, cases first; ``everyone`` has a bit for each sample.
    """
    width, markers = words.shape
    top = len(board) - 1
    at_least = np.zeros((max_size + 1, max_size + 2, width), np.int64)
    for depth in range(max_size + 1):
        for w in range(width):
            at_least[depth, 0, w] = everyone[w]
    path = np.full(max_size + 1, -1, np.int64)  # path[d] is the panel's d-th marker, from 1
    extra = np.zeros(markers, np.int64)
    depth = 0
    while True:
        after, masks = path[depth] + 1, at_least[depth]
        room = min(max_size - depth, markers - after)
        certain = 0
        for w in range(case_words):
            certain += miss * _popcount(everyone[w] & ~masks[max(depth - room + 1, 0) >> 1, w])
        for w in range(case_words, width):
            certain += alarm * _popcount(masks[(depth + room + 1) >> 1, w])
        promising = room > 0 and certain <= tally[CUTOFF]
        if promising:
            # One more marker changes only the samples that are one vote short.
            need, base = depth // 2 + 1, 0
            added = extra[after:]
            added[:] = 0
            for w in range(width):
                called = masks[need, w]
                short, votes = masks[need - 1, w] & ~called, words[w, after:]
                weight = -miss if w < case_words else alarm
                base += miss * _popcount(everyone[w] & ~called) if w < case_words else alarm * _popcount(called)
                for i in range(len(added)):
                    added[i] += weight * _popcount(short & votes[i])
            for marker in range(after, markers):
                if base + extra[marker] <= tally[CUTOFF] and (depth > 0 or marker % shards == shard):
                    board[top] = 0
                    board[top, 0], board[top, 1] = base + extra[marker], depth + 1
                    path[depth + 1] = marker
                    for d in range(1, depth + 2):
                        board[top, 2 + path[d] // 64] |= 1 << path[d] % 64
                    _offer(board, tally)
        if promising and room > 1:
            depth += 1
            path[depth] = shard if depth == 1 else after
        else:
            path[depth] += shards if depth == 1 else 1
        while depth and path[depth] >= markers - 1:
            depth -= 1
            path[depth] += shards if depth == 1 else 1
        if not depth:
            return
        for c in range(1, depth + 1):
            for w in range(width):
                voted = at_least[depth - 1, c - 1, w] & words[w, path[depth]]
                at_least[depth, c, w] = at_least[depth - 1, c, w] | voted
