"""Both ways to Gymnasium, an optional extra: our problems in it, and our agents on its own."""

import contextlib
import itertools
import math
from typing import Annotated, Any

import numpy as np
from pydantic import ValidationError, WrapValidator

from pacrl_core import parallel
from pacrl_core._internals import jit, randomness
from pacrl_core.checks import Count, Index, checked, require_extra
from pacrl_core.continuous.agents.base import Agent
from pacrl_core.continuous.playing.learner import OnlineLearner
from pacrl_core.continuous.problems.base import BaseProblem, Range, StepFault
from pacrl_core.continuous.setting import Horizon, setting_in
from pacrl_core.continuous.units import ROUNDING, Units, bounds_of, from_unit

require_extra("gymnasium", "gymnasium")

import gymnasium  # noqa: E402
from gymnasium import spaces  # noqa: E402


def _bounds(given: Any, as_pairs: Any) -> Any:
    try:
        return as_pairs(given)
    except ValidationError:
        wanted = "give a pair (low, high), or a list with a pair or None for each coordinate"
        raise ValueError(f"{wanted}, where low < high and both are finite") from None


Bounds = Annotated[Range | tuple[Range | None, ...], WrapValidator(_bounds)]

REWARD_RANGES = {
    "Acrobot": (-1.0, 0.0),
    "CartPole": (0.0, 1.0),
    "MountainCar": (-1.0, 0.0),
    "MountainCarContinuous": (-0.1, 100.0),
    "Pendulum": (-(math.pi**2 + 0.1 * 8**2 + 0.001 * 2**2), 0.0),
}
"""What a step can pay in the classic control tasks. Gymnasium has no way to say so itself."""

STATE_BOUNDS = {"CartPole": (None, (-3.0, 3.0), None, (-3.5, 3.5))}
"""Bounds for the two speeds, which a pole that has not yet fallen seldom passes."""

_MOST_LISTED = 32  # whole-numbered actions; any more are searched as a range, and rounded
_ENDLESS = 1e9  # a bound this large only stands for "none", as np.finfo(float).max does


class ProblemEnv(gymnasium.Env):
    """A problem as a Gymnasium environment, which terminates after H steps or at an early ending.

    Observations and actions are in the problem's units, but listed actions go by their numbers,
    in a `Discrete` space. `info` holds the step.

    Parameters
    ----------
    problem
        Any continuous problem.
    render_mode
        None: it draws nothing.
    """

    @checked
    def __init__(self, problem: BaseProblem, render_mode: None = None) -> None:
        self.problem, self._world, self._units = problem, problem.world(), problem.units()
        self.observation_space = spaces.Box(*problem.state_box.T, dtype=np.float64)
        self.action_space = spaces.Box(*problem.action_box.T, dtype=np.float64)
        if self._units.actions:
            self.action_space = spaces.Discrete(len(self._units.actions))
            self._units = self._units.replace(actions=range(self.action_space.n))
        self._state, self._step, self._ended = np.zeros(len(problem.state_box)), 0, True
        self._rng: np.random.Generator | None = None  # `np_random`, as kernels take it

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_world": None}  # an address means nothing in another process

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _world=state["problem"].world())

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        """Begin an episode, and return its first observation and `info`."""
        super().reset(seed=seed)
        self._step, self._ended = 0, False
        self._world.reset(self._state, self.np_random)
        return from_unit(self.problem.state_box, self._state), {"step": 0}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        """Take an action, and return the observation, reward, terminated, truncated and `info`."""
        if self._ended:
            raise gymnasium.error.ResetNeeded("no episode is under way: call reset")
        taken = self._units.unit_actions("action", np.ravel(action), are_floats=False)
        if self._rng is None or self._rng.bit_generator is not self.np_random.bit_generator:
            self._rng = randomness.Shared(self.np_random.bit_generator)
        dynamics, reached = self._world.dynamics, np.empty_like(self._state)
        advance = jit.specialised(type(dynamics).advance, dynamics)
        try:
            reward, done = advance(dynamics, self._step, self._state, taken, reached, self._rng)
        except StepFault:
            raise ValueError(self.problem.explain(dynamics)) from None
        self._state, self._step = reached, self._step + 1
        self._ended = done or self._step == self.problem.horizon
        seen = from_unit(self.problem.state_box, reached)
        return seen, reward, self._ended, False, {"step": self._step}


@checked
def drive(
    env: gymnasium.Env | str,
    agent: Agent,
    horizon: Horizon | None = None,
    reward_range: Range | None = None,
    episodes: Count = 2000,
    seed: Index = 0,
    state_bounds: Bounds | None = None,
    action_bounds: Bounds | None = None,
) -> tuple[np.ndarray, OnlineLearner]:
    """Learn on a Gymnasium environment. Once an episode has ended, nothing more is earned.

    Parameters
    ----------
    env
        An environment, or the name of one. Its spaces may be `Box`, `Discrete`, `MultiDiscrete` or
        `MultiBinary`.
    agent
        Any agent.
    horizon
        The most steps in an episode. It defaults to the environment's time limit, and is cut to it.
    reward_range
        The least and the most that a step can pay. It is known for a `ProblemEnv`, and for the
        tasks in `REWARD_RANGES`.
    episodes
        How many to play.
    seed
        Seeds the learner and the environment.
    state_bounds
        In place of the observation space's: a pair (low, high) for all coordinates, or a list with
        a pair or None for each. The agent sees an observation beyond these as lying on them.
    action_bounds
        The same for an action space that is a `Box`.

    Returns
    -------
    returns
        The total reward of each episode.
    learner
        What has been learnt. Its `act` takes a flattened observation, in the environment's units.
    """
    with gymnasium.make(env) if isinstance(env, str) else contextlib.nullcontext(env) as made:
        task, core = made.spec.name if made.spec else "", made.unwrapped
        own = core.problem if isinstance(core, ProblemEnv) else None
        reward_range = reward_range or (own.reward_range if own else REWARD_RANGES.get(task))
        if reward_range is None:
            raise ValueError("reward_range=None: give the least and the most that a step can pay")
        usual = STATE_BOUNDS.get(task) if made.observation_space is core.observation_space else None
        chosen = state_bounds or usual  # unlike a space's own bounds, these may be passed
        states = bounds_of(_box("state_bounds", made.observation_space, chosen))
        actions = _actions(made.action_space, action_bounds)
        units = Units(states, *actions, reward_range, clips_states=bool(chosen))
        ends_early = own.ends_early if own and made is core else True
        setting = setting_in(units, _horizon(made, horizon), episodes, ends_early)
        learner = OnlineLearner(agent, setting, seed)
        # The environment's generator is of another kind, so one seed serves both.
        seeds = [seed, *[None] * (episodes - 1)]
        return np.array([_episode(made, learner, each) for each in seeds]), learner


