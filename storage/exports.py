"""Write tables for other programs. Text stays text in a spreadsheet."""

from __future__ import annotations

import io
import os
import sys
import uuid
from pathlib import Path

import pandas as pd

from sigengine.errors import InputError, some

_FORMULA = r"^(?![+-]?[\d.]*(?:[eE][+-]?\d+)?$)(?=[=+\-@\t\r])"
_SHEET_ROWS = 1_048_575


def table_bytes(table: pd.DataFrame, suffix: str) -> bytes:
    buffer = io.BytesIO()
    if suffix == ".parquet":
        table.to_parquet(buffer, index=False)
    elif suffix == ".xlsx":
        if len(table) > _SHEET_ROWS:
            raise InputError(
                f"A worksheet holds {_SHEET_ROWS:,} rows, and this table has {len(table):,}. Use .csv or .parquet."
            )
        options = {"strings_to_formulas": False, "strings_to_urls": False}
        with pd.ExcelWriter(buffer, "xlsxwriter", engine_kwargs={"options": options}) as book:
            sheet = book.book.add_worksheet("table")
            sheet.add_write_handler(
                str, lambda own, row, column, text, *style: own.write_string(row, column, text) if text else None
            )
            table.to_excel(book, sheet_name="table", index=False)
    elif suffix in (".csv", ".tsv", ".txt", ""):
        text = [name for name, kind in table.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]
        table = table.assign(**{str(name): _defused(table[name].astype(str)) for name in text})
        table.to_csv(buffer, sep="\t" if suffix in (".tsv", ".txt") else ",", index=False, lineterminator="\n")
    else:
        raise InputError(
            f"A table cannot be written as {suffix!r}. End the file name in .csv, .tsv, .xlsx or .parquet."
        )
    return buffer.getvalue()


def _defused(text: pd.Series) -> pd.Series:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    risky = text.str.startswith(tuple("=+-@\t\r"))
    return text.mask(risky, text[risky].astype(object).str.replace(_FORMULA, "'", regex=True)) if risky.any() else text


def write_table(table: pd.DataFrame, path: Path | None) -> None:
    write_bytes(table_bytes(table, path.suffix.lower() if path else ".csv"), path)


def write_bytes(data: bytes, path: Path | None) -> None:
    """To standard output, or to a file that is replaced whole or not at all."""
    if path is None or path == Path("-"):
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
        return
    try:
        if path.exists() and not path.is_file():  # a pipe or a device
            path.write_bytes(data)
            return
        path = path.resolve()
        partial = path.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            partial.write_bytes(data)
            if path.exists():
                partial.chmod(path.stat().st_mode)
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}). Name a file in a folder that exists.") from None


def write_new_files(folder: Path, files: dict[str, pd.DataFrame | str]) -> None:
    """Write a preset. Nothing is written if any of its files exists."""
    if taken := [name for name in files if (folder / name).exists()]:
        raise InputError(f"{folder.resolve()} already has {some(taken)}. Name a new folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            if isinstance(content, str):
                (folder / name).write_text(content, encoding="utf-8")
            else:
                content.to_csv(folder / name, sep="," if name.endswith(".csv") else "\t", index=False)
    except OSError as error:
        raise InputError(f"{folder} cannot be written ({error.strerror}). Name another folder.") from None
