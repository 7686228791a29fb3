"""A reader's own agents: a fixed rule, or a learner made of a few functions."""

import functools
from typing import Any, NamedTuple

import numpy as np

from pacrl_core import memories
from pacrl_core._internals import jit, randomness
from pacrl_core._internals.freezing import Frozen
from pacrl_core._internals.user_code import ACTION, NOTHING, Adapter, Pointer, adapted, call
from pacrl_core.continuous.agents.base import Agent
from pacrl_core.continuous.agents.bonus import Scale
from pacrl_core.continuous.agents.memory import FixedSize
from pacrl_core.continuous.playing.loop import ActionFault, Transition
from pacrl_core.continuous.setting import Setting
from pacrl_core.continuous.units import Space, Units, from_unit

_USAGES = {
    "greedy": "greedy(memory, h, state)",
    "act": "act(memory, h, state, rng)",
    "learn": "learn(memory, h, state, action, reward, next_state, done)",
}
_DEFAULT_BONUS = 0.25
_BELOW_ONE = 1 - 1e-12  # so that int(state * n) is always one of n bins
_TRIALS = 32  # the most calls on which a function is tried, both plain and compiled


class _Functions(NamedTuple):
    own: Any  # what a `CustomAgent`'s start returned, as it has become
    own_greedy: Pointer
    own_act: Pointer
    own_learn: Pointer
    states: Space
    actions: Space
    state: np.ndarray  # these three are in the functions' units
    action: np.ndarray
    next_state: np.ndarray
    last_step: int
    zero_reward: float
    stored: int
    fault: np.ndarray  # the step and the length of an action that was refused
    words: np.ndarray  # the agent's name and what an action must be, as bytes


@jit.methods
class OwnCode(FixedSize, _Functions):
    """The memory of both: it calls the reader's functions, in the units that they speak."""

    def act(self, step: int, state: np.ndarray, action: np.ndarray, rng: Any) -> int:
        if self.own_act.address:
            self.states.to_own(state, self.state)
            length = call(self.own_act.address, (self.own, step, self.state, self.action, rng))
            self.accept(step, length, action)
        else:
            self.greedy(step, state, action)
        return 0

    def greedy(self, step: int, state: np.ndarray, action: np.ndarray) -> None:
        assert self.own_greedy.address, "a random rule has no greedy action"
        self.states.to_own(state, self.state)
        length = call(self.own_greedy.address, (self.own, step, self.state, self.action))
        self.accept(step, length, action)

    def accept(self, step: int, length: int, action: np.ndarray) -> None:
        if length != len(self.action) or not self.actions.to_unit(self.action, action):
            self.fault[0], self.fault[1] = step, length
            raise ActionFault

    def observe(self, choice: int, seen: Transition) -> None:
        if self.own_learn.address:
            self.states.to_own(seen.state, self.state)
            self.actions.to_own(seen.action, self.action)
            self.states.to_own(seen.next_state, self.next_state)
            left = self.last_step - seen.step
            reward, done = seen.reward + seen.done * left * self.zero_reward, seen.done or left == 0
            arguments = self.own, seen.step, self.state, self.action, reward, self.next_state, done
            call(self.own_learn.address, arguments)

    def explain(self) -> str:
        """Why it raised `ActionFault`."""
        step, length = self.fault
        given = self.action.squeeze() if length == len(self.action) else f"{length} numbers"
        name, wanted = self.words.tobytes().decode().split("\0")
        return (
            f"{name} returned {given} at step {step} for the state {self.state.squeeze()}, but an"
            f" action must be {wanted}"
        )


def _memory(name: str, own: Any, pointers: Any, setting: Setting) -> OwnCode:
    units, stored = setting.own_units, sum(array.size for array in memories.arrays(own))
    points = map(np.zeros, (setting.state_dim, units.action_size, setting.state_dim))
    facts = setting.horizon - 1, setting.zero_reward, stored
    words = np.frombuffer(f"{name}\0{units.describe_actions()}".encode(), np.uint8).copy()
    fault = np.zeros(2, int)
    return OwnCode._make([own, *pointers, *units.spaces(), *points, *facts, fault, words])


