"""E3, "explicit explore or exploit" (Kearns and Singh, 2002)."""

from typing import Any, NamedTuple

import numpy as np

from pacrl_core._internals import jit
from pacrl_core.checks import Count, Unit
from pacrl_core.tabular.learners.base import NEVER, Learner
from pacrl_core.tabular.mdp import MDP
from pacrl_core.tabular.planning import TIE, Model, Tally, new_model, new_tally, replan


@jit.methods
class E3Memory(NamedTuple):
    tally: Tally
    explore: Model  # pays 1 on reaching an unknown state, and nothing else
    exploit: Model  # pays the rewards, and Vmin on reaching an unknown state
    policy: np.ndarray
    known: np.ndarray
    following: np.ndarray  # (S, A): the next allowed action, and after the last the first
    threshold: float

    def greedy(self, state: int) -> int:
        return self.policy[state]

    def act(self, state: int, rng: Any) -> int:
        return self.greedy(state)

    def absorb(self, state: int, action: int, reward: float, successor: int, times: int) -> None:
        """Only a known state can be skipped, and it learns nothing."""

    def learn(self, state: int, action: int, reward: float, successor: int, rng: Any) -> int:
        if self.known[state]:
            return 0
        tally, pair = self.tally, self.tally.pair(state, action)
        tally.add(pair, reward, successor, 1)
        self.policy[state] = self.following[state, action]  # the least tried, as they take turns
        if self.policy[state] > action or tally.samples[pair] < tally.m:
            return 1
        self.known[state] = True
        for each in range(tally.pair(state, 0), pair + 1):
            if tally.samples[each]:  # or else it is forbidden
                self.exploit.believe(tally, each)
                self.explore.believe(tally, each)
                self.explore.reward[each] = 0.0
        work = replan(self.explore, state) + replan(self.exploit, state)
        for s in range(len(self.policy)):
            if self.known[s]:
                leaves = self.explore.v[s] > self.threshold + TIE
                self.policy[s] = self.explore.policy[s] if leaves else self.exploit.policy[s]
        return work


class E3(Learner):
    """A state is known once each action has `m` samples; until then, play the least tried.

    In a known state, head for the unknown ones if that is likely enough to succeed. Otherwise
    collect reward among the known ones.

    Parameters
    ----------
    m
        The samples of each of its actions after which a state is known.
    threshold
        It explores while the discounted chance of reaching an unknown state is above this.
    """

    m: Count
    threshold: Unit = 0.01

    def memory(self, mdp: MDP) -> E3Memory:
        explore = new_model(mdp, unknown=1.0)
        exploit = new_model(mdp, unknown=mdp.value_range[0])
        policy, known = explore.policy.copy(), np.zeros(mdp.n_states, bool)
        following = np.zeros(mdp.shape, int)
        for state, actions in enumerate(map(np.flatnonzero, mdp.allowed)):
            following[state, actions] = np.roll(actions, -1)
        plans = explore, exploit, policy
        return E3Memory(new_tally(mdp, self.m), *plans, known, following, self.threshold)

    def visits_until_change(self, memory: E3Memory) -> np.ndarray:
        return np.broadcast_to(np.where(memory.known, NEVER, 1)[:, None], memory.following.shape)

    def known(self, memory: E3Memory, mdp: MDP) -> np.ndarray:
        return np.broadcast_to(memory.known[:, None], mdp.shape)
