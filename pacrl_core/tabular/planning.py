"""Policy iteration, for `solve` and for every model-based learner.

A `Model` holds what is believed of each pair, and `plan` finds the best policy in the best MDP
that those beliefs allow. The learners differ only in what they write there, and when. A round is:

    improve     Q(s, a) = r(s, a) + γ E[V(s')], and π(s) = argmax Q(s, a)
    evaluate    V += (I - γ P_π)⁻¹ (Q(s, π(s)) - V(s))

The second line solves for the *correction* to V, so each round also mends the last one's rounding.
Every tolerance is relative to the terms of one state's own equation: neither the declared range of
the rewards nor a huge reward elsewhere can blur a choice.
"""

from typing import Any, NamedTuple

import numpy as np

from pacrl_core._internals import jit
from pacrl_core.checks import require_memory
from pacrl_core.tabular import markov
from pacrl_core.tabular.markov import ROUNDING, signed, unsigned, unsigned32
from pacrl_core.tabular.mdp import MDP

TIE = 1e-12
"""Actions are tied if their values differ by less than this part of the terms that make them."""

UNLIMITED = 2**62
"""A budget of work, or of samples, that is never used up."""

_ROUGHEST = 0.2  # the part of the largest residual that an evaluation may leave
_LONG_SUM = 256  # each further so many terms add as much rounding again


@jit.methods
class Tally(NamedTuple):
    """For each pair: its samples, their total reward, and how often each successor came."""

    n_actions: int
    m: int  # the samples of a pair that count
    samples: np.ndarray
    reward: np.ndarray
    first: np.ndarray  # the pair's successors so far are the entries first to first + seen - 1
    seen: np.ndarray
    successor: np.ndarray
    arrivals: np.ndarray

    def pair(self, state: int, action: int) -> int:
        return state * self.n_actions + action

    def add(self, pair: int, reward: float, successor: int, times: int) -> None:
        entry, end = self.first[pair], self.first[pair] + self.seen[pair]
        while entry < end and self.successor[entry] != successor:
            entry += 1
        self.seen[pair] += entry == end
        self.successor[entry] = successor
        self.arrivals[entry] += times
        self.samples[pair] += times
        self.reward[pair] += times * reward


def new_tally(mdp: MDP, m: int | None) -> Tally:
    """An empty tally. Of the true MDP it takes only how much room each pair can need."""
    samples, seen = np.zeros((2, mdp.rewards.size), int)
    successor, arrivals = np.zeros((2, len(mdp.outcomes.pair)), int)
    first, reward = mdp.outcomes.first.astype(int), np.zeros(len(samples))
    return Tally(mdp.n_actions, m or UNLIMITED, samples, reward, first, seen, successor, arrivals)


class Scratch(NamedTuple):
    """Room to plan in. Nothing in it matters from one plan to the next."""

    states: np.ndarray  # all of them, in order
    q: np.ndarray  # (S, A), of the pairs that were just backed up
    new: np.ndarray  # Q(s, π(s))
    tolerance: np.ndarray  # by how much that may differ from V(s)
    chain: markov.Chain  # of π, with those differences, the *residuals*, as its rewards
    correction: np.ndarray
    first_v: np.ndarray  # V and the bounds on the rivals in a plan's first round
    first_rival: np.ndarray
    room: markov.Workspace


