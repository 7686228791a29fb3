"""Spread independent runs over threads or an executor. A seed alone fixes its run."""

import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, as_completed
from typing import Any, TypeVar

from pacrl_core.checks import Count, check

Outcome = TypeVar("Outcome")

_worker = threading.local()


def checkpoint() -> None:
    """Call between slices of a long job: it ends the job if its caller was interrupted."""
    if any(stop.is_set() for stop in getattr(_worker, "stops", ())):
        raise CancelledError


def batches(seeds: Sequence[int], most: int = 32) -> list[Sequence[int]]:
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
    """`function(*job)` for each job, in order: on `executor`, or else on `workers` threads.

    `workers` defaults to every core, and `progress` labels a progress bar. `arrived` is told each
    job's number and outcome as it finishes.
    """
    workers = check("workers", workers, Count | None)
    check("executor", executor, Executor | None)
    if not (executor or progress or arrived) and (workers == 1 or len(jobs) == 1):
        return list(itertools.starmap(function, jobs))
    stop = threading.Event()
    stops = (*getattr(_worker, "stops", ()), stop)  # a spread within a job ends with that job
    pool = executor or ThreadPoolExecutor(
        workers or cores(), initializer=setattr, initargs=(_worker, "stops", stops)
    )
    numbers: dict[Future[Outcome], int] = {}
    try:
        numbers.update((pool.submit(function, *job), number) for number, job in enumerate(jobs))
        for future in _with_bar(as_completed(numbers), len(jobs), progress):
            outcome = future.result()  # the first failure stops the rest
            if arrived:
                arrived(numbers[future], outcome)
        return [future.result() for future in numbers]
    finally:
        stop.set()
        for future in numbers:
            future.cancel()
        if pool is not executor:
            pool.shutdown(wait=False)


@functools.cache
def cores() -> int:
    import joblib

    return joblib.cpu_count()


def _with_bar(items: Iterable[Outcome], total: int, label: str | None) -> Iterable[Outcome]:
    # tqdm's notebook bar does not read this variable itself.
    if label is None or os.environ.get("TQDM_DISABLE"):
        return items
    from tqdm.auto import tqdm

    return tqdm(items, label, total, leave=False, delay=1)
