"""Exact values: Q*(s, a) = r(s, a) + γ E[V*(s')], and V*(s) = max Q*(s, a)."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pacrl_core import parallel
from pacrl_core.checks import Count, NonNegative, checked, require_memory
from pacrl_core.tabular import layouts, markov, planning, tables
from pacrl_core.tabular.mdp import MDP

if TYPE_CHECKING:
    import pandas as pd

_TIE = 4 * markov.ROUNDING
_TIE_WITHOUT_DISCOUNT = 1e-11
_MOST_STEPS = 1e9  # an episode's mean length, which multiplies the rounding as 1 / (1 - γ) does
_REPAIR = "Give a horizon, or a gamma below 1"


@dataclasses.dataclass(frozen=True, eq=False)
class Solution:
    """An MDP's optimal values, and a policy that earns them.

    With a horizon H each array has a first axis more, for the step h, at which H - h steps are
    left. `v` then ends with a row of zeros, for h = H.

    Attributes
    ----------
    v
        V*, of shape (S,).
    q
        Q*, of shape (S, A), and -inf for a forbidden pair.
    policy
        The number of each state's best action, of shape (S,). Of tied actions it is the lowest,
        or with no discount and no horizon, one that does not dawdle for ever.
    states, actions
        The MDP's names for them, in the arrays' order.
    """

    v: np.ndarray
    policy: np.ndarray
    states: Sequence[Hashable]
    actions: Sequence[Hashable]
    _q: Callable[[], np.ndarray]

    @functools.cached_property
    def q(self) -> np.ndarray:
        """Q*, which is worked out when it is first wanted."""
        return self._q()

    def to_frame(self) -> "pd.DataFrame":
        """One row for each allowed pair, by name, and with a horizon for each step."""
        step, pair = np.divmod(np.arange(self.q.size), len(self.states) * len(self.actions))
        row, action = np.divmod(np.arange(self.q.size), len(self.actions))
        frame = tables.of_pairs(self.states, self.actions, pair)
        if self.q.ndim == 3:
            frame.insert(0, "step", step)
        chosen = self.policy.ravel()[row] == action
        frame = frame.assign(q=self.q.ravel(), v=self.v.ravel()[row], chosen=chosen)
        return frame[frame["q"] > -np.inf].reset_index(drop=True)

    def _at_first(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        timed = self.q.ndim == 3
        return (self.v[0], self.q[0], self.policy[0]) if timed else (self.v, self.q, self.policy)

    def __repr__(self) -> str:
        v, horizon = self._at_first()[0], f", {len(self.q)} steps" * (self.q.ndim == 3)
        return f"Solution({len(v)} states{horizon}, V* from {v.min():.6g} to {v.max():.6g})"

    def _repr_html_(self) -> str:
        """A row for each of the first states: V*, the best action, and Q* of each action."""
        v, q, policy = self._at_first()
        states, actions = self.states[: tables.SHOWN_ROWS], self.actions[: tables.SHOWN_COLUMNS]
        rows = [
            [state, f"{v[s]:.6g}", self.actions[policy[s]]]
            + [f"{each:.6g}" if each > -np.inf else "forbidden" for each in q[s, : len(actions)]]
            for s, state in enumerate(states)
        ]
        columns = ["V*", "best action", *(f"Q*(·, {action})" for action in actions)]
        caption = f"{self}{', at the first step' * (self.q.ndim == 3)}."
        return tables.corner(caption, rows, columns, q.shape)


@checked
def solve(mdp: MDP, tolerance: NonNegative = 0.0, horizon: Count | None = None) -> Solution:
    """The optimal values and policy of an MDP.

    Parameters
    ----------
    mdp
        If its gamma is 1 and there is no horizon, the values are those of the total reward. Every
        state must then have a way to a terminal one, or to some other place where rewards cease.
    tolerance
        How far off each value may be. With 0 they are exact but for rounding.
    horizon
        If given, the number of steps after which everything ends. Gamma still applies.

    Returns
    -------
    Solution
        With `v`, `q` and `policy`. With a horizon, `v[h]` has the values with `horizon - h` steps
        left.
    """
    if horizon:
        return _backward_induction(mdp, horizon)
    return _undiscounted(mdp) if mdp.gamma == 1 else optimum(mdp, mdp.rewards, tolerance)


@checked
def policy_value(mdp: MDP, policy: Any, horizon: Count | None = None) -> np.ndarray:
    """The value of a policy in each state.

    Parameters
    ----------
    mdp, horizon
        As for `solve`.
    policy
        The number of each state's action (S,), or the chances of its actions (S, A). With a horizon
        H it may change with the step: (H, S) of integers, or (H, S, A). By name, it is a dictionary
        or Series from states to actions, or a DataFrame of chances with a column for each action.

    Returns
    -------
    numpy.ndarray
        Of shape (S,). With a horizon it is (H + 1, S), where row h has H - h steps left.
    """
    chances, rewards = _chances(mdp, policy, horizon), np.where(mdp.allowed, mdp.rewards, 0)
    if horizon:
        require_memory(8 * horizon * mdp.n_states, f"horizon={horizon}")
        later = [np.zeros(mdp.n_states)]
        for now in np.broadcast_to(chances, (horizon, *mdp.shape))[::-1]:
            later.append((now * _backup(mdp, rewards, later[-1])).sum(axis=1))
        return np.array(later[::-1])
    # The policy leaves an MDP with one action.
    _, pair, successor, probability, *_ = mdp.outcomes
    state, weight = pair // mdp.n_actions, probability * chances.ravel()[pair]
    reward = (chances * rewards).sum(axis=1)[state]
    listing = layouts.Listing(mdp.states, range(1), state, successor, weight, reward)
    return solve(MDP.from_listing(listing, mdp.gamma)).v


def optimum(mdp: MDP, rewards: np.ndarray, tolerance: float = 0.0) -> Solution:
    """Solve a discounted MDP's dynamics for any `rewards` of shape (S, A)."""
    residual = tolerance * (1 - mdp.gamma)
    model = planning.model_of(mdp, rewards)._replace(tie=_TIE, tolerance=residual)
    rewards = model.reward.reshape(mdp.shape)
    model.v[:] = functools.reduce(np.maximum, rewards.T)  # the first sweep from 0, for free
    converge(model)
    q = functools.partial(_backup, mdp, rewards, model.v)
    return Solution(model.scratch.new, model.policy, mdp.states, mdp.actions, q)


