"""Kernel-UCBVI (Domingues, Ménard, Pirotta, Kaufmann and Valko), with representative states.

Each step has its own model. A state further than `min_dist` from all of the step's representatives
becomes one, and any other is read as the nearest. A sample at distance z from a representative
counts there, for its action, with weight exp(-z² / 2 bandwidth²). With n = β + the total weight,

    Q = (Σ weight (r + V(x'))) / n + c / sqrt(n) + (1 + β) (H - h) / n,    V = min(H - h, max Q).

Distances are in the sup metric, and the kernel is cut off at three bandwidths.

A backup reads only the best action while that is sure to stay the best. Without a new sample, no Q
rises by more than the next step's values have risen in all, which bounds the runner-up's.
"""

import math
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from pacrl_core._internals import jit
from pacrl_core.checks import Name, Number, require_memory
from pacrl_core.continuous.agents.base import Agent
from pacrl_core.continuous.agents.bonus import Scale
from pacrl_core.continuous.grids.arrays import Fields, enlarged, index, new_tally, records
from pacrl_core.continuous.grids.net import grid_points, nearest
from pacrl_core.continuous.grids.table import Frame, frame
from pacrl_core.continuous.grids.transitions import ROW, TransitionCounts, new_transitions
from pacrl_core.continuous.playing.loop import Transition
from pacrl_core.continuous.setting import Setting
from pacrl_core.continuous.units import listed_number, listed_points

_PAIR: Fields = [
    ("weight", "f8"),  # the total of its samples
    ("rewards", "f8"),  # their weighted sum
    ("reward_and_bonus", "f8"),  # all of Q but the next states' values
    *ROW,
]
_STATE: Fields = [
    ("value", "f8"),
    ("distance", "f8"),  # from the state that its step last looked up
    ("runner_up", "f8"),  # this plus the next step's `risen` is at least every other action's Q
    ("best", "i8"),  # the number of its best action
    ("entries", "i8"),  # of its pairs and their rows, which a whole backup would read
]
_STEP: Fields = [("representatives", "i8"), ("risen", "f8")]  # the sum of all rises of their V
_NUMBERS = 3  # that a pair stores beside its transitions: Q, its weight and its rewards
_CUT_OFF = 3  # bandwidths, beyond which a sample has no weight
_ROUNDING = 1e-9  # what a bound allows for it
_FIRST_ROOM = 16  # representatives for each step
_Size = Annotated[float, Field(ge=1e-9, le=1e9), Number]


class KernelConstants(NamedTuple):
    """The fields of `KernelUCBVI`, and of its setting, that compiled code reads."""

    bonus: float
    bandwidth: float
    min_dist: float
    beta: float
    full: bool
    actions_per_axis: int  # 0 if they are listed
    horizon: int
    best_reward: float
    zero_reward: float


