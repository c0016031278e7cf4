"""Result versions: an immutable Zarr tree, model files and a report, published by a create-only manifest."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, overload

from sigengine.errors import InputError, suggestion
from sigengine.mapper import spans
from sigengine.storage.store import Store, require_format

if TYPE_CHECKING:
    import pandas as pd
    import xarray

    from sigengine.models.model import Model

FORMAT_VERSION = 1


@dataclass(frozen=True, repr=False)
class Result:
    store: Store
    manifest: dict[str, Any]

    @property
    def name(self) -> str:
        return str(self.manifest["name"])

    @property
    def version(self) -> int:
        return int(self.manifest["version"])

    def __repr__(self) -> str:
        return f"<Result {self.name}@{self.version}: {', '.join(self.tables)}>"

    @property
    def tables(self) -> list[str]:
        return list(self.manifest["tables"])

    @property
    def models(self) -> list[str]:
        return list(self.manifest["models"])

    @property
    def path(self) -> str:
        """The Zarr tree, for ``xarray.open_datatree``."""
        return self.store.locate(self._key("result.zarr"))

    @property
    def report_path(self) -> str:
        return self.store.locate(self._key("report.html"))

    def _key(self, item: str) -> str:
        return f"{self.manifest['data']}/{item}"

    def _text(self, item: str) -> str:
        if (data := self.store.get(self._key(item))) is None:
            raise InputError(f"{self.store.locate(self._key(item))} has gone from the store. Restore it, or run again.")
        return data.decode()

    def report(self) -> str:
        return self._text("report.html")

    def model_text(self, name: str) -> str:
        if name not in self.models:
            raise InputError(f"{self.name}@{self.version} has no model {name!r}. {suggestion(name, self.models)}")
        return self._text(f"models/{name}.json")

    def model(self, name: str) -> Model:
        from sigengine.storage.model_files import parse_model

        return parse_model(self.model_text(name), f"model {name!r}")

    @overload
    def table(self, name: str, lazy: Literal[False] = False) -> pd.DataFrame: ...
    @overload
    def table(self, name: str, lazy: Literal[True]) -> Any: ...
    def table(self, name: str, lazy: bool = False) -> Any:
        """A pandas DataFrame or, with ``lazy``, a Dask one."""
        from sigengine.storage.zarr_tree import TABLE_CHUNK

        if name not in self.tables:
            raise InputError(f"{self.name}@{self.version} has no table {name!r}. {suggestion(name, self.tables)}")
        read = partial(_read_rows, self.store, self._key("result.zarr"), name)
        if not lazy:
            return read(slice(None))
        import dask.dataframe as dd

        parts = [slice(*span) for span in spans(max(self.manifest["tables"][name], 1), TABLE_CHUNK)]
        return dd.from_map(lambda rows: read(rows), parts, meta=read(slice(0, 0)))  # type: ignore[no-untyped-call]

    @cached_property
    def tree(self) -> xarray.DataTree:
        """Every table as a lazy xarray group."""
        import xarray

        location = self.store.zarr(self._key("result.zarr")) if "://" in self.store.url else self.path
        return xarray.open_datatree(location, engine="zarr", chunks={})


def _read_rows(store: Store, prefix: str, name: str, rows: slice) -> pd.DataFrame:
    from sigengine.storage.zarr_tree import open_tree, read_table

    return read_table(open_tree(store, f"{prefix}/{name}"), rows)


def publish(
    store: Store, manifest: dict[str, Any], tables: dict[str, pd.DataFrame], models: dict[str, str], report: str
) -> Result:
    """Write everything to a fresh prefix, then claim the next free version number."""
    from sigengine.storage.zarr_tree import TreeWriter

    name = manifest["name"]
    prefix = store.fresh(f"results/{name}/data")
    writer = TreeWriter(store, f"{prefix}/result.zarr", {"name": name, "format_version": FORMAT_VERSION})
    for key, table in tables.items():
        writer.table(key, table)
    writer.close()
    for key, text in models.items():
        store.put(f"{prefix}/models/{key}.json", text.encode())
    store.put(f"{prefix}/report.html", report.encode())
    contents = {"data": prefix, "tables": {key: len(table) for key, table in tables.items()}, "models": list(models)}
    version = max(versions(store, name), default=0)
    while True:
        version += 1
        record = {"format_version": FORMAT_VERSION, "version": version, **contents, **manifest}
        if store.publish(_manifest_key(name, version), record):
            return Result(store, record)


def _manifest_key(name: str, version: int) -> str:
    return f"results/{name}/versions/{version:06d}.json"


def names(store: Store) -> list[str]:
    from urllib.parse import unquote

    return [name for name in map(unquote, store.children("results")) if versions(store, name)]


def versions(store: Store, name: str) -> list[int]:
    return sorted(
        int(key[:-5]) for key in store.children(f"results/{name}/versions") if re.fullmatch(r"\d+\.json", key)
    )


def open_result(reference: str, store: str | os.PathLike[str] | Store | None = None) -> Result:
    """``NAME`` for the latest version, or ``NAME@VERSION``."""
    store = store if isinstance(store, Store) else Store.at(store)
    name, at, wanted = reference.partition("@")
    found = versions(store, name) if re.fullmatch(r"\w[\w.-]*", name) else []
    if not found:
        remedy = suggestion(name, names(store)) if names(store) else "It holds no results yet."
        raise InputError(f"The store {store.url} has no result {name!r}. {remedy}")
    if at and not (wanted.isdecimal() and int(wanted) in found):
        raise InputError(f"{name!r} has no version {wanted!r}. Its versions run from {found[0]} to {found[-1]}.")
    manifest = store.get_json(_manifest_key(name, int(wanted) if at else found[-1]))
    require_format(manifest, FORMAT_VERSION, reference)
    return Result(store, manifest)
