"""States of the SFC64 generator, to draw the same random numbers again at will.

The gain: a solver can try two actions on the same luck in a few nanoseconds, where seeding a
generator takes microseconds; and it can choose luck that is evenly spread.
"""

import numpy as np

from pacrl_core._internals import jit
from pacrl_core._internals.randomness import _state

WORDS = 5
"""A state is four unsigned integers, and one for the half of a number that a 32-bit draw left."""


@jit.inline
def save(rng: np.random.Generator, words: np.ndarray) -> None:
    """In compiled code: copy the generator's state into `words`."""
    for i in range(WORDS):
        words[i] = _state(rng.bit_generator)[i]


@jit.inline
def restore(rng: np.random.Generator, words: np.ndarray) -> None:
    """In compiled code: put the generator in the state `words`."""
    for i in range(WORDS):
        _state(rng.bit_generator)[i] = words[i]


def balanced(count: int, groups: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """States whose first three draws form a Latin hypercube, and the group of each.

    Each state by itself is uniformly random. Each group is a Latin hypercube too. `count` and
    `groups` are powers of 2, and the states come in the order of their first draw.
    """
    # A uniform number is made from the high bits of a draw, and a normal one's sign and size
    # mostly from its low bits. So both ends are spread evenly.
    ranks = np.tile(np.arange(count, dtype=np.uint64).reshape(-1, groups), (3, 1, 1))
    high = rng.permuted(rng.permuted(ranks, axis=2), axis=1).reshape(3, count)
    low = rng.permuted(ranks // groups, axis=1).reshape(3, count) % min(count // groups, 512)
    bits = count.bit_length() - 1
    rest = rng.integers(2**64, size=(4, count), dtype=np.uint64)
    middle = rest[:3] >> bits & ~np.uint64(min(count // groups, 512) - 1)
    first, second, third = high << 64 - bits | middle | low
    # Solve three steps of SFC64 for the state (a, b, c, counter) that gives these draws.
    c = rest[3]
    counter = third - (9 * c ^ 9 * c >> 11) - 9 * ((c << 24 | c >> 40) + first) - 2
    b = second - 9 * c - counter - 1
    for shift in 11, 22, 44:
        b ^= b >> shift
    order = np.argsort(first)
    states = np.column_stack([first - b - counter, b, c, counter, np.zeros_like(c)])
    return states[order], order % groups
