"""Train an agent, and write down its greedy policy as a decision tree for each step."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pacrl_core import memories, parallel
from pacrl_core._internals import jit, randomness
from pacrl_core.checks import Count, Index, checked
from pacrl_core.continuous.agents.base import Agent
from pacrl_core.continuous.agents.memory import greedy_actions
from pacrl_core.continuous.agents.trained import PolicyTrees, TrainedPolicy
from pacrl_core.continuous.grids.net import Net
from pacrl_core.continuous.grids.partition import Partition
from pacrl_core.continuous.playing.loop import Player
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


class _Cuts(NamedTuple):
    """How finely to halve the cubes of states, one axis after another."""

    depth: int  # everywhere
    steps: np.ndarray  # of some states, round which to go on halving
    states: np.ndarray
    depths: np.ndarray  # down to these
    borders: np.ndarray = np.array([0.0, 1.0])  # where evenly spaced cuts of an axis really fall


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
    memory = player.memory
    jit.specialised(type(memory).begin_episode, memory)(memory)
    levels = _pruned(list(_levels(memory, setting.shape, _cuts(problem, memory, rng))))
    axes, thresholds, actions = map(np.concatenate, zip(*levels, strict=True))
    return {
        "horizon": np.array(setting.horizon),
        "state_bounds": np.array(units.state_bounds, float),
        "axes": axes.astype(np.int8),
        "thresholds": thresholds[axes != _LEAF],
        "actions": units.own_actions(actions[axes == _LEAF]).reshape(-1, *units.action_shape),
    }


def _cuts(problem: BaseProblem, memory: Any, rng: np.random.Generator) -> _Cuts:
    """The cells of a partition or a net; for any other agent, a grid that follows its play."""
    grid, horizon, state_dim = getattr(memory, "grid", None), problem.horizon, problem.dimensions[0]
    if isinstance(grid, Partition):
        steps, corners, levels = grid.cell_corners()
        return _Cuts(0, steps.astype(int), corners, levels * state_dim)
    if isinstance(grid, Net):
        bits, none = (grid.points - 1).bit_length(), np.zeros(0, int)
        borders = np.append(grid.borders(), np.ones(2**bits + 1 - grid.points))
        return _Cuts(bits * state_dim, none, np.zeros((0, state_dim)), none, borders)
    traced, finest = max(_TRACED_STEPS // horizon, 1), _AXIS_BITS * state_dim
    tracer = Player(problem, memories.mapped(memory, np.copy), traced, paths=traced)
    tracer.play(rng, learn=False)
    episodes, steps = tracer.played()
    depth = min(_STEP_BITS, _TOTAL_BITS - (horizon - 1).bit_length(), finest)
    return _Cuts(depth, steps, tracer.log.states[episodes, steps], np.full(len(steps), finest))


def _levels(memory: Any, shape: tuple[int, int, int], cuts: _Cuts) -> Iterator[_Level]:
    """Cut each step's cube of states into boxes, and ask for the greedy action in each."""
    (horizon, state_dim, action_dim), (even_depth, homes, states, depths, borders) = shape, cuts
    steps, centres = np.arange(horizon), np.full((horizon, state_dim), 0.5)
    for depth in itertools.count():  # `homes` holds the box that each of `states` lies in
        axis, cut = depth % state_dim, np.full(len(steps), depth < even_depth)
        cut[homes[depths > depth]] = True
        probes = np.interp(centres, np.linspace(0, 1, len(borders)), borders)
        thresholds, actions = probes[:, axis].copy(), np.full((len(steps), action_dim), np.nan)
        probes[homes] = states  # so that a state which recurs gets exactly its own action
        actions[~cut] = greedy_actions(memory, steps[~cut], probes[~cut], action_dim)
        yield _Level(np.where(cut, axis, _LEAF), thresholds, actions)
        if not cut.any():
            return
        homes, states, depths = (each[cut[homes]] for each in (homes, states, depths))
        homes = 2 * (np.cumsum(cut) - 1)[homes] + (states[:, axis] >= thresholds[homes])
        steps, centres = (np.repeat(each[cut], 2, axis=0) for each in (steps, centres))
        centres[:, axis] += np.tile([-0.25, 0.25], cut.sum()) / 2 ** (depth // state_dim)


def _pruned(levels: list[_Level]) -> list[_Level]:
    """The same trees, with no test whose two sides take the same action."""
    for depth in range(len(levels) - 1, 0, -1):
        parents, (lower, upper) = levels[depth - 1], (levels[depth].actions[i::2] for i in (0, 1))
        same = np.all(lower == upper, axis=1)
        merged = np.flatnonzero(parents.axes != _LEAF)[same]
        parents.axes[merged], parents.actions[merged] = _LEAF, lower[same]
        levels[depth] = _Level(*(each[np.repeat(~same, 2)] for each in levels[depth]))
    return levels
