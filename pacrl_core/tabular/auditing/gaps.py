"""Bounds on the gap that hold for certain, by dynamic programming."""

import functools
import math

import numpy as np

from pacrl_core._internals import jit
from pacrl_core.tabular import markov, planning
from pacrl_core.tabular.auditing.skipping import Skipper
from pacrl_core.tabular.mdp import MDP
from pacrl_core.tabular.solving import converge, optimum

_NEGLIGIBLE = 1e-7  # the part of 4ε that may lie beyond the look-ahead
_MOST_ENTRIES = 10**7  # that one look-ahead may sweep


class Truth:
    """What the auditor knows, and the learner does not.

    Attributes
    ----------
    v, losses
        V*(s), and Δ(s, a) = V*(s) - Q*(s, a).
    worst, worst_after
        G(s), the gap of the worst policy, and its gap when it begins with the action a.
    threshold
        4ε and a little, as a gap of exactly 4ε is no mistake, and rounding must not make it one.
    work
        What has been spent in `evaluate`.
    """

    def __init__(self, mdp: MDP, epsilon: float) -> None:
        _ = mdp.value_range  # which refuses γ = 1
        self.mdp, self.work, best = mdp, 0, optimum(mdp, mdp.rewards)
        self.v, self.losses = best.v, self.shortfall(best.v[:, None], best.v)
        self.worst = np.maximum(optimum(mdp, self.losses).v, 0)
        self.worst_after = self.losses + mdp.gamma * mdp.expected(self.worst)
        # Rounding goes by the values at the start, and not by rewards that nobody needs.
        size = self._size(best.v)[np.arange(mdp.n_states), best.policy][mdp.start > 0].max()
        self.rounding = 4 * markov.ROUNDING * max(size, epsilon) / (1 - mdp.gamma)
        if epsilon < 10 * self.rounding:
            raise ValueError(
                f"epsilon={epsilon}: rounding in this MDP's values needs {10 * self.rounding:.2g}"
                " or more"
            )
        self.threshold = 4 * epsilon + self.rounding
        excess = math.log(max(self.worst.max() / (_NEGLIGIBLE * self.threshold), 1))
        self.horizon = max(1, math.ceil(excess / -math.log(max(mdp.gamma, 1e-300))))
        self.frozen = functools.lru_cache(64)(functools.partial(FrozenPolicy, self))
        self.guess = np.zeros(mdp.n_states)  # the last frozen policy's gap
        # A model with one action in each state, into which `evaluate` writes its chain.
        moves = mdp.outcomes._replace(first=mdp.outcomes.first[:: mdp.n_actions])
        self._model = planning.model_from(self.guess[:, None], moves, mdp.gamma)

    def evaluate(self, chain: markov.Chain, v: np.ndarray) -> None:
        """Overwrite the guess `v` with the value of a chain through the MDP's outcomes."""
        model = self._model._replace(first=chain.begin, size=chain.end - chain.begin, v=v)
        model.reward[:], model.least_reward[:] = chain.reward, np.inf
        v *= chain.reward.any()  # with no reward there is no scale for what is left of a guess
        self.work += converge(model)

    def shortfall(self, q: np.ndarray, v: np.ndarray) -> np.ndarray:
        """q - (r + γ P v) for each pair. It is 0 where only rounding shows, and where forbidden."""
        with np.errstate(invalid="ignore"):
            difference = q - (self.mdp.rewards + self.mdp.gamma * self.mdp.expected(v))
        return np.where(np.abs(difference) > 4 * markov.ROUNDING * self._size(v), difference, 0)

    def _size(self, v: np.ndarray) -> np.ndarray:
        return np.abs(self.mdp.rewards) + self.mdp.gamma * self.mdp.expected(np.abs(v))


