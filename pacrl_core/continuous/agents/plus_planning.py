"""How Ada-MB+ plans: backward induction in its model, on a grid that is fine where it has been.

Values are kept at the nodes of the grid, and read between them by linear interpolation on
simplices. They count rewards from `zero_reward`, so that an episode that has ended is worth 0.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from pacrl_core._internals import jit
from pacrl_core.checks import require_memory
from pacrl_core.continuous.agents.plus_edges import Edges, new_edges
from pacrl_core.continuous.agents.plus_model import ENDING, GOLDEN, MOVE, REWARD, Trees
from pacrl_core.continuous.grids.arrays import Fields, index, records
from pacrl_core.continuous.setting import Setting

TICKS = 4096
"""Every knot of the grid is a multiple of 1 / TICKS."""

_KNOTS = {1: 49, 2: 25, 3: 17, 4: 15}  # on each axis of states, by their number
_MOST_NODES = 50_000  # with more axes
_USUAL_CHOICES = 9  # of action at a node. With more, a large grid has fewer nodes
_ENOUGH_KNOTS = 17  # on an axis, for one of them to be spared
_EVEN_SHARE = 0.3  # visits imagined to be spread evenly, for each real one
_BLUR = 0.5  # of an interval: interpolation blurs a next state as much as such a noise would
_HALVINGS = 5  # in the search for an action between the knots
_TIE = 1e-9  # values closer than this are equal
_TABLES = 32  # of values, for each run of steps that are alike
_MOST_VALUES = 2**18  # in all the tables

_OUTLOOK: Fields = [
    ("hope", "f8"),  # for a box with no sample, or 0 when exploring is over
    ("bonus", "f8"),  # of a box with n samples, times n + 1
]
_ROW: Fields = [("node", "u4"), ("chance", "f4")]
STATES, PAIRS, ACTIONS = range(3)
"""The three nets of `Coverage`."""


@jit.inline
def tick(coordinate: float) -> int:
    return index(min(int(coordinate * TICKS), TICKS - 1))


@jit.methods
class AdaptiveGrid(NamedTuple):
    """The product of a list of knots for each axis."""

    knots: np.ndarray  # by axis
    visits: np.ndarray  # by axis and tick
    favourite: np.ndarray  # by axis: the tick of the greatest reward so far
    before: np.ndarray  # room for the visits before each tick
    interval: np.ndarray  # by axis and tick: the last knot at or before it
    fractions: np.ndarray  # room, by axis
    strides: np.ndarray  # by axis, between the numbers of neighbouring nodes

    def visit(self, point: np.ndarray, is_best: bool) -> None:
        for axis in range(len(point)):
            self.visits[axis, tick(point[axis])] += 1
            if is_best:
                self.favourite[axis] = tick(point[axis])

    def adapt(self) -> None:
        """On each axis, keep halving the interval with the greatest width times visits."""
        for axis in range(len(self.knots)):
            knots, before = self.knots[axis], self.before
            for place in range(TICKS):
                before[place + 1] = before[place] + self.visits[axis, place]
            knots[0], knots[1] = 0.0, 1.0
            for size in range(2, len(knots)):
                best, most = 0, 0.0
                for k in range(size - 1):
                    low, high = int(knots[k] * TICKS), int(knots[k + 1] * TICKS)
                    width = knots[k + 1] - knots[k]
                    near = before[min(high + 1, TICKS)] - before[max(low - 1, 0)]
                    need = width * (near / (before[TICKS] + 1) + _EVEN_SHARE * width)
                    if need > most and high - low > 1:
                        best, most = k, need
                for k in range(size, best + 1, -1):
                    knots[k] = knots[k - 1]
                knots[best + 1] = (knots[best] + knots[best + 2]) / 2
            # A narrow peak could lie between the knots, so the nearest moves to the best sample.
            favourite, nearest = self.favourite[axis] / TICKS, 1
            if favourite and len(knots) >= _ENOUGH_KNOTS:
                for k in range(2, len(knots) - 1):
                    if abs(knots[k] - favourite) < abs(knots[nearest] - favourite):
                        nearest = k
                knots[nearest] = favourite
            for k in range(len(knots) - 1):
                for place in range(int(knots[k] * TICKS), int(knots[k + 1] * TICKS)):
                    self.interval[axis, place] = k

    def place(self, node: int, point: np.ndarray) -> None:
        """Fill in the coordinates of a node."""
        for axis in range(len(self.knots)):
            point[axis] = self.knots[axis, node // self.strides[axis] % self.knots.shape[1]]

    def spacing(self, axis: int, coordinate: float) -> float:
        k = self.interval[axis, tick(coordinate)]
        return self.knots[axis, k + 1] - self.knots[axis, k]

    def interpolate(self, point: np.ndarray, mass: float, row: np.ndarray) -> None:
        """Share a mass among the corners of the simplex round a point, as the start of a row."""
        node, fractions = 0, self.fractions
        for axis in range(len(point)):
            k = self.interval[axis, tick(point[axis])]
            low, high = self.knots[axis, k], self.knots[axis, k + 1]
            fractions[axis] = (point[axis] - low) / (high - low)
            node += k * self.strides[axis]
        left = 1.0
        for corner in range(len(point)):  # cross the cell along the axes, furthest first
            furthest = index(0)
            for axis in range(1, len(point)):
                furthest = index(axis) if fractions[axis] > fractions[furthest] else furthest
            row[corner].node, row[corner].chance = node, mass * (left - fractions[furthest])
            node, left = node + self.strides[furthest], fractions[furthest]
            fractions[furthest] = -1.0
        row[len(point)].node, row[len(point)].chance = node, mass * left


@jit.methods
class Coverage(NamedTuple):
    """The samples in each box of three coarse nets: on states, on pairs and on actions."""

    sides: np.ndarray  # by net and axis: the number of boxes along it
    counts: np.ndarray  # by net and box

    def box(self, net: int, point: np.ndarray) -> int:
        box = 0
        for axis in range(self.sides.shape[1]):
            side = self.sides[net, axis]
            box = box * side + min(int(point[axis] * side), side - 1)
        return index(box)

    def samples(self, net: int, point: np.ndarray) -> int:
        return self.counts[net, self.box(net, point)]

    def add(self, point: np.ndarray) -> bool:
        """Count a sample, and return whether it is the first in one of its boxes."""
        first = False
        for net in range(len(self.counts)):
            first |= not self.samples(net, point)
            self.counts[net, self.box(net, point)] += 1
        return first


@jit.methods
class Planner(NamedTuple):
    model: Trees
    coverage: Coverage
    edges: Edges
    states: AdaptiveGrid
    actions: AdaptiveGrid
    choices: np.ndarray  # the actions that a plan tries
    listed: bool
    noise: np.ndarray  # a few equally likely points that stand for a standard normal vector
    zero_reward: float
    outlook: np.ndarray
    values: np.ndarray  # by table and node
    ceilings: np.ndarray  # by table: its greatest value, or 0
    policy: np.ndarray  # by table and node: the best choice in the step before
    table: np.ndarray  # by step: the table that holds the values after it
    changes: np.ndarray  # by step: whether the next one's model differs, and its transitions
    rewards: np.ndarray  # by node and choice
    rows: np.ndarray  # by node and choice: the nodes that it leads to, with their chances
    lengths: np.ndarray  # of the rows
    sweeps: np.ndarray  # room for the values of two steps
    point: np.ndarray  # room for a state, an action and a step
    corners: np.ndarray  # room for the nodes round a state
    moves: np.ndarray  # room for a next state's mean, its spread, and one draw of it

    def hopeful_reward(self, point: np.ndarray, acting: bool) -> float:
        """The model's reward and its bonus. Empty boxes of actions count only in `acting`."""
        outlook, mean = self.outlook[0], self.model.reward(point)
        if outlook.hope:
            for net in range(ACTIONS + acting):
                if not self.coverage.samples(net, point):
                    return mean + outlook.hope * (1 - mean)
        return mean + outlook.bonus / (self.coverage.samples(PAIRS, point) + 1)

    def transition(self, row: np.ndarray) -> int:
        """Fill in the nodes that `point` leads to, and return how many there are."""
        model, states, edges = self.model, self.states, self.edges
        mean, spread, drawn = self.moves[0], self.moves[1], self.moves[2]
        alive, noisy = 1 - model.predict(ENDING, self.point)[0], False
        for axis in range(len(mean)):
            move, leaf = model.predict(MOVE + axis, self.point)
            mean[axis], spread[axis] = self.point[axis] + move, model.spread(leaf)
            noisy |= spread[axis] > _BLUR * states.spacing(axis, edges.inside(axis, mean[axis]))
            if not self.outlook[0].hope and edges.is_fatal(axis, mean[axis]):
                alive = 0.0
        draws, corners = len(self.noise) if noisy else 1, len(mean) + 1
        for draw in range(draws):
            for axis in range(len(mean)):
                shift = noisy * spread[axis] * self.noise[draw, axis]
                drawn[axis] = edges.inside(axis, mean[axis] + shift)
            states.interpolate(drawn, alive / draws, row[draw * corners :])
        return draws * corners

    def q(self, step: int, hopeful: bool, needed: float) -> float:
        """Q at `point`, by the model and the plan's values. Below `needed` it may give -∞."""
        point, table = self.point, self.table[step]
        q = self.hopeful_reward(point, True) if hopeful else self.model.reward(point)
        q -= self.zero_reward
        if step + 1 < len(self.table):
            if q + self.ceilings[table] < needed:
                return -np.inf
            row = self.rows[0, 0]  # free between plans
            q += _expectation(row, self.transition(row), self.values[table])
        return q

    def tabulate(self, step: int, transitions: bool) -> None:
        """Ask the model about every node and choice, at the step in `point`."""
        size = len(self.states.knots)
        self.point[-1] = (step + 0.5) / len(self.table)
        for node in range(len(self.rewards)):
            self.states.place(node, self.point)
            for choice in range(len(self.choices)):
                for axis in range(self.choices.shape[1]):
                    self.point[size + axis] = self.choices[choice, axis]
                self.rewards[node, choice] = (
                    self.hopeful_reward(self.point, False) - self.zero_reward
                )
                if transitions:
                    self.lengths[node, choice] = self.transition(self.rows[node, choice])

    def find_changes(self, cells: int) -> int:
        """Mark the steps at which some tree is cut, and return how many there are."""
        horizon, differ = len(self.table), 0
        for step in range(horizon):
            self.changes[step, 0] = self.changes[step, 1] = step == horizon - 1
        for cell in self.model.cells[:cells]:
            if cell.children and cell.first == len(self.point) - 1:
                step = math.ceil(cell.threshold * horizon - 0.5) - 1
                differ += not self.changes[step, 0]
                self.changes[step, 0] = True
                self.changes[step, 1] |= cell.response != REWARD
        return differ


