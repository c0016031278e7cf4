"""The pipeline as a Prefect flow, each step a task. Prefect sees step names and states, and no data."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from sigengine.flows.prefect_settings import silence_telemetry

silence_telemetry()

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.client.orchestration import get_client
from prefect.settings import get_current_settings
from prefect.states import Failed

from sigengine.errors import InputError
from sigengine.flows.executor import Executor
from sigengine.flows.launch import execute
from sigengine.flows.pipeline import Step
from sigengine.flows.summary import printable
from sigengine.storage.inputs import load_study
from sigengine.storage.results import Result

R = TypeVar("R")
_FLOW: dict[str, Any] = {"name": "sigengine", "persist_result": False, "log_prints": False}
# The real message may name samples, so it stays out of Prefect's database.
_BAD_INPUT = "Bad input: the message is in the process's own output."


def _kept_back(work: Callable[[], R], outcome: list[R | InputError]) -> Any:
    """Run ``work``, keeping its result here. Bad input fails the run without a traceback."""
    try:
        outcome.append(work())
    except InputError as error:
        outcome.append(error)
        return Failed(message=_BAD_INPUT)
    return None


def _unwrap(outcome: list[R | InputError], state: Any) -> R:
    if not outcome:
        state.result()  # raises whatever went wrong
    if isinstance(outcome[0], InputError):
        raise outcome[0]
    return outcome[0]


def as_task(name: str, work: Callable[[], R]) -> R:
    outcome: list[R | InputError] = []

    @task(name=name, cache_policy=NO_CACHE, persist_result=False)
    def step() -> Any:
        return _kept_back(work, outcome)

    return _unwrap(outcome, step(return_state=True))


def as_flow_run(name: str, work: Callable[[Step], Result]) -> Result:
    if url := get_current_settings().api.url:
        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise InputError(f"The Prefect API at {url} does not answer ({error}). Start it, or use --no-prefect.")
    outcome: list[Result | InputError] = []

    @flow(flow_run_name=name, **_FLOW)
    def study() -> Any:
        return _kept_back(partial(work, as_task), outcome)

    return _unwrap(outcome, study(return_state=True))


@flow(**_FLOW)
def run_study(
    study: str,
    store: str | None = None,
    settings: list[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Any:
    """The flow to deploy. It runs a study file, and returns the new result's NAME@VERSION."""
    try:
        result = execute(load_study(study, settings or ()), store, Executor(workers, scheduler), as_task)
    except InputError as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        return Failed(message=_BAD_INPUT)
    return f"{result.name}@{result.version}"
