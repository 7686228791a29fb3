"""What the optimistic model-based learners share.

Each counts the first m samples of every pair in a `Tally`, and is greedy in a `Model`. They differ
in their *rule*, a named tuple with one compiled method, which is called after each such sample:

    update(tally, model, pair) -> work      renew the beliefs and plan again, if that is due

Its `due` holds the number of samples at which a pair next makes it do so.
"""

from typing import Any, NamedTuple

import numpy as np

from pacrl_core._internals import jit
from pacrl_core.tabular.learners.base import NEVER, Learner
from pacrl_core.tabular.mdp import MDP
from pacrl_core.tabular.planning import Model, Tally


@jit.methods
class ModelMemory(NamedTuple):
    tally: Tally
    model: Model
    rule: Any

    def greedy(self, state: int) -> int:
        return self.model.policy[state]

    def act(self, state: int, rng: Any) -> int:
        return self.model.policy[state]

    def absorb(self, state: int, action: int, reward: float, successor: int, times: int) -> None:
        pair = self.tally.pair(state, action)
        if self.tally.samples[pair] < self.tally.m:
            self.tally.add(pair, reward, successor, times)

    def learn(self, state: int, action: int, reward: float, successor: int, rng: Any) -> int:
        pair = self.tally.pair(state, action)
        if self.tally.samples[pair] == self.tally.m:
            return 0
        self.tally.add(pair, reward, successor, 1)
        return self.rule.update(self.tally, self.model, pair)


class ModelLearner(Learner):
    """A learner with a `ModelMemory`. If it has a cap `m`, a pair with m samples is known."""

    def values(self, memory: ModelMemory) -> np.ndarray:
        return memory.model.q

    def visits_until_change(self, memory: ModelMemory) -> np.ndarray | None:
        return visits_until_due(memory.tally, memory.rule.due)

    def known(self, memory: ModelMemory, mdp: MDP) -> np.ndarray | None:
        return memory.tally.samples.reshape(mdp.shape) == memory.tally.m if self.zeta(mdp) else None

    def zeta(self, mdp: MDP) -> int | None:
        m = vars(self)["m"]
        return mdp.n_states * mdp.n_actions * m if m else None


def visits_until_due(tally: Tally, due: Any) -> np.ndarray:
    """By state and action, the visits until a pair has the samples `due`, if they still count."""
    left = np.where(tally.samples < tally.m, due - tally.samples, NEVER)
    return left.reshape(-1, tally.n_actions)
