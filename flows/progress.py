"""Progress on standard error: bars in a terminal, and an occasional line in a log."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

R = TypeVar("R")
_LOG_SECONDS = 10


@dataclass(frozen=True)
class Progress:
    shown: bool

    def say(self, message: str) -> None:
        if self.shown:
            print(message, file=sys.stderr)

    def track(self, results: Iterator[R], total: int, label: str) -> Iterator[R]:
        if not self.shown or total < 5:
            return results
        return _bar(results, total, label) if sys.stderr.isatty() else self._lines(results, total, label)

    def _lines(self, results: Iterator[R], total: int, label: str) -> Iterator[R]:
        start = last = time.perf_counter()
        for done, result in enumerate(results, 1):
            now = time.perf_counter()
            if done == total:
                self.say(f"{label}: {total:,} of {total:,} in {now - start:.1f} s")
            elif now - last > _LOG_SECONDS:
                self.say(f"{label}: {done:,} of {total:,}, about {(now - start) * (total - done) / done:,.0f} s left")
                last = now
            yield result


def _bar(results: Iterator[R], total: int, label: str) -> Iterator[R]:
    from rich import progress
    from rich.console import Console

    name = progress.TextColumn("{task.description:<32}", markup=False)
    columns = (
        name,
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bars:
        yield from bars.track(results, total, description=label)