@jit.methods
class Model(NamedTuple):
    """Beliefs about each pair, and the plan that was made from them.

    A pair pays its `reward`, which is -inf if it is forbidden, and moves by its `size` entries from
    `first` on. With no entries, nothing follows.

    `sets` is None, or a confidence set round each pair's entries, with two compiled methods.
    `prepare(v)` is called before each sweep. `best_law(pair, estimate, v, law)` writes into `law`
    the member of the set with the greatest mean of `v`, and returns its number of entries.
    """

    reward: np.ndarray
    first: np.ndarray
    size: np.ndarray
    successor: np.ndarray
    probability: np.ndarray
    sets: Any
    v: np.ndarray
    policy: np.ndarray  # the lowest of the tied best actions
    best: np.ndarray  # π: the very best action
    rival: np.ndarray  # a bound on Q of the state's other actions
    least_reward: np.ndarray  # the least non-zero |reward| so far: the scale of a value near 0
    scratch: Scratch
    gamma: float
    ceiling: float = np.inf  # Q is clipped here
    tie: float = TIE
    tolerance: float = 0.0  # a residual that is good enough, whatever the rounding

    def believe(self, tally: Tally, pair: int) -> None:
        """Take the pair's mean reward and its frequencies from the tally."""
        self.reward[pair] = tally.reward[pair] / tally.samples[pair]
        self.size[pair] = tally.seen[pair]
        for entry in range(self.first[pair], self.first[pair] + self.size[pair]):
            self.successor[entry] = tally.successor[entry]
            self.probability[entry] = tally.arrivals[entry] / tally.samples[pair]

    @property
    def q(self) -> np.ndarray:
        """Q of shape (S, A), worked out from V. Compiled code cannot ask for it."""
        changed = "v", "policy", "best", "rival", "least_reward"
        sweep(self._replace(**{name: getattr(self, name).copy() for name in changed}))
        return self.scratch.q.copy()


def model_from(
    rewards: np.ndarray, moves: Any, gamma: float, sets: Any = None, extra: int = 0
) -> Model:
    """A model with `rewards` of shape (S, A).

    `moves` has the `first`, `successor` and `probability` of all pairs, as an MDP's outcomes do. A
    best law from `sets` may have `extra` entries more than its estimate.
    """
    n, size = len(rewards), moves.first[1:] - moves.first[:-1]
    room = len(moves.successor) + (n + 1) * extra + (0 if sets is None else int(size.max()))
    require_memory(24 * room, "planning")
    entries = moves.successor.copy(), moves.probability.copy()
    # Without sets, the policy's chain runs through the model's own entries.
    successor, probability = entries if sets is None else (np.empty(room, "u4"), np.empty(room))
    v, new, tolerance, residual, correction, first_v, first_rival = np.zeros((7, n))
    (policy, best), (begin, end) = np.zeros((2, n), int), np.zeros((2, n), np.uint32)
    chain = markov.Chain(begin, end, successor, probability, residual)
    states, q, space = np.arange(n, dtype="u4"), np.empty(rewards.shape), markov.workspace(n, room)
    scratch = Scratch(states, q, new, tolerance, chain, correction, first_v, first_rival, space)
    beliefs = rewards.astype(float).ravel(), moves.first[:-1].copy(), size, *entries, sets
    return Model(*beliefs, v, policy, best, np.full(n, np.inf), np.full(1, np.inf), scratch, gamma)


def model_of(mdp: MDP, rewards: Any, sets: Any = None, extra: int = 0) -> Model:
    """A model that believes the MDP's transitions, and these `rewards` of the allowed pairs."""
    return model_from(np.where(mdp.allowed, rewards, -np.inf), mdp.outcomes, mdp.gamma, sets, extra)


def new_model(
    mdp: MDP, unknown: float, ceiling: float = np.inf, sets: Any = None, extra: int = 0
) -> Model:
    """A learner's first model, in which every allowed pair is worth `unknown`.

    Of the true MDP it keeps only which pairs are allowed, and how much room each can need.
    """
    if mdp.n_states > markov.DENSE_STATES and 0.9999 < mdp.gamma < 1:
        raise ValueError(
            f"gamma={mdp.gamma}: above {markov.DENSE_STATES} states, planning needs at most 0.9999"
        )
    model = model_of(mdp, unknown, sets, extra)
    model.size[:], model.successor[:], model.probability[:] = 0, 0, 1
    model.v[:], model.policy[:] = unknown, mdp.allowed.argmax(axis=1)
    return model._replace(ceiling=float(ceiling))


