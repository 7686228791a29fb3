"""One step of a learner in an MDP: the heart of `run`, of `audit` and of its forks."""

from typing import Any, NamedTuple

import numpy as np

from pacrl_core import jit
from pacrl_core.tabular.learners.base import NEVER, Learner
from pacrl_core.tabular.markov import signed
from pacrl_core.tabular.mdp import MDP, Outcomes
from pacrl_core.tabular.planning import Scratch

STEP_WORK = 10
"""Work is counted in arithmetic on one entry of a table, about a nanosecond. This is a step's."""

SLICE_WORK = 10**8
"""A kernel returns after this much work, so that Python can answer Ctrl-C."""


@jit.methods
class World(NamedTuple):
    """An MDP as kernels see it."""

    outcomes: Outcomes
    n_actions: int
    start: np.ndarray  # cumulative
    episode_length: int

    def first_state(self, rng: Any) -> int:
        return _draw(self.start, 0, len(self.start), rng)

    def step(self, memory: Any, state: int, rng: Any) -> tuple[int, int, int]:
        """Act, move and learn. Returns the outcome, the next state, and the learner's work."""
        outcomes, action = self.outcomes, memory.act(state, rng)
        pair = state * self.n_actions + action
        outcome = _draw(outcomes.cumulative, outcomes.first[pair], outcomes.first[pair + 1], rng)
        successor = signed(outcomes.successor[outcome])
        return outcome, successor, memory.learn(state, action, outcomes.reward[outcome], successor)


def world_of(mdp: MDP, learner: Learner) -> World:
    start = mdp.start.cumsum()
    return World(mdp.outcomes, mdp.n_actions, start / start[-1], learner.episode_length or NEVER)


@jit.inline
def _draw(cumulative: np.ndarray, begin: int, end: int, rng: Any) -> int:
    """The first entry whose cumulative probability passes a uniform draw, by bisection."""
    low, high, uniform = signed(begin), signed(end) - 1, rng.random()
    while low < high:
        middle = (low + high) >> 1
        if uniform < cumulative[middle]:
            high = middle
        else:
            low = middle + 1
    return low


def packed(memory: Any) -> tuple[Any, np.ndarray]:
    """A copy of a memory whose arrays all lie in one block, and that block.

    Saving and restoring the block then forks or resets any learner.
    """
    arrays: dict[int, np.ndarray] = {}
    _mapped(memory, lambda array: arrays.setdefault(id(array), array))
    ends = np.cumsum([0, *(-(-array.nbytes // 8) for array in arrays.values())])
    block, views = np.zeros(ends[-1], np.int64), {}
    for (key, array), begin in zip(arrays.items(), ends, strict=False):
        views[key] = np.ndarray(array.shape, array.dtype, block, 8 * begin)
        views[key][...] = array
    return _mapped(memory, lambda array: views[id(array)]), block


def _mapped(part: Any, function: Any) -> Any:
    if isinstance(part, np.ndarray):
        return function(part)
    if isinstance(part, tuple) and not isinstance(part, Scratch):
        return getattr(part, "_make", tuple)([_mapped(each, function) for each in part])
    return part
