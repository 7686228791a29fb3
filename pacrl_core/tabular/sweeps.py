"""Many runs at once, through the sweep cache."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

from pacrl_core import cache
from pacrl_core.checks import Count, checked, seed_list
from pacrl_core.tabular.learners.base import Learner
from pacrl_core.tabular.mdp import MDP
from pacrl_core.tabular.running import Result, run


@checked
def sweep(
    mdp: MDP,
    learners: Sequence[Learner],
    steps: Count,
    seeds: Any = 1,
    record_at: list[Count] | None = None,
    workers: Count | None = None,
    executor: Executor | None = None,
) -> list[Result]:
    """`run` for each learner. Results are kept on disk until the library's code changes."""
    seeds = seed_list(seeds)
    jobs = [(mdp, learner, steps, seeds, None, record_at, 1) for learner in learners]
    return cache.sweep(run, jobs, workers, executor)