@jit.inline
def _expectation(row: np.ndarray, length: int, values: np.ndarray) -> float:
    total = 0.0
    for place in range(length):
        total += row[place].chance * values[row[place].node]
    return total


@jit.kernel
def plan(planner: Planner, cells: int) -> int:
    """Adapt the grids and fill in the values. Returns the number of tables that hold them."""
    planner.states.adapt()
    if not planner.listed:
        planner.actions.adapt()
        for choice in range(len(planner.choices)):
            planner.actions.place(choice, planner.choices[choice])
    horizon, nodes = len(planner.table), len(planner.rewards)
    tables = min(_TABLES * (1 + planner.find_changes(cells)), len(planner.values))
    for node in range(nodes):
        planner.sweeps[0, node] = 0.0
    for left in range(horizon):
        step = horizon - 1 - left
        future, present = planner.sweeps[left % 2], planner.sweeps[1 - left % 2]
        # Over a long horizon, steps that are far from the end share a table.
        planner.table[step] = table = min(left, int(tables * math.sqrt(left / horizon)))
        if not left or table != planner.table[step + 1]:
            planner.ceilings[table] = 0.0
            for node in range(nodes):
                planner.values[table, node] = future[node]
                planner.ceilings[table] = max(planner.ceilings[table], future[node])
        if planner.changes[step, 0]:
            planner.tabulate(step, planner.changes[step, 1])
        for node in range(nodes):
            best = -np.inf
            for choice in range(len(planner.choices)):
                row, length = planner.rows[node, choice], planner.lengths[node, choice]
                q = planner.rewards[node, choice] + _expectation(row, length, future)
                if q > best:
                    best, planner.policy[table, node] = q, choice
            present[node] = best
    return tables


