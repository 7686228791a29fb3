"""V*, Q* and the optimal policy of a problem, in its own units."""

import functools
import threading
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pacrl_core import parallel
from pacrl_core.checks import checked
from pacrl_core.continuous.problems.base import BaseProblem
from pacrl_core.continuous.problems.custom import Effort, Problem
from pacrl_core.continuous.problems.interpolation import MOST_COORDINATES
from pacrl_core.continuous.problems.optimum import Tables
from pacrl_core.continuous.problems.refining import LONGEST_HORIZON, Solver
from pacrl_core.continuous.setting import step_within
from pacrl_core.continuous.units import unit_points


class Solution:
    """The optimal values and policy of a problem.

    Steps count from 0. A state may be one or an array of many; if it has several coordinates, they
    lie along the last axis. The same holds for actions.

    Attributes
    ----------
    problem
        What was solved.
    value
        V* at the start; for a random start, its mean.
    """

    def __init__(self, problem: BaseProblem) -> None:
        self.problem, self._solver = problem, _solver(problem)
        self.value, self._units = self._solver.value, problem.units()

    def __reduce__(self) -> tuple:
        return solve, (self.problem,)  # its compiled code cannot leave the process

    def __repr__(self) -> str:
        return f"Solution({self.problem.name}, value={self.value:.4f})"

    @property
    def error(self) -> float:
        """An estimate, and not a bound, of the error of `value` and of an episode's mean regret.

        For a `Problem` it adds up the errors of the grid, the search and the sampling. `v` and `q`
        may be rougher at single points, most of all far from optimal play. For oil and
        ambulances it is the largest change in `v` or `q` that a grid of half the size makes.
        """
        return float(self._solver.error)

    def v(self, step: int, states: ArrayLike) -> Any:
        """V*: the most that can be expected from these states, at this step and after it."""
        return self._each(self._solver.v, step, states)[()]

    def q(self, step: int, states: ArrayLike, actions: ArrayLike) -> Any:
        """Q*: the same, if these actions come first. States and actions broadcast."""
        taken = self._units.unit_actions("actions", actions, self._units.action_size == 1)
        return self._each(self._solver.q, step, states, taken)[()]

    def policy(self, step: int, states: ArrayLike) -> Any:
        """An optimal action in each of these states. Where several are as good, it is any one."""
        own = self._units.own_actions(self._each(self._solver.best_actions, step, states))
        return own[..., 0][()] if own.shape[-1] == 1 else own

    def _each(self, read: Any, step: int, states: ArrayLike, *actions: np.ndarray) -> np.ndarray:
        step, box = step_within(self.problem.horizon, step), self._units.state_box
        points = unit_points(box, "states", states, are_floats=len(box) == 1), *actions
        shape = np.broadcast_shapes(*(each.shape[:-1] for each in points))
        rows = (np.broadcast_to(p, shape + p.shape[-1:]).reshape(-1, p.shape[-1]) for p in points)
        found = read(step, *(each.copy() for each in rows))
        return found.reshape(shape + found.shape[1:])


@checked
def solve(problem: BaseProblem, effort: Effort | None = None) -> Solution:
    """Find the optimal values and policy, by backward induction on a grid of states.

    Parameters
    ----------
    problem
        Any problem with up to three state coordinates. Of a `Problem`, only the step is used.
    effort
        Multiplies the calls of a `Problem`'s step. Raise it if the solution's `error` is too large.
        It defaults to the problem's own `effort`.

    Returns
    -------
    Solution
        It is kept, so to solve the same problem again costs nothing.
    """
    if effort is not None and isinstance(problem, Problem):
        problem = problem.replace(effort=effort)
    lock, kept = _slot(problem)
    with lock:  # the threads of a sweep all ask at once
        if not kept:
            try:
                kept.append(Solution(problem))
            except ValueError as error:
                kept.append(f"V* of {problem.name} is not known: {error}")
    if isinstance(kept[0], str):
        raise ValueError(kept[0])
    return kept[0]


def why_unsolved(problem: BaseProblem) -> str:
    """Try to find V*, and say why it cannot be found. The text is empty if it can."""
    try:
        solve(problem)
    except ValueError as error:
        return str(error)
    return ""


def regret_meter(problem: BaseProblem) -> Any:
    """For one thread's run loop, a pinned model that has `regret`. None if V* is not known."""
    return None if why_unsolved(problem) else solve(problem)._solver.meter()


@functools.lru_cache(maxsize=128)
def _slot(problem: BaseProblem) -> tuple[threading.Lock, list[Any]]:
    return threading.Lock(), []


def _solver(problem: BaseProblem) -> Solver | Tables:
    if (size := len(problem.state_box)) > MOST_COORDINATES:
        raise ValueError(
            f"a state has {size} coordinates, and solve takes up to {MOST_COORDINATES}. So there"
            " is no regret either: compare returns"
        )
    if not isinstance(problem, Problem):
        return Tables(problem)
    if not problem.effort:
        raise ValueError("its effort is 0")
    if problem.horizon > LONGEST_HORIZON:
        raise ValueError(f"solve takes a horizon of up to {LONGEST_HORIZON}. Compare returns")
    return parallel.spread(Solver, [(problem, problem.effort)], progress="solve")[0]
