"""Dask: a cluster on this machine's loopback address, or someone else's, and the map that runs on it."""

from __future__ import annotations

import logging
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from typing import Any

import dask
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_limits

import sigengine
from sigengine.errors import InputError


@contextmanager
def _main_not_rerun() -> Iterator[None]:
    """A spawned worker reruns the user's script unless it appears to be a package's ``__main__``."""
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec


def local_cluster(workers: int, stack: ExitStack) -> Client:
    """Single-threaded worker processes. By default Dask would open its HTTP port on every interface."""
    stack.enter_context(_main_not_rerun())
    stack.enter_context(
        dask.config.set({"distributed.worker.profile.enabled": False, "distributed.scheduler.http.routes": []})
    )
    cluster = LocalCluster(  # type: ignore[no-untyped-call]
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    )
    stack.enter_context(cluster)
    client: Client = stack.enter_context(Client(cluster, set_as_default=False))  # type: ignore[no-untyped-call]
    return client


def join_cluster(address: str, stack: ExitStack) -> Client:
    try:
        client: Client = stack.enter_context(Client(address, timeout=10, set_as_default=False))  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Check the address, or leave it out."
        ) from None

    def installed() -> str | None:  # local, so that it travels by value to a worker that may lack the package
        import importlib.util

        return __import__("sigengine").__version__ if importlib.util.find_spec("sigengine") else None

    if others := {found for found in client.run(installed).values() if found != sigengine.__version__}:
        raise InputError(
            f"The workers at {address} have sigengine {others.pop() or 'nowhere'}. "
            f"Install {sigengine.__version__} on them."
        )
    return client


def _run_batch(function: bytes, units: bytes) -> list[Any]:
    work = pickle.loads(function)
    with threadpool_limits(1):
        return [work(unit) for unit in pickle.loads(units)]


def dask_map(client: Client, function: Callable[[Any], Any], units: Sequence[Any], batch: int) -> Iterator[Any]:
    """Results in order, with a bounded number of batches in flight.

    Nothing is scattered, so a lost worker costs only time.
    """
    # Sent as bytes, the work is pickled once, and Dask does not search it for tasks.
    payload, pending = pickle.dumps(function), deque[Any]()
    window = 3 * max(sum(client.nthreads().values()), 2)  # type: ignore[no-untyped-call]
    try:
        for start in range(0, len(units), batch):
            pending.append(client.submit(_run_batch, payload, pickle.dumps(units[start : start + batch]), pure=False))
            if len(pending) >= window:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        client.cancel(list(pending))  # type: ignore[no-untyped-call]
