"""Chapter 11: the steps of its problems, its Gaussian-process rival, its contest and figures."""

import itertools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import linalg, ndimage, spatial, stats
from threadpoolctl import threadpool_limits

from pacrl_book import exercises
from pacrl_core import cache, continuous, intervals
from pacrl_core._internals import jit
from pacrl_core._internals.randomness import uniform
from pacrl_core.continuous.grids.arrays import new_tally
from pacrl_core.continuous.playing.loop import Transition
from pacrl_core.continuous.problems.base import BaseProblem
from pacrl_core.continuous.setting import Setting
from pacrl_core.plots import estimates, style

Point = np.ndarray
Rng = np.random.Generator
PLUS = "Ada-MB+"

# The steps of the problems away from home.


def clip(x: float, low: float = 0.0, high: float = 1.0) -> float:
    return min(max(x, low), high)


def corridor(
    h: int, x: float, a: float, rng: Rng, speed: float, noise: float, lure: float
) -> tuple:
    """A small reward at the start, and a large one at the far end, against a current."""
    return lure * (x < 0.1) + 1.0 * (x > 0.9), clip(x + speed * (a - 0.2) + noise * rng.normal())


def peaks(h: int, x: float, a: float, rng: Rng, hill: float, peak: float, width: float) -> tuple:
    """A broad hill, and a narrow peak that is higher. Moving has a cost."""
    height = max(0.6 * math.exp(-10 * (x - hill) ** 2), math.exp(-(((x - peak) / width) ** 2)))
    return height - 0.1 * a * a, clip(x + 0.3 * a + 0.01 * rng.normal())


def stock(h: int, x: float, a: float, rng: Rng, demand: float, cost: float) -> tuple:
    """Order stock, and sell what a noisy demand takes."""
    held = min(x + a, 1.0)
    sold = min(held, rng.gamma(4.0, demand / 4))
    return sold - cost * a - 0.1 * (held - sold), held - sold


def track(h: int, x: float, a: float, rng: Rng, phase: float, pace: float) -> tuple:
    """Follow a target that moves from step to step."""
    target = 0.5 + 0.35 * math.sin(phase + pace * h)
    reward = math.exp(-20 * (x - target) ** 2) - 0.1 * a * a
    return reward, clip(x + 0.3 * a + 0.02 * rng.normal())


def balance(h: int, x: Point, a: float, rng: Rng, growth: float, noise: float) -> tuple:
    """Hold an unstable second-order system at rest."""
    speed = clip(x[1] + 0.25 * (growth * x[0] + a) + noise * rng.normal(), -1.0, 1.0)
    cost = x[0] ** 2 + 0.2 * x[1] ** 2 + 0.1 * a * a
    return -cost, (clip(x[0] + 0.25 * speed, -1.0, 1.0), speed)


def puddle(h: int, x: Point, a: Point, rng: Rng, east: float, north: float) -> tuple:
    """Walk round a puddle to a distant goal."""
    wet = math.hypot(x[0] - 0.45, x[1] - 0.45) < 0.2
    reward = math.exp(-30 * ((x[0] - east) ** 2 + (x[1] - north) ** 2)) - 0.5 * wet
    across, up = 0.15 * a[0] + 0.01 * rng.normal(), 0.15 * a[1] + 0.01 * rng.normal()
    return reward, (clip(x[0] + across), clip(x[1] + up))


def ring(h: int, x: float, a: float, rng: Rng, spin: float, goal: float) -> tuple:
    """Stay near a goal on a circle that turns faster than one can walk."""
    reward = math.exp(2 * (math.cos(2 * math.pi * (x - goal)) - 1)) - 0.1 * a * a
    return reward, (x + spin + 0.1 * a + 0.01 * rng.normal()) % 1.0


def ledge(h: int, x: float, a: float, rng: Rng, edge: float, noise: float) -> tuple:
    """Earn more the higher one stands, and fall back to 0 from past an edge."""
    reached = clip(x + 0.25 * a + noise * rng.normal())
    return (0.0, 0.0) if reached > edge else (reached, reached)


def harvest(h: int, x: float, a: float, rng: Rng, growth: float, noise: float) -> tuple:
    """Take a share of a population, whose remainder grows."""
    left = x * (1 - a)
    grown = (left + growth * left * (1 - left)) * math.exp(noise * rng.normal())
    return math.sqrt(x * a), clip(grown)


