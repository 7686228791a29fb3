"""Oil discovery: survey a line for a deposit, paying for the distance moved.

At x, choosing a pays clip(f - |x - a|, 0, 1) and leads to clip(a + noise, 0, 1), where

    survey      f                               variance of the noise
    laplace     exp(-λ |x - peak|)              0
    quadratic   1 - λ (x - peak)²               0
    noise       exp(-λ |x a - 0.7|)             0.1 (x + a)²
    sparse      (h / H) exp(-λ |x - c_h|)       0.05 (x + a)²

and c_h runs through 1, 0.5, 0.25, 0.5, 0.75, and round again for a longer horizon.
"""

import math
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from pacrl_core._internals import jit
from pacrl_core._internals.randomness import uniform
from pacrl_core.checks import Name, Number, Unit, require_memory
from pacrl_core.continuous.problems.base import BaseProblem, Start, WideRange
from pacrl_core.continuous.problems.interpolation import EvenGrid, between, even_grid
from pacrl_core.continuous.problems.optimum import Optimum
from pacrl_core.continuous.setting import Horizon, Lipschitz

_DEVIATIONS = {"noise": math.sqrt(0.1), "sparse": math.sqrt(0.05)}  # for each unit of x + a
_SPARSE_PEAKS = (1.0, 0.5, 0.25, 0.5, 0.75)
_PRODUCT = 0.7  # the x a at which the noise survey peaks
_GRID_CELLS, _NOISE_WIDTHS = 1024, 128  # of the tables of V*


