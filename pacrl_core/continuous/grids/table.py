"""The table of Q values under every partition and net.

A *ball* is a box of states times a box of actions (or one listed action), with one Q value. A
*node* is a box of states. The nodes of a step form a tree, whose leaves are the *state cells*.
The table keeps two things up to date for every cell:

    best(cell) = the ball of largest Q among those whose states include the cell
    V(cell) ← min(V(cell), Q(best(cell)))

Each node lists the balls that have exactly its states, largest Q first. So best(node) is the better
of its list's head and best(parent), and `refresh` need only walk down from a node that has changed.

Index 0 stands for "none", among balls and nodes alike. The root node of step h is h + 1.
"""

from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from pacrl_core._internals import jit
from pacrl_core.checks import require_memory
from pacrl_core.continuous.grids.arrays import Fields, index, new_tally, records
from pacrl_core.continuous.setting import Setting

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = "pd.DataFrame"  # pandas is slow to import, so that waits until it is needed

DEEPEST = 40
"""Balls of this level never split."""

SIDES = 0.5 ** np.arange(DEEPEST + 1)
"""The side of a ball of each level."""

BALL: Fields = [
    ("q", "f8"),
    ("rank", "f8"),  # orders the actions: the lower one wins a tie
    ("visits", "i8"),  # inherited ones included
    ("node", "u4"),  # its states
    ("next", "u4"),  # the ball after it in its node's list
    ("children", "u4"),  # the first of the balls that it split into; they lie side by side
    ("level", "u4"),
]
NODE: Fields = [
    ("value", "f8"),  # V of a cell; for any other node, the mean of V over its volume
    ("first", "u4"),  # the head of its list of balls
    ("best", "u4"),  # the best ball in its own list and its ancestors'
    ("parent", "u4"),
    ("children", "u4"),  # the first of them; they lie side by side
    ("ball", "u4"),  # any ball with these states, whose corner and level are the node's too
    ("step", "u4"),
]


@jit.methods
class QTable(NamedTuple):
    balls: np.ndarray
    nodes: np.ndarray
    corners: np.ndarray  # the lowest of each ball: the state's coordinates, then the action's
    tally: np.ndarray  # its `Costs`, and how many balls and nodes are in use
    branching: int  # the children of a node
    horizon: int
    state_dim: int
    action_axes: int  # those on which a ball has a width: none on a net, or for listed actions
    ceiling: float  # the most that an episode can be worth: H, as a rule
    zero_reward: float

    def value_after_ending(self, step: int) -> float:
        """What the steps after this one are worth, if it has ended the episode."""
        return (self.horizon - 1 - step) * self.zero_reward

    def action(self, ball: int, axis: int, share: float) -> float:
        """One coordinate of the action that lies this share of the way across a ball."""
        side = SIDES[self.balls[ball].level] if self.action_axes else 0.0
        return self.corners[ball, index(self.state_dim + axis)] + side * share

    def set_q(self, ball: int, q: float) -> None:
        """Change a ball's Q. Its node is out of date until it is refreshed."""
        record = self.balls[ball]
        may_climb = (self.nodes[record.node].first != ball) & (q > record.q)
        record.q = q
        self.tally[0].work += 1
        if may_climb | self.precedes(record.next, ball):
            self.unlink(ball)
            self.link(ball)

    def refresh(self, top: int, with_values: bool) -> None:
        """Bring the best ball, and V if asked, up to date in and under the node `top`."""
        node = index(top)
        while node:
            self.refresh_node(node, with_values)
            node = self.next_node(node, top, with_values)

    def refresh_node(self, node: int, with_values: bool) -> None:
        """The two equations above, for a node whose parent is up to date."""
        here = self.nodes[node]
        own, inherited = here.first, self.nodes[here.parent].best
        here.best, q = own, self.balls[own].q
        if inherited and self.precedes(inherited, own):
            here.best, q = inherited, self.balls[inherited].q
        if with_values and not here.children:
            here.value = min(here.value, q)
        self.tally[0].work += 1

    def next_node(self, node: int, top: int, with_values: bool) -> int:
        """The next node of a depth-first walk under `top`, or 0 at its end.

        Each node that the walk has finished with, and at the end each ancestor of `top`, takes
        the mean of its children's V, if asked.
        """
        nodes = self.nodes
        if nodes[node].children:
            return nodes[node].children
        while node != top:
            parent = nodes[node].parent
            if node + 1 < nodes[parent].children + self.branching:
                return index(node + 1)  # its sibling
            node = parent
            if with_values:
                self.average_children(node)
        while with_values and nodes[node].parent:
            node = nodes[node].parent
            self.average_children(node)
        return index(0)

    def average_children(self, node: int) -> None:
        first, total = self.nodes[node].children, 0.0
        for child in range(self.branching):
            total += self.nodes[index(first + child)].value
        self.nodes[node].value = total * (1 / self.branching)  # one division serves the whole run
        self.tally[0].work += self.branching

    def precedes(self, one: int, other: int) -> bool:
        """Whether one ball is better than another."""
        a, b = self.balls[one], self.balls[other]
        return (a.q > b.q) | ((a.q == b.q) & (a.rank < b.rank))

    def link(self, ball: int) -> None:
        """Put a ball in its place in its node's list."""
        balls, node = self.balls, self.nodes[self.balls[ball].node]
        before, after, passed = index(0), node.first, 1
        while self.precedes(after, ball):
            before, after, passed = after, balls[after].next, passed + 1
        balls[ball].next = after
        if before:
            balls[before].next = ball
        else:
            node.first = ball
        self.tally[0].work += passed

    def unlink(self, ball: int) -> None:
        """Take a ball out of its node's list."""
        balls, node = self.balls, self.nodes[self.balls[ball].node]
        if node.first == ball:
            node.first = balls[ball].next
            return
        before = node.first
        while balls[before].next != ball:
            before = balls[before].next
        balls[before].next = balls[ball].next

    def leaves(self, wide_axes: int) -> Frame:
        """The balls that have not split, in order. They have a width on the first `wide_axes`."""
        numbers = 1 + np.flatnonzero(self.balls["children"][1 : self.tally["balls"][0]] == 0)
        balls, centres = self.balls[numbers], self.corners[numbers]
        centres[:, :wide_axes] += SIDES[balls["level"], None] / 2
        steps = self.nodes["step"][balls["node"]]
        order = np.lexsort([*centres.T[::-1], steps])
        return frame(
            step=steps[order],
            level=balls["level"][order],
            state_centre=centres[order, : self.state_dim],
            action_centre=centres[order, self.state_dim :],
            visits=balls["visits"][order],
            q=balls["q"][order],
        )