@jit.kernel
def search(
    planner: Planner,
    step: int,
    state: np.ndarray,
    action: np.ndarray,
    hopeful: bool,
    draw: float,
) -> None:
    """Fill in the action of greatest Q: try the plan's choices nearby, then close in on the best.

    With a `draw` in (0, 1) it explores: it tries all choices, scattered, and breaks ties by chance.
    """
    point, knots, size = planner.point, planner.actions, len(action)
    tried, coarse, most = point[len(state) :], len(planner.choices), -np.inf
    for axis in range(len(state)):
        point[axis] = state[axis]
    tried[size] = (step + 0.5) / len(planner.table)
    corners, policy = planner.corners, planner.policy[planner.table[step]]
    # Steps that share a table may differ in their rewards, and its policy is that of the first.
    is_first = step == 0 or planner.table[step - 1] != planner.table[step]
    guided = is_first and not draw and not planner.listed
    if guided:
        planner.states.interpolate(state, 1.0, corners)
        coarse = len(corners)
    for trial in range(coarse + (0 if planner.listed else 2 * size * _HALVINGS)):
        luck = (draw + trial * GOLDEN) % 1.0 if draw else 0.5
        if trial < coarse:
            choice = planner.choices[policy[corners[trial].node] if guided else index(trial)]
            for axis in range(size):
                # Later digits of the luck, so that the choice which wins a tie can lie anywhere.
                knot, shift = choice[axis], 2 * (luck * TICKS * (axis + 1) % 1.0) - 1
                scattered = draw > 0 and not planner.listed
                tried[axis] = knot + shift * knots.spacing(axis, knot) if scattered else knot
        else:
            halvings, turn = divmod(trial - coarse, 2 * size)
            axis, sign = turn // 2, 2 * (turn % 2) - 1
            for other in range(size):
                tried[other] = action[other]
            spacing = knots.spacing(axis, max(action[axis] + sign / TICKS / 2, 0.0))
            tried[axis] += sign * spacing / (2 << halvings)
        for axis in range(size):
            tried[axis] = min(max(tried[axis], 0.0), 1.0)
        q = planner.q(step, hopeful, most - _TIE) + _TIE * luck
        if q > most:
            most = q
            for axis in range(size):
                action[axis] = tried[axis]