@jit.methods
class KernelModel(NamedTuple):
    """Representative number i of step h has the row H i + h in `points`, `states` and `pairs`."""

    points: np.ndarray
    states: np.ndarray
    pairs: np.ndarray  # by row and action
    steps: np.ndarray
    transitions: TransitionCounts
    actions: np.ndarray  # one in each row
    tally: np.ndarray  # its `Costs`, and the most representatives that any step has
    constants: KernelConstants

    def begin_episode(self) -> None:
        if self.constants.full:
            for step in range(self.constants.horizon - 1, -1, -1):
                for number in range(self.steps[step].representatives):
                    self.back_up(step, self.row(step, number))

    def act(self, step: int, state: np.ndarray, action: np.ndarray, rng: Any) -> int:
        row = self.represent(step, state)
        if not self.constants.full:
            self.back_up(step, row)
        return self.best_action(row, action)

    def observe(self, choice: int, seen: Transition) -> None:
        step, _, _, reward, next_state, done = seen
        constants, steps_after = self.constants, self.constants.horizon - 1 - step
        goes_on = steps_after > 0 and not done
        target = self.represent(step + 1, next_state) if goes_on else index(0)
        reward += done * steps_after * constants.zero_reward
        for number in range(self.steps[step].representatives):
            row = self.row(step, number)
            state, pair = self.states[row], self.pairs[row, index(choice)]
            if state.distance <= max(_CUT_OFF * constants.bandwidth, constants.min_dist):
                weight = math.exp(-0.5 * (state.distance / constants.bandwidth) ** 2)
                pair.weight += weight
                pair.rewards += weight * reward
                self.estimate(step, pair)
                if goes_on:
                    length = pair.length
                    self.transitions.add(pair, target, weight, self.tally[0])
                    state.entries += pair.length != length
                if choice != state.best:
                    state.runner_up = max(state.runner_up, self.bound(step, self.q(pair)))
        self.tally[0].work += self.steps[step].representatives

    def estimate(self, step: int, pair: Any) -> None:
        """The terms of Q that change only with a sample."""
        bonus, beta = self.constants.bonus, self.constants.beta
        n = beta + pair.weight
        optimism = bonus / math.sqrt(n) + (1 + beta) * self.ceiling(step) / n
        pair.reward_and_bonus = pair.rewards / n + optimism

    def q(self, pair: Any) -> float:
        futures = self.transitions.total(pair, self.states)  # Σ weight V(x')
        return pair.reward_and_bonus + futures / (self.constants.beta + pair.weight)

    def bound(self, step: int, q: float) -> float:
        """A present Q, as `runner_up` keeps it."""
        return q + _ROUNDING * (1 + abs(q)) - self.steps[index(step + 1)].risen

    def back_up(self, step: int, row: int) -> None:
        """V = min(H - h, max Q). The lowest action wins a tie."""
        state, pairs = self.states[row], self.pairs[row]
        best_q = self.q(pairs[index(state.best)])
        if best_q <= state.runner_up + self.steps[index(step + 1)].risen:
            best, best_q, second = 0, -np.inf, -np.inf
            for choice in range(len(pairs)):
                q = self.q(pairs[choice])
                best, second = choice if q > best_q else best, max(second, min(q, best_q))
                best_q = max(q, best_q)
            state.best, state.runner_up = best, self.bound(step, second)
        # The greedy form never sees a state's old value again, so it keeps the smaller.
        value = min(self.ceiling(step) if self.constants.full else state.value, best_q)
        self.steps[index(step)].risen += max(value - state.value, 0.0)
        state.value = value
        self.tally[0].work += state.entries

    def ceiling(self, step: int) -> float:
        """H - h, the most that is left to earn."""
        return (self.constants.horizon - step) * self.constants.best_reward

    def row(self, step: int, number: int) -> int:
        return index(self.constants.horizon * number + step)

    def closest(self, step: int, state: np.ndarray) -> tuple[int, float]:
        """The row of a step's nearest representative, and its distance. Each notes its own."""
        found, least = index(step), np.inf
        for number in range(self.steps[index(step)].representatives):
            row, distance = self.row(step, number), 0.0
            for axis in range(len(state)):
                distance = max(distance, abs(self.points[row, axis] - state[axis]))
            self.states[row].distance = distance
            found, least = row if distance < least else found, min(distance, least)
        self.tally[0].work += self.steps[index(step)].representatives
        return found, least

    def represent(self, step: int, state: np.ndarray) -> int:
        """The row of a state's representative, which is the state itself if none is near."""
        row, distance = self.closest(step, state)
        if distance <= self.constants.min_dist:
            return row
        row, tally = self.row(step, self.steps[step].representatives), self.tally[0]
        new, actions = self.states[row], len(self.actions)
        new.value, new.distance, new.runner_up = self.ceiling(step), 0.0, np.inf
        new.best, new.entries = 0, actions
        for axis in range(len(state)):
            self.points[row, axis] = state[axis]
        for pair in self.pairs[row]:
            pair.weight = pair.rewards = pair.start = pair.length = pair.room = 0
            self.estimate(step, pair)
        self.steps[step].representatives += 1
        tally.most = max(tally.most, self.steps[step].representatives)
        tally.cells += actions
        tally.stored += _NUMBERS * actions + len(state) + 1
        return row

    def best_action(self, row: int, action: np.ndarray) -> int:
        choice = self.states[row].best
        for axis in range(len(action)):
            action[axis] = self.actions[index(choice), axis]
        return choice

    def find(self, step: int, state: np.ndarray, action: np.ndarray) -> int:
        self.represent(step, state)
        per_axis = self.constants.actions_per_axis
        if per_axis:
            return nearest(action, 1 / (per_axis - 1), per_axis)
        return listed_number(action, len(self.actions))

    def greedy(self, step: int, state: np.ndarray, action: np.ndarray) -> None:
        self.best_action(self.closest(step, state)[0], action)

    def needed(self) -> int:
        """The rows that one more episode could need."""
        return self.constants.horizon * (self.tally[0]["most"] + 1)

    def has_room(self) -> bool:
        return (self.needed() <= len(self.states)) & self.transitions.has_room(self.needed())

    def counters(self) -> np.void:
        return self.tally[0]

    def grown(self) -> "KernelModel":
        larger = enlarged(self, self.needed(), "points", "states", "pairs")
        return larger._replace(transitions=self.transitions.grown(self.needed()))

    def fill_q(self, rows: np.ndarray, q: np.ndarray) -> None:
        for place, row in enumerate(rows):
            for choice, pair in enumerate(self.pairs[row]):
                q[place, choice] = self.q(pair)

    def leaves(self) -> Frame:
        rows = np.flatnonzero(self.states["entries"])
        q = np.empty((len(rows), len(self.actions)))
        jit.specialised(KernelModel.fill_q, self)(self, rows, q)
        pairs = frame(
            step=np.repeat(rows % self.constants.horizon, len(self.actions)),
            state_centre=np.repeat(self.points[rows], len(self.actions), axis=0),
            action_centre=np.tile(self.actions, (len(rows), 1)),
            visits=self.pairs["weight"][rows].ravel(),
            q=q.ravel(),
        )
        return pairs.sort_values(list(pairs.columns[:-2]))


