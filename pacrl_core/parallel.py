"""Spread independent jobs over threads or an executor, and keep long ones open to Ctrl-C."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, as_completed
from typing import Any, TypeVar

from pacrl_core._internals import sources
from pacrl_core.checks import Count, check

Outcome = TypeVar("Outcome")

SLICE_SECONDS = 0.1
"""Python hears Ctrl-C only between calls of a kernel, so a call should last about this long."""

_QUIET_SECONDS = 1.0  # before a progress bar appears
_MOST_GROWTH = 32  # of a slice over the one before


class _Job(threading.local):
    """To whom a thread reports on the job that it is running."""

    report: Callable[[float], None] | None = None


_job = _Job()


def checkpoint(done: float = 0.0) -> None:
    """Call between slices of a long job: it ends the job if its caller was interrupted.

    `done` is the part of the job that is finished, for the progress bar.
    """
    if _job.report:
        _job.report(done)


class Slices:
    """Sizes the calls of a kernel so that each lasts about `SLICE_SECONDS`, from a `first` size."""

    def __init__(self, first: int) -> None:
        self._size, self._began = max(first, 1), 0.0

    def begin(self, done: float) -> int:
        """A `checkpoint`, which returns how much the next call may do."""
        checkpoint(done)
        self._began = time.perf_counter()
        return self._size

    def end(self, made: int) -> None:
        """Say how much that call did."""
        if made:
            pace = made / (time.perf_counter() - self._began + 1e-6)
            self._size = max(1, min(int(pace * SLICE_SECONDS), _MOST_GROWTH * self._size))


def batches(seeds: Sequence[Any], most: int = 32) -> list[Sequence[Any]]:
    """Cut seeds into batches: enough to balance the workers, few enough to hand out cheaply."""
    size = -(-len(seeds) // most)
    return [seeds[first : first + size] for first in range(0, len(seeds), size)]


def spread(
    function: Callable[..., Outcome],
    jobs: Sequence[tuple[Any, ...]],
    workers: int | None = None,
    executor: Executor | None = None,
    progress: str | None = None,
    arrived: Callable[[int, Outcome], None] | None = None,
) -> list[Outcome]:
    """Call `function(*job)` for each job. The first failure, or Ctrl-C, stops the rest.

    Parameters
    ----------
    function, jobs
        What to call, and a tuple of arguments for each call.
    workers
        The number of threads; by default, one for each core.
    executor
        Runs the jobs in place of the threads. Its workers must have this version of pacrl.
    progress
        The label of a progress bar, which appears after a second.
    arrived
        Is told each job's number and outcome as it finishes.

    Returns
    -------
    list
        The outcomes, in the order of the jobs.
    """
    workers = check("workers", workers, Count | None)
    check("executor", executor, Executor | None)
    outcomes: dict[int, Outcome] = {}
    watch = _Progress(progress, len(jobs))

    def here(number: int) -> Outcome:
        before, _job.report = _job.report, functools.partial(watch.report, number)
        try:
            return function(*jobs[number])
        finally:
            _job.report = before

    def finish(number: int, outcome: Outcome) -> None:
        outcomes[number] = outcome
        if arrived:
            arrived(number, outcome)
        watch.report(number, 1.0)

    with contextlib.ExitStack() as cleanup:
        cleanup.callback(watch.close)
        numbers: dict[Future[Outcome], int] = {}
        cleanup.callback(lambda: [future.cancel() for future in numbers])
        if executor and jobs:
            versions = _versions(function)
            for number, job in enumerate(jobs):
                numbers[executor.submit(_on_same_code, versions, function, *job)] = number
        elif workers == 1 or len(jobs) <= 1:
            for number in range(len(jobs)):
                finish(number, here(number))
        else:
            pool = ThreadPoolExecutor(workers or cores())
            cleanup.callback(pool.shutdown, wait=False, cancel_futures=True)
            numbers.update((pool.submit(here, number), number) for number in range(len(jobs)))
        for future in as_completed(numbers):
            finish(numbers[future], future.result())
    return [outcomes[number] for number in range(len(jobs))]


@functools.cache
def cores() -> int:
    """The cores that this process may use."""
    import joblib

    return joblib.cpu_count()


def _versions(function: Any) -> dict[str, str]:
    modules = {"pacrl_core.experiments", getattr(function, "__module__", None) or ""}
    return {module: sources.version(module) for module in modules if sources.is_ours(module)}


def _on_same_code(versions: dict[str, str], function: Callable[..., Outcome], *job: Any) -> Outcome:
    if any(sources.version(module) != version for module, version in versions.items()):
        raise RuntimeError(
            "a worker runs another version of pacrl than this process: install the same code on"
            " both, and restart whichever was running when it changed"
        )
    return function(*job)


class _Progress:
    """How far a spread has come. Within a job of another, it reports to that one and has no bar."""

    def __init__(self, label: str | None, jobs: int) -> None:
        self.shares, self.done, self.outer = [0.0] * jobs, 0.0, _job.report
        # tqdm's notebook bar does not read this variable itself.
        self.label = None if os.environ.get("TQDM_DISABLE") else label
        self.began, self.lock, self.closed = time.monotonic(), threading.Lock(), False
        self.bar: Any = None

    def report(self, number: int, share: float) -> None:
        """Note the part of a job that is done. Once this or an outer spread is closed, end it."""
        with self.lock:
            if self.closed:
                raise CancelledError
            gain = max(share - self.shares[number], 0.0)
            self.shares[number] += gain
            self.done = min(self.done + gain / len(self.shares), 1.0)
            if self.outer:
                self.outer(self.done)
            elif self.label and time.monotonic() > self.began + _QUIET_SECONDS:
                if self.bar is None:  # made late, as it costs more than a short run
                    from tqdm.auto import tqdm

                    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
                    self.bar = tqdm(None, self.label, 1.0, False, bar_format=layout)
                self.bar.update(self.done - self.bar.n)

    def close(self) -> None:
        self.closed = True
        with self.lock:
            if self.bar is not None:
                self.bar.close()
