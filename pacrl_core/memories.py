"""A learner's memory is a tuple of arrays, numbers and further tuples. These serve any of them."""

import functools
import pickle
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

_START_REPEATS = 20  # to see that `start` repeats itself
_TRIAL_BYTES = 2**24  # the most that the copies of a memory add up to, in such a trial


def arrays(memory: Any) -> list[np.ndarray]:
    """Each array in a memory, however nested."""
    return [part for part in _parts(memory) if isinstance(part, np.ndarray)]


def _parts(memory: Any) -> list[Any]:
    if isinstance(memory, tuple):
        return [inner for part in memory for inner in _parts(part)]
    return [memory]


def mapped(memory: Any, function: Callable[[np.ndarray], Any], kept: Any = ()) -> Any:
    """A memory of the same form, with `function` of each array, but in parts of a `kept` class."""
    if isinstance(memory, np.ndarray):
        return function(memory)
    if isinstance(memory, tuple) and not isinstance(memory, kept):
        return getattr(memory, "_make", tuple)([mapped(part, function, kept) for part in memory])
    return memory


def as_bytes(array: np.ndarray) -> np.ndarray:
    """A contiguous array's own bytes, which copy far faster than its records do."""
    return array.reshape(-1).view(np.uint8)


class Blank:
    """What a memory held before its first step, so that one memory can serve many seeds."""

    def __init__(self, memory: Any) -> None:
        self._contents = [as_bytes(array).copy() for array in self._changing(memory)]
        self._memory, self._targets = None, self._contents

    def restore(self, memory: Any) -> None:
        """Copy it over the start of each array of `memory`, which may have grown since."""
        if memory is not self._memory:
            self._memory, self._targets = memory, list(map(as_bytes, self._changing(memory)))
        for target, content in zip(self._targets, self._contents, strict=True):
            target[: len(content)] = content

    @staticmethod
    def _changing(memory: Any) -> list[np.ndarray]:
        changing = [array for array in arrays(memory) if array.flags.writeable]
        assert all(array.flags.c_contiguous for array in changing), "reshape would copy these"
        return changing


def affordable(memory: Any, turns: int) -> int:
    """How many of so many turns a trial may take, if each copies this memory."""
    return min(turns, 2 + _TRIAL_BYTES // (1 + sum(array.nbytes for array in arrays(memory))))


def started(start: Callable[..., Any], *arguments: Any) -> Any:
    """A fresh copy of what a reader's `start` returns, which must be the same each time."""
    # The verdict is remembered under the callable, which a partial makes hashable.
    start = start if isinstance(start, Hashable) else functools.partial(start)
    _require_repeatable(start, *arguments)
    return mapped(start(*arguments), lambda array: np.array(array, order="C"))


@functools.lru_cache(16)
def _require_repeatable(start: Callable[..., Any], *arguments: Any) -> None:
    def content(own: Any) -> list[Any]:
        # A draw from np.random moves its state, even if the number drawn is the same again.
        state = np.random.get_state()  # noqa: NPY002
        return [pickle.dumps(part) for part in (*_parts(own), state)]

    own = start(*arguments)
    for part in _parts(own):
        is_array = isinstance(part, np.ndarray) and part.dtype.kind in "biuf"
        if not (is_array or isinstance(part, int | float | np.number | np.bool_)):
            raise TypeError(
                f"start returned a {type(part).__name__}: the memory must be an array of numbers,"
                " or a tuple of such arrays and numbers"
            )
    first = content(own)
    if any(content(start(*arguments)) != first for _ in range(affordable(own, _START_REPEATS))):
        raise ValueError(
            "start draws random numbers, or returns another memory each time, which no seed would"
            " fix: draw in a function that is given an rng, and make arrays with np.zeros and not"
            " np.empty"
        )
