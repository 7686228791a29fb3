"""R-max (Brafman and Tennenholtz, 2002)."""

from typing import NamedTuple, Self

import numpy as np

from pacrl_core._internals import jit
from pacrl_core.checks import Count, Unit
from pacrl_core.tabular import bounds
from pacrl_core.tabular.learners.base import starting_value
from pacrl_core.tabular.learners.model_based import ModelLearner, ModelMemory
from pacrl_core.tabular.mdp import MDP
from pacrl_core.tabular.planning import Model, Tally, new_model, new_tally, replan


@jit.methods
class Threshold(NamedTuple):
    due: int  # m
    dont_know: np.ndarray

    def update(self, tally: Tally, model: Model, pair: int) -> int:
        self.dont_know[0] += 1
        if tally.samples[pair] < self.due:
            return 0
        model.believe(tally, pair)
        return replan(model, pair // tally.n_actions)


class RMax(ModelLearner):
    """Believe the first `m` samples of each pair. Until it has them, a pair is worth Vmax.

    It is a KWIK learner: each step at an unknown pair is one "I don't know".

    Parameters
    ----------
    m
        The samples after which a pair is known.
    optimism
        An unknown pair is worth this part of the way from Vmin to Vmax. Anything below 1 breaks the
        guarantee.
    """

    m: Count
    optimism: Unit = 1.0

    name = "R-max"

    @classmethod
    def for_guarantee(cls, mdp: MDP, epsilon: float, delta: float) -> Self:
        """R-max with the m at which it meets the conditions of Proposition 1 on `mdp`.

        They then hold to within `epsilon`, in reward units, with probability 1 - `delta`.
        """
        return cls(bounds.rmax_samples(mdp, epsilon, delta))

    def memory(self, mdp: MDP) -> ModelMemory:
        model = new_model(mdp, unknown=starting_value(mdp, self.optimism))
        return ModelMemory(new_tally(mdp, self.m), model, Threshold(self.m, np.zeros(1, int)))

    def dont_know(self, memory: ModelMemory) -> np.ndarray:
        return memory.rule.dont_know
