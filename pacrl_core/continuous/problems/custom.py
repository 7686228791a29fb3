"""A reader's own problem, from one step function."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, PlainValidator

from pacrl_core._internals import jit, randomness
from pacrl_core._internals.freezing import Frozen
from pacrl_core._internals.user_code import OUTCOME, Adapter, adapted, call_for_outcome
from pacrl_core.checks import Number
from pacrl_core.continuous.problems.base import BaseProblem, Range, Start, StepFault
from pacrl_core.continuous.setting import Horizon
from pacrl_core.continuous.units import (
    HIGH,
    LEAST,
    LOW,
    MOST,
    Space,
    as_tuples,
    with_rounding,
)

Box = Range | Annotated[tuple[Range, ...], Field(min_length=1, max_length=100)]
Effort = Annotated[float, Field(ge=0, le=100), Number]

_EXAMPLES = 24  # on which the compiled step is tried against plain Python
_USAGE = "step(h, state, action, rng)"
# The rows through which the step is called: its arguments; the state and action as they were
# placed; a fault's h, reward and length; and the next state.
STATE, ACTION, PARAMETERS, _PLACED_STATE, _PLACED_ACTION, _RETURNED, NEXT_STATE = range(7)


@jit.methods
class OwnStep(NamedTuple):
    """The dynamics of a `Problem`: its step, between the unit cubes and its own units."""

    address: int
    ranges: np.ndarray  # a row for each coordinate of a state, and a last for the reward
    states: Space
    actions: Space
    rows: np.ndarray  # the step's arguments and results, in its own units
    longest: int  # the coordinates of a state or of an action, whichever has more

    def on_a_line(self) -> bool:
        return False

    def advance(
        self,
        step: int,
        state: np.ndarray,
        action: np.ndarray,
        next_state: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[float, bool]:
        self.place(state, action)
        reward, done = self.draw(step, next_state, rng)
        if math.isnan(reward):
            raise StepFault
        return reward, done

    def place(self, state: np.ndarray, action: np.ndarray) -> None:
        """Set the state and action from which `draw` steps."""
        self.states.to_own(state, self.rows[_PLACED_STATE])
        self.actions.to_own(action, self.rows[_PLACED_ACTION])

    def draw(
        self, step: int, next_state: np.ndarray, rng: np.random.Generator
    ) -> tuple[float, bool]:
        """Take the step. The reward is NaN if anything that it returns is out of bounds."""
        ranges, rows, size = self.ranges, self.rows, len(next_state)
        for axis in range(self.longest):  # the step gets copies, which it may change in place
            rows[STATE, axis] = rows[_PLACED_STATE, axis]
            rows[ACTION, axis] = rows[_PLACED_ACTION, axis]
        reward, length, done = call_for_outcome(self.address, (np.int64(step), rows, rng))
        sound = length == size and ranges[size, LEAST] <= reward <= ranges[size, MOST]
        for axis in range(size):
            own, low, high = rows[NEXT_STATE, axis], ranges[axis, LOW], ranges[axis, HIGH]
            # An episode may end by leaving the box.
            sound &= ranges[axis, LEAST] <= own <= ranges[axis, MOST] or (done and own == own)
            next_state[axis] = min(max((own - low) / (high - low), 0.0), 1.0)
        if not sound:
            rows[_RETURNED, 0], rows[_RETURNED, 1], rows[_RETURNED, 2] = step, reward, length
            return math.nan, True
        return min(max(reward, ranges[size, LOW]), ranges[size, HIGH]), done


class Parameters(dict[str, Any]):
    """Numbers by name. An array is held as nested tuples, so that a problem can be hashed."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def _parameters(given: Any) -> Parameters | None:
    if given is not None and not isinstance(given, Mapping):
        raise ValueError('give a dictionary, such as {"cost": 2.0}')
    return Parameters({name: _numbers(given[name]) for name in sorted(given)}) if given else None


def _listed(given: Any) -> tuple | None:
    if given is None:
        return None
    actions = _numbers(sorted(given) if isinstance(given, set) else given)
    if np.ndim(actions) not in (1, 2) or len(set(actions)) < len(actions):
        raise ValueError("list each action once, as in [0, 1, 2], or [(0, 1), (1, 0)] for arrays")
    return actions


def _numbers(given: Any) -> Any:
    array = np.asarray(given)
    if array.dtype.kind not in "biuf" or not array.size or np.any(array != array):
        raise ValueError("only numbers, or arrays of them, can be given to a compiled step")
    return as_tuples(array)


