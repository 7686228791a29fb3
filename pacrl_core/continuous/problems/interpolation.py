"""Grids of states on which V* is tabulated. Between their nodes it is linear along each axis."""

import math
from typing import Any, NamedTuple

import numpy as np

from pacrl_core._internals import jit
from pacrl_core.continuous.grids.arrays import index

MOST_COORDINATES = 3
_BINS = 4096  # of the table that narrows the search for a cell

Strides = tuple[int, ...]
"""From a node to the next along each of three axes, in a flattened table."""


def _strides(sizes: list[int]) -> Strides:
    return tuple(math.prod(sizes[axis + 1 :]) for axis in range(MOST_COORDINATES))


@jit.inline
def between(low: float, high: float, share: float) -> float:
    return low + share * (high - low)


@jit.methods
class Multilinear:
    """For a grid with `strides`, whose `locate` gives a coordinate's cell and its way across it."""

    def interpolate(self: Any, v: np.ndarray, state: np.ndarray) -> float:
        i, s = self.locate(state[0], 0)
        if len(state) == 1:
            return self.line(v, i, s)
        j, t = self.locate(state[1], 1)
        k, u = self.locate(state[2], 2) if len(state) > 2 else (0, 0.0)
        node = i * self.strides[0] + j * self.strides[1] + k
        near = self.face(v, node, s, t)
        return between(near, self.face(v, node + 1, s, t), u) if len(state) > 2 else near

    def face(self: Any, v: np.ndarray, node: int, s: float, t: float) -> float:
        return between(self.line(v, node, s), self.line(v, node + self.strides[1], s), t)

    def line(self: Any, v: np.ndarray, node: int, s: float) -> float:
        return between(v[index(node)], v[index(node + self.strides[0])], s)


class _Halves(NamedTuple):
    cells: int  # on each axis
    knot: float
    knot_cell: int
    strides: Strides


@jit.methods
class EvenGrid(Multilinear, _Halves):
    """Each axis is even on either side of one point, the knot, where V* may have a kink."""

    def locate(self, x: float, axis: int) -> tuple[int, float]:
        below = x / self.knot * self.knot_cell
        beyond = (x - self.knot) / (1 - self.knot) * (self.cells - self.knot_cell)
        position = below if x < self.knot else self.knot_cell + beyond
        cell = min(int(position), self.cells - 1)
        return cell, position - cell

    def points(self) -> np.ndarray:
        below = np.linspace(0, self.knot, self.knot_cell, endpoint=False)
        return np.append(below, np.linspace(self.knot, 1, self.cells - self.knot_cell + 1))


def even_grid(cells: int, axes: int = 1, knot: float = 0.5) -> EvenGrid:
    knot = knot if 0 < knot < 1 else 0.5
    knot_cell = min(max(round(knot * cells), 1), cells - 1)
    return EvenGrid(cells, knot, knot_cell, _strides([cells + 1] * axes))


class _Knots(NamedTuple):
    knots: np.ndarray  # a row for each axis, padded with 1
    cells: np.ndarray  # by axis, the cell in which each bin begins
    strides: Strides


@jit.methods
class UnevenGrid(Multilinear, _Knots):
    """The nodes of the unit cube whose coordinates are all knots, which may lie anywhere."""

    def locate(self, x: float, axis: int) -> tuple[int, float]:
        knots, cells = self.knots[axis], self.cells[axis]
        cell, last = cells[index(x * _BINS)], cells[index(x * _BINS) + 1]
        while cell < last:  # bisection, within the bin
            middle = (cell + last) >> 1
            cell, last = (middle + 1, last) if knots[index(middle + 1)] < x else (cell, middle)
        low, high = knots[index(cell)], knots[index(cell + 1)]
        return cell, (x - low) / (high - low)

    def nearest(self, state: np.ndarray, place: np.ndarray) -> int:
        """The number of the nearest node, whose coordinates go in `place`."""
        node = 0
        for axis in range(len(state)):
            cell, across = self.locate(state[axis], axis)
            place[axis] = self.knots[axis, cell + (across > 0.5)]
            node += self.strides[axis] * (cell + (across > 0.5))
        return node


def uneven_grid(axes: list[np.ndarray]) -> UnevenGrid:
    sizes = [len(knots) for knots in axes]
    padded = [np.pad(knots, (0, max(sizes) - len(knots)), "edge") for knots in axes]
    cells = [np.searchsorted(knots[1:-1], np.arange(_BINS + 2) / _BINS) for knots in axes]
    return UnevenGrid(np.array(padded), np.array(cells), _strides(sizes))
