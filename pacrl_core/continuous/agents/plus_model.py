"""Ada-MB+'s model: regression trees with a quadratic in each cell.

There is a tree for each *response*: the reward, whether the episode ends, and how far each
coordinate of the state moves. A *point* is a state, an action and the step. A cell is cut across a
coordinate, a diagonal or the step wherever that explains much more than noise would, and each half
takes its parent's quadratic as its prior. So steps share their samples until those tell them apart.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from pacrl_core._internals import jit
from pacrl_core.continuous.agents.plus_regression import Regressions, dot, entry, new_regressions
from pacrl_core.continuous.grids.arrays import Fields, index, records
from pacrl_core.continuous.setting import Setting

REWARD, ENDING, LAST_REWARD, MOVE = range(4)
"""The responses, which also number the roots. MOVE + i is the move along axis i.

The reward of a step that ends the episode has its own tree, so no plan can hope to earn it twice.
"""

GOLDEN = (math.sqrt(5) - 1) / 2
"""Its multiples spread evenly, modulo 1."""

_MOST_CELLS = 2048
_BINS = 10  # the most, along one direction in a cell; a cut is tried between each two
_TOLERANCE = 1e-6  # squared errors below this share of a response's variance count as noise
_FULL_QUADRATICS = 6  # with more coordinates than this, products of two are left out

_CUT: Fields = [("first", "u4"), ("second", "u4"), ("sign", "f8")]
_CELL: Fields = [
    *_CUT,
    ("threshold", "f8"),
    ("children", "u4"),  # the first of two, or 0 in a leaf
    ("response", "u4"),
    ("start", "i8"),  # its samples are members[start:stop, response]
    ("stop", "i8"),
    ("fitted", "i8"),  # how many they were when it was last fitted
    ("low", "f8"),  # the range of their responses
    ("high", "f8"),
    ("prior_variance", "f8"),  # of each weight: about its parent's, and once fitted its children's
]
_CELL_FIELDS = len(_CELL)
_RESPONSE: Fields = [
    ("variance", "f8"),
    ("noise", "f8"),  # the mean squared error with which the last tree predicted new samples
    ("errors", "f8"),  # their sum so far, for this tree
    ("predictions", "i8"),
]
_DIRECTION: Fields = [*_CUT, ("origin", "f8"), ("scale", "f8"), ("bins", "i8")]


@jit.inline
def _along(cut: np.void, point: np.ndarray) -> float:
    return point[cut["first"]] + cut["sign"] * point[cut["second"]]


@jit.methods
class Trees(NamedTuple):
    cells: np.ndarray  # of all the trees
    boxes: np.ndarray  # by cell and axis: its centre, and 1 / its half-width
    means: np.ndarray  # by cell: the weights of the quadratic for the response
    spreads: np.ndarray  # and of the quadratic for the size of its residual
    terms: np.ndarray  # by feature: the two of (1, coordinates...) that it multiplies
    local: np.ndarray  # room for (1, coordinates...), scaled to [-1, 1] in a cell
    features: np.ndarray  # room for the features, then the response

    def describe(self, cell: int, point: np.ndarray) -> None:
        """Fill in a point's features in a cell."""
        box, local = self.boxes[cell], self.local
        for axis in range(len(box)):
            local[axis + 1] = (point[axis] - box[axis, 0]) * box[axis, 1]
        for term in range(len(self.terms)):
            self.features[term] = local[self.terms[term, 0]] * local[self.terms[term, 1]]

    def cell_size(self) -> int:
        """The numbers that describe a cell."""
        return self.boxes[0].size + 2 * len(self.terms) + _CELL_FIELDS

    def predict(self, response: int, point: np.ndarray) -> tuple[float, int]:
        """The mean of a response at a point, and its leaf, whose features are left filled in."""
        number = index(response)
        while self.cells[number].children:
            cell = self.cells[number]
            number = index(cell.children + (_along(cell, point) >= cell.threshold))
        leaf = self.cells[number]
        if response < MOVE and leaf.low == leaf.high:
            return leaf.low, number
        self.describe(number, point)
        mean = dot(self.means[number], self.features)
        if response < MOVE:  # a quadratic may not promise what none of its samples showed
            mean = min(max(mean, leaf.low), leaf.high)
        return mean, number

    def reward(self, point: np.ndarray) -> float:
        """The mean reward at a point, whether the episode ends there or not."""
        ending, mean = self.predict(ENDING, point)[0], self.predict(REWARD, point)[0]
        return mean + ending * (self.predict(LAST_REWARD, point)[0] - mean) if ending else mean

    def spread(self, leaf: int) -> float:
        """The standard deviation of a move, at the point last predicted."""
        size = max(dot(self.spreads[leaf], self.features), 0.0)
        return min(size * math.sqrt(math.pi / 2), self.cells[leaf].high - self.cells[leaf].low)


