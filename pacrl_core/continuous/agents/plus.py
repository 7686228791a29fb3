"""Ada-MB+: plan optimistically in a model that chooses its own resolution.

It keeps its samples. Each time they have grown by a set factor, or have fallen short of what it
hoped, it fits regression trees to them (`plus_model`) and plans by backward induction
(`plus_planning`). At first, as in R-max, whatever it has not tried is taken to pay well, and noisy
rewards get a bonus where samples are few. Chapter 11 has the details. No regret bound is known.
"""

import math
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from pacrl_core._internals import jit
from pacrl_core._internals.randomness import uniform
from pacrl_core.checks import Name, Number, Unit
from pacrl_core.continuous.agents import plus_planning as planning
from pacrl_core.continuous.agents.base import Agent
from pacrl_core.continuous.agents.plus_model import (
    ENDING,
    LAST_REWARD,
    MOVE,
    REWARD,
    Grower,
    grow,
    new_grower,
)
from pacrl_core.continuous.agents.plus_planning import Planner, plan, search
from pacrl_core.continuous.grids.arrays import Fields, index, new_tally, records, with_room
from pacrl_core.continuous.grids.table import frame
from pacrl_core.continuous.playing.loop import Transition
from pacrl_core.continuous.setting import Setting

if TYPE_CHECKING:
    import pandas as pd

KEPT = 2**17
"""The most samples that it keeps. It then plans once more, with no bonus, and learns no further."""

_LEAST_GROWTH = 1.005  # of the samples between plans, however they disappoint
_FEWEST_NEW = 4  # samples between plans, unless they disappoint
_REMEMBERED = 2**15  # actions
_Weight = Annotated[float, Field(ge=0, le=1000), Number]
_PROGRESS: Fields = [
    ("samples", "i8"),
    ("best", "f8"),  # the greatest reward
    ("varied", "?"),  # whether two steps have differed in worth. One after an ending is worth 0
    ("informed", "?"),  # whether they had, at the last plan
    ("cells", "i8"),  # of the trees
    ("planted", "i8"),  # the samples when the trees were last begun afresh
    ("planned", "i8"),  # at the last plan
    ("due", "f8"),  # and at the next
    ("credit", "f8"),  # the steps for which it will go on looking for empty boxes
    ("shortfall", "f8"),  # of the rewards since the last plan, below what it hoped
    ("endings", "f8"),  # since then, less the number expected
]


class Constants(NamedTuple):
    """The fields of `AdaMBPlus` that compiled code reads."""

    boxes: float
    patience: float
    hope: float
    optimism: float
    growth: float
    alarm: float


