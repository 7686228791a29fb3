"""What Ada-MB+ believes: on every ball, a quadratic for the reward and one for the future.

Each is a Bayesian regression whose prior is the parent's. For a response, a ball has a `noise`, the
variance of a sample about its quadratic, and a `leeway`, the variance of a coefficient about the
parent's. Both are learnt on the way down the tree, so nothing depends on the scale of the rewards.
"""

import math
from typing import NamedTuple

import numpy as np

from pacrl_core import jit
from pacrl_core.continuous.agent import Setting
from pacrl_core.continuous.agents.plus_quadratics import (
    FUTURE,
    REWARD,
    Quadratics,
    new_quadratics,
)
from pacrl_core.continuous.arrays import Fields, index, records, with_room
from pacrl_core.continuous.partition import SIDES, Partition, new_partition

_BELIEFS: Fields = [
    ("count", "f8"),  # of the samples behind its fits, borrowed ones included
    ("bonus", "f8"),
    ("noise", "(2,)f8"),  # these three by response
    ("leeway", "(2,)f8"),
    ("ridge", "(2,)f8"),
    ("position", "u4"),  # in its step's tree, read level by level
]
_SCALES: Fields = [("span", "f8"), ("curiosity", "f8")]
_LEVELS = 20
_LEAST_RIDGE = 1e-3  # keeps the equations solvable where there is no noise


class Tuning(NamedTuple):
    optimism: float
    curiosity: float
    reach: float
    jitter: float
    patience: float
    growth: float
    prior: float
    weight: float
    decay: float
    vopt: float
    pk: float
    psp: float


@jit.methods
class Model(NamedTuple):
    grid: Partition
    quadratics: Quadratics
    fits: np.ndarray  # by ball, response and term
    scales: np.ndarray  # the range of the rewards so far, and the weight of the bonus for volume
    tuning: Tuning

    def side(self, ball: int) -> float:
        return SIDES[self.grid.table.balls[ball].level]

    def place(self, ball: int, point: np.ndarray, axes: int) -> None:
        scale = float(2 << self.grid.table.balls[ball].level)
        self.quadratics.place(point, axes, self.grid.table.corners[ball], scale)

    def aim(self, ball: int, state: np.ndarray) -> float:
        """Find a leaf's best action in a state, and return what the fits expect of it."""
        self.place(ball, state, len(self.quadratics.state_axes))
        self.quadratics.climb(self.fits[ball], self.tuning.reach)
        return self.quadratics.value(self.fits[ball])

    def best(self, cell: int, state: np.ndarray) -> tuple[int, float]:
        """The leaf that promises most in a state, and what it promises."""
        table, best, most, node = self.grid.table, index(0), -np.inf, index(cell)
        while node:
            ball = table.nodes[node].first
            while ball:
                promise = self.aim(ball, state) + table.balls[ball].bonus
                if promise > most:
                    best, most = ball, promise
                ball = table.balls[ball].next
                table.tally[0].work += 1
            node = table.nodes[node].parent
        return best, most - (1 - self.tuning.vopt) * table.balls[best].bonus

    def doubt(self, ball: int, response: int) -> float:
        """The variance of a fit's height."""
        belief = self.grid.table.balls[ball]
        return belief.noise[response] / (belief.count + belief.ridge[response])

    def set_bonus(self, ball: int) -> None:
        belief = self.grid.table.balls[ball]
        volume = self.side(ball) ** self.quadratics.dimension()
        error = math.sqrt(self.doubt(ball, REWARD) + self.doubt(ball, FUTURE))
        unexplored = self.scales[0].span * volume / (belief.count + 1)
        belief.bonus = self.tuning.optimism * error + self.scales[0].curiosity * unexplored

    def set_prior(self, ball: int, response: int, noise: float, leeway: float) -> None:
        belief = self.grid.table.balls[ball]
        belief.noise[response], belief.leeway[response] = noise, leeway
        belief.ridge[response] = noise / leeway + _LEAST_RIDGE

    def bequeath(self, ball: int) -> None:
        """Give a ball's children its beliefs, as their priors."""
        parent = self.grid.table.balls[ball]
        for response in range(2):
            leeway = self.tuning.decay * parent.leeway[response] + self.doubt(ball, response)
            for number in range(1 << self.quadratics.dimension()):
                child = index(parent.children + number)
                self.quadratics.restrict(
                    self.fits[ball, response], number, self.fits[child, response]
                )
                self.set_prior(child, response, parent.noise[response], leeway)

    def fit(self, ball: int, moments: np.ndarray) -> None:
        """Turn a ball's prior into its belief, given the moments of all its samples."""
        belief, weight = self.grid.table.balls[ball], self.tuning.weight
        belief.count = moments[0, 0]
        for response in range(2 if belief.count else 0):
            error, moved, settled = self.quadratics.regress(
                moments, response, belief.ridge[response], self.fits[ball, response]
            )
            noise, leeway = belief.noise[response], belief.leeway[response]
            belief.noise[response] = (error + weight * noise) / (belief.count + weight)
            belief.leeway[response] = (moved + weight * leeway) / (settled + weight)
        self.set_bonus(ball)

    def nudge(self, ball: int, point: np.ndarray, target: float) -> None:
        """Between plans, a sample moves only the height of its leaf."""
        belief = self.grid.table.balls[ball]
        self.place(ball, point, self.quadratics.dimension())
        belief.visits += 1
        belief.count += 1
        error = target - self.quadratics.value(self.fits[ball])
        self.fits[ball, FUTURE, 0] += error / (belief.count + belief.ridge[REWARD])
        self.set_bonus(ball)

    def is_due(self, ball: int) -> bool:
        """Whether a leaf has the samples to tell its children apart."""
        belief = self.grid.table.balls[ball]
        relief = self.scales[0].span * self.side(ball)
        noise = (belief.noise[REWARD] + belief.noise[FUTURE]) / (relief * relief)
        return belief.count >= self.grid.thresholds[belief.level] + self.tuning.patience * noise

    def split(self, ball: int) -> None:
        """Until the next plan, each child is taken to hold an equal share of the samples."""
        balls, children = self.grid.table.balls, 1 << self.quadratics.dimension()
        self.grid.split(ball)
        self.bequeath(ball)
        for child in range(balls[ball].children, balls[ball].children + children):
            balls[child].count /= children
            self.set_bonus(child)

    def grown(self) -> "Model":
        grid = self.grid.grown()
        return self._replace(grid=grid, fits=with_room(self.fits, len(grid.table.balls)))


def new_model(setting: Setting, degree: int, tuning: Tuning, n0: float, ng: float) -> Model:
    terms = math.comb(setting.dimension + 2, 2)
    split = n0 * 2.0 ** (setting.dimension / 2) * ng ** np.arange(_LEVELS)
    # Samples, not plays, split a leaf, so the episodes say little of the partition's size.
    grid = new_partition(setting.replace(episodes=None), list(split), 0, _BELIEFS, 2 * terms + 8)
    grid.table.balls["noise"] = 1e-30
    grid.table.balls["leeway"] = 1e-30
    grid.table.balls["ridge"] = 1
    fits = with_room(np.zeros((1, 2, terms)), len(grid.table.balls))
    quadratics = new_quadratics(setting.state_dim, setting.action_dim, degree)
    return Model(grid, quadratics, fits, records(1, _SCALES), tuning)
