"""The best and the worst MDP that a log allows, and the values in them."""

import math
from types import SimpleNamespace

import numpy as np

from pacrl_core.tabular import markov, planning
from pacrl_core.tabular.certifying import balls
from pacrl_core.tabular.certifying.log import CountedLog
from pacrl_core.tabular.entropy import KLBalls, tilt
from pacrl_core.tabular.solving import converge

_TIE = 1e-10  # a change of action must raise the floor by this part of the largest value


class Extreme:
    """The MDP within a log's balls that is best for `sign` times the reward.

    With `sign` 1 the balls need only reach V*, at one optimal action a state. With -1 they must
    hold every pair's whole law, since the policy that is judged depends on the log. They fail with
    probability `risk` at most: half for the rewards, and half for the transitions.
    """

    def __init__(self, log: CountedLog, gamma: float, risk: float, sign: int) -> None:
        played = log.samples.reshape(log.shape) > 0
        tested = played.any(axis=1).sum() if sign > 0 else played.sum()
        log_risk = math.log(risk) + math.log(balls.share(int(tested)) / 2)
        centre, radius = log.count / log.samples[log.pair], balls.round_mean(log.samples, log_risk)
        low, high = sorted(sign * end for end in log.reward_range)
        ends = [low, high, 0] if log.ended.any() else [low, high]
        self.value_range, self.ended = (min(ends) / (1 - gamma), max(ends) / (1 - gamma)), log.ended

        # A pair with no rows has no successors. It pays Vmax once, or 0 if its state is terminal.
        self.rewards = np.where(log.ended, 0.0, self.value_range[1])
        first, room = np.r_[0, log.samples.cumsum()], np.empty(log.samples.max() + 1)
        for pair in np.flatnonzero(played):
            paid, n = sign * log.rewards[first[pair] : first[pair + 1]], log.samples[pair]
            rows = markov.Law(np.arange(n, dtype=np.uint32), np.full(n, 1 / n))
            self.rewards.flat[pair] = tilt(rows, paid, high, radius[pair], room)

        if sign < 0:
            centre, radius = balls.round_law(log.pair, log.count, log.samples, log_risk)
        first = np.searchsorted(log.pair, np.arange(played.size + 1)).astype(np.uint32)
        successor = log.successor.astype(np.uint32)
        laws = SimpleNamespace(first=first, successor=successor, probability=centre)
        model = planning.model_from(self.rewards, laws, gamma, KLBalls(radius, np.zeros(1, int)), 1)
        self.model = model._replace(tolerance=markov.ROUNDING * (high - low))

    def solve(self, allowed: np.ndarray) -> np.ndarray:
        """Q of every pair, if only the `allowed` pairs are played after it. It errs upwards."""
        model = self.model
        model.reward[:] = np.where(allowed, self.rewards, -np.inf).ravel()
        converge(model)
        model.reward[:] = self.rewards.ravel()
        q = model.q
        # What planning has left of the residual, and rounding, could raise the values this much.
        residual = max((q - model.v[:, None])[allowed].max(), 0) + markov.ROUNDING * abs(q).max()
        return np.where(self.ended, 0, (q + residual / (1 - model.gamma)).clip(*self.value_range))


def floor_policy(worst: Extreme, log: CountedLog) -> tuple[np.ndarray, np.ndarray]:
    """The policy whose least value is greatest, and its floor under Q (Hoffman and Karp, 1966).

    The worst MDP answers the policy, the policy improves against that answer, and so on. Among
    equal floors it keeps the action with the most rows.
    """
    states, actions = map(np.arange, log.shape)
    policy = np.where(log.allowed, log.samples.reshape(log.shape), -1).argmax(axis=1)
    tie = _TIE * np.abs(worst.value_range).max()
    while True:
        q = np.where(log.allowed, 0 - worst.solve(actions == policy[:, None]), -np.inf)
        better = q.max(axis=1) > q[states, policy] + tie
        if not better.any():
            return policy, q
        policy = np.where(better, q.argmax(axis=1), policy)
