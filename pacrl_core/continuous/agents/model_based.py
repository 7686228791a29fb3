"""Ada-MB as its authors run it, and the same learner on a fixed net.

A ball keeps its n rewards, and counts the state cells in which its next states fell. A backup is

    Q(ball) ← min(Q(ball), mean reward + Σ (count / n) V(next cell) + bonus(n)),

and the table's refresh is V(cell) ← min(V(cell), the largest Q above the cell). Q and V start at H.
A count stays with its cell when that splits, and then reads the mean of V under it.

The agents differ in which balls they back up: the one just played (`ModelBased`), those of the
current state (`RealTime`), or all of them (`FullUpdate`).
"""

import copy
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from pacrl_core._internals import jit
from pacrl_core.checks import Name
from pacrl_core.continuous.agents.base import Agent
from pacrl_core.continuous.agents.bonus import Bonus, BonusRule, new_bonus
from pacrl_core.continuous.agents.memory import OnGrid
from pacrl_core.continuous.grids.arrays import Fields, index, records
from pacrl_core.continuous.grids.net import Net, Width, new_net
from pacrl_core.continuous.grids.partition import Partition, SplitRule, new_partition
from pacrl_core.continuous.grids.table import Contents, Frame
from pacrl_core.continuous.grids.transitions import ROW, TransitionCounts, new_transitions
from pacrl_core.continuous.playing.loop import Transition
from pacrl_core.continuous.setting import Setting

Update = Annotated[Literal["one-step", "full"], Name]

# What a ball knows: the sum of its rewards, its present bonus, and its row of transition counts.
_MODEL: Fields = [("rewards", "f8"), ("bonus", "f8"), *ROW]
_NUMBERS = 3  # that a ball stores beside its transitions: Q, its visits and its rewards

# What the full update keeps for each ball, and for each step.
_SWEEPS: Fields = [
    ("due", "i8"),  # the first sweep that sees the ball's newest sample
    ("swept", "i8"),  # the sweep of the ball's last backup
]
_CLOCK: Fields = [
    ("sweep", "i8"),  # the number of the step's last sweep
    ("moved", "i8"),  # the last sweep in which the step's V changed
    ("played", "u4"),  # a node above all the balls played since the last sweep
]


class _BallModels(NamedTuple):
    grid: Partition | Net
    transitions: TransitionCounts
    bonus: Bonus
    monotone: bool
    clocks: np.ndarray  # by step, for the full update


@jit.methods
class ModelBased(OnGrid, _BallModels):
    """The model, with Ada-MB's one-step update: it backs up the ball just played."""

    def observe(self, ball: int, seen: Transition) -> None:
        played = self.grid.table.balls[ball]
        q_before = played.q
        self.add_sample(ball, seen)
        self.back_up(ball)
        if self.split_if_due(ball) | (played.q != q_before):
            self.grid.table.refresh(played.node, True)

    def add_sample(self, ball: int, seen: Transition) -> None:
        """Add one transition to a ball's model."""
        table, model = self.grid.table, self.grid.table.balls[ball]
        model.visits += 1
        model.rewards += seen.reward
        model.bonus = self.bonus.at(model.visits, model.level)
        if seen.done:
            model.rewards += table.value_after_ending(seen.step)
        elif seen.step + 1 < table.horizon:
            reached = self.grid.cell(seen.step + 1, seen.next_state)
            self.transitions.add(model, reached, 1.0, self.counters())

    def back_up(self, ball: int) -> None:
        """The equation above."""
        table, model = self.grid.table, self.grid.table.balls[ball]
        futures = self.transitions.total(model, table.nodes)  # Σ count V(next cell)
        q = (model.rewards + futures) / model.visits + model.bonus
        table.set_q(ball, min(q, model.q if self.monotone else table.ceiling))
        self.counters().work += model.length

    def split_if_due(self, ball: int) -> bool:
        """Split a ball that has met the rule. Its children inherit its model."""
        table, parent = self.grid.table, self.grid.table.balls[ball]
        if not self.grid.split_if_due(ball):
            return False
        bonus = self.bonus.at(parent.visits, index(parent.level + 1))
        for child in range(parent.children, table.tally[0].balls):
            table.balls[child].bonus = bonus
            table.balls[child].room = 0  # it shares its parent's row of counts, until it is played
        return True

    def has_room(self) -> bool:
        return self.grid.has_room() & self.transitions.has_room(self.grid.table.horizon)

    def grown(self) -> "ModelBased":
        transitions = self.transitions.grown(self.grid.table.horizon)
        return self._replace(grid=self.grid.grown(), transitions=transitions)


@jit.methods
class RealTime(ModelBased):
    """The one-step update on a net: before it acts, it backs up every action of its state."""

    def act(self, step: int, state: np.ndarray, action: np.ndarray, rng: Any) -> int:
        table, cell = self.grid.table, self.grid.cell(step, state)
        ball = table.nodes[cell].ball  # a net keeps a cell's balls side by side
        while ball < len(table.balls) and table.balls[ball].node == cell:
            if table.balls[ball].visits:
                self.back_up(ball)
            ball = index(ball + 1)
        table.refresh(cell, True)
        return self.grid.choose(cell, action, rng)

    def observe(self, ball: int, seen: Transition) -> None:
        self.add_sample(ball, seen)


