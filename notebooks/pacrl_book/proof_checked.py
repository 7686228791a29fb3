"""Chapter 4: its record of a run, its figures and the check of its exercise."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pacrl_book import exercises
from pacrl_book.proposition_1 import COLOURS, DOTTED, MARKERS, PALETTE
from pacrl_core.plots import style
from pacrl_core.plots.estimates import plain_ticks
from pacrl_core.tabular import MDP, RMax
from pacrl_core.tabular.auditing.gaps import Truth
from pacrl_core.tabular.auditing.walk import Walk

MAX_STEPS = 3 * 10**8
"""The windows need the state at every step, so a longer run is refused."""


class Phase(NamedTuple):
    """The steps of a run that have one known set, and so one Q and one policy."""

    first: int  # the number of its first step
    q: np.ndarray
    known: np.ndarray
    policy: np.ndarray
    visits: np.ndarray  # to each state
    mistakes: np.ndarray  # the most of those visits that can be mistakes
    gap: np.ndarray  # the most that the gap can have been at any of them
    states: list[np.ndarray]  # the state at each step, in pieces


class Run(NamedTuple):
    """A run of R-max, until its count is settled or infinite."""

    mdp: MDP
    m: int
    status: str
    phases: list[Phase]
    sampled: np.ndarray  # how often each of the MDP's outcomes is among R-max's samples

    def each_step(self, tables: Iterable[np.ndarray]) -> np.ndarray:
        """Given a table by state for each phase, the entry that belongs to each step."""
        pairs = zip(self.phases, tables, strict=True)
        return np.concatenate([table[piece] for phase, table in pairs for piece in phase.states])

    def estimates(self) -> tuple[np.ndarray, np.ndarray]:
        """R-max's mean rewards (S, A) and frequencies (S, A, S). They are right at known pairs."""
        outcomes, shape = self.mdp.outcomes, self.mdp.shape
        law = np.zeros((self.mdp.rewards.size, shape[0]))
        np.add.at(law, (outcomes.pair, outcomes.successor), self.sampled / self.m)
        rewards = np.bincount(outcomes.pair, self.sampled * outcomes.reward / self.m)
        return rewards.reshape(shape), law.reshape(*shape, -1)


def record(mdp: MDP, m: int, epsilon: float, seed: int, every_step: bool = True) -> Run:
    """Follow R-max as the audit does. Without `every_step` it skips, and keeps only the totals."""
    refusal = ValueError(f"m={m}: to take every step, the run must end in {MAX_STEPS:,}: lower m")
    if every_step and mdp.rewards.size * m > MAX_STEPS:
        raise refusal
    walk = Walk(Truth(mdp, epsilon), RMax(m), seed, MAX_STEPS, skip=not every_step)
    phases: list[Phase] = []
    sampled, state_of = np.zeros(len(mdp.outcomes.pair), int), mdp.outcomes.pair // mdp.n_actions
    state_of = state_of.astype(np.min_scalar_type(mdp.n_states))
    for stretch in walk:
        assert stretch.policy and stretch.q is not None and stretch.known is not None
        if not phases or (stretch.known != phases[-1].known).any():
            (visits, mistakes), gap = np.zeros((2, mdp.n_states), int), np.zeros(mdp.n_states)
            beliefs = stretch.q, stretch.known, stretch.policy.actions
            phases.append(Phase(stretch.first, *beliefs, visits, mistakes, gap, []))
        high = np.where(stretch.visits > 0, stretch.gaps[1], 0)
        visits += stretch.visits
        mistakes += stretch.visits * (high > walk.threshold)
        np.maximum(gap, high, out=gap)
        if every_step:
            assert stretch.path is not None
            phases[-1].states.append(state_of[stretch.path])
            unknown = ~stretch.known.take(mdp.outcomes.pair)
            sampled += unknown * np.bincount(stretch.path, minlength=len(sampled))
    if every_step and walk.status == "cut off":
        raise refusal
    return Run(mdp, m, walk.status, phases, sampled)


def draw_truncation(ax: Axes, lost: pd.DataFrame, gamma: float, epsilon: float) -> None:
    """`lost` has a row for each horizon, and a column for each MDP."""
    ax.plot(gamma**lost.index / (1 - gamma), **style.REFERENCE, label="$γ^d$ Vmax", zorder=3)
    ax.axhline(epsilon, **DOTTED, label="ε")
    for name in lost:
        ax.plot(lost[name], color=COLOURS[str(name)], linewidth=2, label=name)
    ax.set(yscale="log", xlabel="horizon d, up to D", ylabel="largest value lost")
    ax.set_ylim(bottom=epsilon / 100)
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def draw_windows(ax: Axes, steps: pd.DataFrame, length: int) -> None:
    """A short run's risky steps and events, inside the windows that cover them."""
    for start in steps.index[steps.starts]:
        hit = steps.event[start : start + length].any()
        face = "#F6D9A0" if hit else "0.94"
        ax.axvspan(start - 0.5, start + length - 0.5, facecolor=face, edgecolor="0.4")
        ax.text(start + (length - 1) / 2, 1.55, "hit" if hit else "miss", ha="center", size="small")
    for row, (name, marker, colour) in enumerate(
        [("event", "D", style.RED), ("risky", "o", style.BLUE)]
    ):
        marked = steps.index[steps[name]]
        ax.plot(marked, np.full(len(marked), row), marker, color=colour, markersize=3.5)
    ax.set(yticks=[0, 1], yticklabels=["event", "risky step"], ylim=(-0.6, 2), xlabel="step")
    ax.set_xlim(-1, len(steps) + 2 * length)


