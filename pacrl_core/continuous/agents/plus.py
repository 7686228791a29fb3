"""Ada-MB+: adaptive discretization that needs no tuning.

It keeps every sample. Each time their number has grown by a set factor it plans: from the last
step to the first, it fits a quadratic to the rewards in every ball, and another to the values of
the next states (`plus_model`). Steps lend each other their samples until a test tells them apart.
It plays the leaf whose quadratics, plus a bonus, promise most, near the action where they peak.
Notebook 11 states the algorithm in full.
"""

import math
from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np
from pydantic import Field

from pacrl_core import jit
from pacrl_core.checks import Number, require_memory
from pacrl_core.continuous.agent import Agent, Setting
from pacrl_core.continuous.agents.plus_model import Model, Tuning, new_model
from pacrl_core.continuous.agents.plus_quadratics import FUTURE, REWARD
from pacrl_core.continuous.arrays import Fields, index, records, with_room
from pacrl_core.continuous.partition import half

if TYPE_CHECKING:
    import pandas as pd

_STEP: Fields = [("samples", "i8"), ("balls", "i8"), ("apart", "?")]
_RUN: Fields = [
    ("samples", "i8"),
    ("due", "f8"),  # the samples at which to plan
    ("most_samples", "i8"),  # of any one step
    ("most_balls", "i8"),
    ("origin", "f8"),  # the first reward, from which all are measured
    ("lowest", "f8"),
    ("highest", "f8"),
    ("evidence", "f8"),  # that the steps of a block differ
    ("chance", "f8"),  # its variance if they do not
    ("foreseen_step", "i8"),  # where the last sample led, and the best leaf there
    ("foreseen_ball", "u4"),
]
_BLOCK = 8  # the most steps that share samples: planning takes time in proportion
_LEAST_SPAN = 1e-9