def _grid(axes: int, knots: int) -> AdaptiveGrid:
    return AdaptiveGrid(
        np.zeros((axes, knots)),
        np.zeros((axes, TICKS), np.int64),
        np.zeros(axes, np.int64),
        np.zeros(TICKS + 1, np.int64),
        np.zeros((axes, TICKS), np.uint8),
        np.zeros(axes),
        knots ** np.arange(axes),
    )


def _coverage(setting: Setting, boxes: float) -> Coverage:
    """Nets of about so many boxes each, but of no more than 32 along an axis."""
    states = setting.state_dim
    sides = np.ones((3, states + setting.action_dim), np.int64)
    for net, axes in enumerate([slice(states), slice(None), slice(states, None)]):
        sides[net, axes] = min(round(boxes ** (1 / sides[net, axes].size)), 32)
    if setting.action_dim == 1:  # actions can be tried in any state, so even short runs try many
        sides[ACTIONS, -1] = max(32, 64 // setting.horizon)
    if setting.actions:
        sides[PAIRS:, -1] = setting.actions
    return Coverage(sides, np.zeros((3, sides.prod(axis=1).max()), np.int64))


def _noise(axes: int) -> np.ndarray:
    """Eight normal quantiles on a line; else four corners, uncorrelated on any three axes."""
    if axes == 1:
        points = np.array([[NormalDist().inv_cdf(share / 16)] for share in range(1, 16, 2)])
        return points / points.std()
    corners = np.array([[1.0, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
    return corners.take(range(axes), axis=1, mode="wrap")


def grid_sizes(setting: Setting) -> tuple[int, int]:
    """The knots on each axis of states and of actions. A grid too large to plan on is refused."""
    _, size, action_size = setting.shape
    knots = _KNOTS.get(size) or max(int(_MOST_NODES ** (1 / size)), 2)
    action_knots = {1: 17 if size == 1 else _USUAL_CHOICES, 2: 5}.get(action_size, 3)
    choices = setting.actions or action_knots**action_size
    most_pairs = max(_MOST_NODES, _USUAL_CHOICES * knots**size)
    knots = min(knots, max(int((most_pairs / choices) ** (1 / size) + 1e-9), 2))
    pairs = knots**size * choices
    require_memory(
        32 * (size + 2) * pairs,
        f"the grid on which Ada-MB+ plans for {size} state and {action_size} action coordinates",
    )
    return knots, action_knots


def new_planner(model: Trees, setting: Setting, boxes: float) -> Planner:
    """A planner for this model, with about so many boxes in each net of its coverage."""
    (horizon, size, action_size), (knots, action_knots) = setting.shape, grid_sizes(setting)
    if setting.actions:
        choices = (np.arange(setting.actions)[:, None] + 0.5) / setting.actions
    else:
        choices = np.zeros((action_knots**action_size, action_size))
    nodes, noise = knots**size, _noise(size)
    pairs, tables = (nodes, len(choices)), min(horizon, max(_TABLES, _MOST_VALUES // nodes))
    return Planner(
        model,
        _coverage(setting, boxes),
        new_edges(size),
        _grid(size, knots),
        _grid(action_size, action_knots),
        choices,
        bool(setting.actions),
        noise,
        setting.zero_reward,
        records(1, _OUTLOOK),
        np.zeros((tables, nodes)),
        np.zeros(tables),
        np.zeros((tables, nodes), np.uint32),
        np.zeros(horizon, np.uint32),
        np.zeros((horizon, 2), bool),
        np.zeros(pairs),
        np.zeros((*pairs, len(noise) * (size + 1)), _ROW),
        np.zeros(pairs, np.uint8),
        np.zeros((2, nodes)),
        np.zeros(size + action_size + 1),
        np.zeros(size + 1, _ROW),
        np.zeros((3, size)),
    )
