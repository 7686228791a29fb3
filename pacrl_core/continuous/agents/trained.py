"""A trained policy: a decision tree over the states of each step, which needs no agent."""

import os
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pacrl_core._internals import jit
from pacrl_core.continuous import policy_file
from pacrl_core.continuous.agents.base import Agent
from pacrl_core.continuous.agents.memory import FixedSize, greedy_actions
from pacrl_core.continuous.setting import Setting, step_within
from pacrl_core.continuous.units import describe, unit_points


class _Nodes(NamedTuple):
    axes: np.ndarray
    thresholds: np.ndarray
    links: np.ndarray  # a node's lower child, or a leaf's row of `actions`
    actions: np.ndarray
    stored: int


@jit.methods
class TreeRule(FixedSize, _Nodes):
    """The trees of `policy_file`, as a memory. Its actions may be in any units."""

    def greedy(self, step: int, state: np.ndarray, action: np.ndarray) -> None:
        node = step
        while self.axes[node] >= 0:
            node = self.links[node] + (state[self.axes[node]] >= self.thresholds[node])
        for axis in range(len(action)):
            action[axis] = self.actions[self.links[node], axis]


class PolicyTrees:
    """The arrays of a policy file, checked. Two are equal if their arrays are."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.arrays, cuts = arrays, arrays["axes"] >= 0
        thresholds = np.zeros(len(cuts))
        thresholds[cuts] = arrays["thresholds"]
        lower_children = arrays["horizon"] + 2 * (np.cumsum(cuts) - 1)
        links = np.where(cuts, lower_children, np.cumsum(~cuts) - 1)
        actions = arrays["actions"].reshape(len(arrays["actions"]), -1).astype(float)
        stored = actions.size + arrays["thresholds"].size
        self.rule = TreeRule(arrays["axes"].astype(int), thresholds, links, actions, stored)
        self._content = tuple((each.shape, each.dtype, each.tobytes()) for each in arrays.values())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PolicyTrees) and other._content == self._content

    def __hash__(self) -> int:
        return hash(self._content)

    def __repr__(self) -> str:
        return f"{len(self.arrays['actions'])} boxes"


class TrainedPolicy(Agent):
    """What `train` gives and `load_policy` reads. Call it for an action: `policy(h, state)`.

    It is also an agent that learns nothing, so `run`, `sweep` and `compare` can judge it, on its
    own problem or on another with the same horizon, states and actions.

    Attributes
    ----------
    trees
        For each step, boxes of states with one action each.
    label
        What tables and legends call it.
    """

    trees: PolicyTrees
    label: str

    def __repr__(self) -> str:
        return f"TrainedPolicy({self.label}: {self.horizon} steps, {self.trees})"

    def __call__(self, h: int, state: ArrayLike) -> Any:
        """The action at a step, in the problem's units. It is the same every time.

        Parameters
        ----------
        h
            The step, counted from 0.
        state
            One state, or an array of them. If a state is an array, its coordinates lie along the
            last axis.

        Returns
        -------
        The action as the problem's step function takes it, or an array with one for each state.
        """
        arrays, rule, box = self.trees.arrays, self.trees.rule, self.state_box
        states = unit_points(box, "state", state, are_floats=arrays["state_bounds"].ndim == 1)
        steps = np.full(states.shape[:-1], step_within(self.horizon, h, "h"))
        rows, like = states.reshape(-1, len(box)).copy(), arrays["actions"]
        found = greedy_actions(rule, steps.ravel(), rows, rule.actions.shape[1])
        actions = found.astype(like.dtype).reshape(steps.shape + like.shape[1:])
        return actions if actions.ndim else actions.item()

    @property
    def name(self) -> str:
        return self.label

    @property
    def horizon(self) -> int:
        """H, the steps of an episode."""
        return int(self.trees.arrays["horizon"])

    @property
    def state_box(self) -> np.ndarray:
        """The low and high end of each coordinate of a state, in a row for each."""
        return np.array(self.trees.arrays["state_bounds"], ndmin=2)

    def save(self, path: str | os.PathLike) -> None:
        """Write it to `path`, a numpy .npz file that `load_policy` reads without the problem.

        A file that is already there is replaced whole, or not at all.
        """
        policy_file.write(path, self.label, self.trees.arrays)

    def memory(self, setting: Setting) -> TreeRule:
        box, rule = setting.own_units.state_box, self.trees.rule
        if setting.horizon != self.horizon or not np.array_equal(box, self.state_box):
            raise ValueError(
                f"{self.name} is for {self.horizon} steps and a state that is"
                f" {describe(self.state_box)}, not {setting.horizon} and {describe(box)}"
            )
        actions = setting.own_units.unit_actions(f"{self.name}: action", rule.actions, False)
        return rule._replace(actions=actions)


def load_policy(path: str | os.PathLike) -> TrainedPolicy:
    """Read a policy that `TrainedPolicy.save` wrote, in this release or any earlier one.

    Parameters
    ----------
    path
        The file. It holds only arrays, so opening it runs no code.

    Returns
    -------
    TrainedPolicy
        Equal to the one that was saved.
    """
    label, arrays = policy_file.read(path)
    return TrainedPolicy(PolicyTrees(arrays), label)
