"""V* and Q* of oil and ambulances, by backward induction on a grid of states.

Each problem fills the tables, and its dynamics say how Q* is read from them.
"""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np

from pacrl_core._internals import jit, pinning
from pacrl_core.continuous.problems.interpolation import EvenGrid


@jit.methods
class Optimum(NamedTuple):
    dynamics: Any  # which has q(grid, the step's `ahead`, step, state, action)
    grid: EvenGrid
    values: np.ndarray  # V* by step and node
    ahead: np.ndarray  # by step, whatever the problem needs to give Q*

    def v(self, step: int, state: np.ndarray) -> float:
        return self.grid.interpolate(self.values[step], state)

    def q(self, step: int, state: Any, action: Any) -> float:
        """A point may be an array or a tuple."""
        return self.dynamics.q(self.grid, self.ahead[step], step, state, action)

    def regret(self, episode: int, states: np.ndarray, actions: np.ndarray, rng: Any) -> float:
        """The sum of V* - Q* along an episode."""
        if self.dynamics.on_a_line():
            assert states.shape[1] == actions.shape[1] == 1  # which the compiler can then use
        total = 0.0
        for step in range(len(actions)):
            total += self.v(step, states[step]) - self.q(step, states[step], actions[step])
        return total

    def fill(self, step: int, states: np.ndarray, actions: np.ndarray, out: np.ndarray) -> None:
        """Q* of each state and action; or, with no actions, V* of each state."""
        for i, state in enumerate(states):
            out[i] = self.q(step, state, actions[i]) if len(actions) else self.v(step, state)


class Tables:
    """Reads the optimum of a built-in problem for its `Solution`. Points lie in rows."""

    def __init__(self, problem: Any) -> None:
        self._problem, self._fine = problem, problem.optimum()
        self._start, self._axes = problem.world().start, len(problem.state_box)
        self._points = [self._fine.grid.points()] * self._axes
        self._meter = pinning.Pinned(self._fine)
        if len(self._start):
            self.value = self.v(0, self._start[None]).item()
        else:
            first = self._fine.values[0].reshape(list(map(len, self._points)))
            self.value = float(functools.reduce(np.trapezoid, self._points, first))

    def meter(self) -> pinning.Pinned:
        return self._meter

    def v(self, step: int, states: np.ndarray) -> np.ndarray:
        return self.q(step, states, states[:0])

    def q(self, step: int, states: np.ndarray, actions: np.ndarray, on: Any = None) -> np.ndarray:
        found = np.empty(len(states))
        jit.specialised(Optimum.fill, self._fine)(on or self._fine, step, states, actions, found)
        return found

    def best_actions(self, step: int, states: np.ndarray) -> np.ndarray:
        """The best of the grid's own points, and of staying where one is."""
        points, best = np.array(list(itertools.product(*self._points))), np.empty_like(states)
        for i, state in enumerate(states):
            actions = np.vstack([state, points])
            best[i] = actions[self.q(step, np.tile(state, (len(actions), 1)), actions).argmax()]
        return best

    @functools.cached_property
    def error(self) -> float:
        """How far a grid of half the size differs, at the start and at 2,000 scattered points."""
        coarse = self._problem.optimum(coarsening=2)
        states, actions = np.random.default_rng(0).random((2, 2000, self._axes))
        states[0, : len(self._start)] = self._start
        return max(
            np.abs(self.q(step, states, a, coarse) - self.q(step, states, a)).max()
            for step in range(len(coarse.ahead))
            for a in (actions[:0], actions)
        )
