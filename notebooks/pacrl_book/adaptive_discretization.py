"""Chapter 6: the surveyor's exact gaps, the drawings of a partition, and the exercise's check."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from pacrl_book import exercises
from pacrl_core import continuous
from pacrl_core.plots import partition, style

PEAK, HORIZON = 0.75, 5


def exact_gap(lam: float, x: ArrayLike, a: ArrayLike) -> np.ndarray:
    """V* - Q* at the first step of the laplace survey, in closed form."""
    reward = np.maximum(_survey(lam, x) - np.abs(np.subtract(x, a)), 0)
    return _value(lam, x, HORIZON) - reward - _value(lam, a, HORIZON - 1)


def _survey(lam: float, x: ArrayLike) -> np.ndarray:
    return np.exp(-lam * np.abs(np.subtract(x, PEAK)))


def _value(lam: float, x: ArrayLike, steps: int) -> np.ndarray:
    """V* with so many steps left.

    Between x and the peak Q* is convex in the action, so it is best to stay or to go all the way.
    """
    found, value = _survey(lam, x), np.zeros(np.shape(x))
    leaving = np.maximum(found - np.abs(np.subtract(x, PEAK)), 0)
    for later in range(steps):
        value = np.maximum(found + value, leaving + later)
    return value


def area_with_gap_under(limit: float, lam: float) -> str:
    """The share of the square whose first-step gap is at most `limit`, as a percentage."""
    # The strip round the peak is about limit / λ wide, so the actions crowd towards it.
    reach = np.append(0, np.geomspace(1e-3 * limit / (1 + lam), 1, 3000))
    edges = np.append(PEAK * (1 - reach[:0:-1]), PEAK + (1 - PEAK) * reach)
    states, actions = (np.arange(500) + 0.5) / 500, (edges[1:] + edges[:-1]) / 2
    area = ((exact_gap(lam, states[:, None], actions) <= limit) @ np.diff(edges)).mean()
    return f"{100 * area:.{max(1 - math.floor(math.log10(100 * area)), 0)}f}%"


def losses_by_level(problem: continuous.Oil, leaves: pd.DataFrame) -> pd.DataFrame:
    """For each level of one step's `leaves`: their number, area, and mean V* - Q* at the centre."""
    solution, (step,) = continuous.solve(problem), leaves["step"].unique()
    states, actions = leaves["state_centre"], leaves["action_centre"]
    losses = solution.v(step, states) - solution.q(step, states, actions)
    levels = leaves.assign(loss=losses, area=0.25 ** leaves["level"]).groupby("level")
    return levels.agg(leaves=("loss", "size"), area=("area", "sum"), mean_loss=("loss", "mean"))


def agreement(plain: ArrayLike, compiled: ArrayLike) -> str:
    """Whether two runs, with a row for each step, are the same up to rounding: a clause."""
    same = np.abs(np.subtract(plain, np.asarray(compiled))).max(axis=1) <= 1e-12
    if same.all():
        return f"all {len(same):,} states, actions and rewards are the same."
    return f"the two runs part at step {same.argmin() + 1:,} of {len(same):,}."


def square_and_tree(plain: Any) -> tuple[Figure, pd.DataFrame]:
    """A plain `Partition` of the square as numbered boxes and as a tree, with its leaves' table."""
    rows = [
        (0, leaf.level, *(cube.corner[0] + cube.side / 2 for cube in (leaf.states, leaf.actions)))
        for leaf in plain.leaves
    ]
    leaves = pd.DataFrame(rows, columns=["step", "level", "state_centre", "action_centre"])
    figure, (square, tree) = plt.subplots(1, 2, figsize=(9, 3.8), width_ratios=(2, 3))
    partition.outlines(square, leaves, colour=style.BLACK).set_clip_on(False)
    for number, (*_, x, a) in enumerate(rows, start=1):
        square.text(x, a, str(number), ha="center", va="center", color=style.BLUE)
    edges = sorted({0, 1, *(cell.corner[0] for cell in plain.v)})
    square.set_xticks(edges, [f"{edge:g}" for edge in edges], rotation=90)
    square.set_xlabel("state $x$, with the edges of the state cells")
    _branch(tree, leaves, 0)
    levels = range(leaves["level"].max() + 1)
    tree.set(xticks=[], yticks=levels, ylabel="level", ylim=(levels[-1] + 0.4, -0.4))
    tree.spines["bottom"].set_visible(False)
    return figure, leaves


