"""Chapter 9: what the analysed Ada-MB believed during a run, the truth, the rates, and drawings.

The lemmas are checked where states and actions have one coordinate each.
"""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from scipy import special, stats

from pacrl_book import exercises
from pacrl_core import cache, continuous, intervals
from pacrl_core.continuous import AdaMB, Agent, Ambulance, AnalysedAdaMB, KernelUCBVI, Oil
from pacrl_core.continuous.bounds import PartitionBound, Rates, table_rates
from pacrl_core.experiments.paper import Builtin
from pacrl_core.plots import comparison, partition, style
from pacrl_core.plots.estimates import plain_ticks

# The truth

GRID = np.linspace(0, 1, 257)
"""The states and actions at which the truth is known."""
_MIDDLES = (GRID[1:] + GRID[:-1]) / 2


def mean_reward(problem: Builtin, x: np.ndarray, a: np.ndarray) -> np.ndarray:
    """r(x, a). At the last step nothing follows, so it is that step's Q*."""
    _require_known(problem)
    return continuous.solve(problem).q(problem.horizon - 1, x, a)


def next_state_below(problem: Builtin, x: np.ndarray, a: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The chance that the next state is at most y, for 0 ≤ y < 1."""
    _require_known(problem)
    x, a, y = np.broadcast_arrays(x, a, y)
    if isinstance(problem, Ambulance):
        return special.betainc(5, 2, y) if problem.arrivals == "beta" else y
    deviation = np.sqrt(0.1) * (x + a) * (problem.survey == "noise")
    return special.ndtr((y - a) / np.maximum(deviation, 1e-12))


def _require_known(problem: Builtin) -> None:
    kind = problem.survey if isinstance(problem, Oil) else problem.arrivals
    steady = kind in ("laplace", "quadratic", "noise", "beta", "uniform")
    if not steady or len(problem.state_box) > 1 or problem.reward_range != (0, 1):
        raise ValueError(
            f"{problem.name}: the lemmas are checked on oil or one ambulance, with steps that are"
            " all alike and reward_range=(0, 1)"
        )


def greatest(table: np.ndarray, level: int) -> np.ndarray:
    """The greatest value on each box of a level, edges included, in a table over `GRID`."""
    width = max((len(table) - 1) >> level, 1)
    windows = np.lib.stride_tricks.sliding_window_view(table, (width + 1,) * table.ndim)
    inner = tuple(range(table.ndim, 2 * table.ndim))
    return windows[(slice(None, None, width),) * table.ndim].max(axis=inner)


@functools.lru_cache(maxsize=512)
def _greatest_q(problem: Builtin, step: int, level: int) -> np.ndarray:
    return greatest(continuous.solve(problem).q(step, GRID[:, None], GRID), level)


@functools.lru_cache(maxsize=64)
def _true_model(problem: Builtin, level: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The least and greatest r on each box of a level, and the next state's law at each corner."""
    reward, corners = mean_reward(problem, GRID[:, None], GRID), np.linspace(0, 1, 2**level + 1)
    laws = next_state_below(problem, corners[:, None, None], corners[:, None], _MIDDLES)
    return -greatest(-reward, level), greatest(reward, level), laws


@functools.lru_cache(maxsize=64)
def _true_values(problem: Builtin, step: int, depth: int, slope: float) -> tuple[np.ndarray, ...]:
    """By level and finest cell: the cell's centre, and what its Ṽ must reach.

    That is V* on the cell; and, for its cone in V̄ to clear V*, V* - L_V |x - centre| everywhere.
    """
    sides, v = 0.5 ** np.arange(depth + 1)[:, None], continuous.solve(problem).v(step, GRID)
    centres = (np.arange(2**depth) / 2**depth // sides + 0.5) * sides
    distances = np.abs(centres[..., None] - GRID)
    on_cell = np.where(distances <= sides[..., None] / 2, v, -np.inf).max(axis=-1)
    return centres, on_cell, (v - slope * distances).max(axis=-1)


@functools.lru_cache(maxsize=16)
def _tolerance(problem: Builtin) -> float:
    return continuous.solve(problem).error + 1e-9


# What a run believed


class _Box(NamedTuple):
    """A box of the tree, with all that it inherits."""

    level: int
    state: int  # its place among the level's intervals of states
    action: int
    born: int  # the episode of its parent's last play
    visits: int
    rewards: float
    histogram: np.ndarray
    q: float


class Run:
    """One run of the analysed form: all that it believed along the way, beside the truth.

    Its estimates depend only on the steps played, so they are worked out from those, and checked
    against the agent's own last leaves.

    Attributes
    ----------
    rucb, reward_error, q, q_star, q_ceiling : arrays
        For each leaf, at its birth and after each play: RUCB; the largest |r̄ - r| on it; Q̄; the
        largest Q* on it; and the most that can still be earned.
    radius, transition_error : arrays
        For each leaf at its last play: TUCB / L_V, and the largest d_W(T̄, T) at its corners.
    v, v_star, v_star_cone, v_ceiling : arrays
        By step (the last first), finest cell and episode, for the state cell there: Ṽ; the largest
        V* on it; the least Ṽ at which its cone in V̄ clears V* everywhere; and the most that can
        still be earned.
    fall, played_rucb, played_tucb, diameter : arrays by episode and step
        Of the leaf played: by how much its Q̄ fell, its bonuses, and its diameter.
    value_slope, tolerance : float
        L_V, and the numerical error of the truth.
    """

    def __init__(self, problem: Builtin, agent: AnalysedAdaMB, episodes: int, seed: int) -> None:
        _require_known(problem)
        if agent.split is not None:
            raise ValueError("split: the lemmas are about the analysed form's own rule")
        learner, setting = (
            continuous.learner_for(problem, agent, episodes, seed),
            problem.setting(episodes),
        )
        path, leaves = learner.play(problem, episodes), learner.leaves()
        self.problem, self.tolerance = problem, _tolerance(problem)
        self.value_slope, self._terms = agent.constants(setting).value, agent.bonus_terms(setting)
        self._bound, self._depth = PartitionBound.analysed(problem.horizon), leaves["level"].max()
        columns = path[["state", "action", "reward", "next_state"]].to_numpy()
        self._path = columns.reshape(episodes, problem.horizon, 4).transpose(1, 2, 0).copy()
        played = np.zeros((4, episodes, problem.horizon))
        self.fall, self.played_rucb, self.played_tucb, self.diameter = played
        self._estimates: list[np.ndarray] = []
        self._laws: list[tuple[float, float]] = []
        self._last_q: list[float] = []
        cells, self._cones = [], np.zeros((2, 1, episodes))
        for step in reversed(range(problem.horizon)):
            cells.append(self._follow_step(step))
        self.rucb, self.reward_error, self.q, self.q_star, self.q_ceiling = np.hstack(
            self._estimates
        )
        self.radius, self.transition_error = np.reshape(self._laws, (-1, 2)).T
        self.v, self.v_star, self.v_star_cone, self.v_ceiling = np.stack(cells, axis=1)
        np.testing.assert_allclose(np.sort(self._last_q), np.sort(leaves["q"]), atol=1e-9)

    @property
    def gap(self) -> np.ndarray:
        """V* - Q* of each play, by episode and step."""
        solution = continuous.solve(self.problem)
        steps = enumerate(self._path[:, :2])
        return np.transpose([solution.v(h, x) - solution.q(h, x, a) for h, (x, a) in steps])

    def _follow_step(self, step: int) -> np.ndarray:
        """Follow a step's tree, given the next step's cones, and put its own in their place."""
        episodes, ceiling = self._path.shape[2], self.problem.horizon - step
        # By finest cell and episode: the largest Q̄ above it, and the deepest level.
        self._best = np.full((2**self._depth, episodes), -np.inf)
        self._levels = np.zeros(self._best.shape, int)
        self._follow_box(step, _Box(0, 0, 0, 0, 0, 0.0, np.zeros(1), ceiling), np.arange(episodes))
        v = np.minimum.accumulate(np.minimum(self._best, ceiling), axis=1)
        at = self._levels * len(v) + np.arange(len(v))[:, None]
        truth = _true_values(self.problem, step, self._depth, self.value_slope)
        centres, on_cell, under_cone = (table.take(at) for table in truth)
        # A backup reads the next step's values as the episode before left them.
        self._cones = np.roll([v, centres], 1, axis=2)
        self._cones[0, :, 0], self._cones[1, :, 0] = ceiling, 0.5
        return np.array([v, on_cell, under_cone, np.full_like(v, ceiling)])

    def _follow_box(self, step: int, box: _Box, inside: np.ndarray) -> None:
        """`inside` has the episodes, since its birth, whose state and action lay in the box."""
        size, (states, actions, rewards, arrivals) = 2**box.level, self._path[step]
        quota = int(self._bound.phi * 2 ** (self._bound.gamma * box.level))
        own, later = inside[:quota], inside[quota:]
        # Each of these has an entry for the birth, and one for every play.
        visits = box.visits + np.arange(len(own) + 1)
        sums = np.append(box.rewards, rewards[own]).cumsum()
        counts = np.vstack([box.histogram, np.eye(size)[_place(arrivals[own], size)]]).cumsum(0)
        known = np.maximum(visits, 1)
        rucb, tucb = (a + b / np.sqrt(known) for a, b, _ in self._terms[:, box.level])
        q = sums / known + rucb
        if step + 1 == self.problem.horizon:
            tucb *= 0
        elif len(own):
            values, centres = self._cones[:, :, own, None]
            grid = (np.arange(size) + 0.5) / size
            envelope = (values + self.value_slope * np.abs(grid - centres)).min(axis=0)
            q[1:] += (counts[1:] * envelope).sum(axis=1) / known[1:] + tucb[1:]
            distance = self._distance(box, counts[-1] / known[-1])
            self._laws.append((tucb[-1] / self.value_slope, distance))
        q[0] = box.q
        self._compare(step, box, sums / known, rucb, q)
        self.fall[own, step], self.diameter[own, step] = -np.diff(q), 1 / size
        self.played_rucb[own, step], self.played_tucb[own, step] = rucb[1:], tucb[1:]

        splits = len(own) == quota
        end, width = own[-1] if splits else len(states), len(self._best) // size
        life = slice(box.state * width, (box.state + 1) * width), slice(box.born, end)
        self._best[life] = np.maximum(self._best[life], q.repeat(np.diff([box.born, *own, end])))
        self._levels[life] = np.maximum(self._levels[life], box.level)
        if not splits:
            self._last_q.append(q[-1])
            return
        halves = 2 * (_place(states[later], 2 * size) % 2) + _place(actions[later], 2 * size) % 2
        spread = counts[-1].repeat(2) / 2
        for half in range(4):
            x, a = 2 * box.state + half // 2, 2 * box.action + half % 2
            child = _Box(box.level + 1, x, a, end, visits[-1], sums[-1], spread, q[-1])
            self._follow_box(step, child, later[halves == half])

    def _compare(
        self, step: int, box: _Box, means: np.ndarray, rucb: np.ndarray, q: np.ndarray
    ) -> None:
        place = box.state, box.action
        least, most, _ = _true_model(self.problem, box.level)
        rows = np.empty((5, len(q)))
        rows[:3] = rucb, np.maximum(most[place] - means, means - least[place]), q
        rows[3] = _greatest_q(self.problem, step, box.level)[place]
        rows[4] = self.problem.horizon - step
        self._estimates.append(rows if box.level else rows[:, 1:])  # a root is born with no samples

    def _distance(self, box: _Box, histogram: np.ndarray) -> float:
        """On a line, d_W is the area between two distribution functions."""
        laws = _true_model(self.problem, box.level)[2]
        corners = laws[box.state : box.state + 2, box.action : box.action + 2]
        below = np.append(0, histogram.cumsum())[(_MIDDLES * len(histogram) + 0.5).astype(int)]
        return np.abs(corners - below).mean(axis=-1).max()


def _place(points: np.ndarray, size: int) -> np.ndarray:
    return np.minimum(points * size, size - 1).astype(int)


Statements = Callable[[Run], Mapping[str, tuple[np.ndarray, np.ndarray]]]


def violations(
    statements: Statements,
    problems: Sequence[Builtin],
    agents: Sequence[AnalysedAdaMB],
    episodes: int,
    seeds: int,
) -> pd.DataFrame:
    """For each statement, the share of runs in which it ever failed, with its 95% interval.

    `statements` gives, by name, each check's margin and whether that check was vacuous.
    """
    rows = []
    for problem, agent in itertools.product(problems, agents):
        found: dict[str, list[tuple[float, float]]] = {}
        for seed in range(seeds):
            for name, (margins, vacuous) in statements(Run(problem, agent, episodes, seed)).items():
                found.setdefault(name, []).append((margins.min(), vacuous.mean()))
        for name, runs in found.items():
            least, vacuous = np.transpose(runs)
            failed = intervals.proportion((least < -_tolerance(problem)).sum(), seeds)
            rows.append(
                {"problem": problem.name, "scale": agent.scale, "statement": name}
                | failed.columns("failed")
                | {"least margin": least.min(), "vacuous": vacuous.mean()}
            )
    return pd.DataFrame(rows)


def running_totals(
    terms: Callable[[Run], Mapping[str, np.ndarray]],
    problem: Builtin,
    agents: Sequence[AnalysedAdaMB],
    episodes: int,
    seeds: int,
) -> pd.DataFrame:
    """Each of a run's `terms`, summed up to some 40 episodes: means with 95% intervals."""
    shown, frames = _spaced(episodes, 40), []
    for agent in agents:
        runs = [terms(Run(problem, agent, episodes, seed)) for seed in range(seeds)]
        for term in runs[0]:
            means = intervals.mean([run[term].sum(axis=1).cumsum()[shown - 1] for run in runs])
            names = {"scale": agent.scale, "term": term, "episode": shown}
            frames.append(pd.DataFrame(names | means.columns("total")))
    return pd.concat(frames, ignore_index=True)


def optimism(problem: Builtin, agent: AdaMB, episodes: int, seed: int = 0) -> pd.DataFrame:
    """A run's last leaves, each with its `margin`, Q less the greatest Q* on it, and `lost`."""
    learner = continuous.learner_for(problem, agent, episodes, seed)
    learner.play(problem, episodes)
    leaves = learner.leaves()
    greatest_q = []
    for step, level, x, a in zip(
        leaves.step, leaves.level, leaves.state_centre, leaves.action_centre, strict=True
    ):
        table = _greatest_q(problem, step, level)
        greatest_q.append(table[int(x * len(table)), int(a * len(table))])
    margins = leaves["q"] - greatest_q
    return leaves.assign(margin=margins, lost=margins < -_tolerance(problem))


def _losses(problem: Builtin, agent: AdaMB, episodes: int, seeds: int) -> int:
    return sum(any(optimism(problem, agent, episodes, seed)["lost"]) for seed in range(seeds))


def optimism_by_bonus(
    problems: Sequence[Builtin],
    bonuses: Sequence[float],
    episodes: int,
    seeds: int,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """The share of runs of the practical form that end with some leaf below Q*.

    Its Q never rises, so a run that ever lost optimism has not regained it at the end.
    """
    pairs = list(itertools.product(problems, bonuses))
    jobs = [(problem, AdaMB(bonus), episodes, seeds) for problem, bonus in pairs]
    counts = cache.sweep(_losses, jobs, executor=executor)
    return pd.DataFrame(
        {"problem": problem.name, "bonus": bonus} | intervals.proportion(n, seeds).columns("lost")
        for (problem, bonus), n in zip(pairs, counts, strict=True)
    )


# The size of a partition


def partition_sizes(
    problem: Builtin, agents: Mapping[str, Agent], episodes: int, seeds: int, points: int = 80
) -> pd.DataFrame:
    """By k: each bound on a step's leaves, and the most that any step of any seed's run had."""
    bound = PartitionBound.analysed(*problem.setting(None).shape)
    plays = _spaced(episodes, points)
    sizes = {
        "corollary": [bound.corollary(k) for k in plays],
        "lemma": [bound.lemma(k) for k in plays],
        "linear programme": [bound.programme(k).value for k in plays],
        "true worst case": [bound.worst_case(k) for k in plays],
    }
    for name, agent in agents.items():
        largest = np.zeros(len(plays), int)
        for seed in range(seeds):
            learner, cells, size = continuous.learner_for(problem, agent, episodes, seed), 0, 0
            for number, more in enumerate(np.diff(plays, prepend=0)):
                learner.play(problem, more)
                if learner.cells > cells:
                    cells, size = learner.cells, np.bincount(learner.leaves()["step"]).max()
                largest[number] = max(largest[number], size)
        sizes[name] = largest.tolist()
    return pd.DataFrame(sizes, pd.Index(plays, name="k"))


def most_leaves_played(agent: Agent, plays: int) -> int:
    """The leaves of one step's partition after an adversary has always played the coarsest."""
    learner = agent.learner(horizon=1, episodes=plays)
    for _ in range(plays):
        leaves = learner.leaves()
        leaf = leaves.iloc[np.lexsort([-leaves["visits"], leaves["level"]])[0]]
        learner.observe(0, leaf.state_centre, leaf.action_centre, 0, 0)
    return learner.cells


def _spaced(last: int, count: int) -> np.ndarray:
    return np.unique(np.geomspace(last, 1, count).round().astype(int))


@exercises.check
def check_most_leaves(most_leaves: Callable[[int], int]) -> None:
    """Against the library's worst case, at H = 5 on a line."""
    assert most_leaves(4) == 1, "the root splits at its fifth play, so four plays leave one leaf"
    found = most_leaves(5)
    assert found != 5, "a leaf that splits is gone, so a split adds three leaves and not four"
    assert found == 4, f"the fifth play splits the root into 4 leaves, not {found}"
    assert most_leaves(44) == 4, "a leaf of level 1 needs 40 plays of its own: none are inherited"
    assert most_leaves(205) == 16, "level 1 has only four leaves to split: then go a level deeper"
    for plays in (45, 485, 2000, 10**5):
        found, right = most_leaves(plays), PartitionBound.analysed(5).worst_case(plays)
        assert found == right, f"{plays} plays can make {right} leaves, not {found}"


# Rates

MEASURES = {"regret": "regret", "stored_bytes": "space", "work": "time"}
"""Each measure, and its column of the comparison table."""
AS_PROVED = "Ada-MB analysed, scale 1"

_TUNING_EPISODES = 40_000  # for each candidate, over all its seeds
_USUAL_EPISODES = 2000


def promised(agent: str, dimension: int) -> Rates:
    """The table's row for an agent's name, when states and actions both have this dimension."""
    return next(row for name, row in table_rates(dimension, dimension).items() if name in agent)


def kernel_for(episodes: int) -> KernelUCBVI:
    """Kernel-UCBVI in one dimension, with its usual widths at K = 2000.

    Fixed widths would leave a fixed bias. These shrink as the table's regret per episode does.
    """
    usual = KernelUCBVI()
    shrink = (episodes / _USUAL_EPISODES) ** (promised(usual.name, 1).regret - 1)
    return usual.replace(
        bandwidth=usual.bandwidth * shrink,
        min_dist=usual.min_dist * shrink,
        actions=round(usual.actions / shrink),
    )


def by_length(
    problem: Builtin,
    agents: Mapping[int, Agent],
    seeds: int,
    executor: Executor | None = None,
    tune: bool = True,
) -> pd.DataFrame:
    """A row for each seed and number of episodes, each a run of its own by that number's agent.

    Bonuses are tuned anew on other seeds for each but the last, which keeps the one before's.
    """
    frames, choice = [], 0
    for episodes, agent in agents.items():
        if tune and episodes < max(agents):
            others = continuous.TUNING_SEEDS[: max(_TUNING_EPISODES // episodes, 1)]
            [(_, best)] = continuous.tune(
                [problem], [agent], episodes=episodes, seeds=others, executor=executor
            )
            choice = agent.candidates().index(best)
        chosen = agent.candidates()[choice] if tune else agent
        [result] = continuous.sweep(
            [problem],
            [chosen],
            episodes=episodes,
            seeds=seeds,
            record_every=episodes,
            executor=executor,
        )
        totals = pd.DataFrame(result.totals())[list(MEASURES)]
        name = agent.name if tune else AS_PROVED
        frames.append(totals.assign(agent=name, episodes=episodes, seed=result.seeds))
    return pd.concat(frames).assign(problem=problem.name, dimension=len(problem.state_box))


def curves(runs: pd.DataFrame) -> pd.DataFrame:
    """Each measure's geometric mean over the seeds, with its 95% interval."""
    keys = ["problem", "agent", "episodes"]
    return pd.DataFrame(
        dict(zip(keys, key, strict=True), measure=measure)
        | intervals.geometric_mean(group[measure]).columns("estimate")
        for key, group in runs.groupby(keys, sort=False)
        for measure in MEASURES
    )


def exponents(runs: pd.DataFrame) -> pd.DataFrame:
    """Exponents of K over the last two decades, with 95% intervals over the seeds.

    `earlier` and `later` are those of each decade alone: where they differ, no rate has set in.
    """
    rows = []
    for (problem, agent), group in runs.groupby(["problem", "agent"], sort=False):
        table = promised(str(agent), group["dimension"].iloc[0])
        for measure, column in MEASURES.items():
            logs = np.log10(group.pivot(index="seed", columns="episodes", values=measure).values)
            slopes = np.diff(logs[:, -3:])
            rows.append(
                {"problem": problem, "agent": agent, "measure": measure}
                | {"table": getattr(table, column)}
                | intervals.mean(slopes.mean(axis=1)).columns("fitted")
                | dict(zip(("earlier", "later"), slopes.mean(axis=0), strict=True))
            )
    return pd.DataFrame(rows)


def slope(x: Any, y: Any) -> Any:
    """The p of y = c x^p, by least squares on logarithms. `y` has a column for each seed."""
    return np.polyfit(np.log(x), np.log(y), 1)[0]


def by_horizon(results: continuous.Sweep) -> pd.DataFrame:
    """Regret by problem, agent and horizon, and each agent's exponent of H, with 95% intervals."""
    grouped: dict[tuple[str, str], dict[int, np.ndarray]] = {}
    for result in results:
        name = "at random" if getattr(result.agent, "split", None) == () else result.agent.name
        regrets = grouped.setdefault((result.problem.name, name), {})
        regrets[result.problem.horizon] = result.totals()["regret"]
    return pd.DataFrame(
        {"problem": problem, "agent": agent, "horizon": horizon}
        | intervals.geometric_mean(regret).columns("regret")
        | intervals.mean(slope(list(regrets), list(regrets.values()))).columns("exponent")
        for (problem, agent), regrets in grouped.items()
        for horizon, regret in regrets.items()
    )


def rank_correlations(dimensions: Mapping[str, float], results: continuous.Sweep) -> pd.DataFrame:
    """By agent, over the problems: the rank correlation of the zooming dimension with each measure.

    A growth is the factor by which a measure grows over the last three quarters of a run.
    """
    rows = []
    for result in results:
        row = {"agent": result.agent.name, "z": dimensions[result.problem.name]}
        for name, values in {"leaves": result.cells, "regret": result.cumulative_regret}.items():
            means = np.mean(values, axis=0)
            row |= {name: means[-1], f"growth of {name}": means[-1] / means[len(means) // 4 - 1]}
        rows.append(row)
    table = pd.DataFrame(rows).set_index("agent")
    return table.groupby("agent").apply(
        lambda group: group.drop(columns="z").apply(lambda y: stats.spearmanr(group["z"], y)[0])
    )


# Drawings

_PALETTE = (style.ORANGE, style.GREEN, style.BLUE, style.PINK, style.GREY)
_MARKERS = "osD^v"


def _band(ax: Axes, rows: pd.DataFrame, x: str, y: str, label: object, **line: Any) -> None:
    ends = (rows[y + end] for end in ("", "_low", "_high"))
    style.band(ax, rows[x], intervals.Interval(*ends), str(label), **line)


def _shares(ax: Axes, rates: pd.DataFrame, x: str, y: str) -> None:
    for number, (problem, rows) in enumerate(rates.groupby("problem", sort=False)):
        look = {"color": _PALETTE[number], "marker": _MARKERS[number], "markersize": 4}
        _band(ax, rows, x, y, problem, **look)
    ax.set(xscale="log", ylim=(-0.03, 1.03))


def _finish(
    figure: Figure, ax: Axes, seeds: int, columns: int = 5, shown: str = "95% intervals"
) -> Figure:
    comparison.legend(figure, ax, columns)
    figure.supxlabel(f"{shown} over {seeds} seeds", size="small")
    return figure


def draw_violations(rates: pd.DataFrame, allowed: Mapping[str, float], seeds: int) -> Figure:
    """A panel for each statement: the share of runs in which it failed, against the scale."""
    figure, axes = plt.subplots(1, len(allowed), figsize=(11, 3.2), sharey=True)
    for ax, (statement, rows) in zip(axes, rates.groupby("statement", sort=False), strict=True):
        _shares(ax, rows, "scale", "failed")
        ax.axhline(allowed[str(statement)], label="allowed at scale 1", **style.REFERENCE)
        ax.set(title=statement, xlabel="scale of the bonuses")
        plain_ticks(ax.xaxis, [0.001, 0.01, 0.1, 1])
    axes[0].set_ylabel("share of runs with a violation")
    return _finish(figure, axes[0], seeds)


def draw_optimism(leaves: pd.DataFrame, title: str, rates: pd.DataFrame, seeds: int) -> Figure:
    """One step's leaves, red where Q lies below Q*; and how often that happens, by bonus."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), gridspec_kw={"wspace": 0.08})
    boxes = partition.outlines(left, leaves, colour="0.3")
    boxes.set(array=leaves["margin"], cmap="RdBu", norm=CenteredNorm(), facecolor=None)
    figure.colorbar(boxes, label=r"$Q - \max Q^*$")
    left.set_title(title)
    _shares(right, rates, "bonus", "lost")
    right.set(xlabel="bonus $c$", ylabel="share of runs that lost optimism")
    right.set_title(f"95% intervals over {seeds} seeds")
    right.legend(loc="lower left")
    return figure


def draw_decomposition(terms: pd.DataFrame, horizon: int, seeds: int) -> Figure:
    """A panel for each scale: the terms, their sum and the regret, by episode."""
    scales = terms.groupby("scale", sort=False)
    figure, axes = plt.subplots(1, len(scales), figsize=(9.5, 4.2), sharey=True, squeeze=False)
    for ax, (scale, rows) in zip(axes[0], scales, strict=True):
        colours = itertools.cycle(_PALETTE)
        for term, curve in rows[rows["total"] > 0].groupby("term", sort=False):
            main = {"regret": style.colour("Ada-MB analysed"), "sum": style.BLACK}.get(str(term))
            look = {"color": main or next(colours), "linewidth": 2.2 if main else 1}
            _band(ax, curve, "episode", "total", term, **look)
        episodes = rows["episode"].unique()
        ax.plot(episodes, horizon * episodes, label="$HK$", **style.REFERENCE)
        ax.set(xscale="log", yscale="log", xlabel="episodes $K$", title=f"scale {scale:g}")
        ax.set_ylim(0.3, 2 * terms["total"].max())
    axes[0, 0].set_ylabel("total so far")
    return _finish(figure, axes[0, -1], seeds, columns=7)


def draw_sizes(sizes: pd.DataFrame, seeds: int) -> Figure:
    """The four bounds, and then the real runs, against the plays."""
    figure, ax = plt.subplots(figsize=(7, 4.2))
    for name, colour in zip(sizes.columns[:4], (*_PALETTE[:3], style.BLACK), strict=True):
        ax.plot(sizes[name], color=colour, label=name, linewidth=1.2)
    for name, dashes in zip(sizes.columns[4:], ("--", ":"), strict=False):
        ax.plot(sizes[name], dashes, color=style.colour("Ada-MB analysed"), label=name, linewidth=2)
    ax.set(xscale="log", yscale="log", xlabel="episodes $k$", ylabel="leaves of one step")
    ax.set_title(f"runs: the largest partition of any step, over {seeds} seeds")
    ax.legend()
    return figure


def _colour(agent: object) -> str:
    return style.BLACK if agent == AS_PROVED else style.colour(str(agent)) or style.GREY


def draw_growth(curves: pd.DataFrame, fits: pd.DataFrame, seeds: int) -> Figure:
    """For each problem: the proved algorithm's regret per episode, and the range of the others'."""
    regrets = curves[curves["measure"] == "regret"].copy()
    ends = ["estimate", "estimate_low", "estimate_high"]
    regrets[ends] = regrets[ends].div(regrets["episodes"], axis=0)
    problems = regrets.groupby("problem", sort=False)
    powers = fits.set_index(["problem", "agent", "measure"])["table"]
    figure, axes = plt.subplots(1, len(problems), figsize=(10.5, 3.8), sharey=True, squeeze=False)
    for ax, (problem, rows) in zip(axes[0], problems, strict=True):
        proved, tuned = rows[rows["agent"] == AS_PROVED], rows[rows["agent"] != AS_PROVED]
        ax.plot(proved["episodes"], proved["estimate"], ".-", color=style.BLACK, label=AS_PROVED)
        span = tuned.groupby("episodes")["estimate"].agg(["min", "max"])
        label = "tuned agents, from best to worst"
        ax.fill_between(span.index, span["min"], span["max"], color="0.85", lw=0, label=label)
        k = proved["episodes"].to_numpy()[-3:]
        guide = (k / k[-1]) ** (powers[problem, AS_PROVED, "regret"] - 1)
        guide *= 1.5 * proved["estimate"].iloc[-1]  # only its slope means anything
        ax.plot(k, guide, label="the theorem's slope", **style.REFERENCE)
        ax.set(xscale="log", yscale="log", xlabel="episodes $K$", title=problem)
    axes[0, 0].set_ylabel("regret per episode, $R(K) / K$")
    return _finish(figure, axes[0, 0], seeds, columns=4, shown="geometric means")


def draw_exponents(fits: pd.DataFrame, seeds: int) -> Figure:
    """A panel for each measure: by how much each agent's fitted exponent exceeds the table's."""
    figure, axes = plt.subplots(1, 3, figsize=(10.5, 3.8), sharey=True)
    agents = list(fits["agent"].unique())
    for ax, (measure, rows) in zip(axes, fits.groupby("measure", sort=False), strict=True):
        ax.axvline(0, label="the table", **style.REFERENCE)
        for number, (problem, some) in enumerate(rows.groupby("problem", sort=False)):
            y = some["agent"].map(agents.index) + 0.2 * (number - 1)
            excess, low, high = (some[f"fitted{e}"] - some["table"] for e in ("", "_low", "_high"))
            ax.hlines(y, low, high, _PALETTE[number], linewidth=1)
            ax.plot(excess, y, _MARKERS[number], color=_PALETTE[number], ms=4.5, label=problem)
        ax.set_yticks(range(len(agents)), agents)
        ax.set(ylim=(len(agents) - 0.5, -0.5), title=MEASURES[str(measure)])
        ax.set_xlabel("fitted exponent less the table's")
    return _finish(figure, axes[0], seeds)


def draw_horizons(regrets: pd.DataFrame, seeds: int) -> Figure:
    """A panel for each problem: regret against the horizon."""
    problems = regrets.groupby("problem", sort=False)
    figure, axes = plt.subplots(1, len(problems), figsize=(9, 4), sharey=True, squeeze=False)
    for ax, (problem, rows) in zip(axes[0], problems, strict=True):
        for agent, line in rows.groupby("agent", sort=False):
            look = {"color": _colour(agent), "linestyle": "--" if agent == "at random" else "-"}
            _band(ax, line, "horizon", "regret", agent, marker=".", **look)
        ax.set(xscale="log", yscale="log", xlabel="horizon $H$", title=problem)
        plain_ticks(ax.xaxis, rows["horizon"].unique())
    axes[0, 0].set_ylabel("regret")
    return _finish(figure, axes[0, 0], seeds)


def draw_zooming(ridges: pd.DataFrame, seeds: int) -> Figure:
    """The measured exponents of leaves and of regret against z, with what z predicts."""
    figure, axes = plt.subplots(1, 2, figsize=(8.5, 3.8))
    z = np.linspace(1, 2)
    for ax, measure, power in zip(axes, ("leaves", "regret"), (z, z + 1), strict=True):
        ax.plot(z, power / (z + 2), label="predicted by $z$", **style.REFERENCE)
        ax.axhline(power[-1] / 4, color=style.GREY, linestyle=":", label="predicted by $d = 2$")
        for agent, rows in ridges.groupby("agent", sort=False):
            _band(ax, rows, "z", measure, agent, marker=style.marker(str(agent)))
        ax.set(xlabel="zooming dimension $z$", ylabel=f"exponent of $K$ in the {measure}")
    return _finish(figure, axes[0], seeds)