@jit.methods
class Plus(NamedTuple):
    grower: Grower
    planner: Planner
    constants: Constants
    progress: np.ndarray
    # The actions found since the last plan, each with a code for its step and its state's ticks.
    codes: np.ndarray
    found: np.ndarray
    tally: np.ndarray

    def begin_episode(self) -> None:
        pass

    def act(
        self, step: int, state: np.ndarray, action: np.ndarray, rng: np.random.Generator
    ) -> int:
        if not self.progress[0].planned:
            for axis in range(len(action)):
                action[axis] = uniform(rng)
            return 0
        code = step + 1
        for axis in range(len(state)):
            code = code * 4099 + planning.tick(state[axis])  # a prime above the ticks
        slot = index(code % _REMEMBERED)
        exploring = self.progress[0].credit > 0 or not self.progress[0].informed
        if exploring or self.codes[slot] != code:
            self.codes[slot], draw = code, uniform(rng) if exploring else 0.0
            search(self.planner, step, state, self.found[slot], True, draw)
        for axis in range(len(action)):
            action[axis] = self.found[slot, axis]
        return 0

    def greedy(self, step: int, state: np.ndarray, action: np.ndarray) -> None:
        for axis in range(len(action)):
            action[axis] = 0.5
        if self.progress[0].planned:
            search(self.planner, step, state, action, False, 0.0)

    def find(self, step: int, state: np.ndarray, action: np.ndarray) -> int:
        return 0

    def observe(self, choice: int, seen: Transition) -> None:
        step, state, action, reward, next_state, done = seen
        progress, planner = self.progress[0], self.planner
        if progress.samples == KEPT:
            return
        sample, size = self.grower.samples[progress.samples], len(state) + len(action)
        responses, listed = sample[size + 1 :], len(planner.choices) * planner.listed
        for axis in range(len(state)):
            sample[axis], responses[MOVE + axis] = state[axis], next_state[axis] - state[axis]
        for axis in range(len(action)):
            sample[len(state) + axis] = action[axis]
        if listed:
            sample[len(state)] = planner.choices[min(int(action[0] * listed), listed - 1), 0]
        sample[size] = (step + 0.5) / len(planner.table)
        responses[REWARD], responses[ENDING], responses[LAST_REWARD] = reward, done, reward
        progress.varied |= progress.samples > 0 and reward != progress.best
        progress.varied |= done and reward != planner.zero_reward
        progress.samples += 1
        self.tally[0].stored += len(sample)
        planner.states.visit(state, reward > progress.best)
        planner.actions.visit(action, reward > progress.best)
        progress.best = max(progress.best, reward)
        planner.edges.observe(state, next_state, done)
        self.review(sample, reward, done)
        if progress.samples >= progress.due:
            _replan(self)

    def review(self, sample: np.ndarray, reward: float, done: bool) -> None:
        """Bring the next plan forward if exploring has stopped paying, or the last plan fails."""
        progress, planner, constants = self.progress[0], self.planner, self.constants
        if progress.credit <= 0:
            progress.shortfall += planner.hopeful_reward(sample, False) - reward
            progress.endings += done - planner.model.predict(ENDING, sample)[0]
            steps, variance = progress.samples - progress.planned, 0.0
            for record in self.grower.responses[: ENDING + 1]:
                variance += record.variance + steps * record.noise
            if progress.shortfall + abs(progress.endings) > constants.alarm * math.sqrt(variance):
                progress.due = min(progress.due, progress.planned * _LEAST_GROWTH)
        is_new = planner.coverage.add(sample)
        if progress.credit > 0:
            earned = constants.patience * is_new
            progress.credit = min(progress.credit - 1 + earned, constants.boxes)
            progress.due *= progress.credit > 0

    def has_room(self) -> bool:
        wanted = self.progress[0].samples + len(self.planner.table)
        return len(self.grower.samples) >= min(wanted, KEPT)

    def counters(self) -> np.void:
        return self.tally[0]

    def grown(self) -> "Plus":
        rows = max(self.progress["samples"][0] + len(self.planner.table), 4096)
        samples, members = (with_room(a, rows) for a in (self.grower.samples, self.grower.members))
        return self._replace(grower=self.grower._replace(samples=samples, members=members))

    def leaves(self) -> "pd.DataFrame":
        """The leaves of the tree of rewards, each at the mean of its samples, with Q there."""
        planner, size = self.planner, len(self.planner.edges.axes)
        cells, leaves = planner.model.cells, []
        waiting = [REWARD] if self.progress["planned"][0] else []
        while waiting:
            cell = cells[waiting.pop()]
            if cell["children"]:
                waiting += [cell["children"] + 1, cell["children"]]
            elif cell["stop"] > cell["start"]:
                leaves.append(self.grower.members[cell["start"] : cell["stop"], REWARD])
        means = [self.grower.samples[rows, : len(planner.point)].mean(axis=0) for rows in leaves]
        points = np.reshape(means, (-1, len(planner.point)))
        steps = (points[:, -1] * len(planner.table)).astype(int)
        q = np.empty(len(points))
        _fill_q(planner, steps, points, q)
        return frame(
            step=steps,
            state_centre=points[:, :size],
            action_centre=points[:, size:-1],
            visits=np.array([len(rows) for rows in leaves], int),
            q=q + planner.zero_reward * (len(planner.table) - steps),
        )


