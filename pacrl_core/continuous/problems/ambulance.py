"""Ambulance routing: place k ambulances on a line, ready for the next call.

The action a moves them from x. A call then arrives at p, and the nearest, i, drives there and
stays. The reward is 1 - (α / k) ‖x - a‖₁ - (1 - α) |a_i - p|.
"""

import math
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from pacrl_core._internals import jit
from pacrl_core._internals.randomness import uniform
from pacrl_core.checks import Name, Unit, require_memory
from pacrl_core.continuous.problems.arrivals import SHIFTING, UNIFORM, Arrivals
from pacrl_core.continuous.problems.base import BaseProblem, Start, WideRange
from pacrl_core.continuous.problems.interpolation import EvenGrid, even_grid
from pacrl_core.continuous.problems.optimum import Optimum
from pacrl_core.continuous.setting import Dimension, Horizon, Lipschitz

_GRID_CELLS = {1: 2048, 2: 256, 3: 48}  # on each axis, by fleet
_BETA_MODE_DENSITY = 30 * 0.8**4 * 0.2


class Ambulance(BaseProblem):
    """The ambulance problem of Sinclair, Wang, Jain, Banerjee and Yu (2020).

    The action places the ambulances on [0, 1]. A call then arrives, and the nearest drives there
    and stays. The reward is 1, less a weighted sum of the distances moved and driven.

    Parameters
    ----------
    arrivals
        Where calls arrive: "beta" for Beta(5, 2), "uniform", "shifting" for an interval that moves
        from step to step, or an `Arrivals` made from data.
    alpha
        α, the weight of moving before a call. The drive to the call has the weight 1 - α.
    fleet
        The number of ambulances. A state and an action have a coordinate for each.
    start
        The first state, or "random" for one drawn uniformly in each episode.
    horizon
        H, the steps of an episode.
    rewards
        "mean" pays the reward itself. "bernoulli" pays 0 or 1, with that mean.
    reward_range
        The range that agents are told. A wider one than (0, 1) hides the rewards' scale from them.
    """

    arrivals: Annotated[Literal["beta", "uniform", "shifting"], Name] | Arrivals = "beta"
    alpha: Unit = 0.25
    fleet: Dimension = 1
    start: Start = 0.5
    horizon: Horizon = 5
    rewards: Annotated[Literal["mean", "bernoulli"], Name] = "mean"
    reward_range: WideRange = (0.0, 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        steps = 1 if isinstance(self.arrivals, str) else len(self.arrivals.steps)
        if steps not in (1, self.horizon):
            raise ValueError(f"horizon={self.horizon}: the arrivals have {steps} steps")

    @property
    def name(self) -> str:
        law = self.arrivals if isinstance(self.arrivals, str) else self.arrivals.name
        return f"{law}, α = {self.alpha:g}" + (f", {self.fleet} ambulances" * (self.fleet > 1))

    @property
    def state_bounds(self) -> tuple:
        return (0.0, 1.0) if self.fleet == 1 else ((0.0, 1.0),) * self.fleet

    action_bounds = state_bounds

    @property
    def lipschitz(self) -> Lipschitz | None:
        """For a fleet, the transitions' constant holds only if the ambulances are unlabelled.

        Two that stand together swap roles under the smallest move. V* is blind to that.
        """
        density = self._law.greatest_density() if self._law else _BETA_MODE_DENSITY
        # One ambulance ends at the call, whatever it did. In a fleet the others move with the
        # action, and so do the borders between their districts.
        transition = 0.0 if self.fleet == 1 else 1 + density / 2
        if math.isinf(transition):
            return None
        return Lipschitz(1 + self.alpha, transition, 1 + self.alpha + self.alpha * transition)

    @property
    def _law(self) -> Arrivals | None:
        named = {"beta": None, "uniform": UNIFORM, "shifting": SHIFTING}
        return named[self.arrivals] if isinstance(self.arrivals, str) else self.arrivals

    def dynamics(self) -> "Fleet":
        laws = map(self._law.bins, range(len(self._law.steps))) if self._law else ()
        bins = [np.column_stack([np.cumsum(mass), low, high]) for low, high, mass in laws]
        bins = bins or [np.empty((0, 3))]
        ends = np.cumsum([0, *map(len, bins)])
        spans = np.resize(np.column_stack([ends[:-1], ends[1:] - 1]), (self.horizon, 2))
        kind = OneAmbulance if self.fleet == 1 else Fleet
        return kind(np.concatenate(bins), spans, self.alpha, self.rewards == "bernoulli")

    def optimum(self, coarsening: int = 1) -> Optimum:
        """V* and Q*, on a grid so many times coarser than usual."""
        cells = _GRID_CELLS[self.fleet] // coarsening
        shape = (cells + 1,) * self.fleet
        require_memory(16 * self.horizon * math.prod(shape), "V* at this horizon")
        values, ahead = np.zeros((self.horizon + 1, *shape)), np.empty((self.horizon, *shape))
        for step in reversed(range(self.horizon)):
            ahead[step] = self._after_placing(step, values[step + 1])
            values[step] = _best_move(ahead[step], self.alpha / self.fleet / cells)
        tables = values.reshape(self.horizon + 1, -1), ahead.reshape(self.horizon, -1)
        return Optimum(self.dynamics(), even_grid(cells, self.fleet), *tables)

    def _after_placing(self, step: int, values: np.ndarray) -> np.ndarray:
        """E[1 - (1 - α) |a_i - p| + V(next state)] for each placing a on the grid.

        An ambulance serves the calls between the midpoints to its neighbours. Those lie on the
        grid of half the spacing, so running integrals over that grid give every expectation.
        """
        cells = len(values) - 1
        t = np.linspace(0, 1, 2 * cells + 1)
        beta = 6 * t**5 - 5 * t**6, 5 * t**6 - 30 / 7 * t**7  # P(p ≤ t) and E[p; p ≤ t]
        mass, moment = self._law.moments(step, t) if self._law else beta
        mass[0] = 0  # calls at exactly 0 belong to the first cell
        cell = np.arange(2 * cells) // 2
        slope = np.diff(values)[..., cell] * cells
        past_node = np.diff(moment) - cell / cells * np.diff(mass)
        pieces = values[..., cell] * np.diff(mass) + slope * past_node
        # V is symmetric, so its last axis can stand for whichever ambulance answers.
        future = np.insert(np.cumsum(pieces, axis=-1), 0, 0, axis=-1)
        places = np.sort(np.indices(values.shape), axis=0)
        borders = [0, *(places[:-1] + places[1:]), 2 * cells]
        total = np.ones(values.shape)
        for i, place in enumerate(places):
            low, own, high = borders[i], 2 * place, borders[i + 1]
            distance = moment[high] + moment[low] - 2 * moment[own]
            distance += place / cells * (2 * mass[own] - mass[low] - mass[high])
            others = tuple(np.delete(places, i, axis=0))
            total += future[*others, high] - future[*others, low] - (1 - self.alpha) * distance
        return total


def _best_move(worth: np.ndarray, cost_per_cell: float) -> np.ndarray:
    """max over a of worth(a) - cost ‖x - a‖₁, which can be taken one axis at a time."""
    cost = cost_per_cell * np.arange(len(worth))
    for _ in range(worth.ndim):
        from_left = np.maximum.accumulate(worth + cost, axis=-1) - cost
        from_right = np.maximum.accumulate((worth - cost)[..., ::-1], axis=-1)[..., ::-1] + cost
        worth = np.moveaxis(np.maximum(from_left, from_right), -1, 0)
    return worth


@jit.methods
class Fleet(NamedTuple):
    """The dynamics of `Ambulance`."""

    bins: np.ndarray  # of each law: the chance of it or an earlier one, its low end and its high
    spans: np.ndarray  # by step: the first and last bins of its law. No bins means Beta(5, 2)
    alpha: float
    bernoulli: bool

    def on_a_line(self) -> bool:
        return False

    def advance(
        self, step: int, state: np.ndarray, action: np.ndarray, next_state: np.ndarray, rng: Any
    ) -> tuple[float, bool]:
        call, nearest, response = self.call(step, rng), 0, np.inf
        for i in range(len(action)):
            next_state[i] = action[i]
            if abs(action[i] - call) < response:
                nearest, response = i, abs(action[i] - call)
        next_state[nearest] = call
        reward = max(1 - self.moving_cost(state, action) - (1 - self.alpha) * response, 0.0)
        return 1.0 * (uniform(rng) < reward) if self.bernoulli else reward, False

    def call(self, step: int, rng: np.random.Generator) -> float:
        """Draw where a call arrives."""
        if not len(self.bins):
            # Beta(5, 2) is the second largest of six uniform numbers.
            largest, second = 0.0, 0.0
            for _ in range(6):
                draw = uniform(rng)
                largest, second = max(largest, draw), max(second, min(largest, draw))
            return second
        first, last = self.spans[step, 0], self.spans[step, 1]
        draw = uniform(rng) if first < last else 0.0
        while first < last:
            middle = (first + last) >> 1
            first, last = (middle + 1, last) if self.bins[middle, 0] <= draw else (first, middle)
        low, high = self.bins[first, 1], self.bins[first, 2]
        return min(low + (high - low) * uniform(rng), high)

    def moving_cost(self, state: np.ndarray, action: np.ndarray) -> float:
        moved = 0.0
        for i in range(len(state)):
            moved += abs(state[i] - action[i])
        return self.alpha / len(state) * moved

    def q(self, grid: EvenGrid, ahead: np.ndarray, step: int, state: Any, action: Any) -> float:
        return grid.interpolate(ahead, action) - self.moving_cost(state, action)


@jit.methods
class OneAmbulance(Fleet):
    def on_a_line(self) -> bool:
        return True
