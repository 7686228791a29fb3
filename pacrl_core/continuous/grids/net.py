"""A fixed net: the points 0, w, 2w, ... below 1 on every axis. A point stands for those nearest.

Listed actions take the place of the actions' points.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from pacrl_core._internals import jit
from pacrl_core._internals.randomness import uniform
from pacrl_core.checks import Number
from pacrl_core.continuous.grids.arrays import index
from pacrl_core.continuous.grids.table import Contents, Frame, QTable, new_table
from pacrl_core.continuous.setting import Setting
from pacrl_core.continuous.units import listed_number, listed_points

Width = Annotated[float, Field(gt=0, le=1), Number]

_ROUNDING = 1e-9  # so that a width of a tenth gives ten points, not eleven
_TOO_MANY_POINTS = 1e18  # on one axis; a finite stand-in for any more


@jit.methods
class Net(NamedTuple):
    """The verbs of `Partition`, on a table whose roots have one child for each state point."""

    table: QTable
    width: float
    points: int  # on one axis
    listed: int  # the number of listed actions, or 0

    def cell(self, step: int, state: np.ndarray) -> int:
        self.table.tally[0].work += 1
        first = self.table.nodes[index(step + 1)].children
        return index(first + nearest(state, self.width, self.points))

    def find(self, step: int, state: np.ndarray, action: np.ndarray) -> int:
        first = self.table.nodes[self.cell(step, state)].ball
        if self.listed:
            return index(first + listed_number(action, self.listed))
        return index(first + nearest(action, self.width, self.points))

    def best(self, cell: int) -> int:
        return self.table.nodes[cell].first

    def choose(self, cell: int, action: np.ndarray, rng: np.random.Generator) -> int:
        """Take the best action of a cell, at random among ties, and return its ball."""
        table, balls = self.table, self.table.balls
        ball = self.best(cell)
        tied, other = 1, balls[ball].next
        while balls[other].q == balls[ball].q:
            tied, other = tied + 1, balls[other].next
        if tied > 1:
            for _ in range(int(uniform(rng) * tied)):
                ball = balls[ball].next
        table.tally[0].work += tied
        for axis in range(len(action)):
            action[axis] = table.corners[ball, index(table.state_dim + axis)]
        return ball

    def refresh_best(self, node: int) -> None:
        """Nothing to do: no ball lies above a cell's own list."""

    def split_if_due(self, ball: int) -> bool:
        return False

    def has_room(self) -> bool:
        return True

    def grown(self) -> "Net":
        return self

    def borders(self) -> np.ndarray:
        """For each point of an axis, the least coordinate that is read as it, to the last bit."""
        middles = (np.arange(1, self.points)[:, None] - 0.5) * self.width
        nearby = middles + np.spacing(middles) * np.arange(-16, 16) / 2
        read_above = nearby * (1 / self.width) + 0.5 >= np.arange(1, self.points)[:, None]
        return np.append(0, nearby.min(axis=1, where=read_above, initial=1))

    def leaves(self) -> Frame:
        return self.table.leaves(wide_axes=0).drop(columns="level")


@jit.inline
def nearest(point: np.ndarray, width: float, points: int) -> int:
    """The number of the nearest point of a grid."""
    number = 0
    for axis in range(len(point)):
        number = number * points + min(int(point[axis] * (1 / width) + 0.5), points - 1)
    return number


def grid_points(width: float, points: int, dimension: int) -> np.ndarray:
    """The points of a grid, one in each row, as `nearest` numbers them."""
    strides = points ** np.arange(dimension)[::-1]
    return np.arange(points**dimension)[:, None] // strides % points * width


def new_net(setting: Setting, contents: Contents, width: float | None) -> Net:
    """A net, whose width defaults to Song and Sun's (KH)^(-1/(d+2))."""
    horizon, dimension, listed = setting.horizon, setting.dimension, setting.actions or 0
    if width is None:
        steps = setting.needed_episodes("a net's default width") * horizon
        width = steps ** (-1 / (dimension + 2))
    points = math.ceil(min(1 / width, _TOO_MANY_POINTS) - _ROUNDING)
    what = f"a net of width {width:.3g} in {dimension} dimensions"
    contents.require_room(horizon * points**dimension * (listed or 1), dimension, what)
    states = grid_points(width, points, setting.state_dim)
    actions = listed_points(listed) if listed else grid_points(width, points, setting.action_dim)
    table = new_table(setting, contents, horizon + 1, states, actions)
    roots, cells = table.nodes[1 : horizon + 1], table.nodes[horizon + 1 :]
    roots["children"] = horizon + 1 + len(states) * np.arange(horizon)
    cells["parent"] = cells["step"] + 1
    return Net(table, width, points, listed)