class Problem(BaseProblem):
    """A problem of your own, given by its step function.

    Parameters
    ----------
    step
        `step(h, state, action, rng)` returns `reward, next_state`, or `reward, next_state, done`.
        After `done` nothing more is earned. h counts from 0, and `rng` is a numpy `Generator`:
        take all randomness from it. numba compiles the function, with its globals and helpers as
        they stand now.
    horizon
        H, the steps of an episode.
    state_bounds
        A pair (low, high) if the state is a float, or a list of pairs if it is an array.
    action_bounds
        The same for the action, (0, 1) by default.
    reward_range
        The least and the most that one step can pay.
    start
        The first state, or "random" for one drawn uniformly in each episode.
    actions
        A list of the actions, in place of `action_bounds`. The step is given one of them: an
        integer stays an integer, and a tuple comes as an array.
    name
        What tables and titles call the problem. By default, the name of `step`.
    parameters
        Numbers or arrays for the step's further arguments, by name. New values need no compiling:
        `problem.replace(cost=3.0)` sets the argument `cost`.
    effort
        How hard `solve` works on it, also when a run needs V* for its regret. For a slow step,
        lower it, or give 0 to do without V* and regret.
    """

    step: Frozen
    horizon: Horizon = 5
    state_bounds: Box = (0.0, 1.0)
    action_bounds: Box | None = None
    reward_range: Range = (0.0, 1.0)
    start: Start = "random"
    actions: Annotated[Any, PlainValidator(_listed)] = None
    name: str = ""
    parameters: Annotated[Any, PlainValidator(_parameters)] = None
    effort: Effort = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.actions and self.action_bounds:
            raise ValueError("give action_bounds or a list of actions, and not both")
        if not self.actions:
            object.__setattr__(self, "action_bounds", self.action_bounds or (0.0, 1.0))
        object.__setattr__(self, "name", self.name or self.step.name)
        self._require_parameters()
        # Try the step now, so that the cell that defines the problem is the one that fails.
        adapter, dynamics, rng = self._adapter(), self.dynamics(), randomness.example()
        for h in rng.integers(self.horizon, size=_EXAMPLES).tolist():
            dynamics.place(rng.random(dynamics.longest), rng.random(dynamics.longest))
            dynamics.rows[[STATE, ACTION]] = dynamics.rows[[_PLACED_STATE, _PLACED_ACTION]]
            adapter.verify(h=h, rows=dynamics.rows, rng=rng)

    def replace(self, **changes: Any) -> Self:
        """A copy with some of its fields, or of its step's parameters, changed."""
        fields = {name: changes.pop(name) for name in self._kinds if name in changes}
        kept = {"parameters": (fields.pop("parameters", self.parameters) or {}) | changes}
        if "step" in fields and self.name == self.step.name:
            kept["name"] = ""
        if fields.keys() & {"actions", "action_bounds"}:
            kept |= {"actions": None, "action_bounds": None}
        return super().replace(**kept | fields)

    def settings(self) -> dict[str, Any]:
        fields = super().settings()
        return dict(fields.pop("parameters") or {}) | fields

    @property
    def ends_early(self) -> bool:
        return len(self._adapter().returned) == 3

    def dynamics(self) -> OwnStep:
        values = np.concatenate([[], *map(np.ravel, (self.parameters or {}).values())])
        ranges = with_rounding(np.vstack([self.state_box, self.reward_range]))
        longest = max(len(self.state_box), len(self.action_box))
        rows = np.zeros((NEXT_STATE + 1, max(longest, len(values), 3)))
        rows[PARAMETERS, : len(values)] = values
        address = self._adapter().pointer.address
        return OwnStep(address, ranges, *self.units().spaces(), rows, longest)

    def explain(self, dynamics: OwnStep) -> str:
        rows, size = dynamics.rows, len(self.state_box)
        step, reward, length = rows[_RETURNED, :3]
        state, action = rows[_PLACED_STATE, :size], rows[_PLACED_ACTION, : len(self.action_box)]
        if length != size:
            fault = f"a next state of {length:g} numbers, where state_bounds has {size}"
        elif not dynamics.ranges[size, LEAST] <= reward <= dynamics.ranges[size, MOST]:
            fault = f"the reward {reward}, outside reward_range={self.reward_range}"
        else:
            reached = rows[NEXT_STATE, :size]
            fault = f"the next state {reached}, outside state_bounds={self.state_bounds}"
        return (
            f"{self.name} returned {fault}, at step {step:g} for state {state} and action {action}."
        )

    def _require_parameters(self) -> None:
        given, further = self.parameters or {}, dict([*self.step.parameters.items()][4:])
        for name in given.keys() - further:
            raise ValueError(
                f"{name} is not a parameter of {self.step.name}, whose arguments after"
                f" (h, state, action, rng) are: {', '.join(further) or 'none'}"
            )
        for name in further.keys() - given:
            if further[name].default is further[name].empty:
                raise ValueError(
                    f"{self.step.name} needs {name}: give parameters={{{name!r}: ...}}"
                )

    def _adapter(self) -> Adapter:
        """The step, which reads its arguments from rows: new values of them compile nothing."""
        state = np.array(self.state_bounds)[..., 0]
        action = self.actions[0] if self.actions else np.array(self.action_bounds)[..., 0]
        readings = {"state": _reading(STATE, 0, state), "action": _reading(ACTION, 0, action)}
        keywords, offset = {}, 0
        for name, value in (self.parameters or {}).items():
            keywords[name] = _reading(PARAMETERS, offset, value)
            offset += np.size(value)
        like = dict(h=0, rows=np.zeros((1, 1)), rng=randomness.example())
        return adapted(self.step, _USAGE, OUTCOME, like, readings, keywords)


def _reading(row: int, offset: int, example: Any) -> str:
    """The expression that reads a number or an array like this one from a row of floats."""
    like = np.asarray(example)
    # In the trial, Python's integers never overflow, and numpy's floats never turn complex.
    kind = {"b": "bool", "i": "int", "f": "np.float64"}[like.dtype.kind]
    if not like.ndim:
        return f"{kind}(rows[{row}, {offset}])"
    array = f"rows[{row}][{offset}:{offset + like.size}]"
    array += f".reshape({like.shape})" * (like.ndim > 1)
    return array + f".astype(np.{like.dtype.name})" * (like.dtype.kind != "f")
