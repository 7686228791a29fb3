"""The rivals, tables and figures that the oil and ambulance chapters share."""

from collections.abc import Iterable, Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from pacrl_core.continuous import AnalysedAdaMB, KernelUCBVI, Result, Sweep
from pacrl_core.experiments.partitions import snapshots
from pacrl_core.plots import comparison, partition, style
from pacrl_core.plots.estimates import plain_ticks

RIVALS = [AnalysedAdaMB(), KernelUCBVI(update="full"), KernelUCBVI(update="greedy")]
TWO_AMBULANCE_RIVALS = [
    AnalysedAdaMB(),
    # As coarse as the net, which has five points on each axis. The full form would take minutes.
    KernelUCBVI(update="greedy", bandwidth=0.1, min_dist=0.2, actions=5),
]
_ROUNDING = 1e-6  # a ratio of regrets below this is 0


def partitions(results: Sweep, step: int) -> dict[str, pd.DataFrame]:
    """One step's final leaves with seed 0, for the adaptive agents of the authors' figure."""
    chosen = [results.select(agent=name)[0] for name in ("AdaQL", "Ada-MB full")]
    return {r.agent.name: snapshots(r.problem, r.agent, r.episodes[-1:], step) for r in chosen}


def table(summary: pd.DataFrame, measure: str) -> pd.DataFrame:
    """One measure of a sweep's summary, by problem (rows) and agent (columns), in its order."""
    wide = summary.pivot_table(measure, "problem", "agent", sort=False)
    return wide.rename_axis(index=None, columns=None)


def standings(summary: pd.DataFrame, against: str) -> pd.DataFrame:
    """Each agent over all settings.

    Its regret and cells are geometric means of the ratio to the agent `against`. It is `best` where
    its mean regret is the least, and `clearly_best` where its interval also lies below all others.
    """
    regret, cells = table(summary, "regret"), table(summary, "cells")
    low, high = table(summary, "regret_low"), table(summary, "regret_high")
    clear = {agent: high[agent] < low.drop(columns=agent).min(axis=1) for agent in regret}
    return pd.DataFrame(
        {
            "regret_ratio": regret.div(regret[against], axis=0).apply(stats.gmean),
            "cells_ratio": cells.div(cells[against], axis=0).apply(stats.gmean),
            "best": regret.eq(regret.min(axis=1), axis=0).sum(),
            "clearly_best": pd.DataFrame(clear).sum(),
        }
    ).rename_axis("agent")


def four_panels(
    results: Iterable[Result], optimum: float, leaves: Mapping[str, pd.DataFrame], q: np.ndarray
) -> tuple[Figure, pd.DataFrame]:
    """The authors' figure, and its numbers: reward, cells, and two agents' partitions over Q*."""
    results = list(results)
    figure, ((reward, size), squares) = plt.subplots(2, 2, figsize=(9, 8), height_ratios=(3, 4))
    drawn = [comparison.curves(reward, results), comparison.curves(size, results, "cells")]
    reward.axhline(optimum, label="$V^*$", **style.REFERENCE)
    reward.set_title(results[0].problem.name)
    size.set(title=f"means of {len(results[0].seeds)} seeds, with 95% bands", ylim=(0, None))
    for ax, (agent, boxes) in zip(squares, leaves.items(), strict=True):
        image = partition.heat(ax, q)
        partition.outlines(ax, boxes)
        ax.set_title(f"{agent}: {len(boxes)} leaves at step {boxes['step'].iloc[0] + 1}")
        drawn.append(boxes.assign(measure="leaf", agent=agent))
    figure.colorbar(image, ax=squares, label="$Q^*$", shrink=0.8)
    comparison.legend(figure, reward)
    return figure, pd.concat(drawn, ignore_index=True)


def overview(regrets: pd.DataFrame, against: str, scale: str = "log") -> Figure:
    """A row for each agent, best first: its regret over that of `against`, problem by problem.

    `regrets` is by problem (rows) and agent. An agent with no regret somewhere has no geometric
    mean, and comes first.
    """
    ratios = regrets.div(regrets[against], axis=0)
    means = ratios.where(ratios > _ROUNDING).apply(stats.gmean).sort_values(na_position="first")
    figure, ax = plt.subplots(figsize=(7.5, 1.2 + 0.36 * len(means)))
    offsets = np.linspace(-0.22, 0.22, len(ratios))
    for row, (agent, mean) in enumerate(means.items()):
        colour = style.colour(str(agent)) or style.BLACK
        ax.plot(ratios[agent], row + offsets, "o", color=colour, markersize=4, alpha=0.55, mew=0)
        ax.plot(mean, row, "D", color=colour, markersize=8, markeredgecolor="white")
    ax.axvline(1, **style.REFERENCE)
    ax.set_yticks(range(len(means)), means.index)
    ax.set(xscale=scale, ylim=(len(means) - 0.5, -0.5), xlabel=f"regret / that of {against}")
    ax.set_title(f"dots: {len(ratios)} settings; diamonds: their geometric mean")
    ax.grid(axis="y", color="0.92")
    if scale == "log":
        plain_ticks(ax.xaxis, 2.0 ** np.arange(-6, 7))
    return figure


def winners(summary: pd.DataFrame) -> pd.DataFrame:
    """By problem: the agent with the least mean regret, that regret, and Ada-MB full's."""
    regrets = table(summary, "regret")
    numbers = pd.DataFrame(
        {"its regret": regrets.min(axis=1), "Ada-MB full": regrets["Ada-MB full"]}
    )
    return regrets.idxmin(axis=1).to_frame("best learner").join(numbers.round().astype(int))
