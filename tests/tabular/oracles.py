"""Plain-Python versions of what the core compiles. R-max's is the one that chapter 2 builds."""

import itertools
import math

import numpy as np
from scipy import optimize

from pacrl_book import cells
from pacrl_core import tabular
from pacrl_core.tabular.markov import Chain
from pacrl_core.tabular.stepping import packed

plain = cells.load("02")


def assert_same_life_as_plain_rmax(mdp, m, steps, seed=0):
    """Each draws its own random numbers from the seed, so this tests the simulation too."""
    trace, learner = tabular.trace(mdp, tabular.RMax(m), steps, seed), plain.PlainRMax(mdp, m)
    rounding = 1e-10 * np.abs(mdp.value_range).max()
    for t, step in enumerate(plain.live(mdp, learner, steps, seed)):
        assert step[:3] == (trace.state[t], trace.action[t], trace.reward[t]), f"step {t}"
        assert np.array_equal(trace.known[t + 1], learner.n == m)
        assert np.abs(trace.q[t + 1] - learner.q).max() <= rounding


def chain_of(mdp, policy):
    pairs = np.arange(mdp.n_states) * mdp.n_actions + policy
    first, _, successor, probability, *_ = mdp.outcomes
    return Chain(first[pairs], first[pairs + 1], successor, probability, mdp.rewards.take(pairs))


def policy_value(mdp, policy):
    states = range(mdp.n_states)
    system = np.eye(mdp.n_states) - mdp.gamma * mdp.transitions[states, policy]
    return np.linalg.solve(system, mdp.rewards[states, policy])


def optimal_value(mdp):
    """The best of all policies."""
    policies = itertools.product(*map(np.flatnonzero, mdp.allowed))
    return np.max([policy_value(mdp, list(policy)) for policy in policies], axis=0)


def fixed_point(mdp, backup):
    """The Q with Q(s, a) = backup(s, a, max Q), by value iteration."""
    q = np.zeros(mdp.shape)
    while True:
        v, old = q.max(axis=1), q
        q = np.reshape([backup(s, a, v) for s, a in np.ndindex(mdp.shape)], mdp.shape)
        if np.abs(q - old).max() < 1e-10:
            return q


def steps_of(trace, stop=None):
    steps = zip(trace.state, trace.action, trace.reward, trace.state[1:], strict=False)
    return list(steps)[:stop]


def estimates(mdp, steps, used=lambda n: n):
    """Each pair's samples, mean reward and frequencies, from the first `used(n)` of its n."""
    n, reward, law = np.zeros(mdp.shape), np.zeros(mdp.shape), np.zeros((*mdp.shape, mdp.n_states))
    for pair in np.ndindex(mdp.shape):
        mine = [step for step in steps if step[:2] == pair]
        mine = mine[: used(len(mine))]
        n[pair] = len(mine)
        for *_, paid, successor in mine:
            reward[pair] += paid / len(mine)
            law[pair][successor] += 1 / len(mine)
    return n, reward, law


def best_in_l1_ball(law, radius, v):
    """By linear programming, in the probability added and the probability taken."""
    n = len(v)
    solved = optimize.linprog(
        np.r_[-v, v],
        [np.ones(2 * n)],
        [radius],
        [np.r_[np.ones(n), -np.ones(n)]],
        [0],
        [(0, 1)] * n + [(0, p) for p in law],
    )
    return law @ v - solved.fun


def best_in_box(law, widths, v):
    limits = list(zip(np.maximum(law - widths, 0), np.minimum(law + widths, 1), strict=True))
    return -optimize.linprog(-v, A_eq=[np.ones(len(v))], b_eq=[1], bounds=limits).fun


def ucrl_backup(mdp, steps, delta, m, gamma):
    """The optimistic backup after `steps`, where `steps` ends when a refresh is possible."""
    log_term, (low, high) = math.log(6 / delta), mdp.reward_range

    def width(p, n):
        bernstein = np.sqrt(2 * np.maximum(p * (1 - p), 0) * log_term / n)
        bernstein += 7 * log_term / (3 * (n - 1)) if n > 1 else np.inf
        return np.minimum(math.sqrt(log_term / (2 * n)), bernstein)

    n, reward, law = estimates(mdp, steps, lambda n: m if n >= m else n and 2 ** int(math.log2(n)))

    def backup(s, a, v):
        if n[s, a] == 0:
            return high + gamma * v.max()
        bonus = (high - low) * width((reward[s, a] - low) / (high - low), n[s, a])
        ahead = best_in_box(law[s, a], width(law[s, a], n[s, a]), v)
        return min(reward[s, a] + bonus, high) + gamma * ahead

    return backup


def delayed_q(mdp, steps, m, margin):
    """Q after each step, with the flags and clocks of the published algorithm."""
    q = np.full(mdp.shape, mdp.value_range[1])
    total, count, began = np.zeros((3, *mdp.shape))
    learning, last_update = np.ones(mdp.shape, bool), 0
    for t, (s, a, reward, successor) in enumerate(steps, 1):
        if learning[s, a]:
            began[s, a] = began[s, a] if count[s, a] else t
            count[s, a] += 1
            total[s, a] += reward + mdp.gamma * q[successor].max()
        if count[s, a] == m:
            if q[s, a] - total[s, a] / m >= 2 * margin:
                q[s, a], last_update, learning[:] = total[s, a] / m + margin, t, True
            elif began[s, a] > last_update:
                learning[s, a] = False
            total[s, a] = count[s, a] = 0
        yield q.copy()


def true_gaps(mdp, learner, steps, seed, depth):
    """Chapter 3's naive counter, on a compiled learner's run.

    Returns a lower and an upper bound on the gap at each step, γ^depth (Vmax - Vmin) apart.
    """
    memory, block = packed(learner.memory(mdp))

    class Copyable:
        """All that the learner knows is in `words`, so a copy of this is a fork of it."""

        def __init__(self):
            self.words = block.tobytes()

        def act(self, state):
            block[:] = np.frombuffer(self.words, block.dtype)
            return int(memory.greedy(state))

        def learn(self, *step):
            block[:] = np.frombuffer(self.words, block.dtype)
            memory.learn(*step, None)
            self.words = block.tobytes()

    life = steps_of(tabular.trace(mdp, learner, steps + 1, seed))
    gaps = cells.load("03").naive_gaps(mdp, Copyable(), life, optimal_value(mdp), depth)
    return [gaps - mdp.gamma**depth * end for end in mdp.value_range[::-1]]