def draw_fortunes(ax: Axes, fortunes: pd.DataFrame, delta: float) -> None:
    """A line for each column. Those that ever reach 1 / δ are red."""
    for _, fortune in fortunes.items():
        rich = fortune.max() >= 1 / delta
        ax.plot(fortune, color=style.RED if rich else "0.7", linewidth=0.8, zorder=1 + rich)
    ax.axhline(1 / delta, **style.REFERENCE, label="1/δ")
    ax.set(yscale="log", ylim=(1e-3, 10 / delta), xlabel="window", ylabel="fortune")
    ax.legend(loc="upper right")


def draw_slack(ax: Axes, counts: pd.DataFrame, b2: pd.Series) -> None:
    """A bar for each row of `counts`, from its first column to its last, cut at the others."""
    if counts.empty:
        ax.text(0.5, 0.5, "no run has a count to compare with", ha="center")
        ax.set_axis_off()
        return
    ratios = counts.div(counts.iloc[:, 0], axis=0)
    for before, name, colour in zip(ratios, ratios.columns[1:], PALETTE, strict=False):
        width = ratios[name] - ratios[before]
        ax.barh(ratios.index, width, 0.6, ratios[before], color=colour, label=name, linewidth=0)
    reached = b2[counts.index] / counts.iloc[:, 0]
    ax.plot(reached, ratios.index, "|", color=style.BLACK, markersize=26, mew=2, label="B2")
    ax.set_xlim(1, 1.5 * max(ratios.to_numpy().max(), reached.max()))
    ax.set(xscale="log", xlabel="multiple of the true count; each bar ends at B1")
    ax.invert_yaxis()
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), markerscale=0.4)


def draw_escape(ax: Axes, terms: pd.DataFrame, epsilon: float, v_max: float) -> None:
    """The gap against u wherever there were mistakes, beside the most that the proof allows."""
    least = 2 * epsilon / v_max
    u = np.geomspace(min(least, 1) / 3, 1)
    ax.plot(u, 2 * epsilon + u * v_max, **style.REFERENCE, label="the most: 2ε + u Vmax")
    ax.axhline(4 * epsilon, **DOTTED, label="4ε")
    for name, own in terms[terms.mistakes > 0].groupby("mdp", sort=False):
        sizes, colour = 8 + 250 * own.mistakes / own.mistakes.sum(), COLOURS[str(name)]
        look: dict[str, Any] = {"marker": MARKERS[str(name)], "edgecolors": colour, "label": name}
        ax.scatter(own.u, own.gap, sizes, colour if name == "jail" else "none", **look)
    arrow = {"arrowstyle": "->", "color": "0.3"}
    note = "the proof must allow\nevery mistake to be here"
    ax.annotate(note, (least, 4 * epsilon), (-40, 70), textcoords="offset points", arrowprops=arrow)
    ax.set(xscale="log", yscale="log", xlabel="u: how near the next event is", ylabel="gap")
    for handle in ax.legend(loc="center left", bbox_to_anchor=(1, 0.5)).legend_handles[2:]:
        handle.set_sizes([40])  # type: ignore[union-attr]


def draw_tight(axes: Iterable[Axes], table: pd.DataFrame) -> None:
    """The counts and both bounds, for each event allowed, along each axis."""
    for ax, (axis, panel) in zip(axes, table.groupby("axis", sort=False), strict=True):
        for name, line in panel.groupby("mdp", sort=False):
            count = line.mistakes.where(np.isfinite(line.mistakes) & (line.mistakes > 0))
            colour = COLOURS[str(name)]
            ax.plot(line.x, count / line.zeta, "o-", color=colour, label=f"R-max on {name}")
        jail = panel[panel.mdp == "jail"]
        ax.plot(jail.x, jail.B2 / jail.zeta, **DOTTED, label="B2")
        ax.plot(jail.x, jail.B1 / jail.zeta, **style.REFERENCE, label="B1")
        ax.set(xscale="log", yscale="log", xlabel=axis, ylabel="mistakes / ζ")
        plain_ticks(ax.xaxis, jail.x)
        ax.label_outer()


@exercises.check
def check_mean_wait(mean_wait: Callable[..., np.ndarray]) -> None:
    """Compare with a closed form: a corridor in which each step forward has the chance p."""
    for p, n in (0.5, 2), (0.2, 5):
        moves, unknown = (1 - p) * np.eye(n) + p * np.eye(n, k=1), np.arange(n) == n - 1
        moves[-1] = 0
        found, wait = mean_wait(moves.copy(), unknown.copy()), np.arange(n)[::-1] / p
        assert np.shape(found) == (n,), f"return one number for each state, not {np.shape(found)}."
        assert not np.allclose(found, 1), "that is the chance of an event ever, and not the wait."
        assert not np.allclose(found, wait + 1), "the event's own step is not part of the wait."
        assert np.allclose(found, wait), (
            f"in a corridor of {n} states, with the chance {p} of a step forward, the waits are"
            f" {wait.tolist()}, and not {np.round(found, 3).tolist()}."
        )
