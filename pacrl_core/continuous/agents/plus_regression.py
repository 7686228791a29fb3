"""Ridge regression, for many sets of samples side by side.

The *moments* of some samples are the lower triangle of Σ v vᵀ, row after row, where v lists a
sample's features φ and then its response y. A prior ρ‖θ - centre‖² has moments too. Add the two,
and eliminate the features: the last entry is then the least S = Σ (y - θ·φ)² + ρ‖θ - centre‖².
"""

from typing import NamedTuple

import numpy as np

from pacrl_core._internals import jit
from pacrl_core.continuous.grids.arrays import index


@jit.inline
def entry(row: int, column: int) -> int:
    """Where the moments keep an entry of the triangle."""
    return index(row * (row + 1) // 2 + column)


@jit.inline
def dot(weights: np.ndarray, features: np.ndarray) -> float:
    total = 0.0
    for term in range(len(weights)):
        total += weights[term] * features[term]
    return total


@jit.methods
class Regressions(NamedTuple):
    """Each regression has a *lane*, so that the processor can solve several at once."""

    system: np.ndarray  # by entry and lane
    ratios: np.ndarray  # by lane: room for the multipliers of one row
    weights: np.ndarray  # the centre of the next prior, and after `solve` the θ found

    def solve_lanes(self, lanes: int, ridge: float) -> None:
        """Add the prior to the moments in the first so many lanes, and eliminate the features."""
        system, ratios, terms = self.system, self.ratios, len(self.weights)
        for k in range(terms):
            pivots, pull = system[entry(k, k)], ridge * self.weights[k]
            for lane in range(lanes):
                pivots[lane] += ridge
                system[entry(terms, k), lane] += pull
                system[entry(terms, terms), lane] += pull * self.weights[k]
            for i in range(k + 1, terms + 1):
                below = system[entry(i, k)]
                for lane in range(lanes):
                    ratios[lane] = below[lane] / pivots[lane]
                for j in range(k + 1, i + 1):
                    target, source = system[entry(i, j)], system[entry(j, k)]
                    for lane in range(lanes):
                        target[lane] -= ratios[lane] * source[lane]

    def error(self, lane: int) -> float:
        """S, after elimination."""
        return max(self.system[len(self.system) - 1, lane], 0.0)

    def solve(self, moments: np.ndarray, ridge: float, level: float) -> float:
        """Fill in `weights` for one regression whose prior is flat at this level, and return S."""
        system, weights, terms = self.system, self.weights, len(self.weights)
        for place in range(len(moments)):
            system[place, 0] = moments[place]
        for term in range(terms):
            weights[term] = level * (term == 0)
        self.solve_lanes(1, ridge)
        for k in range(terms - 1, -1, -1):
            rest = system[entry(terms, k), 0]
            for i in range(k + 1, terms):
                rest -= system[entry(i, k), 0] * weights[i]
            weights[k] = rest / system[entry(k, k), 0]
        return self.error(0)


def new_regressions(terms: int, lanes: int) -> Regressions:
    """Room for so many regressions on so many features."""
    entries = (terms + 1) * (terms + 2) // 2
    return Regressions(np.zeros((entries, lanes)), np.zeros(lanes), np.zeros(terms))
