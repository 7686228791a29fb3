"""What a problem is: H steps in a box of states, under a box of actions.

Compiled code sees both boxes as unit cubes, and a problem as its *dynamics*: a `NamedTuple`, marked
`@jit.methods`, that has

    advance(step, state, action, next_state, rng) -> (reward, done)    fills `next_state`
    on_a_line() -> bool    a constant: true promises one coordinate each for states and actions
"""

from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import AfterValidator, Field

from pacrl_core._internals import jit
from pacrl_core._internals.randomness import uniform
from pacrl_core.checks import Name, Number, Spec
from pacrl_core.continuous.setting import Lipschitz, Setting, setting_in
from pacrl_core.continuous.units import Bounded, Units, describe, to_unit


def _ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[1] - pair[0] < 1e-100:
        raise ValueError("the low end must come first, and be less than the high end")
    return pair


Coordinate = Annotated[float, Field(ge=-1e100, le=1e100), Number]
Range = Annotated[tuple[Coordinate, Coordinate], AfterValidator(_ordered)]
Start = Annotated[Literal["random"], Name] | Coordinate | tuple[Coordinate, ...]


class StepFault(Exception):
    """Raised by a compiled step, for the problem to explain."""


@jit.methods
class Simulator(NamedTuple):
    """A problem, as compiled code takes it."""

    dynamics: Any
    start: np.ndarray  # empty, if it is random
    lowest_reward: float
    reward_scale: float

    def reset(self, state: np.ndarray, rng: np.random.Generator) -> None:
        for axis in range(len(state)):
            state[axis] = self.start[axis] if len(self.start) else uniform(rng)


class BaseProblem(Bounded, Spec):
    """What every problem provides.

    Each has the fields `horizon`, `start` and `reward_range`, and bounds like those of `Units`.
    """

    actions = None

    if TYPE_CHECKING:

        @property
        def horizon(self) -> int: ...
        @property
        def start(self) -> Start: ...
        @property
        def reward_range(self) -> tuple[float, float]: ...

    def __post_init__(self) -> None:
        super().__post_init__()
        start, (low, high) = np.asarray(self.start), self.state_box.T
        if start.shape not in {(), low.shape}:
            raise ValueError(f"start={self.start}: a state has {len(low)} coordinates")
        if self.start != "random" and np.any((start < low) | (start > high)):
            raise ValueError(f"start={self.start}: give 'random', or {describe(self.state_box)}")

    @property
    def name(self) -> str:
        """What tables and titles call it."""
        raise NotImplementedError

    @property
    def ends_early(self) -> bool:
        """Whether an episode may end before the horizon."""
        return False

    @property
    def lipschitz(self) -> Lipschitz | None:
        """Its Lipschitz constants, in its own reward units, where they are known."""
        return None

    def dynamics(self) -> Any:
        """Fresh dynamics, for one thread to use."""
        raise NotImplementedError

    def explain(self, dynamics: Any) -> str:
        """Why its step raised `StepFault`."""
        raise NotImplementedError

    def world(self) -> Simulator:
        low, high = self.reward_range
        start = np.empty(0) if self.start == "random" else to_unit(self.state_box, self.start)
        return Simulator(self.dynamics(), start, low, 1 / (high - low))

    def units(self: Any) -> Units:
        """How an agent's unit cubes and rewards map to its own."""
        return Units(self.state_bounds, self.action_bounds, self.actions, self.reward_range)

    def setting(self, episodes: int | None) -> Setting:
        """What an agent is told of it, for a run of so many episodes."""
        return setting_in(self.units(), self.horizon, episodes, self.ends_early, self.lipschitz)


def _covers_unit(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > 0 or pair[1] < 1:
        raise ValueError("this problem pays from 0 to 1, so the range must include both")
    return pair


WideRange = Annotated[Range, AfterValidator(_covers_unit)]
"""The reward range that a built-in problem declares to agents. A wide one hides its scale."""
