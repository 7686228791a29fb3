"""V* of a reader's problem: backward induction, in passes on finer and finer grids.

After each pass the best actions are played from the start. That shows where the next grid needs
its knots, and what the policy is really worth: V at the start, plus the mean sum of Q - V along
the paths. So the grid's error reaches the answer only through the actions that it makes us choose.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from pacrl_core import parallel
from pacrl_core._internals import pinning, randomness, replay
from pacrl_core.continuous.problems import lookahead
from pacrl_core.continuous.problems.base import StepFault
from pacrl_core.continuous.problems.custom import Problem
from pacrl_core.continuous.problems.interpolation import uneven_grid
from pacrl_core.continuous.problems.lookahead import Batch, Draws, Lookahead
from pacrl_core.continuous.problems.scenarios import MOST_STRATA, Scenarios, stratified
from pacrl_core.continuous.problems.searching import maximise, new_search

LONGEST_HORIZON = 2000
_CALLS = (3e5, 2e6, 1e7, 6e7)  # of the step, on each pass's grid. Later ones are made if needed
_TOLERANCE = 0.01  # the error that will do, as a share of the distance from random to optimal play
_POOL = 2**17  # scenarios
_GROUPS = 8  # parts of the pool, whose disagreement shows its error
_PROBES = 24  # states and actions by whose outcomes the pool is sorted
_RANDOM_STEPS = 20_000
_MOST_KNOTS = 4096  # on an axis
_CARE = 8  # how much finer the search is in play than at the grid's nodes
_READINGS = 16  # members of each stratum, for a Q that a reader asks for
_SLICE = 256  # states between looks for Ctrl-C


class Paths(NamedTuple):
    """Episodes from the start. The arrays are by step and episode."""

    states: np.ndarray
    actions: np.ndarray
    played: np.ndarray  # false once the episode has ended


class Solver:
    """Solves a problem when it is made. Its methods take points of the unit cubes, in rows.

    Attributes
    ----------
    value, error
        As in `Solution`.
    correction
        `value`, less what the grid says.
    distance
        `value`, less what random play earns.
    random, greedy
        Episodes of random play, and of the best actions found.
    """

    def __init__(self, problem: Problem, effort: float) -> None:
        self.problem, self.rng = problem, randomness.Generator(0)
        state_dim, self.width = problem.dimensions
        self.axes = [np.linspace(0, 1, 2)] * state_dim
        self.model = _blank(problem, self.axes, self.width, _pool_size(effort))
        episodes = max(int(_RANDOM_STEPS * min(effort, 1) / problem.horizon), 8)
        self.random = self.greedy = self._play(episodes)
        self.gaps = np.zeros(self.random.played.shape)
        self.value, pool_error, sorted_yet = 0.0, 0.0, False
        for number, calls in enumerate(_CALLS):
            earlier = self.value
            parallel.checkpoint(number / len(_CALLS))
            self._induct(calls * effort * np.clip(problem.horizon / 10, 1, 9) ** 0.5)
            spread = self._judge()
            if self.model.noisy and not sorted_yet:
                pool_error, sorted_yet = self._stratify(_pool_size(effort)), True
            self.distance = self.correction - self._gaps(self.random, 8).sum(axis=0).mean()
            enough = _TOLERANCE * abs(self.distance)
            error = 2 * abs(self.value - earlier) + abs(self.correction) + spread
            self.error = max(error + pool_error, enough / 20)  # no search is ever exact
            if number == 1 and pool_error > enough:  # rare events need a larger pool
                pool_error = self._stratify(_pool_size(8 * effort))
            # Noise smooths V, so on a line even the second grid is fine enough to trust.
            elif error <= enough and number >= (1 if sorted_yet and len(self.axes) == 1 else 2):
                break
        self.model = self.model._replace(offset=self._offset())

    def best_actions(self, step: int, states: np.ndarray, phases: Any = 0.5) -> np.ndarray:
        """The best action in each state, by a harder search than the grid's nodes were given."""
        actions = np.empty((len(states), self.width))
        self._each(maximise, step, states, actions, phases, self.search, False)
        return actions

    def v(self, step: int, states: np.ndarray) -> np.ndarray:
        return self._q(step, states, states, 0) + self.correction * (step == 0)

    def q(self, step: int, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        # One Q, read alone, has no others whose noise would cancel its own.
        phases = (np.arange(_READINGS) + 0.5) / _READINGS
        return np.mean([self._q(step, states, actions, MOST_STRATA, p) for p in phases], axis=0)

    def meter(self) -> pinning.Pinned:
        return pinning.Pinned(self.model.fresh())

    def _q(
        self, step: int, states: np.ndarray, actions: np.ndarray, strata: int, phases: Any = 0.5
    ) -> np.ndarray:
        """Q at each state and action, from so many scenarios. With none, V at each state."""
        return self._each(lookahead.evaluate, step, states, actions, phases, strata)

    def _each(
        self, kernel: Any, step: int, states: Any, actions: Any, phases: Any, *rest: Any
    ) -> np.ndarray:
        """Call a kernel on a `Batch` of these, a slice at a time, and return its values."""
        rows = states, actions, np.full(len(states), phases), np.empty(len(states))
        model, rng = self.model.fresh(), randomness.Generator(0)
        for first in range(0, len(states), _SLICE):
            parallel.checkpoint()
            kernel(model, Batch(step, *(each[first : first + _SLICE] for each in rows)), *rest, rng)
        return rows[-1]

    def _play(self, episodes: int, greedy: bool = False) -> Paths:
        """Play the best actions, or random ones. A step that fails here is the problem's fault."""
        world, shape = self.problem.world(), (self.problem.horizon, episodes)
        states = self.rng.random((shape[0] + 1, episodes, len(self.axes)))
        states[0, :, : len(world.start)] = world.start
        actions = self.rng.random((*shape, self.width))
        played, live = np.zeros(shape, bool), np.arange(episodes)
        for step in range(shape[0]):
            here, done = states[step, live], np.empty(len(live))
            if greedy:
                actions[step, live] = self.best_actions(step, here, self.rng.random(len(live)))
            before, reached = self.rng.bit_generator.state["state"]["state"], np.empty_like(here)
            try:
                batch = Batch(step, here, actions[step, live], done, done)
                lookahead.advance(world.dynamics, batch, reached, self.rng)
            except StepFault:
                raise ValueError(self.problem.explain(world.dynamics)) from None
            except Exception as error:  # a reader's step may raise anything
                raise ValueError(f"at step {step} it raised {error!r}") from error
            if np.any(before != self.rng.bit_generator.state["state"]["state"]):
                self.model = self.model._replace(noisy=True)
            states[step + 1, live], played[step, live], live = reached, True, live[done == 0]
        return Paths(states[:-1], actions, played)

    def _induct(self, calls: float) -> None:
        """Backward induction on the finest grid that so many calls of the step allow."""
        from scipy import ndimage

        size, horizon = 4, self.problem.horizon
        search_of = functools.partial(new_search, self.problem.units(), self.model.noisy)
        calls /= horizon
        while size < _MOST_KNOTS and size ** len(self.axes) * search_of(size).calls() < calls:
            size += 1 + size // 16
        search, self.search = search_of(size), search_of(_CARE * size)
        old, old_axes = self.model, self.axes
        self.axes = [self._knots(axis, size) for axis in range(len(old_axes))]
        shape = tuple(map(len, self.axes))
        nodes = np.stack(np.meshgrid(*self.axes, indexing="ij"), axis=-1).reshape(-1, len(shape))
        # The last pass's best actions are the first guesses.
        near = (
            np.searchsorted((o[1:] + o[:-1]) / 2, x) for o, x in zip(old_axes, nodes.T, strict=True)
        )
        best = old.best.take(np.ravel_multi_index(tuple(near), tuple(map(len, old_axes))), axis=1)
        values = np.zeros(best.shape[:2])
        self.model = old._replace(grid=uneven_grid(self.axes), values=values, best=best)
        for step in reversed(range(horizon)):
            # A good action spreads from each node to the next, so the direction alternates.
            ordered, found = nodes[:: (-1) ** step].copy(), np.empty(best.shape[1:])
            phases = self.rng.random((2, len(nodes)))
            self._each(maximise, step, ordered, found, phases[0], search, True)
            v = self._q(step, nodes, best[step], 4 * search.strata, phases[1]).reshape(shape)
            if np.isnan(v).any():  # where the step always fails, take the nearest node's value
                v = v[tuple(ndimage.distance_transform_edt(np.isnan(v), return_indices=True)[1])]
            values[step] = np.nan_to_num(v).ravel()

    def _knots(self, axis: int, size: int) -> np.ndarray:
        """Knots that cover the axis, and crowd where play goes and the last grid was wrong."""
        random, greedy = (p.states[p.played][:, axis] for p in (self.random, self.greedy))
        wrong = np.abs(self.gaps[self.greedy.played]) + 1e-100
        draws = [(random, None), (greedy, None), (greedy, wrong / wrong.sum())]
        visits = np.concatenate([self.rng.choice(x, 4096, p=p) for x, p in draws])
        old = self.axes[axis] if len(self.axes[axis]) > 2 else np.linspace(0, 1, 65)
        ranks = np.arange(len(old))
        blurred = np.interp(visits, old, ranks) + self.rng.uniform(-1.5, 1.5, len(visits))
        crowd = np.append(np.interp(blurred, ranks, old), np.linspace(0, 1, 8192))
        # A value that comes again and again, such as the start or a whole number, is a knot.
        places, counts = np.unique(np.append(random, greedy), return_counts=True)
        atoms = places[np.argsort(-counts, kind="stable")][: min(sum(counts > 2), size * 2 // 3)]
        quantiles = np.linspace(0, len(crowd) - 1, max(size - len(atoms), 3)).round().astype(int)
        return np.union1d(atoms, np.sort(crowd)[quantiles])

    def _judge(self) -> float:
        """Play the best actions to set `value`. Returns three standard errors of that play."""
        horizon, nodes = self.model.values.shape
        paths = self.greedy = self._play(
            np.clip(nodes // 24, 24 if horizon < 50 else 8, 1024), greedy=True
        )
        self.gaps = self._gaps(paths, MOST_STRATA)
        sums, v = self.gaps.sum(axis=0), self.model.values[0]
        if self.problem.start == "random":
            v = v.reshape(tuple(map(len, self.axes)))
            on_grid = functools.reduce(np.trapezoid, self.axes[::-1], v)
        else:
            on_grid = self._q(0, paths.states[0], paths.actions[0], 0)[0]
        self.correction, self.value = float(sums.mean()), float(on_grid + sums.mean())
        return 3 * sums.std() / math.sqrt(len(sums))

    def _gaps(self, paths: Paths, strata: int) -> np.ndarray:
        """Q - V, by step and episode."""
        gaps = np.zeros(paths.played.shape)
        for step, live in enumerate(paths.played):
            at = step, paths.states[step, live], paths.actions[step, live]
            gaps[step, live] = self._q(*at, strata, self.rng.random(live.sum())) - self._q(*at, 0)
        return np.nan_to_num(gaps)

    def _stratify(self, size: int) -> float:
        """Sort a pool by its outcomes in play. Returns the error that comes of its finite size."""
        (pool, _), groups = _unsorted(size)
        outcomes, errors = np.empty((_PROBES, size), np.float32), []
        found, edges = np.empty(size), range(0, size + _SLICE**2, _SLICE**2)
        for number, row in enumerate(outcomes):
            paths = (self.greedy, self.random)[number % 2]
            step, episode = self.rng.choice(np.argwhere(paths.played))
            at = step, paths.states[step, episode], paths.actions[step, episode]
            for part in map(slice, edges[:-1], edges[1:]):
                parallel.checkpoint()
                lookahead.probe(self.model, at, pool[part], found[part], randomness.Generator(0))
            row[:] = np.nan_to_num(found - np.nanmean(found))
            means = np.bincount(groups, row) * _GROUPS / size
            errors.append(means.std(ddof=1) / math.sqrt(_GROUPS))
        self.model = self.model._replace(scenarios=stratified(pool, outcomes))
        return 3 * np.mean(errors[::2]) * self.greedy.played.sum(axis=0).mean()

    def _offset(self) -> float:
        """The mean of `path_regret` in optimal play, which would be 0 on a perfect grid."""
        states, actions = (each.swapaxes(0, 1).copy() for each in self.greedy[:2])
        strata, rng = MOST_STRATA // 2, randomness.Generator(0)
        regrets = [
            lookahead.path_regret(self.model, x[:n], a[:n], Draws(strata, self.rng.random(), rng))
            for x, a, n in zip(states, actions, self.greedy.played.sum(axis=0), strict=True)
        ]
        return float(np.mean(regrets))


def _blank(problem: Problem, axes: list[np.ndarray], width: int, pool: int) -> Lookahead:
    """A model whose V is 0, with an unsorted pool. An action has `width` coordinates."""
    shape = problem.horizon + 1, math.prod(map(len, axes))
    tables = uneven_grid(axes), np.zeros(shape), np.zeros((*shape, width))
    room = np.zeros((3, len(axes) + width)), np.zeros((2, replay.WORDS), np.uint64)
    return Lookahead(problem.dynamics(), _unsorted(pool)[0], *tables, False, 0.0, *room)


def _pool_size(effort: float) -> int:
    return min(max(2 ** round(math.log2(_POOL * effort)), 2 * MOST_STRATA), 16 * _POOL)


@functools.lru_cache(2)
def _unsorted(size: int) -> tuple[Scenarios, np.ndarray]:
    """A pool in even strata of its first draw, and the group of each member."""
    pool, groups = replay.balanced(size, _GROUPS, np.random.default_rng(0))
    return stratified(pool, np.zeros((1, size), np.float32)), groups