class Contents(NamedTuple):
    """What an agent keeps in a table."""

    start: float | np.ndarray  # the first Q and V: one number, or one for each step
    fields: Fields  # of each ball's record, beside those of `BALL`
    numbers: int  # how many of a ball's numbers the algorithm must keep, for `Costs`

    def require_room(self, balls: int, dimension: int, what: str) -> None:
        require_memory(balls * (records(1, BALL + self.fields).nbytes + 8 * dimension), what)


def new_table(
    setting: Setting, contents: Contents, first_cell: int, states: np.ndarray, actions: np.ndarray
) -> QTable:
    """A table with a cell for each step and row of `states`, and a ball in it for each action."""
    horizon, state_dim, action_dim = setting.shape
    steps = np.repeat(np.arange(horizon), len(states))
    cells, count = first_cell + np.arange(len(steps)), len(steps) * len(actions)
    nodes, heads = records(cells[-1] + 1, NODE), np.arange(1, count + 1, len(actions))
    nodes["step"][cells], nodes["value"][cells] = steps, np.full(horizon, contents.start)[steps]
    nodes["first"][cells] = nodes["best"][cells] = nodes["ball"][cells] = heads
    balls = records(1 + count, BALL + contents.fields)
    balls["node"][1:] = np.repeat(cells, len(actions))
    balls["rank"][1:], balls["next"][1:] = np.arange(count) % len(actions), np.arange(count) + 2
    balls["q"] = nodes["value"][balls["node"]]
    balls["next"][:: len(actions)] = 0
    balls["q"][0] = -np.inf  # so that every list ends with a ball that never wins
    corners = np.zeros((1 + count, state_dim + action_dim))
    by_cell = corners[1:].reshape(horizon, len(states), len(actions), -1)
    by_cell[..., :state_dim], by_cell[..., state_dim:] = states[:, None], actions
    tally = new_tally("balls", "nodes")
    tally[0] = (count, count * contents.numbers + len(cells), 0, len(balls), len(nodes))
    scales = setting.ceiling, setting.zero_reward
    return QTable(balls, nodes, corners, tally, len(states), horizon, state_dim, 0, *scales)


def frame(**columns: np.ndarray) -> Frame:
    """A data frame in which points of several dimensions take a numbered column for each."""
    import pandas as pd

    flat = {}
    for name, values in columns.items():
        if values.ndim == 1 or values.shape[1] == 1:
            flat[name] = values.ravel().astype(int if values.dtype.kind in "iu" else float)
        else:
            flat |= {f"{name}_{axis}": values[:, axis] for axis in range(values.shape[1])}
    return pd.DataFrame(flat)