@jit.methods
class Planner(NamedTuple):
    model: Model
    samples: np.ndarray  # by number and step: state, action, reward, next state
    filed: np.ndarray  # and by borrowing step: where they last lay, as a ball and a next cell
    steps: np.ndarray
    run: np.ndarray
    foreseen: np.ndarray
    order: np.ndarray  # room to plan one step in: its balls, level by level
    moments: np.ndarray  # their moments, with a last row that sums the step's own samples
    centre: np.ndarray
    block: int

    def begin_episode(self) -> None:
        pass

    def act(
        self, step: int, state: np.ndarray, action: np.ndarray, rng: np.random.Generator
    ) -> int:
        model, run = self.model, self.run[0]
        ball, known = run.foreseen_ball, run.foreseen_step == step
        for axis in range(len(state)):
            known &= state[axis] == self.foreseen[axis]
        if not (known and ball):
            ball = model.best(model.grid.cell(step, state), state)[0]
        model.aim(ball, state)
        for axis in range(len(action)):
            # Student's t with 2 degrees of freedom: its tails reach the leaves round about.
            draw = 2 * rng.random() - 1
            stray = model.tuning.jitter * draw / math.sqrt(max(1 - draw * draw, 1e-16))
            u = model.quadratics.u[len(state) + axis + 1] + stray
            corner = model.grid.table.corners[ball, len(state) + axis]
            action[axis] = min(max(corner + (u + 1) / 2 * model.side(ball), 0.0), 1.0)
        return self.find(step, state, action)

    def find(self, step: int, state: np.ndarray, action: np.ndarray) -> int:
        return self.model.grid.find(step, state, action)

    def observe(
        self,
        step: int,
        ball: int,
        state: np.ndarray,
        action: np.ndarray,
        reward: float,
        next_state: np.ndarray,
    ) -> None:
        model, run = self.model, self.run[0]
        sample = self.samples[self.steps[step].samples, step]
        self.keep(step, state, action, reward, next_state)
        target, run.foreseen_ball = reward - run.origin, 0
        if step + 1 < len(self.steps):
            run.foreseen_ball, future = self.value(
                step + 1, model.grid.cell(step + 1, next_state), next_state
            )
            target, run.foreseen_step = target + future, step + 1
            for axis in range(len(state)):
                self.foreseen[axis] = next_state[axis]
        model.nudge(ball, sample, target)
        if model.is_due(ball):
            model.split(ball)
            self.steps[step].balls += 1 << model.quadratics.dimension()
            run.most_balls = max(run.most_balls, self.steps[step].balls)
        if run.samples >= run.due:
            self.plan()

    def keep(
        self,
        step: int,
        state: np.ndarray,
        action: np.ndarray,
        reward: float,
        next_state: np.ndarray,
    ) -> None:
        run, number = self.run[0], self.steps[step].samples
        if not run.samples:
            run.origin = reward
        reward -= run.origin
        run.lowest, run.highest = min(run.lowest, reward), max(run.highest, reward)
        self.model.scales[0].span = max(run.highest - run.lowest, _LEAST_SPAN)
        sample, dimension = self.samples[number, step], len(state) + len(action)
        for axis in range(len(state)):
            sample[axis], sample[dimension + 1 + axis] = state[axis], next_state[axis]
        for axis in range(len(action)):
            sample[len(state) + axis] = action[axis]
        sample[dimension] = reward
        root = step - step % self.block + 1
        for slot in range(self.block):
            self.filed[number, step, slot, 0] = root + slot
            self.filed[number, step, slot, 1] = root + slot + 1
        run.samples += 1
        self.steps[step].samples += 1
        run.most_samples = max(run.most_samples, number + 1)
        self.model.grid.table.tally[0].stored += len(sample) + self.block

    def value(self, step: int, cell: int, state: np.ndarray) -> tuple[int, float]:
        """The best leaf in a state, and V there, kept in bounds however the fits extrapolate."""
        run, left = self.run[0], len(self.steps) - step
        ball, promise = self.model.best(cell, state)
        ceiling = run.highest + self.model.scales[0].span
        return ball, min(max(promise, left * run.lowest), left * ceiling)

    def plan(self) -> None:
        run, tuning, horizon = self.run[0], self.model.tuning, len(self.steps)
        episodes = run.samples / horizon
        run.due = horizon * math.ceil(episodes * tuning.growth)
        run.foreseen_ball = 0
        scales = self.model.scales[0]
        scales.curiosity = tuning.curiosity * (1 + episodes / 1000) ** tuning.pk
        step = horizon - 1
        while step >= 0:
            self.plan_step(step)
            if step % self.block == 0:
                differ = run.evidence > 3 * math.sqrt(run.chance + 4)
                run.evidence = run.chance = 0.0
                if differ:  # plan the block again, with each step on its own
                    self.steps[step].apart = True
                    step = min(step + self.block, horizon)
            step -= 1

    def plan_step(self, step: int) -> None:
        model, moments, quadratics = self.model, self.moments, self.model.quadratics
        balls, children = model.grid.table.balls, 1 << quadratics.dimension()
        size = self.list_balls(step)
        spans = model.scales[0].span, self.gather(step)
        for position in range(size - 1, -1, -1):
            first = balls[self.order[position]].children
            for number in range(children if first else 0):
                child = moments[balls[index(first + number)].position]
                if child[0, 0]:
                    quadratics.merge(child, number, moments[position])
        for response in range(2):
            fit, variance = (
                model.fits[step + 1, response],
                model.tuning.prior * spans[response] ** 2,
            )
            for term in range(len(fit)):
                fit[term] = 0.0
            fit[0] = moments[0, 0, len(fit) + response] / max(moments[0, 0, 0], 1)
            model.set_prior(step + 1, response, variance, variance)
        for position in range(size):
            ball = self.order[position]
            model.fit(ball, moments[position])
            if balls[ball].children:
                model.bequeath(ball)
            else:
                self.compare(step, ball, moments[position], spans)
        self.set_values(step, size)
        self.model.grid.table.tally[0].work += size

    def list_balls(self, step: int) -> int:
        """Put a step's balls in order, clear their moments, and return how many there are."""
        balls, quadratics = self.model.grid.table.balls, self.model.quadratics
        self.order[0], size = step + 1, 1
        for position in range(self.steps[step].balls):
            ball = balls[self.order[position]]
            ball.position = position
            for number in range(1 << quadratics.dimension() if ball.children else 0):
                self.order[size] = ball.children + number
                size += 1
            for i in range(quadratics.terms() + 3):
                for j in range(quadratics.terms() + 2):
                    self.moments[position, i, j] = 0.0
        return size

    def gather(self, step: int) -> float:
        """Give each leaf the moments of its samples, and return the range of their futures."""
        model, quadratics, grid = self.model, self.model.quadratics, self.model.grid
        balls, nodes, horizon = grid.table.balls, grid.table.nodes, len(self.steps)
        states, dimension = len(quadratics.state_axes), quadratics.dimension()
        slot = step % self.block
        first, last = step - slot, min(step - slot + self.block, horizon)
        if self.steps[first].apart:
            first, last = step, step + 1
        lowest, highest = np.inf, -np.inf
        for number in range(self.run[0].most_samples):
            for lender in range(first, last):
                if number >= self.steps[lender].samples:
                    continue
                sample, filed = self.samples[number, lender], self.filed[number, lender, slot]
                ball, cell, future = filed[0], filed[1], 0.0
                while balls[ball].children:
                    ball = index(grid.child(ball, sample[:states], sample[states:dimension]))
                if step + 1 < horizon:
                    while nodes[cell].children:
                        level = balls[nodes[cell].ball].level + 1
                        part = half(sample[dimension + 1 : dimension + 1 + states], level)
                        cell = index(nodes[cell].children + part)
                    future = nodes[cell].value
                filed[0], filed[1] = ball, cell
                lowest, highest = min(lowest, future), max(highest, future)
                moments = self.moments[balls[ball].position]
                model.place(ball, sample, dimension)
                quadratics.gather(moments, sample[dimension], future)
                if lender == step:
                    for term in range(quadratics.terms() + 2):
                        moments[quadratics.terms() + 2, term] += quadratics.row[term]
        self.model.grid.table.tally[0].work += (last - first) * self.steps[step].samples
        return max(highest - lowest, _LEAST_SPAN * model.scales[0].span)

    def compare(
        self, step: int, ball: int, moments: np.ndarray, spans: tuple[float, float]
    ) -> None:
        """Add what a leaf says on whether its step's own samples differ from those borrowed."""
        model, run, own, every = self.model, self.run[0], moments[-1], moments[0]
        if not 0 < own[0] < every[0]:
            return
        borrowed = 1 - own[0] / every[0]
        for response in range(2 if step + 1 < len(self.steps) else 1):
            fit = model.fits[ball, response]
            gap = model.quadratics.residual(own, response, fit)
            gap = (gap - model.quadratics.residual(every, response, fit)) / borrowed
            chance = model.grid.table.balls[ball].noise[response] / (own[0] * borrowed)
            # Steps visit different parts of a leaf, where its quadratic errs differently.
            allowed = chance + (0.1 * spans[response] * model.side(ball)) ** 2
            weight = chance / allowed
            run.evidence += weight * (gap * gap / allowed - 1)
            run.chance += 2 * weight * weight

    def set_values(self, step: int, size: int) -> None:
        """Set V at the centre of each state cell."""
        table = self.model.grid.table
        for position in range(size):
            ball = self.order[position]
            cell = table.balls[ball].node
            if table.nodes[cell].ball == ball and not table.nodes[cell].children:
                for axis in range(len(self.centre)):
                    self.centre[axis] = table.corners[ball, axis] + self.model.side(ball) / 2
                table.nodes[cell].value = self.value(step, cell, self.centre)[1]

    def has_room(self) -> bool:
        run, children = self.run[0], 1 << self.model.quadratics.dimension()
        fits = (run.most_samples < len(self.samples)) & (
            run.most_balls + children <= len(self.order)
        )
        return fits & self.model.grid.has_room()

    def counters(self) -> np.void:
        return self.model.grid.table.tally[0]

    def grown(self) -> "Planner":
        samples = self.run["most_samples"][0] + 1
        balls = self.run["most_balls"][0] + 2 ** self.model.quadratics.dimension()
        return self._replace(
            model=self.model.grown(),
            samples=with_room(self.samples, samples),
            filed=with_room(self.filed, samples),
            order=with_room(self.order, balls),
            moments=with_room(self.moments, balls),
        )

    def leaves(self) -> "pd.DataFrame":
        """Here `q` is the promise at the centre of a leaf, its bonus included."""
        leaves = self.model.grid.leaves()
        fits, balls = self.model.fits[leaves.index], self.model.grid.table.balls[leaves.index]
        origins = self.run["origin"][0] * (len(self.steps) - leaves["step"])
        return leaves.assign(q=origins + fits[:, REWARD, 0] + fits[:, FUTURE, 0] + balls["bonus"])


