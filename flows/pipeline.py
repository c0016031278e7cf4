"""The pipeline, written once as plain steps. Prefect runs the same steps as tasks."""

from __future__ import annotations

import json
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from platform import python_version
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

import sigengine
from sigengine.agreement import measure_agreement
from sigengine.analyses import modelling
from sigengine.analyses.cohorts import ready
from sigengine.analyses.comparison import plan_comparisons, run_comparison
from sigengine.cohort import Cohort
from sigengine.errors import InputError
from sigengine.findings import Findings
from sigengine.mapper import Mapper
from sigengine.models.fixed import Fixed
from sigengine.report.page import render
from sigengine.storage.cohorts import Ingested, ingest_cohort
from sigengine.storage.inputs import resolve_files
from sigengine.storage.model_files import model_text
from sigengine.storage.results import Result, publish
from sigengine.storage.store import Store
from sigengine.study import Study

R = TypeVar("R")
_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "scikit-learn", "zarr", "xarray", "dask", "pyarrow")
_COPIES_OF_A_MATRIX = 4  # as read, on the analysis scale, on the linear scale, and one in the making

# Every result has these tables, with at least these columns.
_ALWAYS = {
    "performance": "model:str estimate:str cohort:str stratum:str metric:str value low high n:int64",
    "predictions": "model:str estimate:str cohort:str sample:str repeat:Int64 fold:Int64 truth:str call:str score",
    "permutations": "model:str metric:str observed p_value n:int64",
    "signature": "model:str feature:str stability",
    "panels": "model:str rank:int64 markers:str size:int64 sensitivity specificity youden",
    "features": "assay:str feature:str test:str effect statistic p_value q_value status:str",
}


class Step(Protocol):
    def __call__(self, name: str, work: Callable[[], R]) -> R: ...


def directly(name: str, work: Callable[[], R]) -> R:
    return work()


def ingest(study: Study, store: Store, step: Step = directly) -> dict[str, Ingested]:
    """``study`` has had its small files resolved."""
    return {name: step(f"ingest {name}", partial(ingest_cohort, store, study, name)) for name in study.cohorts}


def pipeline(declared: Study, store: Store, mapper: Mapper, step: Step = directly) -> Result:
    """Whatever can be refused is refused before the long steps, and nothing is published until the end."""
    if not (declared.models or declared.comparison or declared.agreement):
        raise InputError("The study asks for nothing. Add [compare], a [models.NAME] or an [agreement.NAME].")
    digests: dict[str, str] = {}
    study = step("read inputs", partial(resolve_files, declared, digests))
    ingested = ingest(study, store, step)
    cohorts = step("check cohorts", partial(ready, study, {name: it.cohort for name, it in ingested.items()}))
    _check_memory(study, cohorts.for_models)
    models = step("plan models", partial(modelling.plan_models, study, cohorts.for_models))
    parts = step("plan comparisons", partial(plan_comparisons, study, cohorts.for_tests, mapper))

    found = Findings(facts={"models": {}, "comparisons": [], "agreement": {}})
    found.absorb(cohorts.found)
    for name, spec in study.agreement.items():
        measured = step(f"agreement {name}", partial(measure_agreement, name, spec, cohorts.for_tests))
        found.absorb(measured)
        found.facts["agreement"][name] = measured.facts
    for item in models:
        step(f"fit {item.name}", partial(modelling.fit_and_apply, study, cohorts.for_models, item, mapper))
    for part in parts:
        compared = step(f"compare {part.title}", partial(run_comparison, study, part))
        found.absorb(compared, f"Comparison {part.title}")
        found.facts["comparisons"].append(compared.facts)
    for item in models:
        step(f"validate {item.name}", partial(modelling.validate, study, item, mapper))
        found.absorb(item.found)
        found.facts["models"][item.name] = item.found.facts
    found.absorb(step("compare models", partial(modelling.between_models, study, models)))

    manifest = {
        "name": study.name,
        "created": datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC"),
        "facts": _plain(found.facts),
        "notes": found.notes,
        "study": declared.model_dump(mode="json"),
        "inputs": digests,
        "cohorts": {name: it.digest for name, it in ingested.items()},
        "libraries": {
            "sigengine": sigengine.__version__,
            "python": python_version(),
            **{it: version(it) for it in _LIBRARIES},
        },
    }
    files = {name: model_text(model) for item in models for name, model in item.files.items()}
    tables = _tables(found)
    report = step("draw report", partial(render, manifest, tables))
    return step("publish", partial(publish, store, manifest, tables, files, report))


def _tables(found: Findings) -> dict[str, pd.DataFrame]:
    tables = {
        name: table
        for name in dict.fromkeys([*_ALWAYS, *found.parts])
        if len(table := found.table(name)) or name in _ALWAYS
    }
    for name, columns in _ALWAYS.items():
        kinds = {column.partition(":")[0]: column.partition(":")[2] or "float64" for column in columns.split()}
        tables[name] = tables[name].reindex(columns=list(dict.fromkeys([*kinds, *tables[name].columns]))).astype(kinds)
    return tables


def _plain(facts: dict[str, Any]) -> Any:
    """As strict JSON holds them: NaN becomes null, and infinity a word."""
    text = json.dumps(facts, default=lambda value: np.asarray(value).tolist())
    return json.loads(text, parse_constant=lambda word: None if word == "NaN" else word.lower())


def _check_memory(study: Study, cohorts: dict[str, Cohort]) -> None:
    """Learners hold their training assay in memory. Gene-wise tests do not."""
    for name, spec in study.models.items():
        if not isinstance(spec, Fixed):
            layer = cohorts[study.training_cohort(spec.train_on)].layer(spec.assay, f"models.{name}")
            needed = _COPIES_OF_A_MATRIX * 8 * len(layer.assay.features) * len(layer.samples)
            if needed > 2**30:
                from distributed.system import MEMORY_LIMIT

                if needed > MEMORY_LIMIT:
                    raise InputError(
                        f"models.{name}: training on {layer.place} needs about {needed / 2**30:.0f} GiB, and this "
                        f"machine has {MEMORY_LIMIT / 2**30:.0f}. Drop features without looking at labels, "
                        "or use a larger machine."
                    )