class KernelUCBVI(Agent):
    """Kernel-UCBVI (Domingues, Ménard, Pirotta, Kaufmann and Valko), with representative states.

    Lengths are shares of each axis, in the sup metric.

    Parameters
    ----------
    bonus
        The c of the exploration bonus c / sqrt(n), where n is a pair's total weight.
    update
        "full" is a backward induction before each episode, and "greedy" backs up only the current
        state.
    bandwidth
        The standard deviation of the Gaussian kernel that weighs the samples.
    min_dist
        A state further than this from all representatives becomes one.
    beta
        The weight that a pair has before any sample.
    actions
        How many actions it tries on each axis, evenly from end to end. Listed actions replace them.
    """

    bonus: Scale = 0.25
    update: Annotated[Literal["full", "greedy"], Name] = "full"
    bandwidth: _Size = 0.05
    min_dist: _Size = 0.1
    beta: _Size = 0.01
    actions: Annotated[int, Field(ge=2, le=10**6), Number] = 10

    @property
    def name(self) -> str:
        return f"Kernel-UCBVI {self.update}"

    def memory(self, setting: Setting) -> KernelModel:
        horizon, state_dim, action_dim = setting.shape
        count, per_axis = setting.actions or self.actions**action_dim, self.actions
        most = min(math.ceil(1 / self.min_dist) ** state_dim, setting.episodes or 1)
        what = f"up to {horizon * most} representative states with {count} actions each"
        require_memory(horizon * most * count * records(1, _PAIR).nbytes, what)
        if setting.actions:
            actions, per_axis = listed_points(count), 0
        else:
            actions = grid_points(1 / (per_axis - 1), per_axis, action_dim).clip(0, 1)
        rows, full = horizon * min(most, _FIRST_ROOM), self.update == "full"
        own = self.bonus * setting.reward_span, self.bandwidth, self.min_dist, self.beta, full
        return KernelModel(
            np.zeros((rows, state_dim)),
            records(rows, _STATE),
            records((rows, count), _PAIR),
            records(horizon + 1, _STEP),
            new_transitions(),
            actions,
            new_tally("most"),
            KernelConstants(*own, per_axis, horizon, setting.best_reward, setting.zero_reward),
        )
