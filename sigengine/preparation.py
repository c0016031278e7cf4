"""How a matrix as supplied becomes features on a declared scale. A model file keeps this, to do the same again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from sigengine import qpcr
from sigengine.arrays import Floats
from sigengine.errors import InputError, some
from sigengine.matrix import frame_values, summary_rows
from sigengine.options import Aliases, Options, loaded
from sigengine.qpcr import QpcrOptions
from sigengine.scales import Scale, ScaleCheck

_MONTHS = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
_SPREADSHEET_DAMAGE = (
    rf"\d\d?-({_MONTHS})(-\d+)?|({_MONTHS})-\d\d|\d\.\d+E\+\d+|\d\d?/\d\d?/\d{{2,4}}|\d{{4}}-\d\d-\d\d"
)


class Preparation(Options):
    scale: Scale
    confirm_scale: bool = False
    duplicates: Literal["stop", "mean", "sum", "first"] = "stop"
    strip_versions: bool = False
    aliases: Aliases | None = None
    qpcr: QpcrOptions | None = None

    @model_validator(mode="after")
    def _fits_scale(self) -> Self:
        if self.qpcr and self.scale != "cq":
            raise ValueError('qpcr settings need scale = "cq".')
        if self.duplicates == "mean" and self.scale == "counts":
            raise ValueError('a mean of counts is no count. Use duplicates = "sum".')
        return self

    @property
    def cq(self) -> QpcrOptions:
        return self.qpcr or QpcrOptions()

    @property
    def platform(self) -> str:
        """Values can be compared only where this is the same."""
        return f"cq normalised to {self.cq.normaliser}" if self.scale == "cq" else self.scale

    def frozen_on(self, features: pd.Index) -> Preparation:
        """With a global mean tied to these features, so that it means the same later."""
        if not (self.qpcr and self.qpcr.global_mean is True):
            return self
        return self.model_copy(update={"qpcr": self.qpcr.model_copy(update={"global_mean": tuple(sorted(features))})})

    def rename(self, ids: pd.Index) -> pd.Index:
        if self.strip_versions:
            ids = ids.str.replace(r"^(ENS[A-Z]*\d+|[NX][MRP]_\d+)\.\d+(_PAR_Y)?$", r"\1", regex=True)
        if aliases := loaded(self.aliases):
            ids = pd.Index([aliases.get(name, name) for name in ids.tolist()], dtype=str)
        return ids


@dataclass(frozen=True)
class Rows:
    """Part of a matrix. ``lines`` are line numbers in its file, or row numbers in its DataFrame."""

    features: pd.Index
    values: Floats
    lines: np.ndarray


@dataclass
class Cleaner:
    """Applies a Preparation to a matrix that arrives in parts, and checks it."""

    preparation: Preparation
    samples: pd.Index
    place: str
    notes: list[str] = field(default_factory=list)
    features: pd.Index = field(init=False)

    def repeats(self, parts: Iterable[Rows]) -> pd.Index:
        """The IDs that need the duplicates rule. This is a pass of its own, made only if a rule is named."""
        if self.preparation.duplicates == "stop":
            return pd.Index([], dtype=str)
        ids = self.preparation.rename(_joined([part.features for part in parts]))
        return ids[ids.duplicated()].unique()

    def clean(self, parts: Iterable[Rows], repeats: pd.Index) -> Iterator[Floats]:
        """Yield the values. Merged repeats come last; ``features`` is set once all have been yielded."""
        rule, check = self.preparation, ScaleCheck(self.preparation.scale, self.place, self.preparation.confirm_scale)
        names, lines, held, skipped = [], [], [], []
        for part in parts:
            ids = rule.rename(part.features)
            summary, repeated = summary_rows(ids), ids.isin(repeats)
            skipped += ids[summary].tolist()
            values, numbers = part.values, part.lines
            if summary.any():
                ids, values, numbers, repeated = ids[~summary], values[~summary], numbers[~summary], repeated[~summary]
            check.add(values, ids, self.samples)
            if repeated.any():
                held.append(pd.DataFrame(values[repeated], ids[repeated]))
                ids, values, numbers = ids[~repeated], values[~repeated], numbers[~repeated]
            names.append(ids)
            lines.append(numbers)
            yield values
        self.features = _joined(names)
        damaged, dates = np.flatnonzero(self.features.str.fullmatch(_SPREADSHEET_DAMAGE)), ""
        if len(damaged):
            dates = (
                f"A spreadsheet seems to have turned feature IDs into dates or numbers: "
                f"{_at_lines(self.features[damaged], np.concatenate(lines)[damaged], 40)}. "
                "They are not guessed at; restore them, or map them with aliases."
            )
            self.notes.append(dates)
        if not self.features.is_unique:
            twice = self.features.duplicated(keep=False)
            order = np.argsort(self.features[twice], kind="stable")
            raise InputError(
                f"{self.place}: feature IDs are repeated: "
                f"{_at_lines(self.features[twice][order], np.concatenate(lines)[twice][order])}. "
                f'Name a rule for them: duplicates = "mean", "sum" or "first". {dates}'.strip()
            )
        if held:
            groups = pd.concat(held).groupby(level=0)
            merged = groups.sum(min_count=1) if rule.duplicates == "sum" else groups.agg(rule.duplicates)
            self.features = self.features.append(merged.index)
            self.notes.append(f"{len(merged):,} repeated feature IDs were merged by their {rule.duplicates}.")
            yield merged.to_numpy()
        if self.features.empty or check.low > check.high:
            raise InputError(f"{self.place} holds no values. Give a row of numbers for each feature.")
        check.finish()
        if skipped:
            self.notes.append(f"The summary rows {some(skipped)} are no features, and were left out.")


def _joined(parts: list[pd.Index]) -> pd.Index:
    return pd.Index([], dtype=str).append(parts)


def _at_lines(ids: pd.Index, lines: np.ndarray, limit: int = 6) -> str:
    shown = ", ".join(f"{name!r} (line {line})" for name, line in zip(ids[:limit], lines, strict=False))
    return shown if len(ids) <= limit else f"{shown} and {len(ids) - limit:,} more"


def frame_rows(frame: pd.DataFrame, place: str) -> tuple[pd.Index, Rows]:
    values, features, samples = frame_values(frame, place, unique=False)
    return samples, Rows(features, values, np.arange(1, len(values) + 1))


def cq_levels(table: pd.DataFrame, preparation: Preparation, place: str) -> qpcr.Levels:
    wells = qpcr.wells_of(table, preparation.cq, place)
    targets = preparation.rename(pd.Index(wells["target"], dtype=str)).to_series(index=wells.index)
    # Targets are typed in plate by plate, so one target may be spelt in several letter cases.
    wells["target"] = targets.groupby(targets.str.normalize("NFKC").str.casefold()).transform(lambda own: own.mode()[0])
    return qpcr.normalise(wells, preparation.cq, place)


def prepare(frame: pd.DataFrame, preparation: Preparation, place: str) -> pd.DataFrame:
    """A whole table in memory, as the cohort store would hold it."""
    if preparation.scale == "cq":
        return cq_levels(frame, preparation, place).normalised
    samples, rows = frame_rows(frame, place)
    cleaner = Cleaner(preparation, samples, place)
    values = np.concatenate(list(cleaner.clean([rows], cleaner.repeats([rows]))))
    return pd.DataFrame(values, cleaner.features, samples, copy=False)