def swing(h: int, x: Point, a: float, rng: Rng, torque: float) -> tuple:
    """Swing a pendulum up, with too weak a motor to lift it."""
    speed = clip(x[1] + 0.4 * (torque * a - math.sin(x[0])) + 0.02 * rng.normal(), -3.0, 3.0)
    return (1 - math.cos(x[0])) / 2, ((x[0] + 0.4 * speed + math.pi) % math.tau - math.pi, speed)


def market(h: int, x: Point, a: float, rng: Rng, loyalty: float, swings: float) -> tuple:
    """Set a price. Customers compare it with the prices that they remember."""
    demand = clip(x[0] * (1.2 - a) + loyalty * (x[1] - a) + 0.1 * rng.normal())
    size = clip(0.6 + 0.7 * (x[0] - 0.6) + swings * rng.normal())
    return a * demand, (size, 0.7 * x[1] + 0.3 * a)


def battery(h: int, x: float, a: float, rng: Rng, period: float, loss: float) -> tuple:
    """Buy power when it is cheap and sell it when it is dear. The price follows the step."""
    price = 0.5 + 0.4 * math.sin(math.tau * h / period) + 0.05 * clip(rng.normal(), -2.0, 2.0)
    bought = clip(x + 0.4 * a) - x
    return -price * bought - loss * bought**2, x + bought


def queue(h: int, x: float, a: float, rng: Rng, load: float, wage: float) -> tuple:
    """Staff a counter, at which work arrives in bursts."""
    waiting = clip(x + rng.exponential(load) - 0.5 * a)
    return -waiting - wage * a * a, waiting


def valley(h: int, x: Point, a: float, rng: Rng, engine: float, lure: float) -> tuple:
    """Rock a weak car out of a valley, whose floor pays a little and whose rim pays a lot."""
    speed = clip(x[1] + engine * a - 0.3 * x[0] + 0.01 * rng.normal(), -1.0, 1.0)
    return lure * (abs(x[0]) < 0.1) + 1.0 * (x[0] > 0.7), (clip(x[0] + speed / 2, -1.0, 1.0), speed)


def chaos(h: int, x: float, a: float, rng: Rng, rate: float, reach: float) -> tuple:
    """Hold the logistic map at its unstable fixed point, by small nudges."""
    reward = math.exp(-40 * (x - 1 + 1 / rate) ** 2) - 0.1 * a * a
    return reward, clip(rate * x * (1 - x) + reach * a + 0.005 * rng.normal())


def terraces(h: int, x: float, a: float, rng: Rng, levels: float, wind: float) -> tuple:
    """Climb a row of ramps, each higher than the last and ending in a drop, in a gusty wind."""
    return (levels * x % 1.0) * (0.5 + x / 2), clip(x + 0.2 * a + wind * rng.uniform(-1.0, 1.0))


def machine(h: int, x: float, a: float, rng: Rng, wear: float, risk: float) -> tuple:
    """Run a machine fast or slowly. The more worn it is, the likelier a costly breakdown."""
    if rng.random() < risk * x * x:
        return -1.0, 0.0
    return a * (1 - x / 2), clip(x + wear * (a * a - 0.25))


def lake(h: int, x: Point, a: float, rng: Rng, outflow: float, damage: float) -> tuple:
    """Discharge into a lake, which tips into a foul state once its mud holds enough."""
    released = 0.3 * x[1] * x[0] ** 4 / (0.4**4 + x[0] ** 4)
    water = clip((1 - outflow) * x[0] + 0.25 * a + released + 0.02 * rng.normal())
    return math.sqrt(a) - damage * x[0] ** 2, (water, clip(0.9 * x[1] + 0.2 * x[0]))


def decoy(h: int, x: float, a: float, rng: Rng) -> tuple:
    """One choice, between a broad hill of 0.5 and a narrow peak of 1."""
    return max(0.5 * math.exp(-8 * (a - 0.25) ** 2), math.exp(-40 * abs(a - 0.8))), x


# The Gaussian-process rival.