def _backup(mdp: MDP, rewards: np.ndarray, v: np.ndarray) -> np.ndarray:
    return rewards + mdp.gamma * mdp.expected(v)


def converge(model: planning.Model) -> int:
    """`planning.plan` in slices, with heavier tools for large, slow chains. Returns the work."""
    n, gamma, total = len(model.v), model.gamma, 0
    chain, budget = model.scratch.chain, 300 * (len(model.successor) + 10 * n)
    states, heavy, krylov = model.scratch.states, gamma == 1, True
    while True:
        parallel.checkpoint()
        converged, solved, work = planning.iterate(model, states, 0 if heavy else budget)
        total += work
        if converged:
            return total
        if heavy:
            if gamma == 1:
                _require_an_end(chain, krylov)
            correction, krylov = markov.evaluate_sparse(chain, gamma, krylov)
            model.v[:] += correction - chain.reward
            total += 200_000 + 200 * int((chain.end - chain.begin).sum())
        heavy, budget = heavy or not solved, 2 * budget
        # A policy improves one state further along a path at each round. Sweeps in place, to and
        # fro, go faster.
        in_place = model._replace(scratch=model.scratch._replace(new=model.v))
        for _ in range(20 * (gamma < 1 and len(model.reward) > n)):
            planning.iterate(in_place, states[::-1].copy(), 0)
            planning.iterate(in_place, states, 0)


def _require_an_end(chain: markov.Chain, krylov: bool) -> None:
    """Refuse a chain whose total reward is infinite, or is lost in the rounding."""
    if not chain.reaches(chain.begin == chain.end).all():
        raise ValueError(
            f"gamma=1: some policy earns for ever, so the value is infinite. {_REPAIR}"
        )
    steps, _ = markov.evaluate_sparse(chain._replace(reward=np.ones(len(chain.end))), 1, krylov)
    if not 0 < steps.min() <= steps.max() < _MOST_STEPS:
        raise ValueError(f"gamma=1: episodes can last over {_MOST_STEPS:g} steps. {_REPAIR}")


def _backward_induction(mdp: MDP, horizon: int) -> Solution:
    require_memory(8 * horizon * (mdp.rewards.size + 2 * mdp.n_states), f"horizon={horizon}")
    model = planning.model_of(mdp, mdp.rewards)._replace(tie=_TIE)
    v, q = np.zeros((horizon + 1, mdp.n_states)), np.empty((horizon, *mdp.shape))
    policy = np.empty((horizon, mdp.n_states), int)
    for h in reversed(range(horizon)):
        planning.sweep(model)
        q[h], policy[h] = model.scratch.q, model.policy
        v[h] = model.v[:] = q[h].max(axis=1)
    return Solution(v, policy, mdp.states, mdp.actions, q.view)


