"""Model-based interval estimation, and its exploration-bonus form (Strehl and Littman, 2008)."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from pacrl_core._internals import jit
from pacrl_core.checks import Count, NonNegative
from pacrl_core.tabular.learners.boxes import Boxes, new_boxes
from pacrl_core.tabular.learners.model_based import ModelLearner, ModelMemory, visits_until_due
from pacrl_core.tabular.mdp import MDP
from pacrl_core.tabular.planning import Model, Tally, new_model, new_tally, replan

_Width = Annotated[NonNegative, Field(le=1e6)]


@jit.methods
class Widths(NamedTuple):
    """With n samples, a pair's reward and its law may be off by these over √n."""

    reward: float
    l1: float

    def update(self, tally: Tally, model: Model, pair: int) -> int:
        model.believe(tally, pair)
        root = np.sqrt(tally.samples[pair])
        model.reward[pair] += self.reward / root
        _set_radius(model.sets, pair, self.l1 / root)
        return replan(model, pair // tally.n_actions)


@jit.inline
def _set_radius(sets: Boxes | None, pair: int, radius: float) -> None:
    if sets is not None:
        sets.movable[pair] = radius / 2  # each move counts twice in L1


class _IntervalLearner(ModelLearner):
    """Proposition 1 covers it only with a cap `m` on the samples, which also clips Q at Vmax."""

    def _memory(self, mdp: MDP, bonus: float, l1_width: float, m: int | None) -> ModelMemory:
        v_max, sets = mdp.value_range[1], new_boxes(mdp, 0.0) if l1_width else None
        model = new_model(mdp, v_max, v_max if m else np.inf, sets, extra=1)
        return ModelMemory(new_tally(mdp, m), model, Widths(bonus * mdp.reward_span, l1_width))

    def visits_until_change(self, memory: ModelMemory) -> np.ndarray | None:
        tally = memory.tally  # every sample is due, so without a cap there is nothing to promise
        return visits_until_due(tally, tally.samples + 1) if vars(self)["m"] else None


class MBIE(_IntervalLearner):
    """After each step, plan in the best MDP near the estimates.

    Parameters
    ----------
    reward_width
        With n samples, a pair's reward may be higher by `reward_width` / √n of the reward range.
    l1_width
        Its transitions may be `l1_width` / √n away from their frequencies, in L1 distance.
    m
        If given, only the first m samples of a pair count, and Q is clipped at Vmax.
    """

    reward_width: _Width = 0.3
    l1_width: _Width = 0.08
    m: Count | None = None

    def memory(self, mdp: MDP) -> ModelMemory:
        return self._memory(mdp, self.reward_width, self.l1_width, self.m)


class MBIEEB(_IntervalLearner):
    """After each step, plan on the estimates, with an exploration bonus added to each reward.

    Parameters
    ----------
    bonus
        With n samples, a pair's bonus is `bonus` / √n of the reward range.
    m
        If given, only the first m samples of a pair count, and Q is clipped at Vmax.
    """

    bonus: _Width = 0.4
    m: Count | None = None

    name = "MBIE-EB"

    def memory(self, mdp: MDP) -> ModelMemory:
        return self._memory(mdp, self.bonus, 0.0, self.m)
