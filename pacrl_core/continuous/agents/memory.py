"""What a memory is, and the methods that several kinds of memory share.

A *memory* holds all that one learner has learnt: it is a `NamedTuple` of arrays, marked
`@jit.methods`. The run loop, the step-by-step learner and `train` call the same methods of it:

    begin_episode()
    act(step, state, action, rng) -> choice    fills `action`; the choice is any integer it likes
    find(step, state, action) -> choice        the same, for an action that someone else took
    observe(choice, transition)                learns from a `Transition`
    greedy(step, state, action)                fills in its best action; draws nothing
    has_room() -> bool                         whether its arrays can take one more episode
    counters() -> Costs                        or a record with the same fields
    grown() -> memory                          in Python: a copy that has room
    leaves() -> DataFrame                      in Python: what it has learnt
    grid                                       only if `greedy` is the same all over each cell of a
                                               partition or net, which `train` then copies exactly

States, actions and rewards all lie in [0, 1] here. After `done`, each step left is worth
`Setting.zero_reward`. Between seeds a memory is reset by copying a fresh one over the start of each
array, so it must write any later row before it reads it.
"""

from typing import Any

import numpy as np

from pacrl_core import parallel
from pacrl_core._internals import jit
from pacrl_core.continuous.grids.arrays import Costs
from pacrl_core.continuous.grids.table import Frame, frame
from pacrl_core.continuous.playing.loop import ActionFault, Transition

_SLICE = 1024  # states between looks for Ctrl-C


@jit.methods
class OnGrid:
    """All but `observe`, for a memory that plays the best ball of its `grid`."""

    def begin_episode(self) -> None:
        pass

    def act(self: Any, step: int, state: np.ndarray, action: np.ndarray, rng: Any) -> int:
        return self.grid.choose(self.grid.cell(step, state), action, rng)

    def find(self: Any, step: int, state: np.ndarray, action: np.ndarray) -> int:
        return self.grid.find(step, state, action)

    def greedy(self: Any, step: int, state: np.ndarray, action: np.ndarray) -> None:
        ball = self.grid.best(self.grid.cell(step, state))
        for axis in range(len(action)):
            action[axis] = self.grid.table.action(ball, axis, 0.5)

    def has_room(self: Any) -> bool:
        return self.grid.has_room()

    def counters(self: Any) -> Any:
        return self.grid.table.tally[0]

    def grown(self: Any) -> Any:
        return self._replace(grid=self.grid.grown())

    def leaves(self: Any) -> Frame:
        return self.grid.leaves()


@jit.methods
class FixedSize:
    """All but `greedy`, for a memory that never grows or learns, and has a count of `stored`."""

    def begin_episode(self) -> None:
        pass

    def act(self: Any, step: int, state: np.ndarray, action: np.ndarray, rng: Any) -> int:
        self.greedy(step, state, action)
        return 0

    def find(self, step: int, state: np.ndarray, action: np.ndarray) -> int:
        return 0

    def observe(self, choice: int, seen: Transition) -> None:
        pass

    def has_room(self) -> bool:
        return True

    def counters(self: Any) -> Any:
        return Costs(0, self.stored, 0)

    def leaves(self) -> Frame:
        """None: it keeps no table of Q values that we could read."""
        return frame(**dict.fromkeys(("step", "state_centre", "action_centre", "q"), np.empty(0)))


def greedy_actions(memory: Any, steps: np.ndarray, states: np.ndarray, size: int) -> np.ndarray:
    """A memory's best action, of `size` coordinates, for each step and row of `states`."""
    actions, kernel = np.empty((len(steps), size)), jit.specialised(_fill_greedy, memory)
    for first in range(0, len(steps), _SLICE):
        parallel.checkpoint()
        try:
            kernel(memory, *(each[first : first + _SLICE] for each in (steps, states, actions)))
        except ActionFault:
            raise ValueError(memory.explain()) from None
    return actions


def _fill_greedy(memory: Any, steps: np.ndarray, states: np.ndarray, actions: np.ndarray) -> None:
    for row in range(len(steps)):
        memory.greedy(steps[row], states[row], actions[row])