@jit.methods
class FullUpdate(ModelBased):
    """The full update: before each episode, a sweep backs up every visited ball, last step first.

    It is computed lazily, with the same result. Q and V only fall, so a Q that has missed some
    backups is an upper bound, and one backup brings it up to date. Only the balls that could be a
    cell's best need that, and only if they have a new sample or the next step's V has moved.
    """

    def begin_episode(self) -> None:
        for step in range(self.grid.table.horizon - 1, -1, -1):
            self.sweep(step)

    def act(self, step: int, state: np.ndarray, action: np.ndarray, rng: Any) -> int:
        cell = self.grid.cell(step, state)
        self.catch_up_ties(step, cell)
        return self.grid.choose(cell, action, rng)

    def observe(self, ball: int, seen: Transition) -> None:
        table, clock, root = self.grid.table, self.clocks[index(seen.step)], seen.step + 1
        played = table.balls[ball]
        self.add_sample(ball, seen)
        played.due = clock.sweep + 1
        clock.played = root if clock.played else played.node
        if self.split_if_due(ball):
            table.refresh(played.node, False)

    def sweep(self, step: int) -> None:
        """Bring the best ball and V of every cell of a step up to date."""
        table, clock = self.grid.table, self.clocks[index(step)]
        nodes, root = table.nodes, index(step + 1)
        clock.sweep += 1
        top = root if self.clocks[index(step + 1)].moved == clock.sweep else clock.played
        node, moved, clock.played = index(top), False, 0
        while node:
            here, inherited = nodes[node], nodes[nodes[node].parent].best
            head = index(0)
            while here.first != head and table.precedes(here.first, inherited):
                head = here.first
                self.catch_up(step, head)  # which may send it down the list
            value_before = here.value
            table.refresh_node(node, True)
            moved |= here.value != value_before
            node = table.next_node(node, top, True)
        if moved:
            clock.moved = clock.sweep

    def catch_up(self, step: int, ball: int) -> None:
        """Give a ball the backups that the sweeps so far have spared it."""
        record, sweep = self.grid.table.balls[ball], self.clocks[index(step)].sweep
        last_change = max(record.due, self.clocks[index(step + 1)].moved)
        if (0 < record.due <= sweep) & (record.swept < last_change):
            record.swept = sweep
            self.back_up(ball)

    def catch_up_ties(self, step: int, cell: int) -> None:
        """A net draws among the balls that tie with its best, so those must be up to date too."""
        table = self.grid.table
        best = table.balls[table.nodes[cell].best]
        ball = best.next
        while table.balls[ball].q == best.q:
            following = table.balls[ball].next
            self.catch_up(step, ball)
            ball = following

    def find(self, step: int, state: np.ndarray, action: np.ndarray) -> int:
        ball = self.grid.find(step, state, action)
        self.catch_up(step, ball)  # the greedy ball needs none, but any other may
        return ball

    def catch_up_all(self) -> None:
        table = self.grid.table
        for ball in range(1, table.tally[0].balls):
            if not table.balls[ball].children:
                self.catch_up(table.nodes[table.balls[ball].node].step, index(ball))

    def leaves(self) -> Frame:
        twin = copy.deepcopy(self)  # so that looking adds nothing to the count of work
        jit.specialised(FullUpdate.catch_up_all, twin)(twin)
        return twin.grid.leaves()


def _contents(setting: Setting, update: Update) -> Contents:
    return Contents(setting.ceiling, _MODEL + _SWEEPS if update == "full" else _MODEL, _NUMBERS)


class AdaMB(Agent):
    """Ada-MB (Sinclair, Wang, Jain, Banerjee and Yu, 2020), as its authors' code runs it.

    Parameters
    ----------
    bonus
        The c of the exploration bonus c / sqrt(n), or a function of (visits, level).
    update
        "one-step" backs up the leaf just played, and "full" every leaf before each episode.
    split
        A function of the level that gives the visits at which a leaf splits, inherited ones
        included. It defaults to 4^level.
    monotone
        Whether Q can only fall. If not, a one-step backup may raise it, as in the analysed form.
    """

    bonus: BonusRule = 0.25
    update: Update = "one-step"
    split: SplitRule | None = None
    monotone: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.update == "full" and not self.monotone:
            raise ValueError("monotone=False: only the one-step update lets Q rise")

    @property
    def name(self) -> str:
        return f"Ada-MB {self.update}"

    def memory(self, setting: Setting) -> ModelBased:
        partition = new_partition(setting, _contents(setting, self.update), self.split)
        return _model(self, setting, partition, ModelBased)._replace(monotone=self.monotone)


class NetMB(Agent):
    """Model-based learning on a fixed net.

    Parameters
    ----------
    bonus
        The c of the exploration bonus c / sqrt(n), or a function of (visits, level).
    update
        "one-step" backs up the current state just before acting, and "full" every state before
        each episode.
    width
        The spacing of the net, as a share of each axis. It defaults to (KH)^(-1/(d+2)).
    """

    bonus: BonusRule = 0.25
    update: Update = "one-step"
    width: Width | None = None

    @property
    def name(self) -> str:
        return f"Net MB {self.update}"

    def memory(self, setting: Setting) -> ModelBased:
        net = new_net(setting, _contents(setting, self.update), self.width)
        return _model(self, setting, net, RealTime)


def _model(agent: AdaMB | NetMB, setting: Setting, grid: Any, one_step: type) -> ModelBased:
    """An empty model on a grid, with the full update or else the class `one_step`."""
    kind = FullUpdate if agent.update == "full" else one_step
    bonus = new_bonus(agent.bonus, setting.reward_span)
    return kind(grid, new_transitions(), bonus, True, records(setting.horizon + 1, _CLOCK))