def _branch(ax: Axes, leaves: pd.DataFrame, level: int) -> float:
    """Draw the tree over the leaves within one box of a level, and return its root's place."""
    if len(leaves) == 1:
        place = leaves.index[0]
        ring = {"boxstyle": "circle", "facecolor": "white", "edgecolor": style.BLUE}
        ax.text(place, level, str(place + 1), ha="center", va="center", color=style.BLUE, bbox=ring)
        return place
    halves = [leaves[axis] // 0.5 ** (level + 1) for axis in ("state_centre", "action_centre")]
    places = [_branch(ax, child, level + 1) for _, child in leaves.groupby(halves)]
    middle = float(np.mean(places))
    for end in places:
        ax.plot([middle, end], [level, level + 1], color=style.GREY)
    ax.plot(middle, level, "o", color=style.GREY)
    return middle


def stills(snapshots: pd.DataFrame, q: np.ndarray) -> Figure:
    """Up to six snapshots of a partition, over Q*."""
    frames = list(snapshots.groupby("episode"))
    figure, axes = plt.subplots(2, 3, figsize=(10, 6.4), sharex=True, sharey=True)
    for ax, (episode, leaves) in zip(axes.flat, frames, strict=False):
        image = partition.heat(ax, q)
        partition.outlines(ax, leaves)
        ax.set_title(f"episode {episode:,}: {len(leaves)} leaves")
        ax.label_outer()
    for ax in axes.flat[len(frames) :]:
        ax.set_visible(False)
    figure.colorbar(image, ax=axes, label="$Q^*_1$", shrink=0.8)
    return figure


def look(snapshots: pd.DataFrame, q: np.ndarray, episode: int) -> None:
    """Show one snapshot, for the slider."""
    _, ax = plt.subplots(figsize=(4.5, 4.5))
    partition.heat(ax, q)
    partition.outlines(ax, snapshots[snapshots["episode"] == episode])
    plt.show()


@exercises.check
def check_forgiving(kind: type) -> None:
    """Back up a leaf of level 1 that has had four visits, with c = 0.6 and H = 3."""

    def backed_up(q: float, ahead: float) -> float:
        agent = kind(horizon=3, c=0.6)
        agent.steps[0].split(agent.steps[0].leaves[0])
        leaf, [cell] = agent.steps[0].leaves[0], agent.steps[1].v
        leaf.q, leaf.visits, leaf.rewards, leaf.reached[cell] = q, 4, 0.8, 4
        agent.steps[1].v[cell] = ahead
        agent.back_up(0, leaf)
        return round(leaf.q, 9)

    slips = {
        3.0: "Q did not fall: set leaf.q, and divide the sums by the visits",
        1.6: "the leaf's side is missing",
        1.8: "the bonus c / √n is missing",
        1.0: "the next step's value is missing",
        2.7: "leaf.rewards is a sum: divide it by the visits",
        2.6: "add the side, 2 ** -level, and not the level",
    }
    found = backed_up(q=3.0, ahead=1.1)
    assert found == 2.1, slips.get(found, f"Q should be 0.2 + 1.1 + 0.3 + 0.5 = 2.1, not {found:g}")
    assert backed_up(q=0.5, ahead=1.1) == 2.1, "Q cannot rise: take no minimum with its old value"
    assert backed_up(q=3.0, ahead=3.0) == 3, "Q rose above H, which is self.horizon"


def growth(ax: Axes, snapshots: pd.DataFrame, q: np.ndarray) -> FuncAnimation:
    """An animation of one step's leaves over `q`, with a frame for each episode of `snapshots`.

    `experiments.partitions` makes both.
    """
    frames = list(snapshots.groupby("episode"))
    ax.figure.colorbar(partition.heat(ax, q), label="$Q^*$")
    edges = partition.outlines(ax, frames[0][1])

    def show(number: int) -> list:
        episode, leaves = frames[min(number, len(frames) - 1)]
        edges.set_verts(partition.boxes(leaves))
        ax.set_title(f"episode {episode:,}: {len(leaves)} leaves")
        return [edges]

    show(0)
    figure: Any = ax.figure
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # to lay out every frame would take longer than to draw it
    pause = 8  # frames, on the last partition
    return FuncAnimation(figure, show, len(frames) + pause, interval=250)
