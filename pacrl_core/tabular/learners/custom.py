"""A reader's own learner, from a few functions."""

import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from pacrl_core import memories
from pacrl_core._internals import jit, randomness
from pacrl_core._internals.freezing import Frozen
from pacrl_core._internals.user_code import NOTHING, WHOLE, Adapter, Pointer, adapted, call
from pacrl_core.checks import Count, NonNegative, check
from pacrl_core.tabular.learners.base import NEVER, Learner
from pacrl_core.tabular.markov import signed
from pacrl_core.tabular.mdp import MDP

_TRIAL_STEPS, _TRIAL_EPISODES = 100, 6  # the most, of the life on which its functions are tried
_ONE_STEP = {  # how a learner without episodes reads one of a single step
    "state": "int(states[0])",
    "action": "int(actions[0])",
    "reward": "float(rewards[0])",
    "next_state": "int(states[1])",
}
_PROMISE = "visits_left(memory, state, action)"
_tried: set[tuple[Pointer, ...]] = set()


@jit.methods
class CustomMemory(NamedTuple):
    """A learner without episodes is served as one whose episodes have a single step."""

    own: Any  # what `start` returned, as it has become
    allowed: np.ndarray
    states: np.ndarray  # of this episode, as are the next two
    actions: np.ndarray
    rewards: np.ndarray
    step: np.ndarray  # one number: the steps played in this episode
    own_greedy: Pointer
    own_learn: Pointer
    own_act: Pointer
    own_visits_left: Pointer

    @property
    def policy(self) -> np.ndarray:
        """By step and state, the greedy action."""
        policy = np.empty((len(self.actions), len(self.allowed)), int)
        jit.specialised(_fill_policy, self)(self, policy)
        return policy

    def legal(self, state: int, action: int) -> int:
        if not 0 <= action < self.allowed.shape[1]:
            raise ValueError("the learner chose an action that is not 0 to n_actions - 1")
        if not self.allowed[state, action]:
            raise ValueError(
                "the learner chose a forbidden action: keep mdp.allowed in its memory, or start"
                " its Q as np.where(mdp.allowed, q, -np.inf)"
            )
        return action

    def greedy_at(self, step: int, state: int) -> int:
        return self.legal(state, call(self.own_greedy.address, (self.own, step, signed(state))))

    def greedy(self, state: int) -> int:
        return self.greedy_at(self.step[0], state)

    def act(self, state: int, rng: Any) -> int:
        if not self.own_act.address:
            return self.greedy(state)
        return self.legal(state, call(self.own_act.address, (self.own, signed(state), rng)))

    def learn(self, state: int, action: int, reward: float, successor: int, rng: Any) -> int:
        step, length = self.step[0], len(self.actions)
        self.states[step], self.states[step + 1] = state, successor
        self.actions[step], self.rewards[step] = action, reward
        self.step[0] = step + 1 if step + 1 < length else 0
        if self.step[0] > 0:
            return 0
        call(self.own_learn.address, (self.own, self.states, self.actions, self.rewards, rng))
        return 4 * length * self.allowed.shape[1]  # a guess at its work


def _fill_policy(memory: CustomMemory, policy: np.ndarray) -> None:
    for step, state in np.ndindex(policy.shape):
        policy[step, state] = memory.greedy_at(step, state)


def _fill_visits_left(memory: CustomMemory, left: np.ndarray) -> None:
    for state, action in np.ndindex(left.shape):
        left[state, action] = call(memory.own_visits_left.address, (memory.own, state, action))


