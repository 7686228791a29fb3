"""Chapter 10: runs measured seed by seed, ratios with their intervals, and the drawings.

A *comparison* is a ratio in one setting, paired by seed, with a 95% interval. A *part* of a claim
says that a set of such ratios lies in a range.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from pacrl_book import exercises
from pacrl_core import cache, continuous, intervals
from pacrl_core.continuous import BONUSES, TUNING_SEEDS, AdaMB, AdaQL, Agent, Oil, Result
from pacrl_core.continuous.running.tuning import least_regret
from pacrl_core.experiments.paper import Builtin
from pacrl_core.plots import comparison, style
from pacrl_core.plots.estimates import plain_ticks

# Runs

EPISODES = 2000
NEAR = 0.1
"""A policy is near the optimum when its regret is at most this share of a random policy's."""
_RECORD_EVERY = 50
_FOCUS_SEEDS = 10

Columns = dict[str, np.ndarray]


def fair(
    problems: Sequence[Builtin],
    agents: Mapping[str, Agent],
    seeds: int,
    peaks: int,
    bonuses: Sequence[float] = BONUSES,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Named agents, each at the bonus of least regret on other seeds: a row for each run.

    Where a survey has a peak there are `peaks` runs, and every seed draws its own.
    """
    parts: list[Columns] = []
    for problem in problems:
        if isinstance(problem, Oil) and problem.survey in ("laplace", "quadratic"):
            parts += _on_random_peaks(problem, agents, peaks, bonuses, executor)
        else:
            results = continuous.compare(
                [problem], [*agents.values()], list(bonuses), EPISODES, seeds, executor=executor
            )
            parts += map(_measured, results, agents)
    return _joined(parts)


def measured(results: Iterable[Result]) -> pd.DataFrame:
    """A row for each seed of these results: its totals, and two more measures.

    `episodes_to_near` ends the first recorded stretch whose play was `NEAR` the optimum; a run that
    never got there counts one stretch more than it had. For `focus`, see that function.
    """
    return _joined([_measured(result, result.agent.name) for result in results])


@functools.lru_cache(maxsize=len(TUNING_SEEDS))
def with_random_peak(problem: Oil, seed: int) -> Oil:
    """The peak is uniform on [0, 1], and independent of the run with this seed."""
    return problem.replace(peak=np.random.default_rng(seed).random())


def _on_random_peaks(
    problem: Oil,
    agents: Mapping[str, Agent],
    peaks: int,
    bonuses: Sequence[float],
    executor: Executor | None,
) -> list[Columns]:
    versions = [agent.candidates(bonuses) for agent in agents.values()]
    winners = cache.sweep(_best_on_peaks, [(problem, each) for each in versions], executor=executor)
    tuned = dict(zip(agents, winners, strict=True))
    jobs = [(problem, tuned, seed) for seed in range(peaks)]
    return list(itertools.chain(*cache.sweep(_measured_on_peak, jobs, executor=executor)))


def _run(problem: Builtin, agent: Agent, seed: int, episodes: int = EPISODES) -> Result:
    options: dict[str, Any] = {"workers": 1, "record_every": _RECORD_EVERY, "regret": True}
    return continuous.run(problem, agent, episodes, [seed], **options)


def _best_on_peaks(problem: Oil, versions: list[Agent]) -> Agent:
    def regrets(agent: Agent, seeds: Sequence[int]) -> Iterator[float]:
        for seed in seeds:
            yield _regret(_run(with_random_peak(problem, seed), agent, seed))[0, -1]

    return versions[least_regret(regrets, versions, TUNING_SEEDS)[1]]


def _measured_on_peak(problem: Oil, agents: Mapping[str, Agent], seed: int) -> list[Columns]:
    drawn = with_random_peak(problem, seed)
    return [_measured(_run(drawn, agent, seed), name) for name, agent in agents.items()]


def _regret(result: Result) -> np.ndarray:
    assert result.cumulative_regret is not None
    return result.cumulative_regret


@functools.lru_cache(maxsize=32)
def _random_regret(problem: Builtin) -> float:
    """Per episode. An agent whose one leaf never splits plays at random."""
    return _regret(_run(problem, AdaQL(split=()), seed=0, episodes=200))[0, -1] / 200


def _measured(result: Result, name: str) -> Columns:
    problem: Any = result.problem
    episodes, dimension = result.episodes, len(problem.state_box)
    rates = np.diff(_regret(result), prepend=0) / np.diff(episodes, prepend=0)
    near = rates <= NEAR * _random_regret(problem)
    watched = dimension == 1 and isinstance(result.agent, AdaMB | AdaQL)
    columns = {
        "setting": problem.name.removesuffix(f", {dimension} ambulances"),
        "kind": "oil" if isinstance(problem, Oil) else "ambulance",
        "dimension": dimension,
        "agent": name,
        "seed": result.seeds,
        "regret": _regret(result)[:, -1],
        **{name: getattr(result, name)[:, -1] for name in ("cells", "stored_bytes", "work")},
        "episodes_to_near": np.where(
            near.any(axis=1), episodes[near.argmax(axis=1)], episodes[-1] + episodes[0]
        ),
        "focus": [
            focus(problem, result.agent, seed) if watched and seed < _FOCUS_SEEDS else np.nan
            for seed in result.seeds
        ],
    }
    return {name: np.full(len(result.seeds), column) for name, column in columns.items()}


def _joined(parts: Sequence[Columns]) -> pd.DataFrame:
    return pd.DataFrame({name: np.concatenate([p[name] for p in parts]) for name in parts[0]})


def focus(problem: Builtin, agent: Agent, seed: int) -> float:
    """The mean percentile of Q* at a run's leaves, among its step's values, over 50.

    It is 1 for an even partition, and nears 2 as the leaves gather where Q* is highest.
    """
    learner = continuous.learner_for(problem, agent, EPISODES, seed)
    learner.play(problem, EPISODES)
    steps, x, a = learner.leaves()[["step", "state_centre", "action_centre"]].to_numpy().T
    solution, grid, shares = continuous.solve(problem), (np.arange(32) + 0.5) / 32, []
    for step in range(problem.horizon):
        even = np.sort(solution.q(step, grid, grid[:, None]), axis=None)
        found = solution.q(step, x[steps == step], a[steps == step])
        shares.append((even.searchsorted(found) + even.searchsorted(found, "right")) / len(even))
    return np.concatenate(shares).mean()


# Evidence

OUTCOMES = ("for", "against", "open")


class Part(NamedTuple):
    """Part of a claim: each pair's ratio of a measure lies between `above` and `below`.

    A pair of one agent stands for its measure alone. `kind` keeps to "oil" or to "ambulance".
    """

    number: int
    measure: str
    pairs: Sequence[tuple[str, ...]]
    above: float = 0
    below: float = math.inf
    kind: str | None = None


def ratios(runs: pd.DataFrame, measure: str, pairs: Sequence[tuple[str, ...]]) -> pd.DataFrame:
    """For each setting, size of fleet and pair: the first agent's measure over the second's."""
    rows = []
    for (setting, dimension), group in runs.groupby(["setting", "dimension"], sort=False):
        by_seed = group.pivot(index="seed", columns="agent", values=measure)
        for one, *other in pairs:
            ratio = (by_seed[one] / by_seed[other[0]] if other else by_seed[one]).dropna()
            rows.append(
                {"setting": setting, "dimension": dimension, "compared": " / ".join([one, *other])}
                | intervals.geometric_mean(ratio).columns("ratio")
            )
    return pd.DataFrame(rows)


def evidence(
    runs: pd.DataFrame, parts: Iterable[Part], outcome: Callable[..., str]
) -> pd.DataFrame:
    """A row for each comparison on a line: its ratio, the claimed range, and its outcome."""
    frames = []
    for part in parts:
        chosen = runs[(runs["dimension"] == 1) & (runs["kind"] == (part.kind or runs["kind"]))]
        found = ratios(chosen, part.measure, part.pairs).drop(columns="dimension")
        ends = zip(found["ratio_low"], found["ratio_high"], strict=True)
        outcomes = [outcome(low, high, part.above, part.below) for low, high in ends]
        found = found.assign(above=part.above, below=part.below, outcome=outcomes)
        frames.append(found.assign(number=part.number, part=part.measure))
    return pd.concat(frames).set_index(["number", "part"]).reset_index()


def tally(comparisons: pd.DataFrame, *by: str) -> pd.DataFrame:
    """For each group of comparisons: its outcomes counted, and the geometric mean of its ratios."""
    counts = {name: comparisons["outcome"] == name for name in OUTCOMES}
    rows = comparisons.assign(**counts, log=np.log(comparisons["ratio"]))
    groups = rows.groupby(list(by), sort=False)
    return groups[list(OUTCOMES)].sum().assign(ratio=np.exp(groups["log"].mean()))


def stage_by_stage(runs: pd.DataFrame, stages: Sequence[str]) -> pd.DataFrame:
    """Each stage's regret over that of the stage before.

    The setting "all" has the geometric mean over the settings, taken seed by seed.
    """
    logs = runs.assign(regret=np.log(runs["regret"]))
    overall = np.exp(logs.groupby(["agent", "seed"])["regret"].mean()).reset_index()
    both = pd.concat([runs, overall.assign(setting="all", dimension=1)])
    frames = [
        ratios(both, "regret", [(stage, before)]).assign(change=stage)
        for before, stage in itertools.pairwise(stages)
    ]
    return pd.concat(frames, ignore_index=True)[
        ["change", "setting", "ratio", "ratio_low", "ratio_high"]
    ]


@exercises.check
def check_paired_ratio(paired_ratio: Callable[[np.ndarray, np.ndarray], Any]) -> None:
    """On seeds whose luck varies a thousandfold, and whose ratios lie round 1/2."""
    second = np.array([1.0, 10, 100, 1000])
    first = second * [0.25, 1, 0.4, 0.625]
    (estimate, low, high), right = (
        paired_ratio(first, second),
        intervals.geometric_mean(first / second),
    )
    assert not np.isclose(estimate, first.mean() / second.mean()), (
        "that is the ratio of the means, which the luckiest seed decides: divide seed by seed"
    )
    assert not np.isclose(estimate, np.mean(first / second)), "average the ratios' logarithms"
    assert np.isclose(estimate, 0.5), f"the geometric mean here is 0.5, not {estimate:.3f}"
    assert np.isclose(low * high, 0.25), "find the interval of the logarithms, and then undo them"
    assert high < 2 * right.high, "the interval is too wide: pair the seeds, and divide by √n"
    assert np.isclose(high, right.high, rtol=1e-3), (
        f"the interval should end at {right.high:.3f}, not {high:.3f}: with four seeds use"
        " Student's t with 3 degrees of freedom, and the sample's standard deviation (ddof=1)"
    )


# Drawings

_MEASURES = {"stored_bytes": "bytes", "episodes_to_near": "episodes"}


def draw_evidence(comparisons: pd.DataFrame, claims: Mapping[int, str]) -> Figure:
    """A bar for each part of a claim: the shares of its comparisons for, open and against."""
    counts = tally(comparisons, "number", "part")[["for", "open", "against"]]
    shares = counts.div(counts.sum(axis=1), axis=0)
    numbers = counts.index.get_level_values("number")
    y = np.arange(len(counts)) + 0.35 * numbers  # a little room between claims
    figure, ax = plt.subplots(figsize=(9.5, 5.6))
    colours = {
        "for": (style.BLUE, "white"),
        "open": ("0.85", "black"),
        "against": (style.RED, "white"),
    }
    for name, (fill, ink) in colours.items():
        left = shares.cumsum(axis=1)[name] - shares[name]
        bars = ax.barh(y, shares[name], 0.9, left, color=fill, label=name)
        texts = [
            str(n) if share > 0.025 else ""
            for n, share in zip(counts[name], shares[name], strict=True)
        ]
        ax.bar_label(bars, texts, label_type="center", color=ink, size=9)
    several = numbers.duplicated(keep=False)
    names = [
        f"{number}. {claims[number]}" + f" ({_MEASURES.get(part, part)})" * int(split)
        for (number, part), split in zip(counts.index, several, strict=True)
    ]
    ax.set_yticks(y, names)
    ax.set(xlim=(0, 1), ylim=(y[-1] + 0.7, y[0] - 0.7), xlabel="share of the comparisons")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    comparison.legend(figure, ax)
    return figure


def draw_model_gap(panels: Mapping[str, tuple[pd.DataFrame, str]]) -> Figure:
    """Ada-MB's regret over AdaQL's. Each panel has a title, its rows, and the column along it."""
    figure, axes = plt.subplots(1, len(panels), figsize=(11, 3.6), sharey=True, squeeze=False)
    for ax, (title, (gaps, x)) in zip(axes[0], panels.items(), strict=True):
        for compared, rows in gaps.groupby("compared", sort=False):
            agent = str(compared).partition(" / ")[0]
            look = {"marker": "o", "color": style.colour(agent), "label": agent}
            ax.errorbar(rows[x], rows["ratio"], _errors(rows), **look)
        ax.axhline(1, label="AdaQL", **style.REFERENCE)
        label = {"dimension": "ambulances", "lam": "narrowness λ"}[x]
        ax.set(xscale="log", yscale="log", xlabel=label, title=title)
        plain_ticks(ax.xaxis, gaps[x].unique())
        plain_ticks(ax.yaxis, [0.25, 0.35, 0.5, 0.7, 1, 1.4, 2, 2.8, 4])
    axes[0, 0].set_ylabel("regret / AdaQL's, with 95% interval")
    comparison.legend(figure, axes[0, 0])
    return figure


def draw_ablation(changes: pd.DataFrame) -> Figure:
    """A row for each change: what it does to regret in each setting, and over all of them."""
    figure, ax = plt.subplots(figsize=(8, 4))
    names = list(changes["change"].unique())
    each, overall = (changes[(changes["setting"] == "all") == wanted] for wanted in (False, True))
    y = np.arange(len(names))
    rows = each["change"].map(names.index)
    ax.plot(each["ratio"], rows, "|", color=style.GREY, label="one setting")
    label = "all settings, with 95% interval"
    ax.errorbar(overall["ratio"], y, xerr=_errors(overall), fmt="o", color=style.BLUE, label=label)
    ax.axvline(1, **style.REFERENCE)
    ax.set_yticks(y, names)
    ax.set(xscale="log", ylim=(len(y) - 0.5, -0.5), xlabel="regret after the change / before it")
    plain_ticks(ax.xaxis, [0.03, 0.06, 0.125, 0.25, 0.5, 1, 2, 4, 8])
    comparison.legend(figure, ax)
    return figure


def _errors(rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    return rows["ratio"] - rows["ratio_low"], rows["ratio_high"] - rows["ratio"]
