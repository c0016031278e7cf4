"""A store: a folder or bucket where nothing is ever written in place.

Data go to a fresh prefix, and a small JSON file, created only if absent, then publishes them. A crash leaves
an unreferenced prefix and nothing half-written; two writers never overwrite each other.
"""

from __future__ import annotations

import json
import os
import uuid
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError

from sigengine.errors import InputError

DEFAULT_STORE = "sigengine-store"


@lru_cache(maxsize=64)
def _backend(url: str, create: bool = False) -> Any:
    try:
        return obstore.store.from_url(url) if "://" in url else obstore.store.LocalStore(url, mkdir=create)
    except (BaseError, ValueError) as error:
        raise InputError(f"The store {url} cannot be opened: {str(error).splitlines()[0]}") from None


@dataclass(frozen=True)
class Store:
    url: str  # an absolute path, or a URL

    @classmethod
    def at(cls, location: str | os.PathLike[str] | None, create: bool = False) -> Store:
        text = os.fspath(location or os.environ.get("SIGENGINE_STORE") or DEFAULT_STORE).removeprefix("file://")
        if "://" in text:
            return cls(text.rstrip("/"))
        path = Path(text).expanduser().resolve()
        try:
            if create:
                path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"The store {path} cannot be made ({error.strerror}). Name another with --store."
            ) from None
        if not path.is_dir():
            raise InputError(f"There is no store at {path}. Run a study first, or name the store with --store.")
        return cls(str(path))

    @property
    def backend(self) -> Any:
        return _backend(self.url)

    def locate(self, key: str) -> str:
        return f"{self.url}/{key}"

    @staticmethod
    def fresh(folder: str, suffix: str = "") -> str:
        return f"{folder}/{uuid.uuid4().hex[:16]}{suffix}"

    def get(self, key: str) -> bytes | None:
        try:
            return bytes(obstore.get(self.backend, key).bytes())
        except FileNotFoundError:
            return None

    def put(self, key: str, data: bytes) -> None:
        obstore.put(self.backend, key, data)

    def get_json(self, key: str) -> Any:
        data = self.get(key)
        return None if data is None else json.loads(data)

    def publish(self, key: str, record: dict[str, Any]) -> bool:
        """Create ``key``, unless someone already has."""
        try:
            obstore.put(self.backend, key, json.dumps(record, indent=1, allow_nan=False).encode(), mode="create")
        except AlreadyExistsError:
            return False
        return True

    def children(self, prefix: str) -> list[str]:
        listing = obstore.list_with_delimiter(self.backend, prefix)
        keys = [*listing["common_prefixes"], *(entry["path"] for entry in listing["objects"])]
        return sorted(key.rstrip("/").rsplit("/", 1)[-1] for key in keys)

    def discard(self, prefix: str) -> None:
        """Remove a prefix that was never published."""
        if keys := [entry["path"] for entry in obstore.list(self.backend, prefix).collect()]:
            obstore.delete(self.backend, keys)

    def zarr(self, prefix: str, read_only: bool = True) -> Any:
        from zarr.storage import ObjectStore

        # Rooted at the prefix, or Zarr would write group metadata into every folder above it.
        return ObjectStore(_backend(self.locate(prefix), create=not read_only), read_only=read_only)


def require_format(record: dict[str, Any], known: int, what: str) -> None:
    if record.get("format_version", known) > known:
        raise InputError(
            f"{what} has format version {record['format_version']}, from a later sigengine. Upgrade to open it."
        )