@jit.inline
def plan(model: Model) -> int:
    """Bring `v` and `policy` up to date, and return the work."""
    return iterate(model, model.scratch.states, UNLIMITED)[2]


@jit.inline
def replan(model: Model, state: int) -> int:
    """`plan`, where only the beliefs about this state's actions have changed since the last."""
    return iterate(model, model.scratch.states[state : state + 1], UNLIMITED)[2]


@jit.inline
def sweep(model: Model) -> int:
    """Replace `v` by max Q, and `policy` by its actions: one step of value iteration."""
    return iterate(model, model.scratch.states, 0)[2]


@jit.kernel
def iterate(model: Model, states: np.ndarray, budget: int) -> tuple[bool, bool, int]:
    """Policy iteration, where these `states` have new beliefs.

    If their values stand, so do all the others. Once the work passes `budget`, it ends with a step
    of value iteration. Returns whether it converged, whether every evaluation did, and the work.
    """
    scratch, n_states = model.scratch, len(model.v)
    chain, correction = scratch.chain, scratch.correction
    _take_note(model, states)
    work, rounds, last, rough, all_solved = 0, 0, 0.0, 0.0, True
    while True:
        largest, spent = _improve(model, model.sets, states)
        work += spent
        if largest == 0:
            return True, all_solved, work
        if len(states) < n_states:  # the change spreads, so look at every state
            states = scratch.states
            continue
        spent_up, rounds = work > budget, rounds + 1
        # Clipping can make policy iteration cycle. Value iteration alone always converges.
        evaluating = not spent_up and rounds < 50 + 2 * n_states
        if evaluating:
            # A policy that will change needs only a rough value. The faster the residuals fall,
            # the less will change (Eisenstat and Walker's rule for Newton's method). If they ever
            # fail to fall, rough values may be to blame.
            fall, last = largest / last, largest
            rough = (
                largest * min(fall**3, _ROUGHEST) if rounds == 1 or (rough and fall < 1) else 0.0
            )
            solved, spent = markov.evaluate(
                chain, model.gamma, correction, scratch.tolerance, rough, all_solved, scratch.room
            )
            work, all_solved = work + spent, all_solved and solved
        _update(model, evaluating, rounds == 1)
        if spent_up:
            return False, all_solved, work


@jit.inline
def _update(model: Model, evaluated: bool, first_round: bool) -> None:
    """Take the new V, and raise the bounds on rivals: Q rises by γ times the most that V does.

    In a replan V dips and then recovers, and to add up those rises would void every bound. So a
    large model, where backups are dear, also measures the rise from the first round.
    """
    v, scratch, large = model.v, model.scratch, len(model.v) > markov.DENSE_STATES
    if large and first_round:
        for s in range(len(v)):
            scratch.first_v[s], scratch.first_rival[s] = v[s], model.rival[s]
    rise = in_all = 0.0
    for s in range(len(v)):
        new = scratch.new[s] + (scratch.correction[s] - scratch.chain.reward[s] if evaluated else 0)
        rise, in_all, v[s] = max(rise, new - v[s]), max(in_all, new - scratch.first_v[s]), new
    for s in range(len(v)):
        model.rival[s] += model.gamma * rise
    if large:
        for s in range(len(v)):
            model.rival[s] = min(model.rival[s], scratch.first_rival[s] + model.gamma * in_all)


@jit.inline
def _take_note(model: Model, states: np.ndarray) -> None:
    """Forget the bounds on these states' actions, and note the scale of their rewards."""
    n_actions, least = model.scratch.q.shape[1], model.least_reward[0]
    for s in states:
        model.rival[s] = np.inf
        for a in range(n_actions):
            size = abs(model.reward[unsigned(s * n_actions + a)])
            if size < least and size > 0:
                model.least_reward[0] = least = size