class Policy(Agent):
    """A fixed rule, to run, sweep and compare beside the agents that learn.

    Parameters
    ----------
    rule
        `rule(h, state)` returns the action at step h, counted from 0. The state and the action are
        in the problem's units, as its step function has them; a listed action is given by its
        value. A rule that is random takes a numpy `Generator` too: `rule(h, state, rng)`. numba
        compiles the function, with its globals and helpers as they stand now.
    label
        What tables and legends call it. By default, the name of the function.
    """

    rule: Frozen
    label: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.rule.require(self._usage)  # so that the cell that defines it is the one to fail

    def __call__(self, *arguments: Any) -> Any:
        """The rule itself, in plain Python."""
        return self.rule.plain(*arguments)

    @property
    def name(self) -> str:
        return self.label or self.rule.name.replace("<lambda>", "Policy")

    @property
    def randomised(self) -> bool:
        """Whether the rule takes a generator."""
        return self.rule.asks_for("rng", after=2)

    @property
    def _usage(self) -> str:
        return "rule(h, state, rng)" if self.randomised else "rule(h, state)"

    def memory(self, setting: Setting) -> OwnCode:
        rule = _rule(self, setting.own_units, setting.horizon)
        greedy, act = (Pointer(), rule) if self.randomised else (rule, Pointer())
        return _memory(self.name, 0, (greedy, act, Pointer()), setting)

    def require_greedy(self) -> None:
        if self.randomised:
            raise ValueError(f"{self.name} is random, so it has no one action to keep for a state")


@functools.lru_cache(256)
def _rule(policy: Policy, units: Units, horizon: int) -> Pointer:
    """Compile a rule, and try it at states all over its box."""
    rng, box = randomness.example(), units.state_box
    like = dict(memory=0, h=0, state=box[:, 0].copy(), action=np.zeros(1))
    like |= {"rng": rng} if policy.randomised else {}
    readings = {"state": "state[0]"} if np.ndim(units.state_bounds) == 1 else {}
    adapter = adapted(policy.rule, policy._usage, ACTION, like, readings)
    states = [*box.T.copy(), *from_unit(box, rng.random((_TRIALS - 2, len(box))))]
    for h, state in zip(np.linspace(0, horizon - 1, _TRIALS), states, strict=True):
        adapter.verify(h=round(h), state=state, rng=rng)
    return adapter.pointer


