"""The arrays that a learner's memory is made of. Kernels fill them, and Python enlarges them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pacrl_core.checks import require_memory
from pacrl_core.memories import as_bytes

Fields = list[tuple[str, str]]

index: Callable[[Any], int] = np.uint32  # type: ignore[assignment]
"""A row's number. It is unsigned, so numba need not test whether it counts from the end."""


class Costs(NamedTuple):
    """What a memory has cost so far, in counts that do not depend on the machine.

    `cells` is the number of Q values held, `stored` counts all the numbers that the algorithm must
    keep, and `work` the table entries that it has read. The grids count these as they are used.
    """

    cells: int
    stored: int
    work: int


def records(shape: int | tuple[int, ...], fields: Fields) -> np.ndarray:
    """An array of zeroed records, whose fields a kernel reads as attributes."""
    return np.zeros(shape, np.dtype(fields, align=True))


def new_tally(*more: str) -> np.ndarray:
    """One record of counters: those of `Costs`, and then `more`."""
    return records(1, [(name, "i8") for name in (*Costs._fields, *more)])


def with_room(array: np.ndarray, rows: int) -> np.ndarray:
    """`array`, or a copy at least twice as long if it has fewer rows than this."""
    if len(array) >= rows:
        return array
    rows = max(int(rows), 2 * len(array))
    require_memory(rows * array[:1].nbytes, "the learner's tables")
    larger = np.zeros((rows, *array.shape[1:]), array.dtype)
    as_bytes(larger)[: array.nbytes] = as_bytes(array)
    return larger


def enlarged(owner: Any, rows: int, *names: str) -> Any:
    """A named tuple like `owner`, in which the arrays of these names have room for so many rows."""
    return owner._replace(**{name: with_room(getattr(owner, name), rows) for name in names})
