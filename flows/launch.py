"""``sigengine.run``: start the pipeline, directly or as a Prefect flow run."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial

from sigengine.flows.executor import Executor
from sigengine.flows.pipeline import Step, directly, pipeline
from sigengine.storage.inputs import load_study
from sigengine.storage.results import Result
from sigengine.storage.store import Store
from sigengine.study import Study

Location = str | os.PathLike[str]


def run(
    study: Study | Location,
    store: Location | None = None,
    *,
    settings: Sequence[str] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: bool | None = None,
    prefect: bool = False,
    progress: bool = False,
) -> Result:
    """Run a study, and publish its result as a new version in the store.

    ``settings`` are ``KEY=VALUE`` overrides of a study file. ``workers`` caps the cores used; ``cluster`` forces a
    local Dask cluster on or off; ``scheduler`` joins an existing one, whose workers must see the store.
    """
    loaded, executor = load_study(study, settings), Executor(workers, scheduler, cluster, progress)
    work = partial(execute, loaded, store, executor)
    if not prefect:
        return work(directly)
    from sigengine.flows.prefect_flow import as_flow_run

    return as_flow_run(loaded.name, work)


def execute(study: Study, store: Location | None, executor: Executor, step: Step) -> Result:
    with executor:
        return pipeline(study, Store.at(store, create=True), executor, step)