_INDUCING = 150  # points, among which the marginal likelihood is also computed
_LENGTHS = (0.12, 0.3, 1.0, 3.0)
_STEP_WEIGHTS = (0.0, 1.0)  # of the step in a distance: 0 pools all steps
_NOISES = np.geomspace(1e-5, 10, 13)  # as shares of the prior variance
_LEAST_DEVIATION = 0.2  # of the reward's prior, which is what makes it explore
_TIE = 1e-6  # values so close are equal, or rounding would choose between them
_GROWTH = 1.4  # of the episodes between plans


def _matern(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    distance = spatial.distance.cdist(math.sqrt(3) * first, math.sqrt(3) * second)
    kernel = np.exp(-distance)
    distance *= kernel  # in place, as new arrays of this size take longer than the arithmetic
    kernel += distance
    return kernel


def spectra(points: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each scale that is tried: itself, and the eigenvalues and vectors of its kernel."""
    pairs = itertools.product(_LENGTHS, _STEP_WEIGHTS)
    scales = [np.append(np.ones(points.shape[1] - 1), step) / length for length, step in pairs]
    return [(s, *linalg.eigh(_matern(points * s, points * s), driver="evd")) for s in scales]


class Process:
    """A sparse Gaussian process with a Matérn 3/2 kernel. The last coordinate is the step."""

    def __init__(self, x: np.ndarray, y: np.ndarray, spread_out: np.ndarray, tried: list) -> None:
        self.level, most = y[spread_out].mean(), -np.inf
        y = y - self.level
        for scale, values, vectors in tried:
            variances = values.clip(0) + _NOISES[:, None]
            signal = ((y[spread_out] @ vectors) ** 2 / variances).mean(axis=1) + 1e-12
            evidence = -np.log(variances * signal[:, None]).sum(axis=1) - 6 * (scale[-1] > 0)
            if evidence.max() > most:
                most, best = evidence.max(), evidence.argmax()
                self.scale, self.signal, self.ratio = scale, signal[best], _NOISES[best]
        # Samples that lie very near each other are averaged, which keeps long runs affordable.
        lattice = np.rint(x * (self.scale > 0) * (200 if x.shape[1] == 3 else 24)).astype(int)
        codes = lattice @ 256 ** np.arange(x.shape[1])
        _, group, counts = np.unique(codes, return_inverse=True, return_counts=True)
        means = np.column_stack([np.bincount(group, v) / counts for v in (*x.T, y)])
        self.inducing = x[spread_out] * self.scale
        prior = _matern(self.inducing, self.inducing) + 1e-7 * np.eye(len(spread_out))
        self.whitening = linalg.inv(linalg.cholesky(prior))
        features = self.features(means[:, :-1])
        gram = features.T @ (counts[:, None] * features) / self.ratio + np.eye(len(prior))
        self.covariance = linalg.inv(gram)
        self.weights = self.covariance @ (features.T @ (counts * means[:, -1])) / self.ratio
        latest = slice(-1000, None)
        self.noise = np.std(self.level + y[latest] - self.mean(x[latest]))

    def features(self, x: np.ndarray) -> np.ndarray:
        return _matern(x * self.scale, self.inducing) @ self.whitening

    def mean(self, x: np.ndarray) -> np.ndarray:
        return self.level + _matern(x * self.scale, self.inducing) @ (self.whitening @ self.weights)

    def upper(self, x: np.ndarray, deviations: float) -> np.ndarray:
        features = self.features(x)
        left = 1 + np.sum(features * (features @ self.covariance - features), axis=1)
        deviation = np.sqrt(left.clip(0) * max(self.signal, _LEAST_DEVIATION**2))
        return self.level + features @ self.weights + deviations * deviation


def _spread_out(points: np.ndarray) -> np.ndarray:
    """The rows of some points, each the furthest from those before it."""
    rows = np.unique(np.geomspace(1, len(points), 1500).astype(int) - 1)
    some, chosen, distance = points[rows], [0], np.full(len(rows), np.inf)
    for _ in range(min(_INDUCING, len(rows)) - 1):
        distance = np.minimum(distance, np.sum((some - some[chosen[-1]]) ** 2, axis=1))
        chosen.append(int(distance.argmax()))
    return rows[np.unique(chosen)]


def _lattice(side: int, axes: int) -> np.ndarray:
    return np.indices((side,) * axes).reshape(axes, -1).T / (side - 1)


def _plan(samples: np.ndarray, policy: np.ndarray, size: int, side: int, bonus: float) -> None:
    """Fit the processes, and fill in a policy by backward induction on a grid."""
    horizon, nodes, action_size = policy.shape
    x, outputs = samples[:, : -size - 1], samples[:, -size - 1 :]
    spread_out = _spread_out(x * np.append(np.ones(x.shape[1] - 1), 0.3))
    tried = spectra(x[spread_out])
    reward, *moves = (Process(x, y, spread_out, tried) for y in outputs.T)
    actions = _lattice(41 if size == 1 else 11 if action_size == 1 else 5, action_size)
    states = np.repeat(_lattice(side, size), len(actions), axis=0)
    pairs = np.column_stack([states, np.tile(actions, (nodes, 1)), np.zeros(len(states))])
    values, reached = np.zeros((side,) * size), np.empty((size, len(pairs)))
    for step in reversed(range(horizon)):
        pairs[:, -1], last = step / horizon, step == horizon - 1
        if last or reward.scale[-1]:
            rewards = reward.upper(pairs, bonus).clip(0, 1)
        for axis, move in enumerate(moves):
            if last or move.scale[-1]:
                reached[axis] = (pairs[:, axis] + move.mean(pairs)).clip(0, 1) * (side - 1)
        noise = [move.noise * (side - 1) for move in moves]
        future = ndimage.gaussian_filter(values, noise, mode="nearest")
        q = (rewards + ndimage.map_coordinates(future, reached, order=1)).reshape(nodes, -1)
        best = q.max(axis=1)
        policy[step] = actions[(q > best[:, None] - _TIE).argmax(axis=1)]
        values = best.reshape(values.shape)


@jit.methods
class Tabled(NamedTuple):
    """Plays from a table. When a plan is due it asks for room, and `grown` plans in Python."""

    samples: np.ndarray  # state, action, step, reward, move
    policy: np.ndarray  # by step and node
    clock: np.ndarray  # the samples so far, and those at which to plan
    tally: np.ndarray
    size: int  # of a state
    side: int  # of the grid of states
    bonus: float

    def begin_episode(self) -> None:
        pass

    def act(self, step: int, state: Point, action: Point, rng: Rng) -> int:
        node = 0
        for coordinate in state:
            node = node * self.side + int(coordinate * (self.side - 1) + 0.5)
        for axis in range(len(action)):
            planned = self.clock[0] >= len(self.policy)
            action[axis] = self.policy[step, node, axis] if planned else uniform(rng)
        return 0

    def observe(self, choice: int, seen: Transition) -> None:
        row, width = self.samples[self.clock[0]], self.size + len(seen.action)
        for axis in range(self.size):
            row[axis] = seen.state[axis]
            row[width + 2 + axis] = seen.next_state[axis] - seen.state[axis]
        for axis in range(len(seen.action)):
            row[self.size + axis] = seen.action[axis]
        row[width], row[width + 1] = seen.step / len(self.policy), seen.reward
        self.clock[0] += 1

    def has_room(self) -> bool:
        return self.clock[0] < self.clock[1]

    def counters(self) -> np.void:
        return self.tally[0]

    def grown(self) -> "Tabled":
        _plan(self.samples[: self.clock[0]], self.policy, self.size, self.side, self.bonus)
        self.clock[1] = self.clock[0] * _GROWTH
        return self


class GaussianProcess(continuous.Agent):
    """Optimistic planning in Gaussian processes, for `run` on this chapter's problems."""

    bonus: float = 1.5

    @property
    def name(self) -> str:
        return "Gaussian process"

    def memory(self, setting: Setting) -> Tabled:
        horizon, size, action_size = setting.shape
        side, steps = 81 if size == 1 else 21, horizon * setting.needed_episodes(self.name)
        samples = np.zeros((steps, 2 * size + action_size + 2))
        policy = np.zeros((horizon, side**size, action_size))
        return Tabled(samples, policy, np.array([0, horizon]), new_tally(), size, side, self.bonus)


# The contest.


def tuned_regret(
    problem: BaseProblem, versions: list[continuous.Agent], episodes: int, seeds: int, trials: int
) -> float:
    """The mean regret of the version that earns most on `trials` other seeds."""

    def run(agent: continuous.Agent, seeds: Any, regret: bool = False) -> continuous.Result:
        return continuous.run(problem, agent, episodes, seeds, 1, None, episodes, regret)

    def earned(agent: continuous.Agent) -> float:
        first = continuous.TUNING_SEEDS[0]
        return run(agent, range(first, first + trials)).cumulative_returns.mean()

    best = max(versions, key=earned) if len(versions) > 1 else versions[0]
    return run(best, seeds, regret=True).totals()["regret"].mean()


def contest(
    problems: Sequence[BaseProblem],
    entrants: Callable[[Any], dict[str, list]],
    episodes: int,
    seeds: int,
    trials: int = 1,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Regret, with a row for each problem. `entrants(problem)` lists each one's versions."""
    entries = [(n, *entry) for n, p in enumerate(problems) for entry in entrants(p).items()]
    jobs = [(problems[n], versions, episodes, seeds, trials) for n, _, versions in entries]
    # The jobs fill the cores already, and threaded sums would change the Gaussian process's ties.
    with threadpool_limits(1):
        regrets = cache.sweep(tuned_regret, jobs, executor=executor)
    rows: list[dict[str, float]] = [{} for _ in problems]
    for (number, name, _), regret in zip(entries, regrets, strict=True):
        rows[number][name] = regret
    return pd.DataFrame(rows, pd.Index([problem.name for problem in problems], name="problem"))


def ratios(ours: pd.Series, theirs: pd.Series) -> pd.Series:
    """One regret over another. Each counts as at least 1, as an estimate can be negative."""
    return ours.clip(lower=1) / theirs.clip(lower=1).to_numpy()


def summary(groups: dict[str, pd.Series]) -> pd.DataFrame:
    """For each group of ratios: their geometric mean with its interval, and the worst.

    Ratios that share a label, as problems of one kind do, count as one sample for the interval.
    """
    return pd.DataFrame(
        {"group": name, "problems": len(group)}
        | intervals.geometric_mean(group.groupby(level=0).agg(stats.gmean)).columns("ratio")
        | {"worst": group.max(), "above_1": int((group > 1).sum())}
        for name, group in groups.items()
    )


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """A `summary`, with each interval written out."""
    shown = table.assign(ratio=estimates.written(table, "ratio", ".2g")).set_index("group")
    return shown[["problems", "ratio", "worst", "above_1"]].round(2)


# The figures and the exercise.


def draw_ratios(ax: Axes, groups: dict[str, pd.Series], label: str) -> pd.DataFrame:
    """A row for each group: a tick for each ratio, and a dot at their geometric mean."""
    names = pd.Series(list(groups))
    for row, each in enumerate(groups.values()):
        ax.plot(each, np.full(len(each), row), "|", color=style.GREY, markersize=9)
        ax.plot(stats.gmean(each), row, "o", color=style.colour(PLUS))
    ax.axvline(1, **style.REFERENCE)
    ax.set(xscale="log", xlabel=label, yticks=names.index, yticklabels=names)
    ax.set_ylim(len(names) - 0.5, -0.5)
    estimates.plain_ticks(ax.xaxis, [0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100])
    return pd.concat(groups, names=["group"]).rename("ratio").reset_index()


def draw_paths(ax: Axes, played: pd.DataFrame, name: str) -> None:
    """The furthest state of each episode."""
    furthest = played.groupby("episode")["next_state"].max()
    ax.plot(furthest.index + 1, furthest, ".-", color=style.colour(name), label=name)
    ax.set(xlabel="episode", ylabel="furthest state reached", ylim=(0, 1.05))


@exercises.check
def check_least_error(least_error: Callable[..., float]) -> None:
    """Compare with the same error written for the samples' covariance, I + ΦΦᵀ / ρ."""
    rng = np.random.default_rng(0)
    for ridge in (1.0, 0.05):
        features, y = rng.normal(size=(12, 3)), rng.normal(size=12)
        residuals = linalg.solve(np.eye(12) + features @ features.T / ridge, y)
        found = least_error(features, y, ridge)
        assert not np.isclose(found, residuals @ residuals), "the term ρ‖θ‖² is missing"
        assert np.isclose(found, y @ residuals), (
            f"at ridge {ridge} it should be {y @ residuals:.3f}. Does θ solve (ΦᵀΦ + ρI) θ = Φᵀy?"
        )
