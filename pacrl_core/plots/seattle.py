"""The figures on Seattle's calls."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes

from pacrl_core.plots import style
from pacrl_core.plots.estimates import dots_by_name, interval_of


def calls(ax: Axes, shares: pd.DataFrame) -> None:
    """The share of calls in each band, for each `years`. The bands start at `km` 0."""
    for (years, bands), colour in zip(shares.groupby("years"), ("0.6", style.BLACK), strict=True):
        ax.stairs(bands["share"], [0, *bands["km"]], color=colour, linewidth=1.5, label=years)
    ax.set(xlabel="km from the south end", ylabel="share of calls")
    ax.legend()


def responses(axes: Sequence[Axes], judged: pd.DataFrame) -> None:
    """A panel for each fleet: each agent's response distance, beside the least possible."""
    for ax, (fleet, rows) in zip(axes, judged.groupby("fleet"), strict=True):
        dots_by_name(ax, rows["agent"], interval_of(rows, "response"))
        ax.axvline(rows["floor"].iloc[0], **style.REFERENCE)
        ax.set(title=f"{fleet} ambulance{'s' * (fleet != 1)}", xlabel="mean response in 2014, km")
    axes[0].set_xlim(left=0)
