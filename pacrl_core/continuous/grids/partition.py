"""The dyadic partition of states and actions, one for each step, in any dimension.

A leaf at level l has side 2^-l. Boxes are half-open, and 1 belongs to the last. A leaf splits into
2^d children, which copy everything that it knew. Listed actions are not near or far from each
other, so each has a tree of its own from the start, which splits the states alone.
"""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from pacrl_core._internals import jit
from pacrl_core._internals.randomness import uniform
from pacrl_core.checks import Positive
from pacrl_core.continuous.grids.arrays import enlarged, index, records
from pacrl_core.continuous.grids.table import DEEPEST, SIDES, Contents, Frame, QTable, new_table
from pacrl_core.continuous.setting import Setting
from pacrl_core.continuous.units import listed_number, listed_points

_SCALE = float(2**DEEPEST)
_SHORTCUT_BITS = 6  # a step has 2^6 shortcuts into its tree
_FIRST_ROOM = 512  # balls and nodes
_UNREACHABLE = 2**62  # visits


def tabulated(rule: Callable[[int], float] | Any) -> Any:
    """A function of the level as its values, up to the first that no count can reach."""
    if not callable(rule):
        return rule
    values: list[float] = []
    while len(values) < DEEPEST and not (value := rule(len(values))) > _UNREACHABLE:
        values.append(value)
    return values


SplitRule = Annotated[tuple[Positive, ...], Field(max_length=DEEPEST), BeforeValidator(tabulated)]
"""For each level, the visits (inherited ones included) at which a leaf splits. Give a function of
the level, or its values; leaves below the last one given never split."""

AUTHORS_SPLIT: Sequence[float] = tabulated(lambda level: 4**level)


