"""Optimistic Q-learning, on an adaptive partition or a fixed net.

On the n-th visit to a ball, with α = (H + 1) / (H + n),

    Q ← (1 - α) Q + α (r + min(H, the largest Q of the next step above x') + bonus(n)).
"""

from typing import NamedTuple

from pacrl_core._internals import jit
from pacrl_core.continuous.agents.base import Agent
from pacrl_core.continuous.agents.bonus import Bonus, BonusRule, new_bonus
from pacrl_core.continuous.agents.memory import OnGrid
from pacrl_core.continuous.grids.net import Net, Width, new_net
from pacrl_core.continuous.grids.partition import Partition, SplitRule, new_partition
from pacrl_core.continuous.grids.table import Contents
from pacrl_core.continuous.playing.loop import Transition
from pacrl_core.continuous.setting import Setting

_NUMBERS = 2  # that a ball stores: Q and its visits


class _QValues(NamedTuple):
    grid: Partition | Net
    bonus: Bonus


@jit.methods
class QLearning(OnGrid, _QValues):
    def observe(self, ball: int, seen: Transition) -> None:
        grid, table, horizon = self.grid, self.grid.table, self.grid.table.horizon
        played = table.balls[ball]
        played.visits += 1
        future = 0.0
        if seen.done:
            future = table.value_after_ending(seen.step)
        elif seen.step + 1 < horizon:
            best = grid.best(grid.cell(seen.step + 1, seen.next_state))
            future = min(table.ceiling, table.balls[best].q)
        target = seen.reward + future + self.bonus.at(played.visits, played.level)
        rate = (horizon + 1) / (horizon + played.visits)
        table.set_q(ball, (1 - rate) * played.q + rate * target)
        grid.split_if_due(ball)
        grid.refresh_best(played.node)


class AdaQL(Agent):
    """Adaptive Q-learning (Sinclair, Banerjee and Yu, 2019), as its authors' code runs it.

    Parameters
    ----------
    bonus
        The c of the exploration bonus c / sqrt(n), or a function of (visits, level).
    split
        A function of the level that gives the visits at which a leaf splits, inherited ones
        included. It defaults to 4^level.
    """

    bonus: BonusRule = 0.25
    split: SplitRule | None = None

    def memory(self, setting: Setting) -> QLearning:
        partition = new_partition(setting, Contents(setting.ceiling, [], _NUMBERS), self.split)
        return QLearning(partition, new_bonus(self.bonus, setting.reward_span))


class NetQL(Agent):
    """Q-learning on a fixed net (Song and Sun, 2019).

    Parameters
    ----------
    bonus
        The c of the exploration bonus c / sqrt(n), or a function of (visits, level).
    width
        The spacing of the net, as a share of each axis. It defaults to (KH)^(-1/(d+2)).
    """

    bonus: BonusRule = 0.25
    width: Width | None = None

    @property
    def name(self) -> str:
        return "Net QL"

    def memory(self, setting: Setting) -> QLearning:
        net = new_net(setting, Contents(setting.ceiling, [], _NUMBERS), self.width)
        return QLearning(net, new_bonus(self.bonus, setting.reward_span))