def _episode(env: gymnasium.Env, learner: OnlineLearner, seed: int | None) -> float:
    parallel.checkpoint()
    learner.begin_episode()
    box, horizon = learner.setting.own_units.state_box, learner.setting.horizon
    state, earned = np.array(env.reset(seed=seed)[0]).ravel(), 0.0
    for step in range(horizon):
        action = learner.act(step, state)
        seen, reward, terminated, truncated, _ = env.step(_member(env.action_space, action))
        reward, over = float(np.asarray(reward).item()), terminated or truncated
        next_state = np.array(seen).ravel()
        if over or step == horizon - 1:  # a last observation may lie outside the space
            next_state = next_state.clip(*box.T)
        # The agent's values are by step, so a time limit that falls early is an ending too.
        learner.observe(step, state, action, reward, next_state, over and step < horizon - 1)
        state, earned = next_state, earned + reward
        if over:
            break
    return earned


def _horizon(env: Any, asked: int | None) -> int:
    """The fewest steps that the reader, a time limit or a problem allows."""
    limits = [asked, env.spec and env.spec.max_episode_steps]
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)  # type: ignore[attr-defined]
        env = env.env
    limits.append(env.problem.horizon if isinstance(env, ProblemEnv) else None)
    if not any(limits):
        raise ValueError("horizon=None: the environment has no time limit, so give one")
    return min(filter(None, limits))


def _declared(space: gymnasium.Space) -> np.ndarray:
    """The least and the greatest value of each coordinate of a space, in a row for each."""
    if isinstance(space, spaces.Box):
        ends = space.low, space.high
    elif isinstance(space, spaces.Discrete):
        ends = space.start, space.start + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        ends = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        ends = np.zeros(space.shape), np.ones(space.shape)
    else:
        raise ValueError(
            f"the space {space} must be a Box or of whole numbers: for observations, try"
            " gymnasium.wrappers.FlattenObservation"
        )
    return np.column_stack([np.ravel(end) for end in ends]).astype(float)


def _is_real(space: Any) -> bool:
    return space.dtype.kind == "f"


def _box(name: str, space: Any, bounds: Any) -> np.ndarray:
    """A space's box, with a reader's bounds in place of its own."""
    box = _declared(space)
    rows = [bounds] * len(box) if not bounds or isinstance(bounds[0], float) else bounds
    if len(rows) != len(box):
        raise ValueError(f"{name} has {len(rows)} pairs, and the space {len(box)} coordinates")
    endless = min(_ENDLESS, float(np.finfo(space.dtype).max)) if _is_real(space) else _ENDLESS
    for axis, row in enumerate(rows):
        if row is None and not np.abs(box[axis]).max() < endless:
            raise ValueError(
                f"{name}: coordinate {axis} of {space} has no useful bounds, so give a list with a"
                " pair (low, high) for it, and None for each coordinate that keeps its own"
            )
        box[axis] = row or box[axis]
    box[box[:, 0] == box[:, 1], 1] += 1  # a coordinate that never changes
    return box


def _actions(space: gymnasium.Space, bounds: Any) -> tuple[Any, Any]:
    """The bounds of a space's actions, and their list if they are few."""
    box, declared = _box("action_bounds", space, bounds), _declared(space)
    if bounds and np.any((box[:, 0] < declared[:, 0]) | (box[:, 1] > declared[:, 1])):
        raise ValueError(f"action_bounds={bounds}: they must lie within {space}")
    if _is_real(space):
        return bounds_of(box), None
    box = np.column_stack([np.ceil(box[:, 0]), np.minimum(np.floor(box[:, 1]), declared[:, 1])])
    if isinstance(space, spaces.Discrete) or np.prod(np.diff(box) + 1) <= _MOST_LISTED:
        listed = np.array(list(itertools.product(*(range(a, b + 1) for a, b in box.astype(int)))))
        return None, listed[:, 0] if len(box) == 1 else listed
    # Just under half a unit on either side gives each whole number an equal share.
    return bounds_of(box + np.array([-1, 1]) * (0.5 - ROUNDING)), None


def _member(space: Any, action: Any) -> Any:
    """A learner's action as a member of its space."""
    if isinstance(space, spaces.Discrete):
        return action
    action = np.reshape(action, space.shape)
    if not _is_real(space):
        return np.rint(action).astype(space.dtype)
    return action.astype(space.dtype).clip(space.low, space.high)