@jit.methods
class Partition(NamedTuple):
    table: QTable
    shortcuts: np.ndarray  # by step and box of an even grid: the deepest node known to hold it
    thresholds: np.ndarray  # the split rule
    spread: float  # the share of a leaf's width, round its centre, that actions are drawn from
    numbers_per_leaf: int  # that the agent must store, for `Costs`
    roots: int  # the balls that a step starts with: 1, or one for each listed action

    def cell(self, step: int, state: np.ndarray) -> int:
        """The state cell that holds a state."""
        bits, box = _SHORTCUT_BITS // len(state), 0
        for axis in range(len(state)):
            box = (box << bits) + (_position(state[axis]) >> (DEEPEST - bits))
        shortcut = self.shortcuts[index(step), index(box)]
        nodes, node, level = self.table.nodes, shortcut.node, int(shortcut.level)
        while nodes[node].children:
            level += 1
            node = index(nodes[node].children + half(state, level))
            if level <= bits:
                shortcut.node, shortcut.level = node, level
        self.table.tally[0].work += level + 1
        return node

    def find(self, step: int, state: np.ndarray, action: np.ndarray) -> int:
        """The leaf that holds a state and an action."""
        balls, action_axes = self.table.balls, self.table.action_axes
        ball = 1 + step * self.roots + listed_number(action, self.roots)
        while balls[ball].children:
            level = balls[ball].level + 1
            part = (half(state, level) << action_axes) + half(action[:action_axes], level)
            ball = balls[ball].children + part
        return index(ball)

    def best(self, cell: int) -> int:
        """The leaf of largest Q above a cell."""
        return self.table.nodes[cell].best

    def choose(self, cell: int, action: np.ndarray, rng: np.random.Generator) -> int:
        """Draw an action from the best leaf above a cell, and return that leaf."""
        ball = self.best(cell)
        for axis in range(len(action)):
            action[axis] = self.table.action(ball, axis, 0.5 + self.spread * (uniform(rng) - 0.5))
        return ball

    def refresh_best(self, node: int) -> None:
        self.table.refresh(node, False)

    def split_if_due(self, ball: int) -> bool:
        """Split a leaf that has met the rule. Its node is then out of date, as after `set_q`."""
        leaf = self.table.balls[ball]
        due = leaf.visits >= self.thresholds[leaf.level]
        if due:
            self.split(ball)
        return due

    def split(self, ball: int) -> None:
        """Replace a leaf by its children, which halve it on every axis and copy its record."""
        table, tally = self.table, self.table.tally[0]
        parent, node = table.balls[ball], table.nodes[table.balls[ball].node]
        table.unlink(ball)
        if not node.children:
            self.split_cell(parent.node)
        dimension, level = table.state_dim + table.action_axes, parent.level + 1
        first, count, actions = tally.balls, 1 << dimension, 1 << table.action_axes
        rank_step = math.ldexp(1.0, -level * table.action_axes)
        # The bits of a child's number say, axis by axis, whether it is the upper half.
        for number in range(count - 1, -1, -1):  # last first, so that each heads its list at once
            new = index(first + number)
            table.balls[new] = parent
            child = table.balls[new]
            child.level, child.node = level, node.children + (number >> table.action_axes)
            child.rank = parent.rank + (number & (actions - 1)) * rank_step
            table.corners[new, -1] = table.corners[ball, -1]  # a listed action stays as it is
            for axis in range(dimension):
                upper = (number >> (dimension - 1 - axis)) & 1
                table.corners[new, axis] = table.corners[ball, axis] + upper * SIDES[level]
            table.nodes[child.node].ball = new
            table.link(new)
        parent.children = first
        tally.balls += count
        tally.cells += count - 1
        tally.stored += (count - 1) * self.numbers_per_leaf

    def split_cell(self, cell: int) -> None:
        """Halve a state cell on every axis. Its children inherit its V."""
        table, tally = self.table, self.table.tally[0]
        for new in range(tally.nodes, tally.nodes + table.branching):
            table.nodes[new] = table.nodes[cell]
            table.nodes[new].parent, table.nodes[new].first = cell, 0
        table.nodes[cell].children = tally.nodes
        tally.nodes += table.branching
        tally.stored += table.branching - 1

    def needed(self) -> tuple[int, int]:
        """The balls and nodes that it would have if a leaf of every step split."""
        tally, new_nodes = self.table.tally[0], self.table.horizon * self.table.branching
        return tally["balls"] + (new_nodes << self.table.action_axes), tally["nodes"] + new_nodes

    def has_room(self) -> bool:
        balls, nodes = self.needed()
        return (balls <= len(self.table.balls)) & (nodes <= len(self.table.nodes))

    def grown(self) -> "Partition":
        balls, nodes = np.maximum(self.needed(), _FIRST_ROOM)
        table = enlarged(self.table, balls, "balls", "corners")
        return self._replace(table=enlarged(table, nodes, "nodes"))

    def cell_corners(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The step, the lowest state and the level of every box of states in the trees."""
        table, nodes = self.table, self.table.nodes[1 : self.table.tally["nodes"][0]]
        balls = nodes["ball"]
        return nodes["step"], table.corners[balls, : table.state_dim], table.balls["level"][balls]

    def leaves(self) -> Frame:
        return self.table.leaves(self.table.state_dim + self.table.action_axes)


@jit.inline
def _position(coordinate: float) -> int:
    """Which of the deepest boxes on its axis holds a coordinate."""
    return min(int(coordinate * _SCALE), (1 << DEEPEST) - 1)


@jit.inline
def half(point: np.ndarray, level: int) -> int:
    """Which of its parent's 2^len(point) parts holds a point, at a level."""
    part = 0
    for axis in range(len(point)):
        part = 2 * part + ((_position(point[axis]) >> (DEEPEST - level)) & 1)
    return part


def new_partition(
    setting: Setting, contents: Contents, split: Sequence[float] | None, spread: float = 1.0
) -> Partition:
    """A partition that has not split yet. With no `split` rule it follows the authors'."""
    horizon, dimension, roots = setting.horizon, setting.dimension, setting.actions or 1
    split = AUTHORS_SPLIT if split is None else split
    plays = np.maximum(np.diff(np.ceil(split), prepend=0), 1)
    # Before deeper, cheaper splits could be had, the dearer ones above are counted as cheap too.
    plays = np.minimum.accumulate(plays[::-1])[::-1]
    leaves = roots * most_leaves(plays, dimension, -(-(setting.episodes or 1) // roots))
    what = f"a partition in {dimension} dimensions, where each split makes 2^{dimension} leaves,"
    contents.require_room(horizon * max(leaves, 2**dimension), dimension, what)
    contents = contents._replace(numbers=contents.numbers + 1)  # for a leaf's place in the tree
    actions = listed_points(roots) if setting.actions else np.zeros((1, setting.action_dim))
    table = new_table(setting, contents, 1, np.zeros((1, setting.state_dim)), actions)
    table = table._replace(branching=2**table.state_dim, action_axes=dimension - table.state_dim)
    thresholds = np.append(split, np.full(DEEPEST + 1 - len(split), np.inf))
    shortcuts = records((horizon, 2**_SHORTCUT_BITS), [("node", "u4"), ("level", "u4")])
    shortcuts["node"] = 1 + np.arange(horizon)[:, None]
    return Partition(table, shortcuts, thresholds, spread, contents.numbers, roots).grown()


def most_leaves(plays_to_split: Sequence[float] | np.ndarray, dimension: int, plays: int) -> int:
    """The largest partition that so many plays can make, if deeper leaves take no fewer to split.

    `plays_to_split` gives, for each level, the plays of its own that split a leaf.
    """
    splits = 0
    for level, cost in enumerate(plays_to_split):
        made = min(2 ** (dimension * level), plays // int(cost))
        splits, plays = splits + made, plays - made * int(cost)
        if made < 2 ** (dimension * level):
            break
    return 1 + splits * (2**dimension - 1)
