"""The best action in a state: scan all the actions, then climb from the winner.

All are compared on the same scenarios. The winner must then be valued on others, since the largest
of many noisy means would be too large.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pacrl_core._internals import jit
from pacrl_core.continuous.problems.lookahead import Batch, Draws, Lookahead
from pacrl_core.continuous.problems.scenarios import MOST_STRATA, wrapped
from pacrl_core.continuous.units import Units, listed_points, to_unit

_HINTS = 4  # the best actions of the nearest node, of the two beside it, and of the next step


class Search(NamedTuple):
    """How hard to look for the best action in a state."""

    strata: int  # on which actions are compared
    scan_strata: int  # fewer, for a first rough look
    scan: np.ndarray  # the actions that are tried first
    special: int  # how many of those stay put; the others shift from one search to the next
    moves: np.ndarray  # then tried from the best so far, both ways, each shorter than the last

    def calls(self) -> int:
        """About how often the step is called to find and value one state's best action."""
        return len(self.scan) * self.scan_strata + (2 * len(self.moves) + 8) * self.strata


def new_search(units: Units, noisy: bool, size: int) -> Search:
    """A search of the actions that is about as fine as a grid with `size` knots on each axis."""
    strata = min(2 ** round(math.log2(max(size / 4, 4))), MOST_STRATA) if noisy else 1
    if units.actions:
        strata, count = min(2 * strata, MOST_STRATA), len(units.actions)
        return Search(strata, strata, listed_points(count), count, np.empty((0, 1)))
    width = units.action_size
    # Without noise an action costs one call, so many more can be tried.
    count = np.clip(size // 4, 10, 48) if noisy else np.clip(size, 16, 512)
    points, halvings = _spread_out(count * width, width), size.bit_length() + (-1 if noisy else 5)
    # The ends and 0 are often special, as when any order at all has a fixed cost.
    zero = to_unit(units.action_box, 0).clip(0, 1)
    special = np.unique([np.zeros(width), np.ones(width), zero], axis=0)
    # Every other move is along an axis. The slanting ones can follow a ridge.
    moves = _spread_out(halvings * (2 * width - 1), width) - 0.5
    moves[::2] = np.eye(width)[np.arange(len(moves[::2])) % width]
    lengths = len(points) ** (-1 / width) * np.geomspace(0.6, 0.5**halvings, len(moves))
    moves *= (lengths / np.abs(moves).max(axis=1))[:, None]
    scan_strata = min(max(strata // 4, 1), 32)
    return Search(strata, scan_strata, np.vstack([special, points]), len(special), moves)


def _spread_out(count: int, width: int) -> np.ndarray:
    """Points that fill the unit cube evenly: multiples of powers of a generalised golden ratio."""
    ratio = functools.reduce(lambda x, _: (1 + x) ** (1 / (width + 1)), range(40), 2.0)
    return np.outer(np.arange(1, count + 1), ratio ** -np.arange(1.0, width + 1)) % 1


@jit.kernel
def maximise(model: Lookahead, batch: Batch, search: Search, keep: bool, rng: Generator) -> None:
    """Find the best action in each state. With `keep`, the states are nodes, and it is stored.

    One action is tried in each turn, so that the code of `q` is compiled once.
    """
    step, states, actions, phases, _ = batch
    place, trial = model.room[1, : states.shape[1]], model.room[2, : actions.shape[1]]
    scanned, moved, last_node = len(search.scan), 2 * len(search.moves), model.best.shape[1] - 1
    # What was best nearby joins in late, so that a new peak is climbed before it must compete.
    hinted, turns = scanned + moved // 3, scanned + (1 + _HINTS + moved) * (moved > 0)
    for i in range(len(states)):
        action, node, top = actions[i], model.grid.nearest(states[i], place), -math.inf
        for turn in range(turns):
            hint, move = turn - hinted, turn - scanned - 1 - _HINTS * (turn > hinted)
            differs = turn <= scanned
            for axis in range(len(trial)):
                if turn < scanned:
                    x = search.scan[turn, axis]
                    x = x if turn < search.special else wrapped(x + phases[i])
                elif turn == scanned:  # the scan's winner again, now on more scenarios
                    x, top = action[axis], -math.inf
                elif 0 < hint < _HINTS:
                    x = model.best[step, min(max(node + hint - 2, 0), last_node), axis]
                elif hint == _HINTS:
                    x = model.best[step + 1, node, axis]
                else:
                    x = action[axis] + search.moves[move // 2, axis] * (1 if move % 2 else -1)
                trial[axis] = min(max(x, 0.0), 1.0)
                differs |= trial[axis] != action[axis]
            if not differs:  # from the best so far, as a hint or a move past an end may not
                continue
            strata = search.scan_strata if turn < scanned else search.strata
            worth = model.q(step, states[i], trial, Draws(strata, phases[i], rng))
            if worth > top or turn == 0:
                top = worth if worth > top else top  # NaN, where the step fails, never wins
                for axis in range(len(trial)):
                    action[axis] = trial[axis]
        if keep:
            for axis in range(len(trial)):
                model.best[step, node, axis] = action[axis]
