"""Bellman's equation for a reader's problem, from its step alone.

    Q_h(x, a) = E[reward + V_{h+1}(next state)]        V_h(x) = max over a of Q_h(x, a)

V is kept at the nodes of a grid, and is linear between them. The mean is taken over `scenarios`,
and the maximum is found by `searching`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from pacrl_core._internals import jit, replay
from pacrl_core._internals.randomness import uniform
from pacrl_core.continuous.problems.custom import OwnStep
from pacrl_core.continuous.problems.interpolation import UnevenGrid
from pacrl_core.continuous.problems.scenarios import GOLDEN, MOST_STRATA, SILVER, Scenarios, wrapped

_RUN_STRATA = 2  # for each Q along a run


class Draws(NamedTuple):
    """The scenarios of a mean: from each of so many strata, the one that a phase chooses."""

    strata: int
    phase: float
    rng: Generator  # which is set to each of them in turn


class Batch(NamedTuple):
    """Questions about one step, with a row for each. The answers go in `actions` or `values`."""

    step: int
    states: np.ndarray
    actions: np.ndarray
    phases: np.ndarray
    values: np.ndarray


@jit.methods
class Lookahead(NamedTuple):
    """V* on a grid, with the step that gives Q* from it. Each thread needs its own `fresh` one."""

    dynamics: OwnStep
    scenarios: Scenarios
    grid: UnevenGrid
    values: np.ndarray  # by step and node
    best: np.ndarray  # the best action, by step and node
    noisy: bool  # whether the step draws random numbers
    offset: float  # what `path_regret` gives the optimal policy: the grid's own error
    room: np.ndarray  # for a next state, a node, and an action on trial
    saved: np.ndarray  # a run's generator as it is now, and as it was after the first episode

    def outcome(self, step: int, scenario: np.ndarray, rng: Generator) -> float:
        """The reward plus V of the next state, or NaN if the step fails."""
        reached = self.room[0, : len(self.grid.knots)]
        replay.restore(rng, scenario)
        try:
            reward, done = self.dynamics.draw(step, reached, rng)
        except Exception:  # the grid also holds states that no run can reach
            reward, done = math.nan, True
        return reward if done else reward + self.grid.interpolate(self.values[step + 1], reached)

    def q(self, step: int, state: np.ndarray, action: np.ndarray, draws: Draws) -> float:
        """The mean outcome over some draws. NaN if the step fails in all of them."""
        self.dynamics.place(state, action)
        total, weight, strata = 0.0, 0, min(max(draws.strata, 1), MOST_STRATA) if self.noisy else 1
        for stratum in range(strata):
            scenario, size = self.scenarios.pick(strata, stratum, draws.phase)
            outcome = self.outcome(step, scenario, draws.rng)
            if not math.isnan(outcome):
                total, weight = total + size * outcome, weight + size
        return total / weight

    def regret(self, episode: int, states: np.ndarray, actions: np.ndarray, rng: Any) -> float:
        """The regret of an episode of a run, whose luck it leaves alone."""
        replay.save(rng, self.saved[0])
        if episode == 0:
            replay.save(rng, self.saved[1])
        # Successive episodes take scenarios from all over each stratum, so their errors cancel.
        replay.restore(rng, self.saved[1])
        phase = wrapped(uniform(rng) + episode * GOLDEN)
        regret = path_regret(self, states, actions, Draws(_RUN_STRATA, phase, rng))
        replay.restore(rng, self.saved[0])
        return regret - self.offset

    def fresh(self) -> "Lookahead":
        dynamics = self.dynamics._replace(rows=self.dynamics.rows.copy())
        return self._replace(dynamics=dynamics, room=self.room.copy(), saved=self.saved.copy())


@jit.kernel
def evaluate(model: Lookahead, batch: Batch, strata: int, rng: Generator) -> None:
    """Q of each state and action; or, with no strata, V of each state."""
    step, states, actions, phases, values = batch
    for i in range(len(states)):
        if strata:
            values[i] = model.q(step, states[i], actions[i], Draws(strata, phases[i], rng))
        else:
            values[i] = model.grid.interpolate(model.values[step], states[i])


@jit.kernel
def probe(model: Lookahead, at: tuple, pool: np.ndarray, out: np.ndarray, rng: Generator) -> None:
    """The outcome of one step, state and action in each scenario."""
    step, state, action = at
    model.dynamics.place(state, action)
    for i in range(len(pool)):
        out[i] = model.outcome(step, pool[i], rng)


@jit.kernel
def advance(dynamics: OwnStep, batch: Batch, reached: np.ndarray, rng: Generator) -> None:
    """Take one real step from each state. Its value says whether that ended the episode."""
    step, states, actions, _, ended = batch
    for i in range(len(states)):
        ended[i] = dynamics.advance(step, states[i], actions[i], reached[i], rng)[1]


@jit.kernel
def path_regret(model: Lookahead, states: np.ndarray, actions: np.ndarray, first: Draws) -> float:
    """The sum of V - Q along an episode.

    Its mean is V at the start less the mean return, however wrong V is elsewhere. To quieten it,
    each Q is set against that of the best action at the nearest node, on the same scenarios.
    """
    (strata, phase, rng), total, place = first, 0.0, model.room[1, : states.shape[1]]
    for step in range(len(actions)):
        state, values, phase = states[step], model.values[step], wrapped(phase + SILVER)
        draws = Draws(strata, phase, rng)
        gap = model.grid.interpolate(values, state) - model.q(step, state, actions[step], draws)
        if model.noisy:
            node = model.grid.nearest(state, place)
            luck = model.q(step, place, model.best[step, node], draws) - values[node]
            gap += 0.0 if math.isnan(luck) else luck
        total += 0.0 if math.isnan(gap) else gap
    return total
