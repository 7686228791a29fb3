"""A finite Markov decision process (MDP), stored by its possible outcomes.

There are S states and A actions, and playing action a in state s is the *pair* number s A + a.
Each pair has a list of *outcomes*: a probability, a successor and a reward. Two outcomes may share
a successor, which is how a reward is random. So an MDP costs by its non-zero entries.
"""

import functools
import hashlib
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from pacrl_core.checks import Number, Unit, check, require_memory
from pacrl_core.tabular import layouts, tables

if TYPE_CHECKING:
    import pandas as pd

MAX_GAMMA = 1 - 1e-6
"""Between this discount and 1, rounding hides the difference between good and bad actions."""

_Reward = Annotated[float, Field(ge=-1e100, le=1e100), Number]


class Outcomes(NamedTuple):
    """The outcomes of pair p are the entries first[p] to first[p + 1] - 1 of the other arrays.

    A forbidden pair has one outcome, which is never drawn: it stays put, for the least reward.
    """

    first: np.ndarray
    pair: np.ndarray
    successor: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    cumulative: np.ndarray  # the probabilities of the pair, summed up to this outcome


class MDP:
    """An immutable finite MDP. See also `from_action_matrices`, `from_table` and `from_outcomes`.

    Parameters
    ----------
    transitions
        The chance of each next state: of shape (S, A, S), or scipy sparse of shape (S A, S).
        Probabilities that were rounded to three decimals or more are scaled to sum to 1.
    rewards
        By state (S,), by pair (S, A), or by transition, in the shape of `transitions`. A reward
        of -inf forbids the pair, whose transitions are then ignored.
    gamma
        The discount. It may be 1 for `solve`, `policy_value` and episodic learners.
    start
        The first state, or its distribution: an array, or a dictionary by state. None is the
        first state that is not terminal.
    reward_range
        The least and greatest reward that a learner should think possible. None takes them from
        `rewards`.
    bernoulli
        Whether each reward is one end of that range, drawn to have the given mean.
    name
        What tables and figures call it.

    Attributes
    ----------
    n_states, n_actions
        S and A.
    states, actions
        Their names, in the order that all arrays follow: 0, 1, ... unless they came in a table.
    rewards
        The mean reward of each pair, of shape (S, A), and -inf where it is forbidden.
    allowed
        Of shape (S, A): False where the action is forbidden. No learner plays those.
    start
        The distribution of the first state, of shape (S,).
    outcomes
        Every pair's outcomes, as flat arrays.
    gamma, reward_range, name
        As given. MDPs that differ only in their names are equal.
    """

    n_states: int
    n_actions: int
    states: Sequence[Hashable]
    actions: Sequence[Hashable]
    rewards: np.ndarray
    allowed: np.ndarray
    start: np.ndarray
    outcomes: Outcomes
    gamma: float
    reward_range: tuple[float, float]
    name: str | None

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        gamma: float = 0.95,
        start: Any = 0,
        reward_range: tuple[float, float] | None = (0, 1),
        bernoulli: bool = False,
        name: str | None = None,
    ) -> None:
        listing = layouts.by_state(transitions, rewards)
        self._build(listing, gamma, start, reward_range, name, check("bernoulli", bernoulli, bool))

    @classmethod
    def from_action_matrices(
        cls,
        matrices: Any,
        rewards: Any,
        gamma: float = 0.95,
        start: Any = 0,
        reward_range: tuple[float, float] | None = None,
        name: str | None = None,
    ) -> Self:
        """An MDP from one transition matrix for each action.

        Parameters
        ----------
        matrices
            Of shape (A, S, S), or a list of A matrices of shape (S, S), dense or sparse. Row s
            has the chances of the next states.
        rewards
            By state (S,), by pair (S, A), or by transition, laid out like `matrices`.
        gamma, start, reward_range, name
            As for `MDP`. The range comes from the rewards unless it is given.
        """
        return cls.from_listing(
            layouts.by_action(matrices, rewards), gamma, start, reward_range, name
        )

    @classmethod
    def from_table(
        cls,
        frame: Any,
        gamma: float = 0.95,
        start: Any = None,
        reward_range: tuple[float, float] | None = None,
        terminal: Any = (),
        name: str | None = None,
    ) -> Self:
        """An MDP from a table with a row for each outcome. A pair with no rows is forbidden.

        Parameters
        ----------
        frame
            A DataFrame with the columns state, action, next_state, probability and reward, in any
            order and letter case. States and actions may be names: arrays follow their sorted
            order, which is in `states` and `actions`. A column terminated, terminal or done says
            which rows end an episode. If they lead where others go on, they are led to one more
            state, "(end)", which comes last.
        gamma, start, reward_range, name
            As for `MDP`, with `start` by name. The range comes from the rewards unless it is given.
        terminal
            The states in which episodes end. They need no rows: they stay put and pay 0.
        """
        return cls.from_listing(layouts.by_name(frame, terminal), gamma, start, reward_range, name)

    @classmethod
    def from_outcomes(
        cls,
        shape: tuple[int, int],
        outcomes: Any,
        gamma: float = 0.95,
        start: Any = 0,
        reward_range: tuple[float, float] | None = (0, 1),
        name: str | None = None,
    ) -> Self:
        """An MDP from a list of its outcomes.

        Parameters
        ----------
        shape
            (S, A).
        outcomes
            Rows of (state, action, probability, successor, reward), at least one for each pair.
        gamma, start, reward_range, name
            As for `MDP`.
        """
        return cls.from_listing(
            layouts.by_outcome(shape, outcomes), gamma, start, reward_range, name
        )

    @classmethod
    def from_listing(cls, listing: layouts.Listing, *settings: Any, **named: Any) -> Self:
        """An MDP from the form that `layouts` gives them all, and the settings of `MDP`."""
        mdp = cls.__new__(cls)
        mdp._build(listing, *settings, **named)
        return mdp

    def _build(
        self,
        listing: layouts.Listing,
        gamma: float,
        start: Any = None,
        reward_range: tuple[float, float] | None = None,
        name: str | None = None,
        bernoulli: bool = False,
    ) -> None:
        if MAX_GAMMA < (gamma := check("gamma", gamma, Unit)) < 1:
            raise ValueError(f"gamma={gamma}: it may be at most {MAX_GAMMA}, or exactly 1")
        allowed = _allowed(listing)
        paid = listing.reward[allowed.ravel()[listing.pair] & (listing.probability > 0)]
        reward_range = checked_range(reward_range, paid)
        outcomes = _outcomes(listing, allowed, reward_range, bernoulli)
        mean = np.bincount(outcomes.pair, outcomes.probability * outcomes.reward)
        fields = vars(self)  # past __setattr__, which refuses
        fields.update(n_states=len(allowed), n_actions=allowed.shape[1], allowed=allowed)
        fields.update(states=listing.states, actions=listing.actions, outcomes=outcomes)
        fields.update(gamma=gamma, reward_range=reward_range, name=check("name", name, str | None))
        fields.update(rewards=np.where(allowed, mean.reshape(self.shape), -np.inf))
        self.__setstate__({"start": self._start(start)})

    def _start(self, start: Any) -> np.ndarray:
        start = self.states[int(self.terminal.argmin())] if start is None else start
        if np.isscalar(start) or (isinstance(start, Hashable) and isinstance(self.states, tuple)):
            start = {start: 1}
        if hasattr(start, "keys"):
            weights, given = np.zeros(self.n_states), dict(start)
            places = layouts.places("start", given, self.states)
            weights[places] = layouts.numbers("start", [*given.values()])
        elif (weights := layouts.numbers("start", start)).shape != (self.n_states,):
            raise ValueError(f"start has shape {weights.shape}: it must be ({self.n_states},)")
        return layouts.distributions(np.zeros(self.n_states, int), weights, 1, lambda _: "start")

    @property
    def shape(self) -> tuple[int, int]:
        """(S, A)."""
        return self.n_states, self.n_actions

    @property
    def reward_span(self) -> float:
        """The width of the reward range."""
        return self.reward_range[1] - self.reward_range[0]

    @property
    def value_range(self) -> tuple[float, float]:
        """(Vmin, Vmax): the values of the least and of the greatest reward for ever."""
        if self.gamma == 1:
            raise ValueError(
                "gamma=1: this needs gamma < 1, as in mdp.replace(gamma=0.99). Only solve,"
                " policy_value and episodic learners, such as UCFH, work without a discount"
            )
        return self.reward_range[0] / (1 - self.gamma), self.reward_range[1] / (1 - self.gamma)

    @property
    def terminal(self) -> np.ndarray:
        """Of shape (S,): True where every allowed action stays put and pays 0."""
        _, pair, successor, _, reward, _ = self.outcomes
        state = pair // self.n_actions
        goes_on = ((successor != state) | (reward != 0)) & self.allowed.ravel()[pair]
        return np.bincount(state, goes_on) == 0

    @property
    def transitions(self) -> np.ndarray:
        """The transition probabilities as a new dense array of shape (S, A, S)."""
        require_memory(8 * self.rewards.size * self.n_states, "dense transitions")
        dense = np.zeros((self.rewards.size, self.n_states))
        np.add.at(dense, (self.outcomes.pair, self.outcomes.successor), self.outcomes.probability)
        return dense.reshape(*self.shape, self.n_states)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the content, names aside."""
        digest = hashlib.sha256(repr((self.shape, self.gamma, self.reward_range)).encode())
        for array in (self.start, self.allowed, *self.outcomes):
            digest.update(array.data)
        return digest.hexdigest()

    def expected(self, values: np.ndarray) -> np.ndarray:
        """The mean of `values`, of shape (S,), at the next state of each pair: shape (S, A)."""
        weighted = self.outcomes.probability * values[self.outcomes.successor]
        return np.bincount(self.outcomes.pair, weighted).reshape(self.shape)

    def normalized(self) -> Self:
        """The same MDP with its reward range mapped onto [0, 1]."""
        listing = self._listing((self.outcomes.reward - self.reward_range[0]) / self.reward_span)
        return self.from_listing(listing, self.gamma, self.start, (0, 1), self.name)

    def replace(self, **changes: Any) -> Self:
        """A copy with another `gamma`, `start`, `reward_range` or `name`."""
        settings = {key: vars(self)[key] for key in ("gamma", "start", "reward_range", "name")}
        if unknown := changes.keys() - settings.keys():
            raise TypeError(f"replace changes {', '.join(settings)}, but not {min(unknown)}")
        return self.from_listing(self._listing(self.outcomes.reward), **(settings | changes))

    def to_frame(self) -> "pd.DataFrame":
        """One row for each outcome of an allowed pair: the table that `from_table` reads."""
        _, pair, successor, probability, reward, _ = self.outcomes
        frame = tables.of_pairs(self.states, self.actions, pair)
        frame["next_state"] = tables.named(self.states, successor)
        frame = frame.assign(probability=probability, reward=reward)
        return frame[self.allowed.ravel()[pair]].reset_index(drop=True)

    def _listing(self, reward: np.ndarray) -> layouts.Listing:
        _, pair, successor, probability, *_ = self.outcomes
        reward = np.where(self.allowed.ravel()[pair], reward, -np.inf)
        return layouts.Listing(self.states, self.actions, pair, successor, probability, reward)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for array in (self.start, self.rewards, self.allowed, *self.outcomes):
            array.flags.writeable = False

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"an MDP is immutable: cannot set {name}; see replace")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MDP) and other.fingerprint == self.fingerprint

    def settings(self) -> dict[str, Any]:
        """What tells it from others of its name, for a label. Its tables are too long for that."""
        return {"n_states": self.n_states, "n_actions": self.n_actions, "gamma": self.gamma}

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        low, high = self.reward_range
        size = f"{self.n_states} states, {self.n_actions} actions"
        return f"MDP({size}, gamma={self.gamma:g}, rewards in [{low:g}, {high:g}])"

    def _repr_html_(self) -> str:
        """A row for each of the first states, with each action's reward and likeliest moves."""
        states, actions = self.states[: tables.SHOWN_ROWS], self.actions[: tables.SHOWN_COLUMNS]
        rows = [
            [state, *(self._in_words(s, a) for a in range(len(actions)))]
            for s, state in enumerate(states)
        ]
        start = [self.states[each] for each in np.flatnonzero(self.start).tolist()]
        title = f"{f'{self.name}: ' if self.name else ''}{self}"
        key = f"mean reward → next state (chance). It starts in {tables.abridged(start, 3)}"
        return tables.corner(f"{title}. Each action's {key}.", rows, [*actions], self.shape)

    def _in_words(self, state: int, action: int, most: int = 3) -> str:
        if not self.allowed[state, action]:
            return "forbidden"
        entries = slice(*self.outcomes.first[state * self.n_actions + action :][:2])
        chance = np.bincount(self.outcomes.successor[entries], self.outcomes.probability[entries])
        reached = sorted(np.flatnonzero(chance).tolist(), key=lambda each: -chance[each])
        moves = [f"{self.states[s]} ({chance[s]:.3g})" for s in reached[:most]]
        more = f" and {len(reached) - most} more" * (len(reached) > most)
        return f"{self.rewards[state, action]:.4g} → {', '.join(moves)}{more}"


