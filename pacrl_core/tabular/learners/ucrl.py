"""UCRL-γ (Lattimore and Hutter, 2012), and UCFH for episodes (Dann and Brunskill, 2015)."""

import math
from typing import Any, NamedTuple

import numpy as np

from pacrl_core._internals import jit
from pacrl_core.checks import Count, OpenUnit, require_memory
from pacrl_core.tabular.learners.base import NEVER, Learner
from pacrl_core.tabular.learners.boxes import new_boxes
from pacrl_core.tabular.learners.model_based import ModelLearner, ModelMemory, visits_until_due
from pacrl_core.tabular.mdp import MDP
from pacrl_core.tabular.planning import Model, Tally, new_model, new_tally, replan, sweep


@jit.methods
class Intervals(NamedTuple):
    """An interval for each transition and reward, refreshed when a pair's samples have doubled."""

    due: np.ndarray  # the samples at which each pair is next refreshed
    log_term: float
    low: float
    high: float

    def update(self, tally: Tally, model: Model, pair: int) -> int:
        return replan(model, pair // tally.n_actions) if self.refresh(tally, model, pair) else 0

    def half_width(self, p: float, n: int) -> float:
        """The smaller of Hoeffding's and the empirical Bernstein half-width, for a mean p."""
        hoeffding = np.sqrt(self.log_term / (2.0 * n))
        spread = np.sqrt(2 * max(p * (1 - p), 0.0) * self.log_term / n)
        return min(hoeffding, spread + 7 * self.log_term / (3.0 * (n - 1)) if n > 1 else np.inf)

    def refresh(self, tally: Tally, model: Model, pair: int) -> bool:
        """Renew the pair's intervals if they are due, and say whether they were."""
        n, span = tally.samples[pair], self.high - self.low
        if n < self.due[pair]:
            return False
        model.believe(tally, pair)
        mean = (model.reward[pair] - self.low) / span
        model.reward[pair] = min(model.reward[pair] + span * self.half_width(mean, n), self.high)
        model.sets.unseen[pair] = self.half_width(0.0, n)
        for entry in range(model.first[pair], model.first[pair] + model.size[pair]):
            model.sets.slack[entry] = self.half_width(model.probability[entry], n)
        self.due[pair] = n + min(n, tally.m - n) if n < tally.m else NEVER
        return True


def _memory(mdp: MDP, delta: float, m: int | None) -> ModelMemory:
    """Intervals in which every pair may pay the most, and lead anywhere."""
    low, high = mdp.reward_range
    model = new_model(mdp, high, sets=new_boxes(mdp, 1.0), extra=mdp.n_states)
    model.size[mdp.allowed.ravel()] = 1
    due, log_term = np.ones(mdp.rewards.size, int), math.log(6) - math.log(delta)
    return ModelMemory(new_tally(mdp, m), model, Intervals(due, log_term, low, high))


class UCRLGamma(ModelLearner):
    """Plan in the best MDP whose every transition and reward lies in its interval.

    A pair's intervals are refreshed whenever its samples have doubled.

    Parameters
    ----------
    delta
        The δ₁ of one interval, whose width grows with ln(6 / δ₁).
    m
        If given, the samples at which a pair is refreshed for the last time.
    """

    delta: OpenUnit = 0.1
    m: Count | None = None

    name = "UCRL-γ"

    def memory(self, mdp: MDP) -> ModelMemory:
        memory = _memory(mdp, self.delta, self.m)
        memory.model.v[:] = mdp.value_range[1]
        return memory

    def zeta(self, mdp: MDP) -> None:
        """Its analysis does not go through Proposition 1."""


@jit.methods
class UCFHMemory(NamedTuple):
    tally: Tally
    model: Model
    rule: Intervals
    policy: np.ndarray  # (H, S)
    played: np.ndarray  # the pairs of this episode
    step: np.ndarray

    def greedy(self, state: int) -> int:
        return self.policy[self.step[0], state]

    def act(self, state: int, rng: Any) -> int:
        return self.greedy(state)

    def learn(self, state: int, action: int, reward: float, successor: int, rng: Any) -> int:
        pair = self.played[self.step[0]] = self.tally.pair(state, action)
        if self.rule.due[pair] != NEVER:
            self.tally.add(pair, reward, successor, 1)
        self.step[0] += 1
        if self.step[0] < len(self.played):
            return 0
        self.step[0], refreshed = 0, False
        for pair in self.played:
            refreshed |= self.rule.refresh(self.tally, self.model, pair)
        return self.induce() if refreshed else 0

    def induce(self) -> int:
        """Optimistic backward induction."""
        model, work = self.model, 0
        model.v.fill(0.0)
        for step in range(len(self.policy) - 1, -1, -1):
            work += sweep(model)
            for state in range(len(model.v)):
                self.policy[step, state] = model.policy[state]
        return work


class UCFH(Learner):
    """UCRL-γ's intervals, on the MDP cut into undiscounted episodes of `horizon` steps.

    The policy changes only between episodes, so `audit` counts its bad episodes exactly.

    Parameters
    ----------
    horizon
        The steps of an episode. The MDP's own gamma plays no part, and may be 1.
    delta, m
        As for `UCRLGamma`.
    """

    horizon: Count
    delta: OpenUnit = 0.1
    m: Count | None = None

    @property
    def episode_length(self) -> int:
        return self.horizon

    def memory(self, mdp: MDP) -> UCFHMemory:
        require_memory(64 * self.horizon * len(mdp.outcomes.pair), f"horizon={self.horizon}")
        tally, model, rule = _memory(mdp, self.delta, self.m)
        policy, played = np.tile(model.policy, (self.horizon, 1)), np.zeros(self.horizon, int)
        return UCFHMemory(tally, model._replace(gamma=1.0), rule, policy, played, np.zeros(1, int))

    def visits_until_change(self, memory: UCFHMemory) -> np.ndarray:
        return visits_until_due(memory.tally, memory.rule.due)
