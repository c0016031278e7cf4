"""Model files: readable JSON with exact floats, and nothing that runs."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

from sigengine.errors import InputError
from sigengine.models.model import Model
from sigengine.options import checking
from sigengine.storage.delimited import reading
from sigengine.storage.exports import write_bytes
from sigengine.storage.store import require_format

FORMAT_VERSION = 1
_NUMBER_LIST = re.compile(r"\[\n[-+.\deE,\s]+\]")


def model_text(model: Model) -> str:
    text = json.dumps(model.model_dump(mode="json", exclude_none=True), indent=1, ensure_ascii=False, allow_nan=False)
    return _NUMBER_LIST.sub(lambda found: f"[{' '.join(found[0][1:-1].split())}]", text) + "\n"


def parse_model(text: str, place: str) -> Model:
    try:
        keys = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{place} is not JSON ({error}). Export the model again.") from None
    if (
        not isinstance(keys, dict)
        or keys.get("format") != "sigengine-model"
        or not isinstance(keys.get("format_version"), int)
    ):
        raise InputError(f"{place} is not a sigengine model. Make one with: sigengine export NAME models/MODEL -o FILE")
    require_format(keys, FORMAT_VERSION, place)
    with checking(place):
        model = Model.model_validate(keys)
    if not isinstance(model.input.aliases, dict | None):
        raise InputError(f"{place}: input.aliases must be a table of IDs. Export the model again.")
    return model


def load_model(path: str | os.PathLike[str]) -> Model:
    with reading(Path(path)):
        return parse_model(Path(path).read_text(encoding="utf-8-sig"), str(path))


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    write_bytes(model_text(model).encode(), Path(path))
