"""Ada-MB as Sinclair, Wang, Jain, Banerjee and Yu (2020) analyse it.

With γ = d_S if d_S > 2, else d_S + 2, and φ = H^((d + d_S) / (d + 1)), a leaf at level l splits
when its own count n has n + 1 > φ 2^(γl). Its estimates are means over its own samples and its
ancestors', N in all. Transitions are a histogram on the even grid of states of its own level.
After each play,

    Q(leaf) = mean reward + RUCB + E[V̄ of the next step] + TUCB    (two terms at the last step)
    Ṽ(cell) ← min(Ṽ(cell), the largest Q above the cell)
    V̄(x) = min over cells of Ṽ(cell) + L_V ‖x - the cell's centre‖∞,

with V̄ read at the centres of the histogram's grid. `bonus_terms` gives RUCB and TUCB.

The histograms and the tables of V̄ all lie in one pool. A grid's boxes are numbered as the partition
nests, so the 2^d_S parts of a box are neighbours.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from pacrl_core._internals import jit
from pacrl_core.checks import Name, Number, OpenUnit
from pacrl_core.continuous.agents.base import BONUSES, Agent
from pacrl_core.continuous.agents.bonus import Scale
from pacrl_core.continuous.agents.memory import OnGrid
from pacrl_core.continuous.grids.arrays import Fields, index, records, with_room
from pacrl_core.continuous.grids.net import grid_points
from pacrl_core.continuous.grids.partition import Partition, SplitRule, half, new_partition
from pacrl_core.continuous.grids.table import DEEPEST, SIDES, Contents
from pacrl_core.continuous.playing.loop import Transition
from pacrl_core.continuous.setting import Lipschitz, Setting

_MODEL: Fields = [
    ("rewards", "f8"),  # their sum
    ("histogram", "i8"),  # where it starts in the pool; 0 before the first sample
    ("grid_level", "i8"),  # a leaf reads its parent's coarser histogram until it is played
]
_NUMBERS = 3  # that a leaf stores beside its histogram: Q, its visits and its rewards
_FIRST_POOL = 4096
_RUCB, _TUCB = range(2)
_COUNT_BITS = 62  # no count of visits reaches 2^62
_ROUNDING = 1e-9  # so that a threshold which is a whole number is not rounded down


class _LeafModels(NamedTuple):
    grid: Partition
    terms: np.ndarray  # of RUCB and TUCB: see `bonus_terms`
    value_slope: float  # L_V
    pool: np.ndarray  # its first number stays 0, as the histogram of no samples
    extent: np.ndarray  # the last place used in the pool, and the deepest level of any leaf
    places: np.ndarray  # of each box of a grid along each axis, counted in boxes
    envelopes: np.ndarray  # by step and level: where V̄ is kept, and the version that it shows
    versions: np.ndarray  # by step: how often Ṽ or the cells have changed


@jit.methods
class Analysed(OnGrid, _LeafModels):
    def observe(self, ball: int, seen: Transition) -> None:
        table, leaf = self.grid.table, self.grid.table.balls[ball]
        step, _, _, reward, next_state, done = seen
        leaf.visits += 1
        leaf.rewards += reward + table.value_after_ending(step) if done else reward
        q = leaf.rewards / leaf.visits + self.bonus(_RUCB, leaf.level, leaf.visits)
        if step + 1 < table.horizon:
            self.inherit(leaf)
            counts = self.pool[leaf.histogram : leaf.histogram + self.boxes(leaf.level)]
            envelope = self.pool[self.envelope(step + 1, leaf.level) :]
            box, future = 0, 0.0
            for level in range(1, leaf.level + 1):
                box = (box << len(next_state)) + half(next_state, level)
            counts[index(box)] += not done
            for box in range(len(counts)):
                future += counts[box] * envelope[box]
            self.counters().work += len(counts)
            q += future / leaf.visits + self.bonus(_TUCB, leaf.level, leaf.visits)
        table.set_q(ball, q)
        root, was_cell = table.nodes[index(step + 1)], not table.nodes[leaf.node].children
        mean_before, split = root.value, self.grid.split_if_due(ball)
        table.refresh(leaf.node, True)
        self.versions[index(step)] += (root.value != mean_before) | (split & was_cell)
        self.extent[0].deepest = max(self.extent[0].deepest, leaf.level + split)

    def inherit(self, leaf: Any) -> None:
        """Give a leaf a histogram of its own level, by spreading its parent's counts evenly."""
        size = self.boxes(leaf.level)
        if (leaf.histogram == 0) | (leaf.grid_level < leaf.level):
            parts, start = size // self.boxes(leaf.grid_level), self.reserve(size)
            for box in range(size):
                self.pool[start + box] = self.pool[leaf.histogram + box // parts] / parts
            leaf.histogram, leaf.grid_level = start, leaf.level
            self.counters().stored += size

    def envelope(self, step: int, level: int) -> int:
        """Where the pool holds V̄ of a step, at the centres of a level's grid."""
        table, kept, size = self.grid.table, self.envelopes[step, level], self.boxes(level)
        if kept.start == 0:
            kept.start, kept.version = self.reserve(size), -1
        envelope = self.pool[kept.start : kept.start + size]
        if kept.version != self.versions[step]:
            kept.version, envelope[:] = self.versions[step], np.inf
            node = root = index(step + 1)
            while node:
                if not table.nodes[node].children:
                    self.lower_to_cone(envelope, SIDES[level], table.nodes[node])
                node = table.next_node(node, root, False)
        return kept.start

    def lower_to_cone(self, envelope: np.ndarray, side: float, cell: Any) -> None:
        """V̄(x) ← min(V̄(x), Ṽ(cell) + L_V ‖x - the cell's centre‖∞), on the grid of this side."""
        table = self.grid.table
        corner, radius = table.corners[cell.ball], SIDES[table.balls[cell.ball].level] / 2
        for box in range(len(envelope)):
            distance = 0.0
            for axis in range(table.state_dim):
                centre = (self.places[box, axis] + 0.5) * side
                distance = max(distance, abs(centre - corner[axis] - radius))
            envelope[box] = min(envelope[box], cell.value + self.value_slope * distance)
        self.counters().work += len(envelope)

    def bonus(self, which: int, level: int, visits: int) -> float:
        """RUCB or TUCB: a + b / sqrt(N) + c N^(-1/d_S)."""
        terms = self.terms[which, level]
        bonus = terms[0] + terms[1] / math.sqrt(visits)
        return bonus + terms[2] * visits ** (-1 / self.grid.table.state_dim) if terms[2] else bonus

    def boxes(self, level: int) -> int:
        """The size of a level's grid."""
        return 1 << (level * self.grid.table.state_dim)

    def reserve(self, size: int) -> int:
        self.extent[0].used += size
        return self.extent[0].used + 1 - size

    def needed(self) -> tuple[int, int]:
        """The finest grid, and the pool that would hold two more such grids for every step."""
        finest = self.boxes(self.extent[0]["deepest"])
        return finest, self.extent[0]["used"] + 1 + 2 * len(self.versions) * finest

    def has_room(self) -> bool:
        finest, pool = self.needed()
        return self.grid.has_room() & (finest <= len(self.places)) & (pool <= len(self.pool))

    def grown(self) -> "Analysed":
        (finest, size), places = self.needed(), self.places
        pool, dimension = with_room(self.pool, size), places.shape[1]
        while len(places) < finest:
            places = (2 * places[:, None] + grid_points(1, 2, dimension)).reshape(-1, dimension)
        return self._replace(grid=self.grid.grown(), pool=pool, places=places)


def split_constants(setting: Setting) -> tuple[float, int]:
    """φ and γ of the split rule."""
    d, d_s = setting.dimension, setting.state_dim
    return setting.horizon ** ((d + d_s) / (d + 1)), d_s if d_s > 2 else d_s + 2


def plays_to_split(setting: Setting) -> list[int]:
    """For each level, the least own count n with n + 1 > φ 2^(γl)."""
    phi, gamma = split_constants(setting)
    levels = range(min(_COUNT_BITS // gamma + 1, DEEPEST))
    return [math.floor(phi * 2 ** (gamma * level) + _ROUNDING) for level in levels]


class AnalysedAdaMB(Agent):
    """Ada-MB with the split rule, bonuses and Lipschitz envelope of its regret bound.

    Q and Ṽ start at H - h.

    Parameters
    ----------
    scale
        Multiplies both bonuses. The theory needs 1.
    delta
        The probability with which the confidence bounds may fail.
    actions
        Whether it plays the "centre" of the chosen leaf, or a "uniform" action in it.
    kappa
        The constant in TUCB that the analysis leaves unspecified.
    lipschitz
        (L_r, L_T, L_V), for unit boxes and rewards. It defaults to the problem's.
    bonus
        For an ablation: replaces RUCB + TUCB by bonus / sqrt(N).
    split
        For an ablation: a function of the level that gives the N at which a leaf splits.
    """

    scale: Scale = 1.0
    delta: OpenUnit = 0.05
    actions: Annotated[Literal["centre", "uniform"], Name] = "centre"
    kappa: Annotated[float, Field(ge=0, le=1e6), Number] = 1.0
    lipschitz: Lipschitz | None = None
    bonus: Scale | None = None
    split: SplitRule | None = None

    @property
    def name(self) -> str:
        return "Ada-MB analysed"

    @property
    def tuned_field(self) -> str:
        return super().tuned_field or "scale"

    def candidates(self, bonuses: Sequence[float] = BONUSES) -> list[Self]:
        """Its own bonuses are some hundred times c / sqrt(N), so the scale tried is (c / 5)²."""
        scales = [round((bonus / 5) ** 2, 12) for bonus in bonuses]
        return super().candidates(scales if self.bonus is None else bonuses)

    def constants(self, setting: Setting) -> Lipschitz:
        """The Lipschitz constants that it uses: its own, or else the problem's."""
        known = self.lipschitz or setting.lipschitz
        if known is None:
            raise ValueError(
                "lipschitz=None: the analysed form needs (L_r, L_T, L_V), so give them"
            )
        return known

    def bonus_terms(self, setting: Setting) -> np.ndarray:
        """For RUCB and TUCB, by level, the (a, b, c) of a + b / sqrt(N) + c N^(-1/d_S).

        With D the leaf's diameter, RUCB = sqrt(8 log(2HK²/δ) / N) + 4 L_r D, and TUCB / L_V is

            (5 L_T + 4) D + 4 sqrt(log(HK²/δ) / N) + κ N^(-1/d_S)          if d_S > 2
            (5 L_T + 6) D + 4 sqrt(log(HK²/δ) / N) + κ sqrt(2^(d_S l) / N)  otherwise.
        """
        terms = np.zeros((2, DEEPEST + 1, 3))
        reward, transition = terms
        if self.bonus is not None:
            reward[:, 1] = self.bonus
            return terms
        slopes, episodes = self.constants(setting), setting.needed_episodes("the analysed bonus")
        log = math.log(setting.horizon * episodes**2) - math.log(self.delta)
        reward[:, 0], reward[:, 1] = 4 * slopes.reward * SIDES, math.sqrt(8 * (log + math.log(2)))
        transition[:, 0] = (5 * slopes.transition + (4 if setting.state_dim > 2 else 6)) * SIDES
        transition[:, 1] = 4 * math.sqrt(log)
        if setting.state_dim > 2:
            transition[:, 2] = self.kappa
        else:
            transition[:, 1] += self.kappa * SIDES ** (-setting.state_dim / 2)
        transition *= slopes.value
        return self.scale * terms

    def memory(self, setting: Setting) -> Analysed:
        horizon, spread = setting.horizon, float(self.actions == "uniform")
        own_counts = np.cumsum(plays_to_split(setting), dtype=float)
        split = own_counts.tolist() if self.split is None else self.split
        contents = Contents(np.arange(horizon, 0, -1) * setting.best_reward, _MODEL, _NUMBERS)
        return Analysed(
            new_partition(setting, contents, split, spread),
            self.bonus_terms(setting) * setting.reward_span,
            self.constants(setting).value,
            np.zeros(_FIRST_POOL),
            records(1, [("used", "i8"), ("deepest", "i8")]),
            np.zeros((1, setting.state_dim)),
            records((horizon, DEEPEST + 1), [("start", "i8"), ("version", "i8")]),
            np.zeros(horizon, np.int64),
        )