def _allowed(listing: layouts.Listing) -> np.ndarray:
    """A reward of -inf forbids a pair, unless only an impossible outcome among others has it."""
    states, actions, pair, _, probability, reward = listing
    possible = np.bincount(pair, probability > 0, len(states) * len(actions)) > 0
    allowed = np.ones((len(states), len(actions)), bool)
    allowed.flat[pair[(reward == -np.inf) & ((probability > 0) | ~possible[pair])]] = False
    for state in np.flatnonzero(~allowed.any(axis=1)).tolist():
        raise ValueError(
            f"every action is forbidden in state {states[state]!r}: if episodes end there,"
            " let one action stay put with a reward of 0"
        )
    return allowed


def checked_range(reward_range: Any, paid: np.ndarray) -> tuple[float, float]:
    """The range as given, which must hold the rewards that are `paid`, or else their own."""
    least, most = (paid.min(), paid.max()) if len(paid) else (0, 0)
    if reward_range is None:
        reward_range = least, most if _apart(least, most) else least + max(1, 1e-5 * abs(least))
    low, high = check("reward_range", reward_range, tuple[_Reward, _Reward])
    if not _apart(low, high):
        raise ValueError(f"reward_range={(low, high)}: the second must be clearly the greater")
    if tables.outside(paid, low, high).any():
        raise ValueError(
            f"rewards run from {least:g} to {most:g}, outside reward_range=({low:g}, {high:g}):"
            " pass a reward_range that holds them, or None to take it from them"
        )
    return low, high