class CustomAgent(Agent):
    """An agent made of plain or jitted functions, which runs at compiled speed.

    Like every agent it sees each problem on one scale, so that it serves them all. States and
    actions lie in [0, 1): each is a float if it has one coordinate, and else an array.
    Rewards are rescaled to [0, 1]. Where a problem lists n actions, return a whole number below n.

    Parameters
    ----------
    start
        `start(setting)` is ordinary Python, and returns the memory: an array, or a tuple of arrays
        and numbers. The `Setting` has `horizon`, `state_dim`, `action_dim`, `episodes`, `actions`
        (n, or None) and `ceiling`, the most that an episode can be worth. Write
        `start(setting, bonus)` for an agent that has a number to tune.
    greedy
        `greedy(memory, h, state)` returns the action that it thinks best at step h.
    learn
        `learn(memory, h, state, action, reward, next_state, done)` takes in one step, by changing
        the memory's arrays. `done` is true at an episode's last step, early or not, and then
        `reward` includes all that the steps left are worth: add no value for the next state.
    act
        `act(memory, h, state, rng)`, if given, is played instead of `greedy`, and may draw from
        the numpy `Generator`.
    bonus
        The number that `start` is given, and that `tune` and `compare` choose. It defaults to
        `start`'s own default, or else to 0.25.
    label
        What tables and legends call it.
    """

    start: Frozen
    greedy: Frozen
    learn: Frozen
    act: Frozen | None = None
    bonus: Scale | None = None
    label: str = "custom"

    def __post_init__(self) -> None:
        super().__post_init__()
        for role, usage in _USAGES.items():  # so that the cell that defines it is the one to fail
            if function := getattr(self, role):
                function.require(usage)
        tunable = self.start.asks_for("bonus", after=1)
        if self.bonus is not None and not tunable:
            raise ValueError(f"bonus={self.bonus}: to be given one, write start(setting, bonus)")
        if self.bonus is None and tunable:
            default = [*self.start.parameters.values()][1].default
            bonus = float(default) if isinstance(default, int | float) else _DEFAULT_BONUS
            object.__setattr__(self, "bonus", bonus)

    @property
    def name(self) -> str:
        return self.label

    def memory(self, setting: Setting) -> OwnCode:
        own, pointers = self._started(setting), _functions(self, setting)
        return _memory(self.name, own, pointers, setting.replace(units=None))

    def _started(self, setting: Setting) -> Any:
        given = [] if self.bonus is None else [self.bonus]
        return memories.started(self.start.plain, setting, *given)


@functools.lru_cache(256)
def _functions(agent: CustomAgent, setting: Setting) -> list[Pointer]:
    """Compile `greedy`, `act` and `learn`, for what `OwnCode` passes them, and try them."""
    own, rng = agent._started(setting), randomness.example()
    readings = {
        "state": _below_one("state", setting.state_dim),
        "next_state": _below_one("next_state", setting.state_dim),
        "action": "int(action[0])" if setting.actions else _below_one("action", setting.action_dim),
    }
    like = dict(memory=own, h=0, state=np.zeros(1), action=np.zeros(1))
    outcome = dict(reward=0.0, next_state=np.zeros(1), done=False)
    roles: Any = ("greedy", ACTION, {}), ("act", ACTION, {"rng": rng}), ("learn", NOTHING, outcome)
    adapters = [
        (function := getattr(agent, role))
        and adapted(function, _USAGES[role], returns, like | more, readings)
        for role, returns, more in roles
    ]
    _try_out(own, setting, *adapters)
    return [each.pointer if each else Pointer() for each in adapters]


def _below_one(point: str, size: int) -> str:
    return f"min({point}[0], {_BELOW_ONE})" if size == 1 else f"np.minimum({point}, {_BELOW_ONE})"


def _try_out(own: Any, setting: Setting, greedy: Any, act: Any, learn: Any) -> None:
    """Play some steps in plain Python, and check that each call means the same once compiled."""
    rng, horizon = randomness.example(), setting.horizon

    def tried(adapter: Adapter, **situation: Any) -> Any:
        returned = adapter.verify(memory=own, h=h, state=state, rng=rng, **situation)
        if isinstance(returned, Exception):
            raise returned  # Python's error shows the line
        return returned

    few = rng.random((3, setting.state_dim))  # met again and again, so that counts grow
    turns = min(_TRIALS, horizon * (setting.episodes or _TRIALS))
    for turn in range(memories.affordable(own, turns)):
        h, (state, next_state) = turn % horizon, rng.choice(few, 2)
        *_, chosen = map(tried, filter(None, (greedy, act)))
        # The run itself refuses what is not an action.
        highest = setting.actions - 1 if setting.actions else 1
        action = np.resize(np.nan_to_num(chosen), setting.action_dim).clip(0.0, highest)
        outcome = dict(reward=rng.random(), next_state=next_state, done=h == horizon - 1)
        returned = tried(learn, action=action, **outcome)
        if {*map(id, memories.arrays(returned))} - {*map(id, memories.arrays(own))}:
            raise ValueError("learn returned new arrays: it must change the memory's own, in place")
