"""The walk of an episodic learner, counted in episodes.

Its memory has a `policy` of shape (H, S), which changes only between episodes. So the frozen policy
is the learner's own, and the gap V*(s) - V^π(s) at an episode's first state is known exactly.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pacrl_core import parallel
from pacrl_core._internals import jit, randomness
from pacrl_core.tabular import markov
from pacrl_core.tabular.auditing.walk import BROKEN_PROMISE, DEFAULT_WORK, STRETCH_WORK, Stretch
from pacrl_core.tabular.learners.base import NEVER, Learner
from pacrl_core.tabular.mdp import MDP
from pacrl_core.tabular.stepping import SLICE_WORK, STEP_WORK, World, world_of

_TRIAL_EPISODES = 20_000
_BACKUP_WORK = 20_000  # what Python spends on one step of `_evaluate`


class EpisodicWalk:
    """Like `Walk`, where each "step" of a stretch is the first step of an episode."""

    skipped = 0

    def __init__(
        self, mdp: MDP, learner: Learner, epsilon: float, seed: int, max_steps: int | None
    ) -> None:
        self.mdp, self.learner, self.rng = mdp, learner, randomness.Generator(seed)
        self.world, self.memory = world_of(mdp, learner), learner.memory(mdp)
        horizon = self.world.episode_length
        (self.v, size), states = np.zeros((2, mdp.n_states)), np.arange(mdp.n_states)
        for _ in range(horizon):
            q = mdp.rewards + mdp.expected(self.v)
            self.v = q.max(axis=1)
            size = (np.abs(mdp.rewards) + mdp.expected(size))[states, q.argmax(axis=1)]
        self.losses = np.where(mdp.allowed, self.v[:, None] - q, 0)
        rounding = markov.ROUNDING * max(size[mdp.start > 0].max(), epsilon) * horizon
        self.threshold = 4 * epsilon + rounding
        self.max_episodes = (max_steps or NEVER) // horizon
        self.max_work = np.inf if max_steps else DEFAULT_WORK
        self.status, self.steps = "cut off", 0

    def __iter__(self) -> Iterator[Stretch]:
        play, pairs = jit.repeated(_play, self.memory), self.mdp.outcomes.pair
        work, over = 0, False
        while not over:
            parallel.checkpoint(max(work / self.max_work, self.steps / (self.max_episodes + 1)))
            gap, live = self._evaluate()
            if not live[self.mdp.start > 0].any():
                self._try_final(play)
                bad = (gap[self.mdp.start > 0] > self.threshold).any()
                self.status = "infinite" if bad else "settled"
            left = self.max_episodes - self.steps
            over = self.status != "cut off" or left == 0 or work >= self.max_work
            path = np.empty(0 if over else min(left, 2**16), int)
            episodes, spent = play(self.world, self.memory, self.rng, path)
            path = path[:episodes]
            visits = np.bincount(pairs[path] // self.mdp.n_actions, minlength=self.mdp.n_states)
            wrong = (self.losses.take(pairs[path]) > self.threshold).sum()
            yield Stretch(self.steps, 0, episodes, visits, path, None, np.array([gap] * 3), wrong)
            self.steps += episodes
            work += (
                spent + STRETCH_WORK + len(self.memory.policy) * (_BACKUP_WORK + 10 * len(pairs))
            )

    def _try_final(self, play: Any) -> None:
        """A verdict on all time rests on a promise, so play on while the learner still plans."""
        policy, path = self.memory.policy.copy(), np.empty(2, int)
        for _ in range(_TRIAL_EPISODES):
            parallel.checkpoint()
            episodes, _ = play(self.world, self.memory, self.rng, path)
            if (self.memory.policy != policy).any():
                raise ValueError(BROKEN_PROMISE.format(self.learner.name))
            if episodes == len(path):
                return

    def _evaluate(self) -> tuple[np.ndarray, np.ndarray]:
        """The gap from each first state, and whether an episode from it can teach anything."""
        mdp, states = self.mdp, np.arange(self.mdp.n_states)
        promised = self.learner.visits_until_change(self.memory)
        teaches = np.ones(mdp.shape, bool) if promised is None else promised != NEVER
        v, live = np.zeros(mdp.n_states), np.zeros(mdp.n_states, bool)
        for policy in self.memory.policy[::-1]:
            v = (mdp.rewards + mdp.expected(v))[states, policy]
            live = (teaches | (mdp.expected(live) > 0))[states, policy]
        return np.maximum(self.v - v, 0), live


def _play(world: World, memory: Any, rng: Any, path: np.ndarray) -> tuple[int, int]:
    """Play episodes until one makes the learner plan. Returns their number, and the work."""
    episodes, planning, episode_work = 0, 0, world.episode_length * STEP_WORK
    while episodes < len(path) and planning == 0 and episodes * episode_work < SLICE_WORK:
        state = world.first_state(rng)
        for step in range(world.episode_length):
            outcome, state, spent = world.step(memory, state, rng)
            planning += spent
            if step == 0:
                path[episodes] = outcome
        episodes += 1
    return episodes, episodes * episode_work + planning