def _apart(low: float, high: float) -> bool:
    return high - low > max(1e-6 * abs(high), 1e-100)


def _outcomes(
    listing: layouts.Listing, allowed: np.ndarray, ends: tuple[float, float], bernoulli: bool
) -> Outcomes:
    """The outcomes that can happen, checked, and in the order of their pairs."""
    states, actions, pair, successor, probability, reward = listing
    (low, high), forbidden = ends, np.flatnonzero(~allowed)
    kept = allowed.ravel()[pair] & (probability != 0)
    pair = np.r_[pair[kept], forbidden]
    successor = np.r_[successor[kept], forbidden // len(actions)]
    probability = np.r_[probability[kept], np.ones(len(forbidden))]
    reward = np.r_[reward[kept].clip(low, high), np.full(len(forbidden), low)]

    def title(pair: int) -> str:
        state, action = states[pair // len(actions)], actions[pair % len(actions)]
        return f"transitions[{tables.abridged([state, action])}]"

    probability = layouts.distributions(pair, probability, allowed.size, title)
    if bernoulli:
        success = (reward - low) / (high - low)
        probability = np.r_[probability * success, probability * (1 - success)]
        reward = np.repeat([high, low], len(pair))
        pair, successor = np.tile(pair, 2), np.tile(successor, 2)
    kept = np.argsort(pair, kind="stable")
    kept = kept[probability[kept] > 0]
    pair, probability = pair[kept], probability[kept]
    first = np.searchsorted(pair, np.arange(allowed.size + 1))
    # Taking 1 off at each new pair keeps the running sum small, and so precise.
    running = np.cumsum(probability - np.diff(pair, prepend=0))
    cumulative = running - (running - probability)[first[:-1]][pair]
    indices = (each.astype(np.uint32) for each in (first, pair, successor[kept]))
    return Outcomes._make((*indices, probability, reward[kept], cumulative))