def _undiscounted(mdp: MDP) -> Solution:
    """The greatest total reward, by policy iteration from a policy that ends for certain.

    A state from which one can idle for ever at no reward gets one action more: to stop. Each round
    keeps the policy ending, unless some cycle pays, and the value is infinite.
    """
    from scipy import sparse
    from scipy.sparse import csgraph

    first, pair, successor, probability, *_ = mdp.outcomes
    n, idle = mdp.n_states, mdp.rewards == 0
    while (leaves := idle & (mdp.expected(~idle.any(axis=1)) > 0)).any():
        idle &= ~leaves
    stops, state = idle.any(axis=1), pair // mdp.n_actions
    moves = mdp.allowed.ravel()[pair]
    backwards = sparse.csr_array((probability[moves], (successor[moves], state[moves])), (n, n))
    distance = csgraph.dijkstra(backwards, True, stops.nonzero()[0], unweighted=True, min_only=True)
    for s in np.flatnonzero(distance == np.inf).tolist():
        raise ValueError(
            f"gamma=1: from state {mdp.states[s]!r} the rewards never end, as no"
            f" terminal state is reached. {_REPAIR}"
        )
    nearer = np.bincount(pair, probability * moves * (distance[successor] < distance[state]))
    after_each_state = np.arange(1, n + 1) * mdp.n_actions  # comes its stop, with no entries
    wider = mdp.outcomes._replace(first=np.insert(first, after_each_state, first[after_each_state]))
    rewards = np.c_[mdp.rewards, np.where(stops, 0, -np.inf)]
    ending = np.where(stops, mdp.n_actions, nearer.reshape(mdp.shape).argmax(axis=1))
    only_those = np.where(ending[:, None] == np.arange(mdp.n_actions + 1), rewards, -np.inf)
    model = planning.model_from(only_those, wider, 1.0)._replace(tie=_TIE_WITHOUT_DISCOUNT)
    converge(model)
    model.reward[:] = rewards.ravel()
    converge(model)
    policy = np.where(model.best == mdp.n_actions, idle.argmax(axis=1), model.best)
    q = _backup(mdp, mdp.rewards, model.v)
    return Solution(model.v, policy, mdp.states, mdp.actions, q.view)


def _chances(mdp: MDP, policy: Any, horizon: int | None) -> np.ndarray:
    """The chance of each action: of shape (S, A), or (H, S, A) if it changes with the step."""
    table: np.ndarray = np.asarray(_by_number(mdp, policy))
    steps = horizon or -1, mdp.n_states
    by_step = table.shape == steps and (table.dtype.kind in "iu" or steps != mdp.shape)
    if (by_step or table.shape == mdp.shape[:1]) and np.isin(table, range(mdp.n_actions)).all():
        table = table[..., None] == np.arange(mdp.n_actions)
    elif by_step or table.shape not in (mdp.shape, (*steps, mdp.n_actions)):
        raise ValueError(
            f"policy needs {mdp.n_states} actions, each 0 to {mdp.n_actions - 1}, or their chances"
            f" in shape {mdp.shape}. With a horizon, it may have one of those for each step"
        )
    row, n_rows = np.arange(table.size) // mdp.n_actions, table.size // mdp.n_actions

    def title(row: int) -> str:
        return f"policy in state {mdp.states[row % mdp.n_states]!r}"

    given = layouts.numbers("policy", table).ravel()
    chances = layouts.distributions(row, given, n_rows, title).reshape(table.shape)
    for *_, s, a in np.argwhere((chances > 0) & ~mdp.allowed):
        raise ValueError(f"{title(s)} plays {mdp.actions[a]!r}, which is forbidden")
    return chances


def _by_number(mdp: MDP, policy: Any) -> Any:
    """A policy that names its states or its actions, as an array in the MDP's order."""
    if hasattr(policy, "columns"):
        table, rows = np.zeros(mdp.shape), layouts.places("policy", policy.index, mdp.states)
        table[np.ix_(rows, layouts.places("policy", policy.columns, mdp.actions))] = policy
        return table
    if hasattr(policy, "keys"):
        given, chosen = dict(policy), np.where(mdp.terminal, mdp.allowed.argmax(axis=1), -1)
        states = layouts.places("policy", given, mdp.states)
        chosen[states] = layouts.places("policy", given.values(), mdp.actions)
        for s in np.flatnonzero(chosen < 0).tolist():
            raise ValueError(f"policy has no action for state {mdp.states[s]!r}")
        return chosen
    named = np.ndim(policy) == 1 and any(isinstance(action, str) for action in policy)
    return layouts.places("policy", policy, mdp.actions) if named else policy
