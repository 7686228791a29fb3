"""Agents side by side on any continuous problem, and a legend for any figure."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pacrl_core import intervals
from pacrl_core.plots import style

if TYPE_CHECKING:
    from pacrl_core.continuous import Result

LABELS = {
    "return": "reward per episode",
    "cumulative_regret": "cumulative regret",
    "cells": "cells, over all steps",
    "stored_bytes": "bytes stored",
    "work": "table entries read",
    "late_return": "late reward per episode",
    "mean_return": "mean reward per episode",
    "regret": "total regret",
}


def curves(ax: Axes, results: Iterable["Result"], measure: str = "return") -> pd.DataFrame:
    """Draw a measure by episode, with its 95% interval over seeds, and return the numbers drawn.

    `measure` is "cumulative_regret", "cells", "stored_bytes", "work", or "return", which is the
    mean over the episodes since the last recorded one.
    """
    allowed = list(LABELS)[:5]
    if measure not in allowed:
        raise ValueError(f"measure={measure!r}: it must be one of {', '.join(allowed)}")
    drawn = []
    for result in results:
        if measure == "return":
            gains = np.diff(result.cumulative_returns, prepend=0)
            values = gains / np.diff(result.episodes, prepend=0)
        elif (values := getattr(result, measure)) is None:
            raise ValueError(f"measure={measure!r}: V* of {result.problem.name} is not known")
        mean = intervals.mean(values)
        style.band(ax, result.episodes, mean, result.agent.name)
        names = {"measure": measure, "agent": result.agent.name, "episode": result.episodes}
        drawn.append(pd.DataFrame(names | mean._asdict()))
    ax.set(xlabel="episode", ylabel=LABELS[measure])
    return pd.concat(drawn, ignore_index=True)


def dots(ax: Axes, summary: pd.DataFrame, measure: str) -> None:
    """A row for each problem of a sweep's summary, with a dot and an interval for each agent."""
    problems, agents = list(summary["problem"].unique()), summary["agent"].unique()
    offsets = (np.arange(len(agents)) + 0.5) / len(agents) * 0.8 - 0.4
    for agent, offset in zip(agents, offsets, strict=True):
        rows = summary[summary["agent"] == agent]
        y = rows["problem"].map(problems.index) + offset
        marker, colour = style.marker(agent), style.colour(agent)
        (line,) = ax.plot(rows[measure], y, marker, color=colour, markersize=4.5, label=agent)
        ax.hlines(y, rows[f"{measure}_low"], rows[f"{measure}_high"], color=line.get_color())
    for row in range(0, len(problems), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0, linewidth=0)
    ax.set_yticks(range(len(problems)), problems)
    ax.set(ylim=(len(problems) - 0.5, -0.5), xlabel=LABELS[measure])


def legend(figure: Figure, ax: Axes, columns: int = 5) -> None:
    """One legend for a figure, above it, from the lines of one of its axes."""
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=columns)
