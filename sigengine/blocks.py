"""A matrix seen as blocks of features, whether it sits in memory or in a store."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from sigengine.arrays import Array, Bools, Floats, Ints
from sigengine.mapper import Mapper, serial, spans
from sigengine.scales import Scale, to_analysis

R = TypeVar("R")
CHUNK_VALUES = 1_000_000
SLAB_VALUES = 50_000_000


def chunk_rows(samples: int) -> int:
    """Features in a stored chunk, and in a block of work."""
    return max(1, CHUNK_VALUES // max(samples, 1))


class Scratch(Protocol):
    """Room for arrays that every worker can reach."""

    def put(self, key: str, values: Array) -> None: ...

    def get(self, key: str) -> Array: ...

    def discard(self) -> None: ...


class Source(Protocol):
    """Values as ingested, features x samples. A stored source pickles as its address."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def read(self, start: int, stop: int) -> Floats: ...

    def scratch(self) -> Scratch | None: ...


@dataclass(frozen=True, eq=False)
class InMemory:
    values: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def read(self, start: int, stop: int) -> Floats:
        return self.values[start:stop]

    def scratch(self) -> None:
        return None


@dataclass(frozen=True, eq=False)
class Reader:
    """How a worker turns source rows into a block: pick columns, then pool repeated samples."""

    source: Source
    scale: Scale
    library: Floats | None = None  # one for each column of a block; counts only
    columns: Ints | None = None
    pools: Ints | None = None  # where each run of columns to be pooled starts

    def raw(self, start: int, stop: int, rows: Ints | None = None) -> Floats:
        values = self.source.read(start, stop)
        values = values if rows is None else values[rows]
        values = values if self.columns is None else values[:, self.columns]
        if self.pools is not None and self.scale == "counts":
            values = np.add.reduceat(values, self.pools, axis=1)
        return values

    def analysis(self, start: int, stop: int, rows: Ints | None = None) -> Floats:
        values = to_analysis(self.raw(start, stop, rows), self.scale, self.library)
        if self.pools is None or self.scale == "counts":
            return values
        # Averaging the departures from one repeat keeps a constant feature exactly constant.
        first = np.fmin.reduceat(values, self.pools, axis=1)
        above = values - np.repeat(first, np.diff(self.pools, append=values.shape[1]), axis=1)
        seen = np.add.reduceat(~np.isnan(values), self.pools, axis=1, dtype=np.int64)
        pooled: Floats = first + np.add.reduceat(np.nan_to_num(above), self.pools, axis=1) / np.maximum(seen, 1)
        return pooled


Block = tuple[int, int, Ints | None]


@dataclass(frozen=True, eq=False)
class Blocks:
    """Some features of a source. Work is fanned over its blocks, and gathered in feature order."""

    reader: Reader
    features: pd.Index
    mapper: Mapper = serial
    rows: Ints | None = None  # ascending rows of the source; None for all

    @cached_property
    def id_order(self) -> Ints:
        """The features in code-point order of their IDs, which settles every tie."""
        return np.asarray(self.features.argsort(), np.int64)

    def subset(self, keep: Bools) -> Blocks:
        rows = np.flatnonzero(keep) if self.rows is None else self.rows[keep]
        return replace(self, features=self.features[keep], rows=rows)

    def _blocks(self) -> list[Block]:
        total, samples = self.reader.source.shape
        bounds = spans(total, chunk_rows(samples))
        if self.rows is None:
            return [(start, stop, None) for start, stop in bounds]
        parts = np.split(self.rows, np.searchsorted(self.rows, [stop for _, stop in bounds[:-1]]))
        return [(start, stop, part - start) for (start, stop), part in zip(bounds, parts, strict=True) if len(part)]

    def map(self, summarise: Callable[..., R], label: str, *per_feature: Array, raw: bool = False) -> Iterator[R]:
        """``summarise(block, *slices of per_feature)`` for each block."""
        units, at = [], 0
        for start, stop, rows in self._blocks():
            size = stop - start if rows is None else len(rows)
            units.append(((start, stop, rows), [array[at : at + size] for array in per_feature]))
            at += size
        read = self.reader.raw if raw else self.reader.analysis
        return self.mapper(partial(_summarise, read, summarise), units, label)

    def gather(self, summarise: Callable[..., Array], label: str, *per_feature: Array, raw: bool = False) -> Array:
        """The same, for summaries whose last axis is the features."""
        parts = list(self.map(summarise, label, *per_feature, raw=raw))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def values(self, raw: bool = False) -> Floats:
        """All of it, in memory."""
        read = self.reader.raw if raw else self.reader.analysis
        return np.concatenate([read(*block) for block in self._blocks()] or [read(0, 0)])

    def take(self, positions: Ints) -> Floats:
        """Those features, in that order, on the analysis scale. Only the blocks that hold them are read."""
        distinct, back = np.unique(positions, return_inverse=True)
        return self.subset(np.isin(np.arange(len(self.features)), distinct)).values()[back]

    @contextmanager
    def by_sample(self, columns: Ints, most: float) -> Iterator[Callable[[Callable[[Array], Array], str], Array]]:
        """Gives a map of ``summarise(whole samples x features)`` over slabs of counts no greater than ``most``.

        Each slab needs a piece of every block. Where there are many slabs, the blocks are cut up once, so that
        the time stays linear in the size of the matrix.
        """
        slabs = [columns[a:b] for a, b in spans(len(columns), max(1, SLAB_VALUES // len(self.features)))]
        scratch = self.reader.source.scratch() if len(slabs) > 2 else None
        cutter = _Slabs(
            self.reader, self._blocks(), slabs, len(self.features), np.uint32 if most < 2**32 else np.float64, scratch
        )

        def map_slabs(summarise: Callable[[Array], Array], label: str) -> Array:
            return np.concatenate(list(self.mapper(partial(cutter.summarise, summarise), range(len(slabs)), label)))

        try:
            if scratch:
                list(self.mapper(cutter.cut, range(len(cutter.blocks)), "Regrouping by sample"))
            yield map_slabs
        finally:
            if scratch:
                scratch.discard()


def _summarise(read: Callable[..., Floats], summarise: Callable[..., R], unit: tuple[Block, Sequence[Any]]) -> R:
    block, extra = unit
    return summarise(read(*block), *extra)


@dataclass(frozen=True, eq=False)
class _Slabs:
    reader: Reader
    blocks: list[Block]
    slabs: list[Ints]
    features: int
    kind: type
    scratch: Scratch | None

    def cut(self, block: int) -> None:
        assert self.scratch
        samples = self.reader.raw(*self.blocks[block]).T
        for slab, columns in enumerate(self.slabs):
            self.scratch.put(f"{slab}-{block}", samples[columns].astype(self.kind))

    def summarise(self, summarise: Callable[[Array], Array], slab: int) -> Array:
        columns, at = self.slabs[slab], 0
        whole: Array = np.empty((len(columns), self.features), self.kind)
        for block, bounds in enumerate(self.blocks):
            piece = self.scratch.get(f"{slab}-{block}") if self.scratch else self.reader.raw(*bounds).T[columns]
            whole[:, at : at + piece.shape[1]] = piece
            at += piece.shape[1]
        return summarise(whole)
