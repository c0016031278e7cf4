"""Read a delimited feature x sample matrix in parts, so that its size does not matter."""

from __future__ import annotations

import re
from collections.abc import Iterator
from io import StringIO
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from sigengine.errors import InputError
from sigengine.outcome import THOUSANDS
from sigengine.preparation import Rows
from sigengine.storage.delimited import HEAD_LINES, MISSING, find_header, is_missing, is_number, open_text, split

_PART_CHARACTERS = 24_000_000


class MatrixFile:
    def __init__(self, path: Path) -> None:
        with open_text(path) as text:
            self.header = header = find_header(path, list(islice(text, HEAD_LINES)))
        corner, *names = header.names
        if not names:
            raise InputError(
                f"{path}, line {header.line}: there is only one column. Separate columns by tabs or commas."
            )
        if all(map(is_number, names)) and re.search(r"\d", corner):
            raise InputError(f"{path}, line {header.line}: this looks like data, not sample IDs. Add a header row.")
        if "" in names:
            raise InputError(
                f"{path}, line {header.line}: column {names.index('') + 2} has no sample ID. Name or remove it."
            )
        header.require_distinct("sample")
        self.path, self.samples = path, pd.Index(names, dtype=str)
        self._mark: str | None = None  # the decimal mark, once one has been seen

    def parts(self) -> Iterator[Rows]:
        with open_text(self.path) as text:
            line = len(list(islice(text, self.header.line))) + 1
            while part := text.read(_PART_CHARACTERS):
                part += text.readline()
                count = part.count("\n") + (not part.endswith("\n"))
                rows = self._tidy(part, line, count) or self._untidy(part, line)
                if len(rows.features):
                    yield rows
                line += count

    def _tidy(self, part: str, line: int, count: int) -> Rows | None:
        """Arrow's parser, for a part where every line is a plain row. Anything else is left to ``_untidy``."""
        if self.header.start:
            return None
        columns = [str(i) for i in range(len(self.header.names))]
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(part.encode()),
                arrow_csv.ReadOptions(column_names=columns, block_size=1 << 22),
                arrow_csv.ParseOptions(delimiter=self.header.separator),
                arrow_csv.ConvertOptions(
                    column_types={name: pa.float64() if name != "0" else pa.large_string() for name in columns},
                    null_values=list(MISSING),
                    decimal_point=self._mark or ".",
                ),
            )
        except pa.ArrowInvalid:
            return None
        features = pd.Index(pd.array(table.column(0), dtype=str)).str.strip()
        if len(features) != count or (features == "").any() or features.str.startswith("#").any():
            return None
        values = np.empty((len(features), len(self.samples)))
        at = 0
        for batch in table.drop_columns("0").to_batches():
            values[at : at + len(batch)] = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
            at += len(batch)
        if self._mark is None and "." in part and (np.nan_to_num(values) % 1).any():
            self._mark = "."
        return Rows(features, values, np.arange(line, line + count))

    def _untidy(self, part: str, line: int) -> Rows:
        rows = [row for row in split(StringIO(part), self.header.separator, line) if not row.is_remark]
        values, features = np.empty((len(rows), len(self.samples))), []
        cells = [self.header.cells(row) for row in rows]
        self._mark = self._mark or self._find_mark(cells, [row.line for row in rows])
        for i, (row, (feature, *numbers)) in enumerate(zip(rows, cells, strict=True)):
            if not feature:
                raise InputError(f"{self.path}, line {row.line}: the row has no feature ID. Name or remove it.")
            features.append(feature)
            values[i] = [self._number(cell, row.line, column) for column, cell in enumerate(numbers)]
        return Rows(pd.Index(features, dtype=str), values, np.array([row.line for row in rows], int))

    def _find_mark(self, rows: list[list[str]], lines: list[int]) -> str | None:
        if any("." in cell for row in rows for cell in row[1:]):
            return "."
        commas = [(line, cell) for line, row in zip(lines, rows, strict=True) for cell in row[1:] if "," in cell]
        if commas and self.header.separator != ";" and all(re.fullmatch(THOUSANDS, cell) for _, cell in commas):
            raise InputError(
                f"{self.path}, line {commas[0][0]}: the comma in {commas[0][1]!r} could mark thousands or decimals. "
                "Save numbers with a decimal point and no thousands separator."
            )
        return "," if commas else None

    def _number(self, cell: str, line: int, column: int) -> float:
        if is_missing(cell):
            return np.nan
        if is_number(cell) and ("." if self._mark == "," else ",") not in cell:
            return float(cell.replace(",", "."))
        raise InputError(
            f"{self.path}, line {line}, column {self.samples[column]!r}: {cell[:40]!r} is not a number. Write plain "
            "numbers with one kind of decimal mark, or NA for a missing value, and remove rows and columns of text."
        )

    def frame(self) -> pd.DataFrame:
        parts = [pd.DataFrame(part.values, part.features, self.samples, copy=False) for part in self.parts()]
        if not parts:
            raise InputError(f"{self.path} holds no values. Give a row of numbers for each feature.")
        return pd.concat(parts)
