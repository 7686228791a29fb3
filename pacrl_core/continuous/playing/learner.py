"""An agent driven step by step, through the kernels that `run` uses."""

import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pacrl_core import memories
from pacrl_core._internals import pinning, randomness
from pacrl_core.checks import Count, Real, check, checked, require_memory
from pacrl_core.continuous.grids.table import Frame, frame
from pacrl_core.continuous.playing.loop import ActionFault, Player, Transition
from pacrl_core.continuous.problems.base import BaseProblem
from pacrl_core.continuous.setting import Setting, step_within
from pacrl_core.continuous.units import describe, from_unit, with_rounding

# What a kernel answers. It has changed nothing, unless the answer is `_DONE`.
_DONE, _NEEDS_ROOM, _BAD_STATE, _BAD_ACTION, _BAD_NEXT_STATE = range(5)
_STATE, _ACTION, _NEXT_STATE = range(3)  # the points through which Python and the kernels speak
_PATH_COPIES = 3  # that are alive while a table of paths is made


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
    memory
        The arrays that the agent has learnt into. Their layout is the agent's own affair.
    rng
        Its source of randomness.
    """

    def __init__(self, agent: Any, setting: Setting, seed: int) -> None:
        self.agent, self.setting, self._units = agent, setting, setting.own_units
        self.memory, self.rng = agent.memory(setting), randomness.Generator(seed)
        self._own, unit = (
            tuple(map(np.zeros, (setting.state_dim, size, setting.state_dim)))
            for size in (self._units.action_size, setting.action_dim)
        )
        self._shared = self.rng, *self._units.spaces(), self._own, unit  # with the kernels
        self._action_type = type(np.ravel(self._units.actions or 0.0)[0].item())
        self._rewards = with_rounding(np.array(self._units.reward_range)).tolist()
        self._pinned: Any = None
        self._kernels: dict[Callable[..., int], Callable[..., int]] = {}

    def __repr__(self) -> str:
        return f"OnlineLearner({self.agent.name}, {self.cells} cells)"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pinned": None, "_kernels": {}}  # addresses mean nothing to a copy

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
        self._write("state", state, _STATE)
        if self._call(_act, step_within(self.setting.horizon, step)):
            raise self._refusal("state", state)
        action, kind = self._own[_ACTION], self._action_type
        return kind(action[0]) if len(action) == 1 else action.astype(kind)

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
        self._write("state", state, _STATE)
        self._write("action", action, _ACTION)
        self._write("next_state", next_state, _NEXT_STATE)
        if done and self.setting.zero_reward == 0 and self._units.reward_range[0] != 0:
            raise ValueError("done=True: this learner was made for a problem that never ends early")
        step = step_within(self.setting.horizon, step)
        if fault := self._call(_observe, step, self._scaled(reward), bool(done)):
            given = ("state", state), ("action", action), ("next_state", next_state)
            raise self._refusal(*given[fault - _BAD_STATE])

    @checked
    def play(self, problem: BaseProblem, episodes: Count = 1, learn: bool = True) -> Frame:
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
                self._keep(player.memory)
        log, (episode, step) = player.log, player.played()
        return frame(
            episode=episode,
            step=step,
            state=from_unit(problem.state_box, log.states[episode, step]),
            action=problem.units().own_actions(log.actions[episode, step]),
            reward=log.rewards[episode, step],
            next_state=from_unit(problem.state_box, log.states[episode, step + 1]),
        )

    def leaves(self) -> Frame:
        """Its Q values: step, level (on a partition), state_centre, action_centre, visits, q.

        These are the agent's own view, in the unit cubes and for rewards in [0, 1]. In several
        dimensions each centre takes a numbered column for each coordinate.
        """
        return self.memory.leaves().reset_index(drop=True)

    def _call(self, function: Callable[..., int], *arguments: Any) -> int:
        """Run a kernel, with more room if it asks for it."""
        if function not in self._kernels:
            self._pinned = self._pinned or pinning.Pinned((self.memory, *self._shared))
            self._kernels[function] = self._pinned.bound(function, *arguments)
        try:
            while (answer := self._kernels[function](*arguments)) == _NEEDS_ROOM:
                self._keep(self.memory.grown())
        except ActionFault:
            raise ValueError(self.memory.explain()) from None
        return answer

    def _keep(self, memory: Any) -> None:
        self.memory = memory
        if self._pinned:
            self._pinned.replace((memory, *self._shared))

    def _write(self, name: str, given: Any, point: int) -> None:
        row = self._own[point]
        if isinstance(given, float) and len(row) == 1:
            row[0] = given
            return
        try:
            row[:] = np.asarray(np.ma.filled(given, np.nan), float).reshape(len(row))
        except (TypeError, ValueError, OverflowError):
            raise self._refusal(name, given) from None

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
    memory = pinned[0][0]
    memory.begin_episode()
    return _DONE


def _act(pinned: Any, step: int) -> int:
    memory, rng, states, actions, own, (state, action, _) = pinned[0]
    if not states.to_unit(own[_STATE], state):
        return _BAD_STATE
    if not memory.has_room():
        return _NEEDS_ROOM
    memory.act(step, state, action, rng)
    actions.to_own(action, own[_ACTION])
    return _DONE


def _observe(pinned: Any, step: int, reward: float, done: bool) -> int:
    memory, _, states, actions, own, (state, action, next_state) = pinned[0]
    if not states.to_unit(own[_STATE], state):
        return _BAD_STATE
    if not actions.to_unit(own[_ACTION], action):
        return _BAD_ACTION
    if not states.to_unit(own[_NEXT_STATE], next_state):
        for coordinate in own[_NEXT_STATE]:
            if not done or np.isnan(coordinate):  # an episode may end by leaving the box
                return _BAD_NEXT_STATE
    if not memory.has_room():
        return _NEEDS_ROOM
    seen = Transition(step, state, action, reward, next_state, done)
    memory.observe(memory.find(step, state, action), seen)
    return _DONE
