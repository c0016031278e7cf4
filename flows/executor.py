"""The driver's Mapper: threads in this process for short jobs, a Dask cluster for long ones."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, Self, TypeVar

from threadpoolctl import threadpool_limits

from sigengine.errors import InputError
from sigengine.flows.progress import Progress

T = TypeVar("T")
R = TypeVar("R")
_WORTH_A_CLUSTER = 12.0  # seconds of work left; starting one costs about two
_BATCH_SECONDS = 0.3


class Executor:
    """Units carry their own seeds, so neither the width nor the place changes a result.

    ``cluster`` forces a local Dask cluster on or off. By default one starts when a map proves long.
    """

    def __init__(
        self,
        workers: int | None = None,
        scheduler: str | None = None,
        cluster: bool | None = None,
        progress: bool = False,
    ) -> None:
        if scheduler and (workers or cluster is not None):
            raise InputError("A scheduler brings its own workers. Give a scheduler or workers, not both.")
        if workers is not None and workers < 1:
            raise InputError(f"workers must be at least 1, not {workers}.")
        from dask.system import CPU_COUNT

        self.workers, self.scheduler, self.cluster = min(workers or CPU_COUNT, 4 * CPU_COUNT), scheduler, cluster
        self._progress, self._stack = Progress(progress), ExitStack()
        self._client: Any = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(threadpool_limits(1))
            self._threads = ThreadPoolExecutor(self.workers)
            stack.callback(self._threads.shutdown, cancel_futures=True)
            if self.scheduler:
                from sigengine.flows.cluster import join_cluster

                self._client = join_cluster(self.scheduler, stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def __call__(self, function: Callable[[T], R], units: Sequence[T], label: str) -> Iterator[R]:
        return self._progress.track(self._map(function, units), len(units), label)

    def _map(self, function: Callable[[T], R], units: Sequence[T]) -> Iterator[R]:
        done, each = 0, None
        if self._client is None and not self.cluster:
            if self.workers == 1 or len(units) == 1:
                yield from map(function, units)
                return
            pending, started = deque[Future[R]](), 0.0
            while done < len(units):
                measured = done - self.workers  # the first wave also loads and compiles
                if measured >= 2 * self.workers and self.cluster is None and each is None:
                    elapsed = time.perf_counter() - started
                    if elapsed > 0.5 and elapsed / measured * (len(units) - done) > _WORTH_A_CLUSTER:
                        each = elapsed / measured * self.workers
                while each is None and len(pending) < 2 * self.workers and done + len(pending) < len(units):
                    pending.append(self._threads.submit(function, units[done + len(pending)]))
                if not pending:
                    break
                yield pending.popleft().result()
                done += 1
                started = time.perf_counter() if done == self.workers else started
        if done < len(units):
            yield from self._on_dask(function, units[done:], each)

    def _on_dask(self, function: Callable[[T], R], units: Sequence[T], each: float | None) -> Iterator[R]:
        from sigengine.flows.cluster import dask_map, local_cluster

        if self._client is None:
            self._client = local_cluster(self.workers, self._stack)
            self._progress.say(f"Started a Dask cluster of {self.workers} workers at {self._client.scheduler.address}")
        threads = max(sum(self._client.nthreads().values()), 1)
        batch = min(len(units) // (4 * threads), int(_BATCH_SECONDS / each) + 1 if each else 16)
        return dask_map(self._client, function, units, max(batch, 1))
