"""An agent driven step by step, through the kernels that `run` uses."""

import reprlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pacrl_core import memories
from pacrl_core._internals import pinning, randomness
from pacrl_core.checks import Count, Index, Real, check, checked, require_memory
from pacrl_core.continuous.grids.table import frame
from pacrl_core.continuous.playing.loop import ActionFault, Player, Transition
from pacrl_core.continuous.problems.base import BaseProblem
from pacrl_core.continuous.setting import Setting
from pacrl_core.continuous.units import Converter, describe, from_unit, with_rounding

if TYPE_CHECKING:
    import pandas as pd

# What a kernel answers. It has changed nothing, unless the answer is `_DONE`.
_DONE, _NEEDS_ROOM, _BAD_STATE, _BAD_ACTION, _BAD_NEXT_STATE = range(5)
_PATH_COPIES = 3  # that are alive while a table of paths is made


class Points(NamedTuple):
    state: np.ndarray
    action: np.ndarray
    next_state: np.ndarray


class _Shared(NamedTuple):
    """All that the kernels need. Python passes points by writing them in `own`."""

    memory: Any
    rng: np.random.Generator
    converter: Converter
    own: Points
    unit: Points


class OnlineLearner:
    """One agent and all that it has seen, to drive step by step or by whole episodes.

    `Agent.learner` makes one whose states, actions and rewards lie in [0, 1]. One that is made for
    a problem, by `learner_for` or `gym.drive`, takes and gives them in that problem's units.

    Attributes
    ----------
    agent
        The agent that it follows.
    setting
        What it was told of the problem.
    """

    _shared: _Shared

    def __init__(self, agent: Any, setting: Setting, seed: int) -> None:
        self.agent, self.setting = agent, setting
        self._prepare(agent.memory(setting), randomness.Generator(seed))

    def __repr__(self) -> str:
        return f"OnlineLearner({self.agent.name}, {self.cells} cells)"

    def __getstate__(self) -> tuple:
        return self.agent, self.setting, self.memory, self.rng

    def __setstate__(self, state: tuple) -> None:
        self.agent, self.setting, *rest = state
        self._prepare(*rest)

    @property
    def memory(self) -> Any:
        """The arrays that the agent has learnt into. Their layout is the agent's own affair."""
        return self._shared.memory

    @property
    def rng(self) -> np.random.Generator:
        """Its source of randomness."""
        return self._shared.rng

    @property
    def cells(self) -> int:
        """The Q values that it holds, over all steps."""
        return int(self.memory.counters()[0])

    def begin_episode(self) -> None:
        """Call before each episode: the full updates plan here."""
        self._call(_begin)

    def act(self, step: int, state: ArrayLike) -> Any:
        """Choose an action, exploring as the agent does.

        Parameters
        ----------
        step
            The step of the episode, counted from 0.
        state
            A number, or a sequence of coordinates.

        Returns
        -------
        A number if an action has one coordinate, or else an array.
        """
        own = self._shared.own
        self._write("state", state, own.state)
        if self._call(_act, self._step(step)):
            raise self._refusal("state", state)
        kind = self._action_type
        return kind(own.action[0]) if len(own.action) == 1 else own.action.astype(kind)

    def observe(
        self,
        step: int,
        state: ArrayLike,
        action: ArrayLike,
        reward: float,
        next_state: ArrayLike,
        done: bool = False,
    ) -> None:
        """Learn from one transition, whoever chose its action.

        Parameters
        ----------
        step
            The step of the episode, counted from 0.
        state, action, reward, next_state
            What happened.
        done
            Whether it ended the episode early, after which nothing more is earned.
        """
        own = self._shared.own
        self._write("state", state, own.state)
        self._write("action", action, own.action)
        self._write("next_state", next_state, own.next_state)
        if done and not self._values_endings:
            raise ValueError("done=True: this learner was made for a problem that never ends early")
        if fault := self._call(_observe, self._step(step), self._scaled(reward), bool(done)):
            given = ("state", state), ("action", action), ("next_state", next_state)
            raise self._refusal(*given[fault - _BAD_STATE])

    @checked
    def play(self, problem: BaseProblem, episodes: Count = 1, learn: bool = True) -> "pd.DataFrame":
        """Play whole episodes at compiled speed.

        Parameters
        ----------
        problem
            One with the horizon and the kinds of state and action that the learner was made for.
        episodes
            How many to play.
        learn
            If false, a copy plays and observes nothing, which judges what has been learnt so far.

        Returns
        -------
        A row for each step: episode, step, state, action, reward and next_state, in the problem's
        units. A point of several coordinates takes a numbered column for each.
        """
        self._require_alike(problem.setting(None), learn)
        horizon, state_dim, action_dim = self.setting.shape
        columns = 3 + 2 * state_dim + action_dim
        require_memory(_PATH_COPIES * 8 * columns * horizon * episodes, f"{episodes} paths")
        memory = self.memory if learn else memories.mapped(self.memory, np.copy)
        player = Player(problem, memory, episodes, paths=episodes)
        try:
            player.play(self.rng, learn)
        finally:
            if learn:
                self._shared = self._shared._replace(memory=player.memory)
        log, (episode, step) = player.log, player.played()
        return frame(
            episode=episode,
            step=step,
            state=from_unit(problem.state_box, log.states[episode, step]),
            action=problem.units().own_actions(log.actions[episode, step]),
            reward=log.rewards[episode, step],
            next_state=from_unit(problem.state_box, log.states[episode, step + 1]),
        )

    def leaves(self) -> "pd.DataFrame":
        """Its Q values: step, level (on a partition), state_centre, action_centre, visits, q.

        These are the agent's own view, in the unit cubes and for rewards in [0, 1]. In several
        dimensions each centre takes a numbered column for each coordinate.
        """
        return self.memory.leaves().reset_index(drop=True)

    def _prepare(self, memory: Any, rng: np.random.Generator) -> None:
        self._units = units = self.setting.own_units
        _, state_dim, action_dim = self.setting.shape
        own, unit = (
            Points(np.zeros(state_dim), np.zeros(size), np.zeros(state_dim))
            for size in (units.action_size, action_dim)
        )
        self._action_type = type(np.ravel(units.actions or 0.0)[0].item())
        self._rewards = with_rounding(np.array(units.reward_range)).tolist()
        self._values_endings = self.setting.zero_reward != 0 or units.reward_range[0] == 0
        self._shared = _Shared(memory, rng, units.converter(), own, unit)
        self._kernels: dict[Callable[..., int], Callable[..., int]] = {}

    def _call(self, function: Callable[..., int], *arguments: Any) -> int:
        """Run a kernel, with more room if it asks for it."""
        while True:
            if not self._kernels:
                self._pinned = pinning.Pinned(self._shared)
            if self._pinned.value is not self._shared:  # the memory has grown
                self._pinned.replace(self._shared)
            if function not in self._kernels:
                self._kernels[function] = self._pinned.bound(function, *arguments)
            try:
                answer = self._kernels[function](*arguments)
            except ActionFault:
                raise ValueError(self.memory.explain()) from None
            if answer != _NEEDS_ROOM:
                return answer
            self._shared = self._shared._replace(memory=self.memory.grown())

    def _write(self, name: str, given: Any, row: np.ndarray) -> None:
        if isinstance(given, float) and len(row) == 1:
            row[0] = given
            return
        try:
            row[:] = np.asarray(np.ma.filled(given, np.nan), float).reshape(len(row))
        except (TypeError, ValueError, OverflowError):
            raise self._refusal(name, given) from None

    def _step(self, step: int) -> int:
        if type(step) is not int or step < 0:
            step = check("step", step, Index)
        if step >= self.setting.horizon:
            raise ValueError(f"step={step}: steps run from 0 to {self.setting.horizon - 1}")
        return step

    def _scaled(self, reward: float) -> float:
        low, high, least, most = self._rewards
        if not isinstance(reward, float):
            reward = check("reward", reward, Real)
        if not least <= reward <= most:
            raise ValueError(f"reward={reward}: it must lie in the reward range, [{low}, {high}]")
        share = (reward - low) * (1 / (high - low))
        return share if 0 <= share <= 1 else float(share > 1)

    def _refusal(self, name: str, given: Any) -> ValueError:
        units = self._units
        wanted = units.describe_actions() if name == "action" else describe(units.state_box)
        return ValueError(f"{name}={reprlib.repr(given)}: it must be {wanted}")

    def _require_alike(self, other: Setting, learn: bool) -> None:
        """Refuse a problem on which what it has learnt would mean something else."""
        facts = {
            "(horizon, state_dim, action_dim)": lambda setting: setting.shape,
            "a count of listed actions": lambda setting: setting.actions,
        }
        if self.setting.units:
            facts["states"] = lambda setting: describe(setting.own_units.state_box)
            facts["actions"] = lambda setting: setting.own_units.describe_actions()
        if learn and self.setting.units:
            facts["reward_range"] = lambda setting: setting.own_units.reward_range
        if learn and other.zero_reward:
            facts["an early ending worth, on the unit scale,"] = lambda setting: setting.zero_reward
        for name, fact in facts.items():
            if fact(other) != fact(self.setting):
                raise ValueError(
                    f"the problem has {name} = {fact(other)}, and this learner"
                    f" {fact(self.setting)}: make one for it with learner_for"
                )


def _begin(pinned: Any) -> int:
    pinned[0].memory.begin_episode()
    return _DONE


def _act(pinned: Any, step: int) -> int:
    memory, rng, converter, own, unit = pinned[0]
    if not converter.unit_state(own.state, unit.state):
        return _BAD_STATE
    if not memory.has_room():
        return _NEEDS_ROOM
    memory.act(step, unit.state, unit.action, rng)
    converter.own_action(unit.action, own.action)
    return _DONE


def _observe(pinned: Any, step: int, reward: float, done: bool) -> int:
    memory, _, converter, own, unit = pinned[0]
    state, action, next_state = unit
    if not converter.unit_state(own.state, state):
        return _BAD_STATE
    if not converter.unit_action(own.action, action):
        return _BAD_ACTION
    if not converter.unit_state(own.next_state, next_state):
        for coordinate in own.next_state:
            if not done or np.isnan(coordinate):  # an episode may end by leaving the box
                return _BAD_NEXT_STATE
    if not memory.has_room():
        return _NEEDS_ROOM
    seen = Transition(step, state, action, reward, next_state, done)
    memory.observe(memory.find(step, state, action), seen)
    return _DONE
