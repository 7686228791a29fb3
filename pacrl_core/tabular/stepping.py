"""One step of a learner in an MDP: the heart of `run`, of `audit` and of its forks."""

from typing import Any, NamedTuple

import numpy as np

from pacrl_core import memories
from pacrl_core._internals import jit
from pacrl_core._internals.randomness import uniform
from pacrl_core.tabular.learners.base import NEVER, Learner
from pacrl_core.tabular.markov import signed
from pacrl_core.tabular.mdp import MDP, Outcomes
from pacrl_core.tabular.planning import Scratch

STEP_WORK = 10
"""Work is counted in arithmetic on one entry of a table, about a nanosecond. This is a step's."""

SLICE_WORK = 10**8
"""A kernel returns after this much work, so that Python can answer Ctrl-C."""


@jit.methods
class Sampler(NamedTuple):
    """Draws from many distributions, each a row of entries, by inverting its cumulative sums.

    A guide table says where in a row to start looking, so the first entry tried is nearly always
    the right one, however long the row.
    """

    cumulative: np.ndarray
    guide: np.ndarray  # for each row in turn, by equal part of [0, 1)
    bits: int  # there are 2^bits parts

    def draw(self, row: int, rng: Any) -> int:
        level = uniform(rng)
        entry = self.guide[np.uint64((row << self.bits) + int(level * (1 << self.bits)))]
        while self.cumulative[entry] <= level:
            entry = np.uint32(entry + 1)
        return signed(entry)


def _sampler(first: np.ndarray, cumulative: np.ndarray) -> Sampler:
    rows, cumulative = len(first) - 1, cumulative.copy()
    cumulative[first[1:] - 1] = 1  # whatever the rounding
    # As fine as the processor's cache allows, and a power of 2, which keeps the products exact.
    bits = (max(2 * len(cumulative), 4096) // rows).bit_length() - 1
    parts = 1 << bits
    passed = np.ceil(cumulative.clip(0, 1) * parts).astype(int)
    passed += np.repeat(np.arange(rows) * parts, np.diff(first))
    guide = np.bincount(passed).cumsum()[:-1]
    return Sampler(cumulative, guide.astype(np.uint32), bits)


@jit.methods
class World(NamedTuple):
    """An MDP as kernels see it."""

    outcomes: Outcomes
    n_actions: int
    starts: Sampler
    moves: Sampler
    episode_length: int

    def first_state(self, rng: Any) -> int:
        return self.starts.draw(0, rng)

    def step(self, memory: Any, state: int, rng: Any) -> tuple[int, int, int]:
        """Act, move and learn. Returns the outcome, the next state, and the learner's work."""
        outcomes, action = self.outcomes, memory.act(state, rng)
        outcome = self.moves.draw(state * self.n_actions + action, rng)
        reward, successor = outcomes.reward[outcome], signed(outcomes.successor[outcome])
        return outcome, successor, memory.learn(state, action, reward, successor, rng)


def world_of(mdp: MDP, learner: Learner) -> World:
    start, outcomes = mdp.start.cumsum(), mdp.outcomes
    starts = _sampler(np.array([0, len(start)]), start / start[-1])
    moves = _sampler(outcomes.first, outcomes.cumulative)
    return World(outcomes, mdp.n_actions, starts, moves, learner.episode_length or NEVER)


def packed(memory: Any) -> tuple[Any, np.ndarray]:
    """A copy of a memory whose arrays all lie in one block, and that block.

    Saving and restoring the block then forks or resets any learner.
    """
    arrays: dict[int, np.ndarray] = {}
    memories.mapped(memory, lambda array: arrays.setdefault(id(array), array), Scratch)
    ends = np.cumsum([0, *(-(-array.nbytes // 8) for array in arrays.values())])
    block, views = np.zeros(ends[-1], np.int64), {}
    for (key, array), begin in zip(arrays.items(), ends, strict=False):
        views[key] = np.ndarray(array.shape, array.dtype, block, 8 * begin)
        views[key][...] = array
    return memories.mapped(memory, lambda array: views.get(id(array), array)), block
