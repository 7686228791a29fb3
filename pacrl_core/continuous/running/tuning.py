"""Which of an agent's versions has the least regret, without running them all on every seed.

Regret only adds up. So a version that has already lost more on some of the seeds than another has
on all of them cannot win, and is dropped.
"""

import math
from collections.abc import Callable, Iterator, Sequence

from pacrl_core.continuous.agents.base import Agent
from pacrl_core.continuous.problems.solving import why_unsolved
from pacrl_core.continuous.running.runs import Job, play_seeds, seed_by_seed

Regrets = Callable[[Agent, Sequence[int]], Iterator[float]]
"""Runs a version on some seeds, one at a time, and gives each run's regret."""


def least_regret(regrets: Regrets, versions: Sequence[Agent], seeds: Sequence[int]) -> tuple:
    """The least sum of regrets over the seeds, and the number of the first version that has it."""
    firsts = [(next(regrets(each, seeds[:1])), number) for number, each in enumerate(versions)]
    least = math.inf, 0
    for total, number in sorted(firsts):  # the likeliest first, so that the rest are dropped soon
        later = regrets(versions[number], seeds[1:])
        while total <= least[0] and (regret := next(later, None)) is not None:
            total += regret
        least = min(least, (total, number))
    return least


def best_version(job: Job, versions: Sequence[Agent]) -> tuple[float, int]:
    """As `least_regret`, with each version in a job. Without V*, minus return stands for regret."""

    def regrets(agent: Agent, seeds: Sequence[int]) -> Iterator[float]:
        runs = seed_by_seed(job._replace(agent=agent, seeds=seeds))
        return (so_far["cumulative_regret"][-1, -1] for so_far in runs)

    if not why_unsolved(job.problem):
        return least_regret(regrets, versions, job.seeds)
    runs = (play_seeds(job._replace(agent=each)) for each in versions)
    return min((-run["cumulative_returns"].sum(), number) for number, run in enumerate(runs))