class FrozenPolicy:
    """A policy, and the `gap` V* - V^π that it would have if the learner never changed it.

    It is given by the bytes of its `actions`. Its `chain` has the losses as its rewards.
    """

    def __init__(self, truth: Truth, actions: bytes) -> None:
        self.truth, self.actions = truth, np.frombuffer(actions, int)
        self.pairs = np.arange(0, truth.losses.size, truth.mdp.n_actions) + self.actions
        first, _, successor, probability, *_ = truth.mdp.outcomes
        begin, end, loss = first[self.pairs], first[self.pairs + 1], self.of(truth.losses)
        self.chain = markov.Chain(begin, end, successor, probability, loss)
        truth.evaluate(self.chain, truth.guess)
        self.gap, self.worst_after = np.maximum(truth.guess, 0), self.of(truth.worst_after)
        self.sizes = 1 + (end - begin).astype(int)
        self.horizon = min(truth.horizon, 1 + _MOST_ENTRIES // int(self.sizes.sum()))
        self.reachable = functools.lru_cache(64)(self.chain.reachable)
        self.jump = Skipper(self.chain).jump
        self._last: tuple[bytes, np.ndarray] = b"", np.empty(0)

    def of(self, table: np.ndarray) -> np.ndarray:
        """The entries of an (S, A) table at the policy's actions."""
        return table.take(self.pairs)

    def bounds(
        self, trusted: np.ndarray, teaches: np.ndarray, start: int
    ) -> tuple[np.ndarray, int]:
        """Bound the gap of a learner that keeps this policy until a state has `trusted` visits.

        Only a state that `teaches` can ever change it. Returns the rows low, high and `gap`, and
        the work. The bounds are narrow only in the states that `start` leads to.
        """
        states = self.reachable(start)
        key = trusted.tobytes() + teaches.tobytes() + states.tobytes()
        if key == self._last[0]:
            return self._last[1], 0
        live = self.chain.reaches(teaches)  # a change of policy may lie ahead
        gaps = np.array([self.gap * ~live, np.where(live, self.truth.worst, self.gap), self.gap])
        states, problem = states[live[states]], (self.chain, self.truth.mdp.gamma, self.worst_after)
        sweeps = _look_ahead(*problem, states, trusted, self.horizon, gaps, gaps.copy())
        self._last = key, gaps
        return gaps, 3 * sweeps * int(self.sizes[states].sum())


@jit.kernel
def _look_ahead(
    chain: markov.Chain,
    gamma: float,
    worst_after: np.ndarray,
    states: np.ndarray,
    trusted: np.ndarray,
    horizon: int,
    bounds: np.ndarray,
    new: np.ndarray,
) -> int:
    """Carry the bounds on the gap back from `horizon` steps ahead to now. Returns the sweeps.

    A state that is played k steps ahead can have had k + 1 visits by then. If that may change the
    policy, all that is sure of what follows is that its gap lies between 0 and G.
    """
    ahead, sweeps = horizon - 1, 0
    while ahead >= 0:
        moved, sweeps = False, sweeps + 1
        for s in states:
            low, high = chain.reward[s], worst_after[s]  # Δ, and Δ + γ P G
            if trusted[s] > ahead + 1:  # the policy stays: (low, high) ← Δ + γ P (low, high)
                high = low
                for entry in range(chain.begin[s], chain.end[s]):
                    weight = gamma * chain.probability[entry]
                    low += weight * bounds[0, chain.successor[entry]]
                    high += weight * bounds[1, chain.successor[entry]]
            new[0, s], new[1, s] = low, high
            moved |= low != bounds[0, s] or high != bounds[1, s]
        following = -1  # after a sweep that moved nothing, the next sweep that differs from it
        for s in states:
            bounds[0, s], bounds[1, s] = new[0, s], new[1, s]
            if following < trusted[s] - 2 < ahead:
                following = trusted[s] - 2
        ahead = ahead - 1 if moved else following
    return sweeps


def tighten(truth: Truth, path: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Narrow each step's bounds by those of the next step, for a learner that draws nothing.

    The run shows what follows one outcome of each step. Where it is the only one, that is exact.
    """
    outcomes, gamma = truth.mdp.outcomes, truth.mdp.gamma
    # The worst that each outcome's fellows can add. Rounding must not make it too small.
    of_pair = truth.mdp.expected(truth.worst).ravel()[outcomes.pair]
    of_pair *= 1 + markov.ROUNDING * (outcomes.probability < 1)
    of_others = gamma * (of_pair - outcomes.probability * truth.worst[outcomes.successor])
    weight = gamma * outcomes.probability[path]
    _tighten(truth.losses.take(outcomes.pair[path]), weight, of_others[path], low, high)


@jit.kernel
def _tighten(
    loss: np.ndarray, weight: np.ndarray, of_others: np.ndarray, low: np.ndarray, high: np.ndarray
) -> None:
    for t in range(len(loss) - 1, -1, -1):
        low[t] = max(low[t], loss[t] + weight[t] * low[t + 1])
        high[t] = max(low[t], min(high[t], loss[t] + weight[t] * high[t + 1] + of_others[t]))
