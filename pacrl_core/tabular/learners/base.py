"""What a learner is: an immutable specification, and the memory that it starts a run with.

The memory is a `NamedTuple` of arrays and constants, decorated with `@jit.methods`, that has

    greedy(state) -> action       the current policy, without any random exploration
    act(state, rng) -> action     what it plays
    learn(state, action, reward, successor, rng) -> work

where `work` counts the arithmetic spent on planning, and is 0 only if `greedy`, Q and the known set
are unchanged. That is enough for `run` and `audit`. The optional methods of `Learner` let `audit`
prove more. No method may choose an action that `mdp.allowed` forbids: a Q of -inf sees to that.
A learner that plans on its samples needs only one function: see `model_based`.

These methods are compiled without the means to make an array, so `q[s] + 1` does not compile. Nor
does `q[s].max()`, which makes one inside numba: write `q[s, q[s].argmax()]`, or a loop.
"""

from typing import Any

import numpy as np

from pacrl_core.checks import Spec
from pacrl_core.tabular.mdp import MDP

NEVER = np.iinfo(np.int64).max
"""The visits until a change, for a pair that can teach the learner nothing more."""


class Learner(Spec):
    """A learning algorithm and its settings. `replace` gives a copy with some of them changed."""

    @property
    def randomised(self) -> bool:
        """Whether `act` can differ from `greedy`."""
        return False

    @property
    def learns_at_random(self) -> bool:
        """Whether `learn` draws random numbers."""
        return False

    @property
    def name(self) -> str:
        """What figures call it."""
        return type(self).__name__

    @property
    def episode_length(self) -> int | None:
        """For an episodic learner, the steps after which the MDP restarts."""
        return None

    def memory(self, mdp: MDP) -> Any:
        """The memory at the start. Of the MDP it may use the sizes, ranges and `allowed`."""
        raise NotImplementedError

    def values(self, memory: Any) -> np.ndarray | None:
        """Q, of shape (S, A), if the learner keeps one."""
        return None

    def visits_until_change(self, memory: Any) -> np.ndarray | None:
        """A promise: Q and the policy stay as they are until some pair has had this many visits.

        If the memory also has `absorb(state, action, reward, successor, times)`, which takes
        in many visits short of that at once, then `audit` can skip ahead.
        """
        return None

    def known(self, memory: Any, mdp: MDP) -> np.ndarray | None:
        """The known set K of Proposition 1, of shape (S, A)."""
        return None

    def zeta(self, mdp: MDP) -> float | None:
        """ζ, the most updates and escapes; None if Proposition 1 does not cover the learner."""
        return None

    def dont_know(self, memory: Any) -> np.ndarray:
        """The array of one number in which a KWIK learner counts "I don't know". Else empty."""
        return np.zeros(0, int)


def starting_value(mdp: MDP, optimism: float) -> float:
    """The value that lies this part of the way from Vmin to Vmax."""
    low, high = mdp.value_range
    return (1 - optimism) * low + optimism * high
