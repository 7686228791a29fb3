"""MBIE (Strehl and Littman, 2008) with the balls of KL-UCRL (Filippi, Cappé and Garivier, 2010).

With n samples of a pair, the radius is c = ln(4 S (n + 1) / δ) / n, and

    Q(s, a) = max { r : KL(r̂, r) ≤ c }  +  γ max { Σ p(s') V(s') : KL(p̂, p) ≤ c }

where a mean reward counts as a coin that pays one end of the range. A ball need not hold the true
law. It need only reach the true mean of one vector, V*, so c does not grow with the number of
successors. Chapter 13 proves that, and the conditions of Proposition 1.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from pacrl_core._internals import jit
from pacrl_core.checks import Count, OpenUnit, Positive, check
from pacrl_core.tabular import bounds
from pacrl_core.tabular.entropy import KLBalls, tilt
from pacrl_core.tabular.learners.model_based import ModelLearner, ModelMemory
from pacrl_core.tabular.markov import ROUNDING, Law
from pacrl_core.tabular.mdp import MDP
from pacrl_core.tabular.planning import Model, Tally, new_model, new_tally, plan

_SEARCH_WORK = 10  # a backup in a ball costs about this many plain ones


@jit.methods
class Radii(NamedTuple):
    log_term: float  # ln(4 S / δ)
    due: np.ndarray  # the samples at which each pair calls for a new plan
    ends: np.ndarray  # of the reward range
    coin: Law  # room for a law on those ends, which `tilt` overwrites

    def update(self, tally: Tally, model: Model, played: int) -> int:
        if tally.samples[played] < self.due[played]:
            return 0
        for pair in range(len(self.due)):
            if tally.samples[pair]:
                self.refresh(tally, model, pair)
        return _SEARCH_WORK * plan(model)

    def refresh(self, tally: Tally, model: Model, pair: int) -> None:
        """Centre the pair's two balls on all its samples, and wait for a quarter more."""
        coin, n = self.coin.probability, tally.samples[pair]
        model.believe(tally, pair)
        radius = model.sets.radius[pair] = (self.log_term + math.log(n + 1)) / n
        low, high = self.ends[0], self.ends[1]
        coin[1] = min(max((model.reward[pair] - low) / (high - low), 0.0), 1.0)
        coin[0] = 1 - coin[1]
        model.reward[pair] = tilt(self.coin, self.ends, high, radius, coin)
        self.due[pair] = min(n + 1 + n // 4, tally.m)


class KLMBIE(ModelLearner):
    """Plan in the best MDP that is near the estimates in relative entropy.

    It plans again whenever some pair's samples have grown by a quarter. With probability
    1 - `delta` / 2 it is optimistic at every step. `for_guarantee` chooses `m`.

    Parameters
    ----------
    delta
        The δ of the guarantee. The balls grow with ln(1 / δ).
    m
        Only the first `m` samples of a pair count, and then the pair is known. Without this cap
        the learner never stops learning, and Proposition 1 does not cover it.
    """

    delta: OpenUnit = 0.1
    m: Count | None = None

    name = "KL-MBIE"

    @classmethod
    def for_guarantee(cls, mdp: MDP, epsilon: float, delta: float) -> Self:
        """KL-MBIE with the m at which it meets the conditions of Proposition 1.

        Parameters
        ----------
        mdp
            Only its sizes, discount and reward range are used.
        epsilon
            The ε of optimism and accuracy, in the MDP's own units. A mistake is a gap above 4ε.
        delta
            The conditions hold with probability 1 - `delta`.

        Returns
        -------
        The learner. A `ValueError` says so if its counts would overflow 64 bits.
        """
        epsilon, delta = check("epsilon", epsilon, Positive), check("delta", delta, OpenUnit)
        # R-max's m covers the error of the estimates. The balls add Vmax √(c / 2) to that error.
        sampling = math.sqrt(bounds.rmax_samples(mdp, epsilon, delta / 2))
        resolution = epsilon / mdp.reward_span * (1 - mdp.gamma) ** 2

        def enough(most: float) -> float:
            """The samples that suffice, given that they are at most `most`."""
            width = math.sqrt((_log_term(mdp, delta) + math.log(most + 1)) / 2)
            return math.ceil((sampling + width / resolution) ** 2)

        return cls(delta, bounds.countable(mdp, enough(enough(bounds.MAX_STEPS))))

    def memory(self, mdp: MDP) -> ModelMemory:
        balls = KLBalls(np.zeros(mdp.rewards.size), np.zeros(1, int))
        model = new_model(mdp, mdp.value_range[1], sets=balls, extra=1)
        model = model._replace(tolerance=ROUNDING * mdp.reward_span)  # for the search's rounding
        due, coin = np.ones(mdp.rewards.size, int), Law(np.arange(2, dtype=np.uint32), np.zeros(3))
        radii = Radii(_log_term(mdp, self.delta), due, np.array(mdp.reward_range, float), coin)
        return ModelMemory(new_tally(mdp, self.m), model, radii)


def _log_term(mdp: MDP, delta: float) -> float:
    """ln(4 S / δ): half of δ is shared by the reward and the transition of each optimal pair."""
    return math.log(4 * mdp.n_states) - math.log(delta)
