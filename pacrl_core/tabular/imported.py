"""Finite MDPs from Gymnasium's toy-text environments."""

from typing import Annotated, Any, Literal

import numpy as np

from pacrl_core.checks import Discount, Name, checked
from pacrl_core.tabular.mdp import MDP


@checked
def from_gymnasium(
    env: Any,
    gamma: Discount = 0.95,
    restart: Annotated[Literal["next-step", "same-step"], Name] = "next-step",
) -> MDP:
    """The MDP of an environment that lists its transitions, such as FrozenLake or Taxi.

    `env` is the environment or its name. Wrappers, and so time limits, are left out. When an
    episode ends the task restarts, so that the learner lives on, in one of Gymnasium's two ways:

    - "next-step": the terminal state is entered, and any action there pays 0 and restarts.
    - "same-step": the step that ends the episode leads straight to a new start. Ending then earns
      nothing by itself: in CliffWalking, pacing for ever becomes as good as reaching the goal.
    """
    if isinstance(env, str):
        import gymnasium

        env = gymnasium.make(env)
    inner = getattr(env, "unwrapped", env)
    if not (hasattr(inner, "P") and hasattr(inner, "initial_state_distrib")):
        raise TypeError(
            f"env={env}: it must list its transitions in `P` and its start in"
            " `initial_state_distrib`, as FrozenLake, Taxi and CliffWalking do"
        )
    if getattr(inner, "fickle_passenger", False):
        raise ValueError("fickle_passenger=True: Taxi's table of transitions leaves that out")
    start, shape = np.asarray(inner.initial_state_distrib), (len(inner.P), len(inner.P[0]))
    restarts = [(state, start[state]) for state in np.flatnonzero(start)]
    terminal = _terminal_states(inner.P, start) if restart == "next-step" else set()
    rows = []
    for state, action in np.ndindex(shape):
        listed = [(1, state, 0, True)] if state in terminal else inner.P[state][action]
        for chance, successor, reward, ends in listed:
            restarting = state in terminal or (ends and successor not in terminal)
            for reached, share in restarts if restarting else [(successor, 1)]:
                rows.append((state, action, chance * share, reached, reward))
    paid = [reward for _, _, chance, _, reward in rows if chance]
    low, high = min(paid), max(paid)
    return MDP.from_outcomes(shape, rows, gamma, start, (low, high if high > low else low + 1))


def _terminal_states(table: Any, start: np.ndarray) -> set[int]:
    """The states in which an episode can end."""
    living, terminal = set(np.flatnonzero(start)), set()
    waiting = list(living)
    while waiting:
        outcomes = table[waiting.pop()]
        for action in range(len(outcomes)):
            for chance, successor, _, ends in outcomes[action]:
                if chance and ends:
                    terminal.add(successor)
                elif chance and successor not in living:
                    living.add(successor)
                    waiting.append(successor)
    if both := living & terminal:
        raise ValueError(
            f"episodes both end and go on in state {min(both)}: use restart='same-step'"
        )
    return terminal
