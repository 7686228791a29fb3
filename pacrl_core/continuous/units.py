"""A problem's own units, and the unit cubes in which its agents work."""

import reprlib
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import PlainValidator

from pacrl_core._internals import jit
from pacrl_core.checks import Spec

ROUNDING = 1e-6
"""The share of a range by which a number may pass its end, as one in single precision does."""

LOW, HIGH, LEAST, MOST = range(4)
"""The columns of `with_rounding`: a range's ends, and the furthest numbers that count as them."""


def as_tuples(given: Any) -> Any:
    """A number, or an array as nested tuples of numbers, which can be hashed."""
    array = np.asarray(given)
    return tuple(map(as_tuples, array)) if array.ndim else array.item()


_Numbers = Annotated[Any, PlainValidator(as_tuples)]


class Bounded:
    """For a class that has `state_bounds`, `action_bounds` and `actions`, as `Units` has."""

    @property
    def state_box(self: Any) -> np.ndarray:
        """A row (low, high) for each coordinate of a state."""
        return np.array(self.state_bounds, float, ndmin=2)

    @property
    def action_box(self: Any) -> np.ndarray:
        """The same for an action. If actions are listed, it is the least box that holds them."""
        if not self.actions:
            return np.array(self.action_bounds, float, ndmin=2)
        listed = np.reshape(self.actions, (len(self.actions), -1)).astype(float)
        return np.column_stack([listed.min(axis=0), listed.max(axis=0)])

    @property
    def dimensions(self: Any) -> tuple[int, int]:
        """The coordinates of a state and of an action, as an agent sees them."""
        return len(self.state_box), 1 if self.actions else len(self.action_box)


class Units(Bounded, Spec):
    """The units of a problem's states, actions and rewards.

    Parameters
    ----------
    state_bounds, action_bounds
        A pair (low, high) for a float, or one such pair for each coordinate of an array.
    actions
        None, or the listed actions, which then replace `action_bounds`.
    reward_range
        The least and the most that a step can pay.
    clips_states
        Whether a state beyond its bounds is read as lying on them. If not, it is refused.
    """

    state_bounds: _Numbers
    action_bounds: _Numbers
    actions: _Numbers = None
    reward_range: tuple[float, float] = (0.0, 1.0)
    clips_states: bool = False

    @property
    def listed_actions(self) -> np.ndarray | None:
        """The listed actions, in a row for each, or None."""
        return self.actions and np.reshape(self.actions, (len(self.actions), -1))

    @property
    def action_shape(self) -> tuple[int, ...]:
        """The shape of one action: () for a number."""
        return np.shape(self.actions)[1:] if self.actions else np.shape(self.action_bounds)[:-1]

    @property
    def action_size(self) -> int:
        """The coordinates of one action."""
        return len(self.action_box)

    def own_actions(self, actions: np.ndarray) -> np.ndarray:
        """An agent's actions in these units. Coordinates lie along the last axis of both."""
        listed = self.listed_actions
        if listed is None:
            return from_unit(self.action_box, actions)
        return listed[np.minimum((actions[..., 0] * len(listed)).astype(int), len(listed) - 1)]

    def unit_actions(self, name: str, given: Any, are_floats: bool) -> np.ndarray:
        """A reader's actions, checked, as an agent has them."""
        listed = self.listed_actions
        if listed is None:
            return unit_points(self.action_box, name, given, are_floats)
        points = _points(name, given, self.action_size, are_floats)
        nearest = np.abs(points[..., None, :] - listed).sum(axis=-1).argmin(axis=-1)
        close = np.isclose(points, listed[nearest], ROUNDING, ROUNDING**2)
        _require(name, points, close, self.describe_actions())
        return listed_points(len(listed))[nearest]

    def describe_actions(self) -> str:
        """What an action must be, for a message."""
        return f"one of {list(self.actions)}" if self.actions else describe(self.action_box)

    def spaces(self) -> tuple["Space", "Space"]:
        """Its states and its actions, as compiled code takes them."""
        states, listed = with_rounding(self.state_box), self.listed_actions
        if self.clips_states:
            states[:, LEAST], states[:, MOST] = -np.inf, np.inf
        actions = with_rounding(self.action_box) if listed is None else listed.astype(float)
        return Space(states, False), Space(actions, listed is not None)