@jit.inline
def _improve(model: Model, sets: Any, states: np.ndarray) -> tuple[float, int]:
    """Find these states' best actions, and write their chain into the scratch.

    Returns the largest residual that is beyond its tolerance, and the work.
    """
    v, scratch, chain = model.v, model.scratch, model.scratch.chain
    least = model.least_reward[0] if model.least_reward[0] < np.inf else 0.0
    if sets is not None:
        sets.prepare(v)
    largest, work, free = 0.0, 0, unsigned32(0)
    for s in states:
        # While V stays above the bound on its rivals, they need no backup (Hastings' test).
        if model.rival[s] >= v[s] - model.tolerance - 4 * model.tie * (abs(v[s]) + least):
            work += _choose(model, s, least, free)
            scratch.first_rival[s] = np.inf
        pair = unsigned(s * scratch.q.shape[1] + model.best[s])
        value, terms, begin, end = _back_up(model, sets, pair, free)
        tolerance = model.tolerance + ROUNDING * (terms + least) * (1 + (end - begin) / _LONG_SUM)
        residual, work = value - v[s], work + 4 + signed(end - begin)
        largest = max(largest, abs(residual) if abs(residual) > tolerance else 0.0)
        scratch.new[s], scratch.tolerance[s], free = value, tolerance, end
        chain.begin[s], chain.end[s] = begin, begin if value == model.ceiling else end
        # Mere rounding in a huge value must not drown the corrections to small ones.
        chain.reward[s] = residual if abs(residual) > tolerance / 4 else 0.0
    return largest, work


@jit.inline
def _choose(model: Model, s: int, least: float, free: int) -> int:
    """π(s) = argmax Q(s, a), the best value among its rivals, and the ties. Returns the work."""
    q = model.scratch.q[s]
    pairs, best, top, rival, work = s * len(q), 0, -np.inf, -np.inf, 0
    for a in range(len(q)):
        value, _, begin, end = _back_up(model, model.sets, unsigned(pairs + a), free)
        q[a], work = value, work + 2 + signed(end - begin)
        rival = max(rival, min(top, value))
        best = a if value > top else best
        top = max(top, value)
    lowest, tied = best, top - model.tie * (abs(top) + least)
    if rival >= tied:
        rival, size = -np.inf, model.size[pairs:]
        for a in range(len(q)):
            lowest = min(lowest, a) if q[a] >= tied else lowest
            # A tie must be looked at again, unless it is between pairs whose values cannot change.
            if size[a] | size[best]:
                rival = max(rival, np.inf if q[a] >= tied else q[a])
        # Without a discount, a change to an action that is only as good could loop for ever.
        if model.gamma == 1 and q[model.best[s]] >= tied:
            best, rival = model.best[s], np.inf
    model.best[s], model.policy[s], model.rival[s] = best, lowest, rival
    return work


@jit.inline
def _back_up(model: Model, sets: Any, pair: int, free: int) -> tuple[float, float, int, int]:
    """Q = r + γ E[V(s')], the sum of its terms' sizes, and where the law of s' begins and ends.

    That law is among the entries of the policy's chain. A best law is written there from `free` on.
    """
    chain, begin = model.scratch.chain, model.first[pair]
    end = unsigned32(begin + model.size[pair])
    if sets is not None:
        estimate = markov.Law(model.successor[begin:end], model.probability[begin:end])
        law = markov.Law(chain.successor[free:], chain.probability[free:])
        size = sets.best_law(pair, estimate, model.v, law) if begin < end else 0
        begin, end = free, unsigned32(free + size)
    ahead = terms = 0.0
    for entry in range(begin, end):
        term = chain.probability[entry] * model.v[chain.successor[entry]]
        ahead, terms = ahead + term, terms + abs(term)
    value = min(model.reward[pair] + model.gamma * ahead, model.ceiling)
    return value, abs(model.reward[pair]) + model.gamma * terms, begin, end