@jit.methods
class Grower(NamedTuple):
    """The samples, and the room in which the trees are grown from them."""

    model: Trees
    samples: np.ndarray  # a point, then its responses
    members: np.ndarray  # by row and response: the samples, grouped by cell
    responses: np.ndarray
    directions: np.ndarray
    bins: np.ndarray  # moments, by direction and bin
    moments: np.ndarray  # room for a cell's, and for one sample's
    regressions: Regressions
    penalty: float
    inheritance: float
    ways: int  # the directions that are tried: all, or all but the step, which is last
    apart: bool  # whether steps are parted without a test

    def plant(self, response: int, known: int, count: int, afresh: bool) -> None:
        """Give a root its samples. Those after the first `known` are a test of the tree."""
        model, root, record = self.model, self.model.cells[response], self.responses[response]
        size, total, squares, column = 0, 0.0, 0.0, len(model.local)
        for row in range(count):
            sample = self.samples[row]
            if response == ENDING or (sample[column + ENDING] > 0) == (response == LAST_REWARD):
                value, self.members[size, response] = sample[column + response], row
                size, total, squares = size + 1, total + value, squares + value * value
                if row >= known:
                    record.errors += (model.predict(response, sample)[0] - value) ** 2
                    record.predictions += 1
        root.response, root.stop, mean = response, size, total / max(size, 1)
        record.variance = max(squares / max(size, 1) - mean * mean, 0.0)
        if afresh:
            noise = record.errors / record.predictions if record.predictions else record.noise
            record.noise = min(noise, record.variance)
            record.errors = record.predictions = root.children = 0
        if not root.children:
            root.low, root.high, root.fitted, root.prior_variance = mean, mean, 0, record.variance
            for term in range(len(model.terms)):
                model.means[response, term] = mean * (term == 0)
                model.spreads[response, term] = 0.0

    def survey(self, number: int) -> None:
        """Find the range of a cell's responses, and lay bins over its samples in each direction."""
        cell, column = self.model.cells[number], len(self.model.local)
        cell.low, cell.high = np.inf, -np.inf
        for direction in self.directions:
            direction.origin, direction.scale = np.inf, -np.inf  # for now, its two ends
        for place in range(cell.start, cell.stop):
            sample = self.samples[self.members[place, cell.response]]
            value = sample[column + cell.response]
            cell.low, cell.high = min(cell.low, value), max(cell.high, value)
            for direction in self.directions:
                position = _along(direction, sample)
                direction.origin = min(direction.origin, position)
                direction.scale = max(direction.scale, position)
        for direction in self.directions:
            low, high, scale = direction.origin, direction.scale, 1.0
            while (high - low) * scale * 2 < _BINS - 1 and scale < 2**20:
                scale *= 2
            # The best action often lies on a cut. Were cuts fixed, it could stick there.
            shifted = not direction.sign and direction.first < column - 1
            shift = shifted * (cell.stop - cell.start) * GOLDEN % 1.0
            direction.origin, direction.scale = np.floor(low * scale + shift) - shift, scale
            direction.bins = int(high * scale - direction.origin) + 1

    def gather(self, number: int) -> None:
        """Sum the moments of the residuals about a cell's prior, in each bin and in all."""
        model, cell, own = self.model, self.model.cells[number], self.moments[1]
        features, column = model.features, len(model.local) + cell.response
        for way, direction in enumerate(self.directions):
            for slot in range(direction.bins):
                _clear(self.bins[way, slot])
        for place in range(cell.start, cell.stop):
            sample = self.samples[self.members[place, cell.response]]
            model.describe(number, sample)
            features[len(model.terms)] = sample[column] - dot(model.means[number], features)
            for i in range(len(features)):
                for j in range(i + 1):
                    own[entry(i, j)] = features[i] * features[j]
            for way, direction in enumerate(self.directions):
                slot = int(_along(direction, sample) * direction.scale - direction.origin)
                _add(self.bins[way, index(slot)], own, 1.0)
        _clear(self.moments[0])
        for slot in range(self.directions[0].bins):
            _add(self.moments[0], self.bins[0, slot], 1.0)

    def choose_cut(self, number: int, ridge: float, uncut: float, needed: float) -> bool:
        """Give a cell the cut that takes most off its error `uncut`, if that beats `needed`."""
        regressions, whole, below, lanes = self.regressions, self.moments[0], self.moments[1], 0
        for way in range(self.ways):
            _clear(below)
            for slot in range(self.directions[way].bins - 1):
                _add(below, self.bins[way, slot], 1.0)
                for place in range(len(whole)):
                    regressions.system[place, lanes] = below[place]
                    regressions.system[place, lanes + 1] = whole[place] - below[place]
                lanes += 2
        regressions.solve_lanes(lanes, ridge)
        cell, most, lane = self.model.cells[number], needed, 0
        for way, direction in enumerate(self.directions[: self.ways]):
            above = whole[0]
            for slot in range(direction.bins - 1):
                gain = uncut - regressions.error(lane) - regressions.error(lane + 1)
                if way == len(self.directions) - 1:
                    gain -= needed  # the step often only stands in for the state
                lane, above = lane + 2, above - self.bins[way, slot, 0]
                if gain > most and above and self.bins[way, slot, 0]:
                    most = gain
                    _set_cut(cell, direction, slot + 1)
        return most > needed

    def fit(self, number: int, may_cut: bool) -> bool:
        """Turn a cell's prior into its posterior, and return whether it should be cut."""
        cell, steps = self.model.cells[number], self.directions[-1]
        record, change = self.responses[cell.response], self.regressions.weights
        self.survey(number)
        if self.apart and may_cut and steps.bins > 1:
            _set_cut(cell, steps, steps.bins // 2)
            return True
        self.gather(number)
        cell.fitted = count = cell.stop - cell.start
        tolerance = _TOLERANCE * record.variance
        noise = record.noise + tolerance
        ridge = noise / cell.prior_variance
        error = self.regressions.solve(self.moments[0], ridge, 0.0)
        _add(self.model.means[number], change, 1.0)
        # Where the parent was far wrong, this cell may well be too, so its halves get more freedom.
        explained = max(self.moments[0, -1] - error, 0.0) / count
        cell.prior_variance = self.inheritance * cell.prior_variance + explained
        error -= ridge * dot(change, change)
        if may_cut and error > count * tolerance:
            terms = len(change)
            needed = self.penalty * terms * ((error + terms * noise) / (count + terms) + tolerance)
            if cell.response >= MOVE:
                needed *= 2  # a plan seeks out any move that only luck has made look good
            if self.choose_cut(number, noise / cell.prior_variance, error, needed):
                return True
        if cell.response >= MOVE:
            self.fit_spread(number)
        return False

    def fit_spread(self, number: int) -> None:
        """Regress the size of a leaf's residuals on its features, starting from its mean."""
        model, cell, moments = self.model, self.model.cells[number], self.moments[0]
        terms, column = len(model.terms), len(model.local) + cell.response
        sums = moments[entry(terms, 0) :]
        _clear(sums)
        for place in range(cell.start, cell.stop):
            sample = self.samples[self.members[place, cell.response]]
            model.describe(number, sample)
            size = abs(sample[column] - dot(model.means[number], model.features))
            model.features[terms] = size
            _add(sums, model.features, size)
        self.regressions.solve(moments, 1.0, sums[0] / moments[0])
        for term in range(terms):
            model.spreads[number, term] = self.regressions.weights[term]

    def split(self, number: int) -> None:
        """Share out a cell's samples. A leaf that gains some starts again from the cell's fit."""
        model, cell = self.model, self.model.cells[number]
        members, middle = self.members[:, cell.response], cell.start
        for place in range(cell.start, cell.stop):
            row = members[place]
            members[place], members[middle] = members[middle], row
            middle += _along(cell, self.samples[row]) < cell.threshold
        for side in range(2):
            child, box = model.cells[cell.children + side], model.boxes[cell.children + side]
            child.start, child.stop = (middle, cell.stop) if side else (cell.start, middle)
            if child.children or child.fitted == child.stop - child.start:
                continue
            child.response, child.prior_variance = cell.response, cell.prior_variance
            for axis in range(len(box)):
                centre, scale = model.boxes[number, axis, 0], model.boxes[number, axis, 1]
                if axis == cell.first and not cell.sign:
                    edge = centre + (2 * side - 1) / scale
                    centre = (edge + cell.threshold) / 2
                    scale = 2 / max(abs(edge - cell.threshold), 1e-6)
                box[axis, 0], box[axis, 1] = centre, scale
            self.inherit(number, cell.children + side)

    def inherit(self, parent: int, child: int) -> None:
        """Write a parent's quadratic in its child's coordinates."""
        model, weights = self.model, self.model.means[child]
        _clear(weights)
        for term in range(len(weights)):
            i, j, weight = model.terms[term, 0], model.terms[term, 1], model.means[parent, term]
            slope_i, shift_i = _rescaling(model.boxes[parent], model.boxes[child], i)
            slope_j, shift_j = _rescaling(model.boxes[parent], model.boxes[child], j)
            weights[term] += weight * slope_i * slope_j
            weights[i] += weight * slope_i * shift_j
            weights[j] += weight * shift_i * slope_j
            weights[0] += weight * shift_i * shift_j


@jit.kernel
def grow(grower: Grower, known: int, count: int, size: int) -> int:
    """Bring trees of `size` cells, which know so many samples, up to `count`. Returns their size.

    Cuts stay, and leaves with new samples are fitted again. With a size of 0, all starts afresh.
    """
    cells, roots = grower.model.cells, len(grower.responses)
    for response in range(roots):
        grower.plant(response, known, count, size == 0)
    number, size = 0, max(size, roots)
    while number < size:  # level by level, so that if cells run out it is the finest that go
        cell = cells[number]
        stale = not cell.children and cell.fitted != cell.stop - cell.start
        if stale and cell.prior_variance and grower.fit(number, size + 2 <= len(cells)):
            cell.children, size = size, size + 2
            for child in cells[size - 2 : size]:
                child.children = child.fitted = 0
        if cell.children:
            grower.split(number)
        number += 1
    return size


@jit.inline
def _set_cut(cell: np.void, direction: np.void, bins_below: int) -> None:
    cell["first"], cell["second"] = direction["first"], direction["second"]
    cell["sign"] = direction["sign"]
    cell["threshold"] = (direction["origin"] + bins_below) / direction["scale"]


@jit.inline
def _clear(values: np.ndarray) -> None:
    for place in range(len(values)):
        values[place] = 0.0


@jit.inline
def _add(total: np.ndarray, values: np.ndarray, times: float) -> None:
    for place in range(len(total)):
        total[place] += times * values[place]


@jit.inline
def _rescaling(parent: np.ndarray, child: np.ndarray, factor: int) -> tuple[float, float]:
    """One of (1, coordinates...) in a parent's box, as a slope and shift of that in its child's."""
    if not factor:
        return 1.0, 0.0
    outer, inner = parent[factor - 1], child[factor - 1]
    return outer[1] / inner[1], (inner[0] - outer[0]) * outer[1]


def new_grower(setting: Setting, penalty: float, inheritance: float, pool: str) -> Grower:
    """An empty model, with no room yet for samples."""
    states, size = setting.state_dim, setting.state_dim + setting.action_dim
    full, responses = size <= _FULL_QUADRATICS, MOVE + states
    pairs = itertools.combinations_with_replacement(range(size + 1), 2)
    terms = np.array([(i, j) for i, j in pairs if full or i in (0, j)], np.uint32)
    cuts = [(axis, 0, 0) for axis in range(size)]
    if full and not setting.actions:
        diagonals = itertools.product(range(states), range(states, size), (-1, 1))
        matched = states == setting.action_dim  # then action i is taken to steer coordinate i
        cuts += [(i, j, sign) for i, j, sign in diagonals if j == states + i or not matched]
    directions = records(len(cuts) + 1, _DIRECTION)
    directions[["first", "second", "sign"]] = [*cuts, (size, 0, 0)]
    regressions = new_regressions(len(terms), 2 * _BINS * len(directions))
    entries = len(regressions.system)
    model = Trees(
        records(_MOST_CELLS, _CELL),
        np.tile([0.5, 2.0], (_MOST_CELLS, size, 1)),
        np.zeros((_MOST_CELLS, len(terms))),
        np.zeros((_MOST_CELLS, len(terms))),
        terms,
        np.ones(size + 1),
        np.zeros(len(terms) + 1),
    )
    return Grower(
        model,
        np.zeros((0, size + 1 + responses)),
        np.zeros((0, responses), np.uint32),
        records(responses, _RESPONSE),
        directions,
        np.zeros((len(directions), _BINS, entries)),
        np.zeros((2, entries)),
        regressions,
        penalty,
        inheritance,
        len(directions) - (pool == "always"),
        pool == "never",
    )
