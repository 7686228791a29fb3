"""What Ada-MB+ learns of the two ends of each axis of states: that they join, or that they kill.

A regression tree would need many cells for either, and still be wrong where it has no samples.
"""

from typing import NamedTuple

import numpy as np

from pacrl_core._internals import jit
from pacrl_core.continuous.grids.arrays import Fields, records

_SHORT = 0.4  # on a circle, every move is shorter than this one way round
_AXIS: Fields = [
    ("lapped", "?"),  # whether a move has gone from near one end to near the other
    ("straight", "?"),  # whether one has stopped at an end, or gone half way: neither fits a circle
    ("periodic", "?"),  # the verdict, at the last plan
    ("survived", "(2,)f8"),  # towards each end: the furthest that a state has lain
    ("fatal", "(2,)f8"),  # the nearest beyond that at which an episode has ended
    ("endings", "(2,)i8"),  # how many have ended beyond it
]


@jit.methods
class Edges(NamedTuple):
    axes: np.ndarray

    def observe(self, state: np.ndarray, next_state: np.ndarray, done: bool) -> None:
        for number, axis in enumerate(self.axes):
            here, there = state[number], next_state[number]
            if not done:
                far = abs(there - here)
                axis.lapped |= far > 1 - _SHORT
                axis.straight |= _SHORT < far < 1 - _SHORT or there == 0 or there == 1
            for end in range(2):
                sign = 2 * end - 1
                axis.survived[end] = max(axis.survived[end], sign * (here if done else there))
                if axis.survived[end] >= axis.fatal[end]:
                    axis.fatal[end], axis.endings[end] = np.inf, 0
                if done and sign * there > axis.survived[end]:
                    axis.fatal[end] = min(axis.fatal[end], sign * there)
                    axis.endings[end] += 1

    def settle(self, number: int, starts: np.ndarray, moves: np.ndarray) -> bool:
        """Decide whether an axis is a circle, and measure the moves along it to suit.

        Returns whether the verdict has changed.
        """
        axis = self.axes[number]
        was, axis.periodic = axis.periodic, axis.lapped and not axis.straight
        for row in range(len(moves) if axis.periodic or was else 0):
            if axis.periodic:
                moves[row] -= np.rint(moves[row])
            elif abs(starts[row] + moves[row] - 0.5) > 0.5 + 1e-9:
                moves[row] -= np.floor(starts[row] + moves[row])
        return axis.periodic != was

    def inside(self, number: int, coordinate: float) -> float:
        """Where a move to this coordinate arrives."""
        if self.axes[number].periodic:
            return coordinate - np.floor(coordinate)
        return min(max(coordinate, 0.0), 1.0)

    def is_fatal(self, number: int, coordinate: float) -> bool:
        """Whether more than one episode has ended out there, and none has gone on."""
        axis = self.axes[number]
        below = axis.endings[0] > 1 and -coordinate >= axis.fatal[0]
        return below or (axis.endings[1] > 1 and coordinate >= axis.fatal[1])


def new_edges(size: int) -> Edges:
    """Edges of which nothing is known, for so many axes."""
    axes = records(size, _AXIS)
    axes["survived"], axes["fatal"] = -np.inf, np.inf
    return Edges(axes)