class Oil(BaseProblem):
    """The oil problem of Sinclair, Wang, Jain, Banerjee and Yu (2020).

    A prospector at x in [0, 1] surveys the ground there, and moves to a. The reward is the
    survey's value f, less the distance moved, and never below 0.

    Parameters
    ----------
    survey
        The shape of f: "laplace", exp(-λ |x - peak|); "quadratic", 1 - λ (x - peak)²; "noise",
        exp(-λ |x a - 0.7|); or "sparse", a Laplace peak that moves and grows from step to step.
        In the last two, the move is noisy.
    lam
        λ, how steeply f falls away from its peak. The larger it is, the narrower the deposit.
    peak
        Where the deposit lies. Only the laplace and quadratic surveys have one.
    start
        The first state, or "random" for one drawn uniformly in each episode.
    horizon
        H, the steps of an episode.
    rewards
        "mean" pays as the authors' code does. "bernoulli" pays 0 or 1, with that mean. With
        "strike", f is the chance of striking oil, and a strike pays 1 - |x - a|.
    reward_range
        The range that agents are told. A wider one than (0, 1) hides the rewards' scale from them.
    """

    survey: Annotated[Literal["laplace", "quadratic", "noise", "sparse"], Name] = "laplace"
    lam: Annotated[float, Field(ge=0, le=1e6), Number] = 10.0
    peak: Unit = 0.75
    start: Start = 0.5
    horizon: Horizon = 5
    rewards: Annotated[Literal["mean", "bernoulli", "strike"], Name] = "mean"
    reward_range: WideRange = (0.0, 1.0)
    state_bounds = action_bounds = (0.0, 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.survey in _DEVIATIONS and self.peak != Oil.peak:
            raise ValueError(f"peak={self.peak}: only the laplace and quadratic surveys have one")

    @property
    def name(self) -> str:
        return f"{self.survey}, λ = {self.lam:g}"

    @property
    def lipschitz(self) -> Lipschitz:
        # The slope of f in x, where f is positive. Only the noise survey depends on a too.
        slope = self.lam
        if self.survey == "quadratic":
            slope = 2 * min(self.lam * max(self.peak, 1 - self.peak), math.sqrt(self.lam))
        reward = slope * (2 if self.survey == "noise" else 1) + 2
        # Moving x or a by t moves the noise by t times the deviation times E|Z|.
        drift = _DEVIATIONS.get(self.survey, 0) * math.sqrt(2 / math.pi)
        transition, of_v = 1 + 2 * drift, (slope + 1) / (1 - drift)
        return Lipschitz(reward, transition, reward + transition * of_v)

    def dynamics(self) -> "Surveying":
        peaks, heights = np.full(self.horizon, self.peak), np.ones(self.horizon)
        if self.survey == "sparse":
            peaks = np.resize(_SPARSE_PEAKS, self.horizon)
            heights = np.arange(self.horizon) / self.horizon
        shape = self.survey == "quadratic", self.survey == "noise"
        payout = self.rewards == "bernoulli", self.rewards == "strike"
        deviation = _DEVIATIONS.get(self.survey, 0.0)
        return Surveying(peaks, heights, self.lam, deviation, *shape, *payout)

    def optimum(self, coarsening: int = 1) -> Optimum:
        """V* and Q*, on a grid so many times coarser than usual."""
        oil = self.dynamics()
        grid = even_grid(_GRID_CELLS // coarsening, knot=0.5 if oil.deviation else self.peak)
        # E[V(next state)] is tabulated by action, in one row for each width of the noise.
        count = _NOISE_WIDTHS // coarsening + 1 if oil.deviation else 1
        points, widths = grid.points(), np.linspace(0, 2 * oil.deviation, count)
        require_memory(8 * self.horizon * len(points) * (count + 1), "V* at this horizon")
        values = np.zeros((self.horizon + 1, len(points)))
        ahead = np.empty((self.horizon, count, len(points)))
        optimum = Optimum(oil, grid, values, ahead)
        for step in reversed(range(self.horizon)):
            ahead[step] = values[step + 1]
            if oil.deviation:
                ahead[step, 1:] += _blurring(values[step + 1], widths[1:])
            _maximise(optimum, step, points, np.empty(len(points)))
        return optimum


@jit.methods
class Surveying(NamedTuple):
    """The dynamics of `Oil`."""

    peaks: np.ndarray  # by step
    heights: np.ndarray
    lam: float
    deviation: float
    quadratic: bool
    of_product: bool  # whether f depends on x a, as in the noise survey
    bernoulli: bool
    strike: bool

    def on_a_line(self) -> bool:
        return True

    def advance(
        self, step: int, state: np.ndarray, action: np.ndarray, next_state: np.ndarray, rng: Any
    ) -> tuple[float, bool]:
        x, a = state[0], action[0]
        next_state[0], found = a, self.survey(step, x, a)
        if self.deviation:
            noise = self.deviation * (x + a) * rng.standard_normal()
            next_state[0] = min(max(a + noise, 0.0), 1.0)
        if self.strike:
            found = 1.0 * (uniform(rng) < found)
        reward = self.mean_reward(found, abs(x - a))
        return 1.0 * (uniform(rng) < reward) if self.bernoulli else reward, False

    def survey(self, step: int, x: float, a: float) -> float:
        """f."""
        distance = x * a - _PRODUCT if self.of_product else x - self.peaks[step]
        if self.quadratic:
            return 1 - self.lam * (distance * distance)
        return self.heights[step] * math.exp(-self.lam * abs(distance))

    def mean_reward(self, found: float, distance: float) -> float:
        return max(found * (1 - distance) if self.strike else found - distance, 0.0)

    def q(self, grid: EvenGrid, ahead: np.ndarray, step: int, state: Any, action: Any) -> float:
        x, a = state[0], action[0]
        cell, across = grid.locate(a, 0)
        future = grid.line(ahead[0], cell, across)
        if self.deviation:
            width = (x + a) / 2 * (len(ahead) - 1)
            row = min(int(width), len(ahead) - 2)
            narrow = grid.line(ahead[row], cell, across)
            future = between(narrow, grid.line(ahead[row + 1], cell, across), width - row)
        return self.mean_reward(self.survey(step, x, a), abs(x - a)) + future


@jit.kernel
def _maximise(optimum: Optimum, step: int, points: np.ndarray, found: np.ndarray) -> None:
    """Fill in a step's V*, the largest Q* at each point. `found` is room for f at each."""
    oil, values, ahead = optimum.dynamics, optimum.values[step], optimum.ahead[step, 0]
    for i, x in enumerate(points):
        # A grid of actions would miss the noise survey's kink at a = 0.7 / x.
        values[i] = optimum.q(step, (x,), (_PRODUCT / max(x, _PRODUCT),))
        found[i] = oil.survey(step, x, x)
    for j, a in enumerate(points):
        if oil.deviation:
            for i in range(len(points)):
                values[i] = max(values[i], optimum.q(step, (points[i],), (a,)))
        else:  # the same, in a form that the processor does for several points at once
            future = ahead[j]
            for i in range(len(points)):
                values[i] = max(values[i], oil.mean_reward(found[i], abs(points[i] - a)) + future)


def _blurring(values: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """E[V(clip(a + width Z))] - V(a) on an even grid, exactly for V linear between its points.

    V is a constant plus ramps max(y - y_j, 0), and noise raises each by
    width ψ(|a - y_j| / width), with ψ(z) = φ(z) - z Φ(-z).
    """
    from scipy import fft, special

    cells = len(values) - 1
    bends = np.diff(np.diff(values) * cells, prepend=0, append=0)
    z = np.abs(np.arange(-cells, cells + 1)) / cells / widths[:, None]
    raised = widths[:, None] * (np.exp(-z * z / 2) / math.sqrt(2 * math.pi) - z * special.ndtr(-z))
    convolved = fft.irfft(fft.rfft(raised, 4 * cells) * fft.rfft(bends, 4 * cells))
    return convolved[:, cells : 2 * cells + 1]
