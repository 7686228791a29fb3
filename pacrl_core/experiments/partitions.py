"""Single runs, looked at closely: a partition as it grows, and the Q* beneath it.

States and actions have one coordinate each, and are scaled to [0, 1], as an agent's leaves are.
Steps count from 0.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from pacrl_core import continuous
from pacrl_core.continuous.problems.base import BaseProblem
from pacrl_core.continuous.units import from_unit


def snapshots(
    problem: BaseProblem, agent: continuous.Agent, after: Iterable[int], step: int, seed: int = 0
) -> pd.DataFrame:
    """The leaves of one `step` in the run of `agent` on `problem` with this `seed`.

    The table is that of a learner's `leaves()`, once for each number of episodes in `after`, which
    the column `episode` gives.
    """
    counts = sorted(set(after))
    learner = continuous.learner_for(problem, agent, counts[-1], seed)
    frames = []
    for played, episode in zip([0, *counts], counts, strict=False):
        if episode > played:
            learner.play(problem, episode - played)
        leaves = learner.leaves()
        frames.append(leaves[leaves["step"] == step].assign(episode=episode))
    return pd.concat(frames, ignore_index=True)


def optimal_q(problem: BaseProblem, step: int, pixels: int = 256) -> np.ndarray:
    """Q* of a `step` at the centres of `pixels` by `pixels` boxes, with a row for each action."""
    centres = (np.arange(pixels) + 0.5) / pixels
    units = problem.units()
    if len(problem.state_box) > 1 or units.action_size > 1:
        raise ValueError(f"{problem.name}: states and actions must have one coordinate each")
    states, actions = from_unit(problem.state_box, centres), units.own_actions(centres[:, None])
    return continuous.solve(problem).q(step, states, actions)
