"""Partitions of one state and one action dimension, from a learner's `leaves()`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.image import AxesImage

_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


def heat(ax: Axes, q: np.ndarray) -> AxesImage:
    """Draw `q`, by action (rows) and state (columns), over the unit square. Return the image."""
    _square(ax)
    return ax.imshow(q, origin="lower", extent=(0, 1, 0, 1), cmap="viridis")


def outlines(ax: Axes, leaves: pd.DataFrame, colour: str = "white") -> PolyCollection:
    """Draw the edges of one step's `leaves` in a `colour`, and return them."""
    edges = PolyCollection(boxes(leaves), facecolors="none", edgecolors=colour, linewidths=0.7)
    ax.add_collection(edges)
    _square(ax)
    return edges


def boxes(leaves: pd.DataFrame) -> list[np.ndarray]:
    """The four corners of each of one step's `leaves`."""
    if not {"level", "state_centre", "action_centre"} <= set(leaves):
        raise ValueError("leaves: only a partition of one state and one action dimension is drawn")
    if leaves["step"].nunique() != 1:
        raise ValueError('leaves: give those of one step, as in leaves.query("step == 1")')
    centres = leaves[["state_centre", "action_centre"]].to_numpy()
    return list(centres[:, None] + 0.5 ** leaves["level"].to_numpy()[:, None, None] * _CORNERS)


def _square(ax: Axes) -> None:
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal", xlabel="state $x$", ylabel="action $a$")