@jit.methods
class Space(NamedTuple):
    """A box or a list of points. It converts one point at a time, from one array into another."""

    rows: np.ndarray  # the box, from `with_rounding`, or else the list
    listed: bool

    def to_own(self, unit: np.ndarray, own: np.ndarray) -> None:
        if self.listed:
            for axis in range(self.rows.shape[1]):
                own[axis] = self.rows[listed_number(unit, len(self.rows)), axis]
        else:
            for axis in range(len(self.rows)):
                own[axis] = scaled_up(unit[axis], self.rows[axis, LOW], self.rows[axis, HIGH])

    def to_unit(self, own: np.ndarray, unit: np.ndarray) -> bool:
        """Returns whether the point belongs to the space."""
        if self.listed:
            return self.find(own, unit)
        box, inside = self.rows, True
        for axis in range(len(box)):
            inside &= box[axis, LEAST] <= own[axis] <= box[axis, MOST]
            share = (own[axis] - box[axis, LOW]) / (box[axis, HIGH] - box[axis, LOW])
            unit[axis] = min(max(share, 0.0), 1.0)
        return inside

    def find(self, own: np.ndarray, unit: np.ndarray) -> bool:
        """`to_unit` for a list: the nearest of the points that differ only by rounding."""
        least = np.inf
        for number, point in enumerate(self.rows):
            distance, close = 0.0, True
            for axis, listed in enumerate(point):
                distance += abs(own[axis] - listed)
                close &= abs(own[axis] - listed) <= ROUNDING * min(abs(listed) + ROUNDING, 1e3)
            if close and distance < least:
                least, unit[0] = distance, (number + 0.5) / len(self.rows)
        return least < np.inf


def with_rounding(ranges: np.ndarray) -> np.ndarray:
    """Each range, and beside it how far rounding may pass its ends, even in single precision.

    Each end has an allowance of its own size, so that a distant end hides no fault at the other.
    """
    width = np.diff(ranges)
    size = np.maximum(np.abs(ranges), np.minimum(width, 1))
    allowance = np.minimum(ROUNDING * size + 1e-14 * width, 1e-3 * width)
    return np.hstack([ranges, ranges + allowance * [-1, 1]])


def unit_points(box: np.ndarray, name: str, given: Any, are_floats: bool) -> np.ndarray:
    """A reader's points of a box, checked, as points of the unit cube."""
    points = _points(name, given, len(box), are_floats)
    low, high, least, most = with_rounding(box).T
    _require(name, points, (least <= points) & (points <= most), describe(box))
    return to_unit(box, points.clip(low, high))


def _points(name: str, given: Any, size: int, are_floats: bool) -> np.ndarray:
    """Points as a reader holds them, with their coordinates along the last axis."""
    try:
        points: np.ndarray = np.ma.filled(np.ma.asarray(given, dtype=float), np.nan)
    except (TypeError, ValueError):
        raise ValueError(f"{name}={reprlib.repr(given)}: it must be made of numbers") from None
    points = points[..., None] if are_floats else np.atleast_1d(points)
    if points.shape[-1] != size:
        raise ValueError(f"{name}={reprlib.repr(given)}: its last axis must have the length {size}")
    return points


def _require(name: str, points: np.ndarray, valid: np.ndarray, wanted: str) -> None:
    if not valid.all():
        raise ValueError(f"{name}={points[~valid.all(axis=-1)][0].squeeze()}: it must be {wanted}")


def bounds_of(box: np.ndarray) -> np.ndarray:
    """The bounds of a box whose points are floats if they have one coordinate."""
    return box[0] if len(box) == 1 else box


def describe(box: np.ndarray) -> str:
    """What a point of a box must be, for a message."""
    ranges = " × ".join(f"[{low:g}, {high:g}]" for low, high in box)
    return f"a number in {ranges}" if len(box) == 1 else f"{len(box)} numbers in {ranges}"


def to_unit(box: np.ndarray, points: Any) -> np.ndarray:
    """Points of a box as points of the unit cube."""
    return (points - box[:, 0]) / (box[:, 1] - box[:, 0])


def from_unit(box: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points of the unit cube as points of a box."""
    return scaled_up(points, box[:, 0], box[:, 1])


@jit.inline
def scaled_up(unit: Any, low: Any, high: Any) -> Any:
    """The number, or array, that lies this share of the way from `low` to `high`.

    A round number comes back exactly: a stock of 3 is never 2.9999999999999996, whose `int` is 2.
    """
    own = low + unit * (high - low)
    to_round = np.rint(own * 1e6) / 1e6 - own
    return np.minimum(own + to_round * (abs(to_round) <= 4e-16 * (abs(low) + abs(high))), high)


def listed_points(count: int) -> np.ndarray:
    """The middle of each listed action's slice, in a row for each."""
    return (np.arange(count)[:, None] + 0.5) / count


@jit.inline
def listed_number(action: np.ndarray, count: int) -> int:
    """Which of `count` listed actions a point of the unit interval stands for."""
    return min(int(action[0] * count), count - 1)
