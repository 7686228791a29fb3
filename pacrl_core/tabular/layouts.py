"""The layouts in which people hold an MDP, each turned into one list of outcomes."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pacrl_core.checks import Count, check, require_memory
from pacrl_core.tabular.tables import Table, abridged, spelt

_FLOAT32 = 5e-6  # what a sum of float32 probabilities may be off by
_MOST_ROUNDING = 0.05  # a sum that is further than this from 1 is never put down to rounding
_END = "(end)"  # the state in which episodes end, where a table has none of its own


class Listing(NamedTuple):
    """The names of the states and actions, and the outcomes as given: unsorted and unchecked."""

    states: Sequence[Hashable]
    actions: Sequence[Hashable]
    pair: np.ndarray
    successor: np.ndarray
    probability: np.ndarray
    reward: np.ndarray  # -inf forbids the pair


def by_state(transitions: Any, rewards: Any) -> Listing:
    """From transitions of shape (S, A, S), or sparse of shape (S A, S)."""
    if isinstance(transitions, Mapping) or hasattr(transitions, "columns"):
        raise TypeError(
            "transitions must be an array: give a table to MDP.from_table, and an environment's"
            " `P` to from_gymnasium"
        )
    if _holds_sparse(transitions):
        raise TypeError("transitions has one matrix for each action: use MDP.from_action_matrices")
    size = (table := _matrix("transitions", transitions)).shape
    dense = len(size) == 3 and size[0] == size[2]
    if 0 in size or not (dense or (_is_sparse(table) and size[0] % size[-1] == 0)):
        raise ValueError(
            f"transitions has shape {size}: it must be (S, A, S), or sparse (S*A, S). For one"
            " matrix for each action, (A, S, S), use MDP.from_action_matrices"
        )
    _require_one_order(rewards)
    table, n_states = table.reshape(-1, size[0]) if dense else table, size[-1]
    # A row with no entries gets one of 0, by which a reward of -inf can forbid it.
    pair, successor = table.nonzero()
    empty = np.flatnonzero(np.bincount(pair, minlength=table.shape[0]) == 0)
    pair, successor = np.r_[pair, empty], np.r_[successor, 0 * empty]
    probability = numbers("transitions", table[pair, successor]).ravel()
    shape = n_states, table.shape[0] // n_states
    reward = _rewards_at(_matrix("rewards", rewards), shape, pair, successor)
    return Listing(range(n_states), range(shape[1]), pair, successor, probability, reward)


def by_action(matrices: Any, rewards: Any) -> Listing:
    """From one matrix of shape (S, S) for each action, dense or sparse."""
    if isinstance(matrices, Mapping) or not np.iterable(matrices) or _is_sparse(matrices):
        raise TypeError("matrices must be a list of matrices, in the order of the actions")
    matrices = list(matrices)
    by_transition = _holds_sparse(rewards) or _matrix("rewards", rewards).ndim == 3
    _require_one_order(*matrices, *(rewards if by_transition else [rewards]))
    rewards = _interleaved("rewards", rewards) if by_transition else rewards
    return by_state(_interleaved("matrices", matrices), rewards)


def by_outcome(shape: tuple[int, int], outcomes: Any) -> Listing:
    """From rows of (state, action, probability, successor, reward), all of them numbers."""
    n_states, n_actions = shape = check("shape", shape, tuple[Count, Count])
    rows = numbers("outcomes", outcomes, forbids=True)
    if rows.ndim != 2 or rows.shape[1] != 5 or len(rows) < n_states * n_actions:
        raise ValueError(
            f"outcomes has shape {rows.shape}: it needs 5 columns, and a row for every pair"
        )
    state, action, probability, successor, reward = rows.T
    for column, count in (state, n_states), (action, n_actions), (successor, n_states):
        if not np.isin(column, np.arange(count)).all():
            raise ValueError(f"outcomes names a state or action that is not in shape={shape}")
    pair = (state * n_actions + action).astype(int)
    return Listing(range(n_states), range(n_actions), pair, successor, probability, reward)


def by_name(frame: Any, terminal: Any) -> Listing:
    """From a table of named states and actions, in which the `terminal` states need no rows."""
    if hasattr(frame, "unwrapped") or (isinstance(frame, Mapping) and 0 in frame):
        raise TypeError("an environment, or its `P`, goes to from_gymnasium")
    table = Table(frame, "the table", ["state", "action", "next_state", "probability", "reward"])
    states, (state, successor) = table.names("state", "next_state")
    actions, (action,) = table.names("action")
    probability, reward = table.numbers("probability", 0, 1), table.numbers("reward", high=1e100)
    require_memory(160 * len(states) * len(actions), "this MDP")
    ends, done = np.zeros(len(states), bool), table.endings()
    ends[places("terminal", spelt("terminal", terminal), states)] = True
    active = state[((successor != state) | (reward != 0)) & ~ends[state]]
    elsewhere = done & np.isin(successor, active)  # they end in a state where others go on
    ends[successor[done & ~elsewhere]] = True
    if elsewhere.any():
        successor[elsewhere], states, ends = len(states), (*states, _END), np.r_[ends, True]
    if len(unlisted := np.setdiff1d(np.flatnonzero(~ends), state)):
        names = abridged([states[each] for each in unlisted])
        raise ValueError(
            f"the table leads to {names}, but has no rows from there: check the spelling, add the"
            f" rows, or if episodes end there pass terminal=[{names}]"
        )
    rows = np.c_[state * len(actions) + action, successor, probability, reward][~ends[state]]
    absent = np.setdiff1d(np.arange(len(states) * len(actions)), rows[:, 0].astype(int))
    home = absent // len(actions)
    rows = np.r_[rows, np.c_[absent, home, np.ones(len(home)), np.where(ends[home], 0, -np.inf)]]
    rows = rows[np.lexsort(rows.T[::-1])]  # so that the order of the rows makes no difference
    return Listing(states, actions, *rows.T[:2].astype(int), *rows.T[2:])


def places(title: str, given: Any, names: Sequence[Hashable]) -> np.ndarray:
    """Where each of the `given` names stands among `names`."""
    place = {name: index for index, name in enumerate(names)}
    if unknown := [name for name in given if not isinstance(name, Hashable) or name not in place]:
        raise ValueError(f"{title} names {abridged(unknown)}, not one of {abridged(names)}")
    return np.array([place[name] for name in given], int)


def numbers(name: str, value: Any, forbids: bool = False) -> np.ndarray:
    """`value` as an array of finite floats. Where it `forbids` actions, -inf is allowed too."""
    try:
        array = np.asarray(value)
        array = np.array(array.tolist()) if array.dtype == object else array
        array = array.astype(float, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a rectangular array of real numbers") from None
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries: fill them (a reward of -inf forbids a pair)")
    if not (np.isfinite(array) | (forbids & (array == -np.inf))).all():
        raise ValueError(f"{name} holds NaN or infinity: every entry must be finite")
    return array


def distributions(
    row: np.ndarray, probability: np.ndarray, n_rows: int, title: Callable[[int], str]
) -> np.ndarray:
    """The probabilities, scaled to sum to exactly 1 in each row. `title(row)` is for messages.

    A sum may be off by what rounding explains: to float32, or to three decimals or more.
    """
    for entry in np.flatnonzero(probability < 0):
        raise ValueError(
            f"{title(row[entry])} holds {probability[entry]:g}: a probability cannot be negative"
        )
    totals = np.bincount(row, probability, n_rows)
    if (error := np.abs(totals - 1) - _FLOAT32).max() > 0:
        unit = np.zeros(len(row))  # of each probability's last decimal place
        for decimals in 6, 5, 4, 3:
            unit[np.isclose(probability, probability.round(decimals), 1e-7, 0)] = 10.0**-decimals
        units = np.bincount(row, unit * (probability > 0), n_rows)
        # Half a unit for each entry, and one more for all those that were rounded away.
        explained = units / 2 + units / np.bincount(row, probability > 0, n_rows).clip(1)
        for bad in np.flatnonzero(error > explained.clip(0, _MOST_ROUNDING)).tolist():
            repair = "divide it by its sum" if totals[bad] else "or forbid it by a reward of -inf"
            raise ValueError(
                f"{title(bad)} sums to {totals[bad]:.7g}: it must sum to 1. Look for a missing or"
                f" repeated entry{'; if it was only rounded, ' if totals[bad] else ', '}{repair}"
            )
    return probability / totals[row]


def _matrix(name: str, value: Any) -> Any:
    """A sparse matrix with each entry once and in order, or else an array of `numbers`."""
    if not _is_sparse(value):
        return numbers(name, value, forbids=True)
    require_memory(40 * max(value.shape[0], value.nnz), "this MDP")
    return value.tocoo().tocsr()


def _is_sparse(value: Any) -> bool:
    return hasattr(value, "tocoo")


def _holds_sparse(value: Any) -> bool:
    listed = isinstance(value, list | tuple | np.ndarray) and getattr(value, "ndim", 1) == 1
    return listed and any(map(_is_sparse, value))


def _require_one_order(*given: Any) -> None:
    """Arrays are read by position, so the labels of pandas' objects must not say otherwise."""
    orders: dict[frozenset, list[str]] = {}
    for axis in (axis for each in given for axis in getattr(each, "axes", [])):
        for labels in [*map(str, range(len(axis)))], [*map(str, axis)]:
            if orders.setdefault(frozenset(labels), labels) != labels:
                raise ValueError(
                    f"the labels {abridged(labels)} are out of order: all rows and columns must"
                    " list the states, and the actions, in one order. See pandas' sort_index"
                )