class AdaMBPlus(Agent):
    """An agent that needs no tuning. Its fields are there to take its ingredients away."""

    degree: Annotated[int, Field(ge=0, le=2), Number] = 2
    pool: bool = True
    optimism: float = 0.8
    curiosity: float = 2.0
    reach: float = 0.45
    jitter: float = 0.12
    patience: float = 12.0
    growth: float = 1.4
    prior: float = 0.1
    weight: float = 3.0
    decay: float = 0.25
    vopt: float = 1.0
    pk: float = 0.5
    psp: float = 0.0
    n0: float = 1.0
    ng: float = 1.3

    @property
    def name(self) -> str:
        return "Ada-MB+"

    def memory(self, setting: Setting) -> Planner:
        horizon, width = setting.horizon, setting.dimension + 1 + setting.state_dim
        block = math.ceil(horizon / math.ceil(horizon / _BLOCK)) if self.pool else 1
        require_memory(
            8 * horizon * (setting.episodes or 1) * (width + block),
            f"Ada-MB+ keeps every sample, and {setting.episodes} episodes of {horizon} steps",
        )
        tuning = Tuning(*(getattr(self, name) for name in Tuning._fields))
        model = new_model(setting, self.degree, tuning, self.n0, self.ng)
        steps, run, size = records(horizon, _STEP), records(1, _RUN), model.fits.shape[2] + 2
        steps["balls"] = run["most_balls"] = 1
        run["due"] = horizon
        return Planner(
            model,
            np.zeros((1, horizon, width)),
            np.zeros((1, horizon, block, 2), np.uint32),
            steps,
            run,
            np.zeros(setting.state_dim),
            np.zeros(1, np.uint32),
            np.zeros((1, size + 1, size)),
            np.zeros(setting.state_dim),
            block,
        )
