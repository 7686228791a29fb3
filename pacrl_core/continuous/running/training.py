"""Train an agent, and write down its greedy policy as a decision tree for each step."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pacrl_core import memories, parallel
from pacrl_core._internals import jit, randomness
from pacrl_core.checks import Count, Index, checked
from pacrl_core.continuous.agents.base import Agent
from pacrl_core.continuous.agents.trained import PolicyTrees, TrainedPolicy
from pacrl_core.continuous.playing.loop import ActionFault, Player
from pacrl_core.continuous.problems.base import BaseProblem

# An agent with no grid of its own is read on an even one, which is finer where the agent goes.
_AXIS_BITS = 12  # no box is narrower than 2^-12 of an axis
_STEP_BITS, _TOTAL_BITS = 14, 19  # the even grid has at most 2^14 boxes a step, and 2^19 in all
_TRACED_STEPS = 4096  # that are played to see where it goes
_LEAF = -1


class _Level(NamedTuple):
    """The nodes at one depth of all the trees. Those that test have two each in the next level."""

    axes: np.ndarray
    thresholds: np.ndarray
    actions: np.ndarray  # NaN, for a node that tests


@checked
def train(
    problem: BaseProblem, agent: Agent, episodes: Count = 2000, seed: Index = 0
) -> TrainedPolicy:
    """Learn as `run` does with this seed, and keep the action that is best in each state.

    On a partition or a net that is exactly the central action of the largest Q. Any other agent is
    read on an even grid of states (4,096 boxes on a line, and otherwise up to 16,384), which is
    refined to 1/4,096 of each axis round the states that it visits.

    Parameters
    ----------
    problem, agent
        What to learn, and how.
    episodes
        The length K of the run.
    seed
        Fixes the run, and so the policy.

    Returns
    -------
    TrainedPolicy
        `policy(h, state)` is the action, in the problem's units. Where the agent has never been,
        that is only a guess. `policy.save(path)` keeps it, and `run` judges it as an agent.
    """
    agent.require_greedy()
    (arrays,) = parallel.spread(_train, [(problem, agent, episodes, seed)], progress="train")
    return TrainedPolicy(PolicyTrees(arrays), f"{agent.name}, trained")


def _train(problem: BaseProblem, agent: Agent, episodes: int, seed: int) -> dict[str, np.ndarray]:
    setting, units, rng = problem.setting(episodes), problem.units(), randomness.Generator(seed)
    player = Player(problem, agent.memory(setting), episodes)
    player.play(rng)
    memory, grid = player.memory, getattr(player.memory, "grid", None)
    jit.specialised(type(memory).begin_episode, memory)(memory)
    traced = max(_TRACED_STEPS // setting.horizon, 1)
    tracer = Player(problem, memories.mapped(memory, np.copy), traced, paths=traced)
    if grid is None:
        tracer.play(rng, learn=False)
    episode, step = tracer.played()
    visited = tracer.log.states[episode, step]
    levels = _pruned(list(_levels(memory, grid, setting.shape, step, visited)))
    axes, thresholds, actions = map(np.concatenate, zip(*levels, strict=True))
    return {
        "horizon": np.array(setting.horizon),
        "state_bounds": np.array(units.state_bounds, float),
        "axes": axes.astype(np.int8),
        "thresholds": thresholds[axes != _LEAF],
        "actions": units.own_actions(actions[axes == _LEAF]).reshape(-1, *units.action_shape),
    }


def _levels(
    memory: Any, grid: Any, shape: tuple[int, int, int], homes: np.ndarray, visited: np.ndarray
) -> Iterator[_Level]:
    """Cut each step's cube of states into boxes, and ask for the greedy action in each.

    `visited` holds states, and `homes` the node that each lies in: at first, its step.
    """
    horizon, state_dim, action_dim = shape
    steps, low = np.arange(horizon), np.zeros((horizon, state_dim))
    high = low + 1
    even_depth = min(_STEP_BITS, _TOTAL_BITS - (horizon - 1).bit_length())
    for depth in itertools.count():
        probes = (low + high) / 2
        if grid is None:
            cut = np.full(len(steps), depth < even_depth)
            cut[homes] = True
            axes = np.where(cut & (depth < _AXIS_BITS * state_dim), depth % state_dim, _LEAF)
            thresholds = probes[:, depth % state_dim].copy()
            probes[homes] = visited  # so that a state which recurs gets exactly its own action
        else:
            axes, thresholds = _cell_borders(grid, steps, low, high)
        cut, actions = axes != _LEAF, np.full((len(steps), action_dim), np.nan)
        actions[~cut] = _greedy_actions(memory, steps[~cut], probes[~cut], action_dim)
        yield _Level(axes, thresholds, actions)
        if not cut.any():
            return
        visited, homes = visited[cut[homes]], homes[cut[homes]]
        above = visited[np.arange(len(homes)), axes[homes]] >= thresholds[homes]
        homes = 2 * (np.cumsum(cut) - 1)[homes] + above
        steps, low, high = (np.repeat(each[cut], 2, axis=0) for each in (steps, low, high))
        lower = np.arange(0, len(steps), 2)
        high[lower, axes[cut]] = low[lower + 1, axes[cut]] = thresholds[cut]


def _cell_borders(
    grid: Any, steps: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each box, an axis and a place at which the cell round its centre ends inside it."""
    cell_low, cell_high = np.empty_like(low), np.empty_like(high)
    jit.specialised(_bound_all, grid)(grid, steps, (low + high) / 2, cell_low, cell_high)
    borders = np.where(cell_low > low, cell_low, cell_high)
    widths = np.where(borders < high, high - low, 0)
    axes = widths.argmax(axis=1)
    return np.where(widths.any(axis=1), axes, _LEAF), borders[np.arange(len(axes)), axes]


def _greedy_actions(memory: Any, steps: np.ndarray, states: np.ndarray, size: int) -> np.ndarray:
    actions, first, slices = np.empty((len(steps), size)), 0, parallel.Slices(64)
    while first < len(steps):
        rows = slice(first, first + slices.begin(1.0))
        try:
            jit.specialised(_greedy_all, memory)(memory, steps[rows], states[rows], actions[rows])
        except ActionFault:
            raise ValueError(memory.explain()) from None
        slices.end(rows.stop - first)
        first = rows.stop
    return actions


def _pruned(levels: list[_Level]) -> list[_Level]:
    """The same trees, with no test whose two sides take the same action."""
    for depth in range(len(levels) - 1, 0, -1):
        parents, (lower, upper) = levels[depth - 1], (levels[depth].actions[i::2] for i in (0, 1))
        same = np.all(lower == upper, axis=1)
        merged = np.flatnonzero(parents.axes != _LEAF)[same]
        parents.axes[merged], parents.actions[merged] = _LEAF, lower[same]
        levels[depth] = _Level(*(each[np.repeat(~same, 2)] for each in levels[depth]))
    return levels


def _bound_all(
    grid: Any, steps: np.ndarray, states: np.ndarray, low: np.ndarray, high: np.ndarray
) -> None:
    for row in range(len(steps)):
        grid.cell_bounds(steps[row], states[row], low[row], high[row])


def _greedy_all(memory: Any, steps: np.ndarray, states: np.ndarray, actions: np.ndarray) -> None:
    for row in range(len(steps)):
        memory.greedy(steps[row], states[row], actions[row])