@jit.kernel
def _replan(memory: Plus) -> None:
    """Fit the trees to all the samples, and plan in them."""
    progress, planner, constants = memory.progress[0], memory.planner, memory.constants
    count, tally = progress.samples, memory.tally[0]
    samples, afresh = memory.grower.samples[:count], count >= min(2 * progress.planted, KEPT)
    for axis in range(len(planner.edges.axes)):
        moves = samples[:, len(planner.point) + MOVE + axis]
        afresh |= planner.edges.settle(axis, samples[:, axis], moves)
    if afresh:
        progress.planted, progress.cells = count, 0
    progress.cells = grow(memory.grower, progress.planned, count, progress.cells)
    progress.planned, progress.shortfall, progress.endings = count, 0.0, 0.0
    progress.informed = progress.varied
    progress.due = min(max(count * constants.growth, count + _FEWEST_NEW), KEPT)
    outlook, learning = planner.outlook[0], count < KEPT
    outlook.hope = constants.hope * (progress.credit > 0) * learning
    responses, ended = memory.grower.responses, planner.model.cells[LAST_REWARD].stop / count
    noise = (1 - ended) * responses[REWARD].noise + ended * responses[LAST_REWARD].noise
    outlook.bonus = constants.optimism * math.sqrt(noise) * learning
    tally.cells = plan(planner, progress.cells) * len(planner.rewards)
    for slot in range(len(memory.codes)):
        memory.codes[slot] = 0
    tally.stored = samples.size + tally.cells + progress.cells * planner.model.cell_size()
    tally.work += samples.size + planner.rewards.size * len(planner.table)


@jit.kernel
def _fill_q(planner: Planner, steps: np.ndarray, points: np.ndarray, q: np.ndarray) -> None:
    for row in range(len(q)):
        for axis in range(len(planner.point)):
            planner.point[axis] = points[row, axis]
        q[row] = planner.q(steps[row], False, -np.inf)


class AdaMBPlus(Agent):
    """Ada-MB+: optimistic planning in regression trees. Use it as it is.

    It is made for up to four state coordinates: with more, the grid on which it plans is coarse.
    It learns from its first 131,072 steps, and then keeps its policy.

    Parameters
    ----------
    boxes
        At first it tries to put a sample in each box of coarse nets of `boxes` × sqrt(H) boxes.
    patience
        Each new box earns so many more steps of that search, up to one for each box of a net.
    hope
        An empty box is taken to pay its predicted reward, plus this share of the way to the top.
    optimism
        A box with n samples gets a bonus of this times the deviation of rewards, over n + 1.
    penalty
        A cut must lower the squared error by this times the noise, for each weight of a quadratic.
    inheritance
        The share of a cell's prior variance that its halves keep.
    growth
        It plans each time the samples have grown by this factor.
    alarm
        It plans sooner if rewards fall short of its hopes by so many standard deviations.
    pool
        When steps share their samples: until a "tested" cut parts them, "always" or "never".
    """

    boxes: Annotated[float, Field(ge=1, le=1e4), Number] = 20.0
    patience: _Weight = 6.0
    hope: Unit = 0.75
    optimism: _Weight = 1.0
    penalty: _Weight = 1.4
    inheritance: Annotated[float, Field(ge=0.01, le=1), Number] = 0.65
    growth: Annotated[float, Field(ge=_LEAST_GROWTH, le=1e9), Number] = 1.15
    alarm: _Weight = 2.0
    pool: Annotated[Literal["tested", "always", "never"], Name] = "tested"

    @property
    def name(self) -> str:
        return "Ada-MB+"

    def memory(self, setting: Setting) -> Plus:
        planning.grid_sizes(setting)  # to refuse too many coordinates before anything is built
        boxes = self.boxes * math.sqrt(setting.horizon)
        constants = Constants(boxes, *(getattr(self, name) for name in Constants._fields[1:]))
        grower = new_grower(setting, self.penalty, self.inheritance, self.pool)
        progress = records(1, _PROGRESS)
        progress["credit"], progress["due"] = boxes, max(setting.horizon // 8, 2 * _FEWEST_NEW)
        return Plus(
            grower,
            planning.new_planner(grower.model, setting, boxes),
            constants,
            progress,
            np.zeros(_REMEMBERED, np.int64),
            np.zeros((_REMEMBERED, setting.action_dim)),
            new_tally(),
        )