class CustomLearner(Learner):
    """A learner made of a reader's own functions, which runs at compiled speed.

    `greedy`, `learn`, `act` and `visits_left` are compiled by numba. They may use arrays, loops,
    helper functions and most of numpy, and only `learn` may change the memory. Before the first
    run each is also tried as plain Python, and is refused if the two forms disagree.

    Parameters
    ----------
    start
        `start(mdp)` returns the memory: an array, or a tuple of arrays and numbers. It is ordinary
        Python, and must return the same every time. `mdp.allowed` has the actions to choose from.
    greedy
        `greedy(memory, state)` returns the action that the learner thinks best.
    learn
        `learn(memory, state, action, reward, next_state)` takes in one step. With a last
        parameter `rng`, it may draw from that generator, which the run's seed fixes.
    act
        `act(memory, state, rng)`, if given, is played instead of `greedy`.
    visits_left
        `visits_left(memory, state, action)` promises that `greedy`, Q and the known set stay as
        they are until some pair has had that many more visits. 0 means that the pair can never
        change them. With this, and without `act`, `audit` can settle the count of the infinite run.
    label
        Its name in tables and figures.
    q_values, known_set
        Ordinary Python functions of the memory, which return Q and whether each pair is known, of
        shape (S, A). `trace` records them. With both, `audit` checks the conditions of
        Proposition 1, and `greedy` must be greedy in Q.
    complexity
        ζ, the most updates of Q and visits to unknown pairs: a number, or a function of the MDP.
        With it, `audit` checks the third condition too, and gives the bound.
    horizon
        Makes it learn in undiscounted episodes of this many steps. `greedy(memory, step, state)`
        is then told the step, from 0. `learn(memory, states, actions, rewards)` comes once after
        each episode, with the state that it ended in as the last of `states`, and may take `rng`.
    """

    start: Callable[[MDP], Any]
    greedy: Frozen
    learn: Frozen
    act: Frozen | None = None
    visits_left: Frozen | None = None
    label: str = "custom"
    q_values: Callable[[Any], Any] | None = None
    known_set: Callable[[Any], Any] | None = None
    complexity: NonNegative | Callable[[MDP], float] | None = None
    horizon: Count | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.horizon and self.act:
            raise ValueError("with a horizon, leave out act: draw the next policy in learn")
        if self.horizon and self.q_values:
            raise ValueError("with a horizon, leave out q_values: Proposition 1 has no episodes")
        if self.known_set and (self.act or not self.q_values):
            raise ValueError("known_set is for a greedy learner: give q_values too, and no act")
        if self.complexity is not None and not self.known_set:
            raise ValueError("complexity counts visits to unknown pairs: give known_set too")

    @property
    def name(self) -> str:
        return self.label

    @property
    def randomised(self) -> bool:
        return self.act is not None

    @property
    def learns_at_random(self) -> bool:
        return self.learn.asks_for("rng", after=4 if self.horizon else 5)

    @property
    def episode_length(self) -> int | None:
        return self.horizon

    def __repr__(self) -> str:
        return f"CustomLearner({self.label})"

    def __reduce__(self) -> tuple:
        # Plain pickle would store `start` by name, which a lambda or a notebook's function lacks.
        return _revived, (numba.cloudpickle.dumps(self._values()),)

    def memory(self, mdp: MDP) -> CustomMemory:
        own, length = memories.started(self.start, mdp), self.horizon or 1
        episode = np.zeros(length + 1, int), np.zeros(length, int), np.zeros(length)
        adapters = self._adapters(own, *episode)
        pointers = tuple(each.pointer if each else Pointer() for each in adapters)
        if pointers not in _tried:
            self._try_out(adapters, memories.mapped(own, np.copy), mdp)
            _tried.add(pointers)
        return CustomMemory(own, mdp.allowed.copy(), *episode, np.zeros(1, int), *pointers)

    def values(self, memory: Any) -> np.ndarray | None:
        if self.q_values is None:
            return None
        q = np.where(memory.allowed, _shown("q_values", self.q_values, memory, "iuf"), -np.inf)
        if not np.isfinite(q[memory.allowed]).all():
            raise ValueError("q_values returned NaN or infinity for an action that is allowed")
        if self.known_set:
            best, played = q.max(axis=1), q[range(len(q)), memory.policy[0]]
            for state in np.flatnonzero(~np.isclose(played, best, atol=0)):
                raise ValueError(f"in state {state}, greedy does not choose the best of q_values")
        return q

    def known(self, memory: Any, mdp: MDP) -> np.ndarray | None:
        return _shown("known_set", self.known_set, memory, "b") if self.known_set else None

    def zeta(self, mdp: MDP) -> float | None:
        zeta = self.complexity(mdp) if callable(self.complexity) else self.complexity
        return check("complexity", zeta, NonNegative | None)

    def visits_until_change(self, memory: Any) -> np.ndarray | None:
        if self.visits_left is None:
            # To promise one visit is to promise nothing, and has the audit look at every Q.
            return np.ones(memory.allowed.shape, int) if self.known_set else None
        left = np.empty(memory.allowed.shape, int)
        jit.specialised(_fill_visits_left, memory)(memory, left)
        return np.where(left > 0, left, NEVER)

    def _adapters(self, own: Any, states: Any, actions: Any, rewards: Any) -> list[Adapter]:
        """`greedy`, `learn`, `act` and `visits_left`, each for what `CustomMemory` passes it."""
        rng = randomness.example()
        where = "step, state" if self.horizon else "state"
        seen = "states, actions, rewards" if self.horizon else ", ".join(_ONE_STEP)
        learning = f"learn(memory, {seen}{', rng' * self.learns_at_random})"
        episode = dict(memory=own, states=states, actions=actions, rewards=rewards, rng=rng)
        roles: list[Any] = [
            (self.greedy, f"greedy(memory, {where})", WHOLE, dict(memory=own, step=0, state=0)),
            (self.learn, learning, NOTHING, episode, _ONE_STEP),
            (self.act, "act(memory, state, rng)", WHOLE, dict(memory=own, state=0, rng=rng)),
            (self.visits_left, _PROMISE, WHOLE, dict(memory=own, state=0, action=0)),
        ]
        return [function and adapted(function, *role) for function, *role in roles]

    def _try_out(self, adapters: list[Adapter], own: Any, mdp: MDP) -> None:
        """Compare each function with its compiled form, along a short life of random steps."""
        rng, length = randomness.example(), self.horizon or 1
        few = rng.integers(mdp.n_states, size=3)  # met again and again, so that counts grow
        for turn in range(
            memories.affordable(own, _TRIAL_EPISODES if self.horizon else _TRIAL_STEPS)
        ):
            states, rewards = rng.choice(few, length + 1), rng.choice(mdp.outcomes.reward, length)
            actions = np.array(
                [rng.choice(np.flatnonzero(row)) for row in mdp.allowed[states[:-1]]]
            )
            now = dict(step=turn % length, state=int(states[0]), action=int(actions[0]), rng=rng)
            for adapter in filter(None, adapters):
                adapter.verify(memory=own, states=states, actions=actions, rewards=rewards, **now)


def _revived(fields: bytes) -> CustomLearner:
    return CustomLearner(**pickle.loads(fields))


def _shown(role: str, function: Callable[[Any], Any], memory: Any, kinds: str) -> np.ndarray:
    table, shape = np.asarray(function(memory.own)), memory.allowed.shape
    if table.shape != shape or table.dtype.kind not in kinds:
        needed = "True and False" if kinds == "b" else "numbers"
        raise ValueError(
            f"{role} returned {table.dtype} of shape {table.shape}: it must be {needed}, of shape"
            f" {shape}"
        )
    return table