def _interleaved(name: str, given: Any) -> Any:
    """One matrix for each action, as one array (S, A, S), or one sparse matrix (S A, S)."""
    matrices = [_matrix(name, each) for each in given]
    sizes = {matrix.shape for matrix in matrices}
    if len(sizes) != 1 or len(size := min(sizes)) != 2 or not 0 < size[0] == size[1]:
        raise ValueError(
            f"{name} holds the shapes {abridged(sorted(sizes))}: each action needs one (S, S)."
            " Arrays of shape (S, A, S) go to MDP itself"
        )
    if not _holds_sparse(matrices):
        return np.stack(matrices, axis=1)
    from scipy import sparse

    stack = sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")
    return stack[np.arange(stack.shape[0]).reshape(-1, size[0]).T.ravel()]


def _rewards_at(
    rewards: Any, shape: tuple[int, int], pair: np.ndarray, successor: np.ndarray
) -> np.ndarray:
    """The reward of each outcome, from rewards by state, by pair or by transition."""
    state, action = np.divmod(pair, shape[1])
    if _is_sparse(rewards) and rewards.shape == (shape[0] * shape[1], shape[0]):
        return numbers("rewards", rewards[pair, successor], forbids=True).ravel()
    if rewards.shape == (*shape, shape[0]):
        return rewards[state, action, successor]
    if rewards.shape in (shape, shape[:1], (shape[0], 1)):
        table = _matrix("rewards", rewards.toarray()) if _is_sparse(rewards) else rewards
        return np.broadcast_to(table.reshape(shape[0], -1), shape)[state, action]
    raise ValueError(
        f"rewards has shape {rewards.shape}: it must be {shape[:1]} by state, {shape} by state and"
        " action, or by transition, laid out like the transitions"
    )
