"""The one run loop, and the Python that feeds it."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.random import Generator

from pacrl_core import parallel
from pacrl_core._internals import jit, randomness
from pacrl_core.continuous.grids.arrays import records
from pacrl_core.continuous.problems.base import BaseProblem, Simulator, StepFault
from pacrl_core.continuous.problems.solving import regret_meter

MEASURES = ("returns", "cumulative_returns", "cells", "stored_bytes", "work")
REGRETS = ("regret", "cumulative_regret")
RECORD = [(name, "i8" if name in MEASURES[2:] else "f8") for name in MEASURES + REGRETS]
"""What is kept of a recorded episode. Its regret is NaN if that was not measured."""

_BYTES = 8  # of a stored number
_FIRST_SLICE = 500  # steps
_ROWS = numba.float64[:, ::1]
_EPISODE = numba.int64, _ROWS, _ROWS, numba.typeof(randomness.Generator(0))
_call_regret = jit.caller(numba.float64(numba.intp, *_EPISODE))


class ActionFault(Exception):
    """Raised by a reader's rule that chose what is not an action, for `memory.explain` to word."""


class Transition(NamedTuple):
    """One step, as a memory observes it. `done` says that it ended the episode early."""

    step: int
    state: np.ndarray
    action: np.ndarray
    reward: float
    next_state: np.ndarray
    done: bool


class Log(NamedTuple):
    """Where the loop writes. The paths have a row for every episode, or one that all reuse."""

    states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    lengths: np.ndarray  # the steps of each path
    totals: np.ndarray  # of returns and of regret, so far
    records: np.ndarray  # by recorded episode
    record_every: int
    episodes: int
    meter: tuple[int, int]  # `_regret` and its model, by address, so that no loop compiles them


def _regret(pinned: Any, episode: int, states: np.ndarray, actions: np.ndarray, rng: Any) -> float:
    return pinned[0].regret(episode, states, actions, rng)


def _play(
    memory: Any, world: Simulator, log: Log, first: int, last: int, learn: bool, rng: Generator
) -> int:
    """Play from episode `first`, and return the one reached: `last`, or sooner to ask for room."""
    if world.dynamics.on_a_line():
        # Always true. Knowing it, the compiler drops every loop over coordinates.
        assert log.states.shape[2] == log.actions.shape[2] == 1
    slot, (meter, model) = first // log.record_every, log.meter
    for episode in range(first, last):
        if not memory.has_room():
            return episode
        path = min(episode, len(log.rewards) - 1)
        states, actions, rewards = log.states[path], log.actions[path], log.rewards[path]
        earned, regret, length = 0.0, np.nan, 0
        memory.begin_episode()
        world.reset(states[0], rng)
        for step in range(len(rewards)):
            state, action, next_state = states[step], actions[step], states[step + 1]
            choice = memory.act(step, state, action, rng)
            reward, done = world.dynamics.advance(step, state, action, next_state, rng)
            rewards[step], length = reward, step + 1
            earned += reward
            if learn:
                scaled = (reward - world.lowest_reward) * world.reward_scale
                memory.observe(choice, Transition(step, state, action, scaled, next_state, done))
            if done:
                break
        log.lengths[path] = length
        if meter:
            regret = _call_regret(meter, (model, episode, states, actions[:length], rng))
        log.totals[0] += earned
        log.totals[1] += regret
        if episode + 1 == min((slot + 1) * log.record_every, log.episodes):
            costs, kept = memory.counters(), log.records[slot]
            kept.returns, kept.cumulative_returns = earned, log.totals[0]
            kept.regret, kept.cumulative_regret = regret, log.totals[1]
            kept.cells, kept.work = costs.cells, costs.work
            kept.stored_bytes = _BYTES * costs.stored
            slot += 1
    return last


class Player:
    """Runs a memory on a problem in slices, enlarging it when it asks. It keeps so many `paths`."""

    def __init__(self, problem: BaseProblem, memory: Any, episodes: int, paths: int = 1) -> None:
        self.memory, self._problem, self._world = memory, problem, problem.world()
        horizon, (state_dim, action_dim) = problem.horizon, problem.dimensions
        states = np.empty((paths, horizon + 1, state_dim))
        steps = np.empty((paths, horizon, action_dim)), np.empty((paths, horizon))
        sums = np.zeros(paths, np.int64), np.zeros(2), records(1, RECORD)
        self.log = Log(states, *steps, *sums, episodes, episodes, (0, 0))
        self._kernel = jit.specialised(_play, memory, self._world)
        self._slices = parallel.Slices(_FIRST_SLICE // horizon)

    def measure_regret(self) -> None:
        """From now on, if V* is known."""
        self._model = regret_meter(self._problem)  # kept, as its address would dangle
        if self._model:
            self.log = self.log._replace(meter=self._model.closure(_regret, *_EPISODE))

    def play(self, rng: Generator, learn: bool = True, run: int = 0, runs: int = 1) -> None:
        """Play all the episodes. The progress bar is told that this is one of so many runs."""
        log, world = self.log, self._world
        log.totals[:] = episode = 0
        while episode < log.episodes:
            size = self._slices.begin((run + episode / log.episodes) / runs)
            last = min(episode + size, log.episodes)
            try:
                reached = self._kernel(self.memory, world, log, episode, last, learn, rng)
            except StepFault:
                raise ValueError(self._problem.explain(world.dynamics)) from None
            except ActionFault:
                raise ValueError(self.memory.explain()) from None
            self._slices.end(reached - episode)
            if reached < last:
                self.memory = self.memory.grown()
            episode = reached

    def played(self) -> tuple[np.ndarray, ...]:
        """The episode and the step of everything in the paths."""
        return np.nonzero(np.arange(self._problem.horizon) < self.log.lengths[:, None])
