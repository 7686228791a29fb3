"""What an agent is told of its problem."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from pacrl_core.checks import Count, Index, Number, Real, Spec, check
from pacrl_core.continuous.units import Units, bounds_of

Horizon = Annotated[int, Field(ge=1, le=100_000), Number]
Dimension = Annotated[int, Field(ge=1, le=100), Number]
_Slope = Annotated[float, Field(ge=0, le=1e50), Number]


class Lipschitz(NamedTuple):
    """Lipschitz constants, in the sup metric.

    Attributes
    ----------
    reward
        L_r, of the mean reward.
    transition
        L_T, of the law of the next state, in the Wasserstein distance.
    value
        L_V, of both Q* and V*.
    """

    reward: _Slope
    transition: _Slope
    value: _Slope


class Setting(Spec):
    """All that an agent is told of its problem. It sees states, actions and rewards in [0, 1].

    Parameters
    ----------
    horizon
        H, the steps of an episode.
    state_dim, action_dim
        The coordinates of a state and of an action.
    episodes
        K, the length of the run, if it is known.
    lipschitz
        The problem's constants on the unit scale, if they are known.
    actions
        The number n of listed actions, or None for a box of actions. Listed action i is the slice
        [i/n, (i+1)/n) of one coordinate.
    zero_reward
        What each step is worth after an early ending: where a reward of 0 lies on the unit scale,
        which may be outside [0, 1]. It is left at 0 if episodes never end early.
    units
        The problem's own units, for what must speak in them: None stands for the unit cubes.
    """

    horizon: Horizon
    state_dim: Dimension
    action_dim: Dimension
    episodes: Count | None = None
    lipschitz: Lipschitz | None = None
    actions: Count | None = None
    zero_reward: Real = 0.0
    units: Units | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.actions and self.action_dim != 1:
            raise ValueError(f"action_dim={self.action_dim}: listed actions take one coordinate")

    @property
    def dimension(self) -> int:
        """d, the coordinates that must be discretized. Listed actions have none."""
        return self.state_dim + (0 if self.actions else self.action_dim)

    @property
    def shape(self) -> tuple[int, int, int]:
        """(horizon, state_dim, action_dim)."""
        return self.horizon, self.state_dim, self.action_dim

    @property
    def best_reward(self) -> float:
        """The most that a step can be worth: 1, unless to have stopped is better still."""
        return max(1.0, self.zero_reward)

    @property
    def reward_span(self) -> float:
        """How far apart the worths of two steps can be, by which bonuses scale: 1, as a rule."""
        return self.best_reward - min(0.0, self.zero_reward)

    @property
    def ceiling(self) -> float:
        """The most that an episode can be worth, where optimistic values start: H, as a rule."""
        return self.horizon * self.best_reward

    @property
    def own_units(self) -> Units:
        """`units`, or else the unit cubes, in which listed actions go by their numbers."""
        states, actions = (bounds_of(np.tile([0.0, 1.0], (size, 1))) for size in self.shape[1:])
        return self.units or Units(states, actions, self.actions and range(self.actions))

    def needed_episodes(self, user: str) -> int:
        """`episodes`, or an error which says that `user` needs it."""
        if self.episodes is None:
            raise ValueError(f"episodes=None: {user} depends on the number of episodes, so give it")
        return self.episodes


def setting_in(
    units: Units, horizon: int, episodes: int | None, ends_early: bool, slopes: Any = None
) -> Setting:
    """What an agent is told of a problem in these units, whose Lipschitz `slopes` are in them."""
    (low, high), listed = units.reward_range, units.actions and len(units.actions)
    zero_reward = (0 - low) / (high - low) if ends_early else 0.0
    slopes = slopes and Lipschitz(*np.divide(slopes, (high - low, 1, high - low)))
    return Setting(horizon, *units.dimensions, episodes, slopes, listed, zero_reward, units)


def step_within(horizon: int, step: int, name: str = "step") -> int:
    """A step that a reader gave, checked."""
    if type(step) is not int or step < 0:
        step = check(name, step, Index)
    if step >= horizon:
        raise ValueError(f"{name}={step}: steps run from 0 to {horizon - 1}")
    return step
