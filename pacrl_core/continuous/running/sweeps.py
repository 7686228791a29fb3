"""Many runs at once, through the sweep cache: grids, tuning, and tuned comparisons."""

import itertools
import math
from concurrent.futures import Executor
from typing import Annotated, Any

from pydantic import Field

from pacrl_core import cache, parallel
from pacrl_core.checks import Count, checked, seed_list
from pacrl_core.continuous.agents.base import BONUSES, Agent
from pacrl_core.continuous.agents.bonus import Scale
from pacrl_core.continuous.problems.base import BaseProblem
from pacrl_core.continuous.running.runs import Job, Result, play_seeds
from pacrl_core.continuous.running.tuning import best_version
from pacrl_core.sweeps import Several, Sweep

TUNING_SEEDS = range(1_000_000, 1_000_020)
"""Far from the seeds 0, 1, 2, ... that results are reported on."""

_STEPS_IN_A_JOB, _STEPS_IN_A_HEAT = 2_000_000, 10_000_000
_RECORDS = 40  # in a run, by default

Problems = Several[BaseProblem]
Agents = Several[Agent]
Bonuses = Several[Scale]
Pairs = Annotated[list[tuple[BaseProblem, Agent]], Field(min_length=1)]


@checked
def sweep_pairs(
    pairs: Pairs,
    episodes: Count = 2000,
    seeds: Any = 200,
    record_every: Count | None = None,
    workers: Count | None = None,
    executor: Executor | None = None,
) -> Sweep[Result]:
    """`run` for each pair, with regret. Results are kept on disk until the code changes.

    Parameters
    ----------
    pairs
        A list of (problem, agent), such as `tune` returns.
    episodes, seeds, record_every, workers, executor
        As in `run`, but `record_every` defaults to a 40th of a run.

    Returns
    -------
    Sweep
        A result for each pair, in order.
    """
    seeds, every = seed_list(seeds), record_every or max(episodes // _RECORDS, 1)
    jobs = [Job(problem, agent, episodes, seeds, every, True) for problem, agent in pairs]
    jobs[0].require_room(len(jobs))
    parts = [job.parts(_shares(job, _STEPS_IN_A_JOB)) for job in jobs]
    played = iter(cache.sweep(play_seeds, list(itertools.chain(*parts)), workers, executor))
    return Sweep([Result(j, [next(played) for _ in p]) for j, p in zip(jobs, parts, strict=True)])


@checked
def sweep(
    problems: Problems,
    agents: Agents,
    bonuses: Bonuses | None = None,
    episodes: Count = 2000,
    seeds: Any = 200,
    record_every: Count | None = None,
    workers: Count | None = None,
    executor: Executor | None = None,
) -> Sweep[Result]:
    """Run every agent on every problem.

    Parameters
    ----------
    problems, agents
        One, or a list, of each.
    bonuses
        If given, each agent runs at each of these in place of its own bonus.
    episodes, seeds, record_every, workers, executor
        As in `sweep_pairs`.

    Returns
    -------
    Sweep
        The results, with all those of the first problem first.
    """
    versions = [version for a in agents for version in (a.candidates(bonuses) if bonuses else [a])]
    pairs = list(itertools.product(problems, versions))
    return sweep_pairs(pairs, episodes, seeds, record_every, workers, executor)


@checked
def tune(
    problems: Problems,
    agents: Agents,
    bonuses: Bonuses = BONUSES,  # type: ignore[assignment]
    episodes: Count = 2000,
    seeds: Any = TUNING_SEEDS,
    workers: Count | None = None,
    executor: Executor | None = None,
) -> list[tuple[BaseProblem, Agent]]:
    """For each problem and agent, find the bonus of least regret; without V*, of most return.

    Parameters
    ----------
    problems, agents
        One, or a list, of each.
    bonuses
        The candidates. An agent with nothing to tune is left as it is.
    episodes, seeds, workers, executor
        As in `run`. Report on other seeds than these.

    Returns
    -------
    list
        A pair (problem, tuned agent) for each, as `sweep_pairs` takes them.
    """
    seeds, contests = seed_list(seeds), []
    for problem, agent in itertools.product(problems, agents):
        versions = agent.candidates(bonuses)
        job = Job(problem, versions[0], episodes, seeds, episodes, True)
        # A long contest is cut into heats, for the workers to share.
        heats = parallel.batches(versions, _shares(job, _STEPS_IN_A_HEAT / len(versions)))
        contests.append((job, heats if len(versions) > 1 else []))
    calls = [(job, heat) for job, heats in contests for heat in heats]
    outcomes, tuned = iter(cache.sweep(best_version, calls, workers, executor)), []
    for job, heats in contests:
        winners = [(loss, heat[n]) for heat, (loss, n) in zip(heats, outcomes, strict=False)]
        _, best = min(winners, key=lambda winner: winner[0], default=(0, job.agent))
        tuned.append((job.problem, best))
    return tuned


@checked
def compare(
    problems: Problems,
    agents: Agents,
    bonuses: Bonuses = BONUSES,  # type: ignore[assignment]
    episodes: Count = 2000,
    seeds: Any = 200,
    tuning_seeds: Any = TUNING_SEEDS,
    record_every: Count | None = None,
    workers: Count | None = None,
    executor: Executor | None = None,
) -> Sweep[Result]:
    """Tune every agent for every problem, and run the winners on other seeds.

    Parameters
    ----------
    problems, agents, bonuses
        As in `tune`.
    tuning_seeds
        The seeds to tune on. None may be among `seeds`.
    episodes, seeds, record_every, workers, executor
        As in `sweep_pairs`.

    Returns
    -------
    Sweep
        A result for each problem and agent, whose `summary()` shows the bonus chosen.
    """
    seeds, tuning_seeds = seed_list(seeds), seed_list(tuning_seeds)
    if shared := set(seeds) & set(tuning_seeds):
        raise ValueError(
            f"tuning_seeds and seeds share {min(shared)}, which would flatter the result: give"
            " tuning_seeds as a range apart, such as range(1_000_000, 1_000_020)"
        )
    tuned = tune(problems, agents, bonuses, episodes, tuning_seeds, workers, executor)
    return sweep_pairs(tuned, episodes, seeds, record_every, workers, executor)


def _shares(job: Job, steps: float) -> int:
    """How many parts of so many steps a job makes. A learner that cannot fit is refused now."""
    job.agent.memory(job.problem.setting(job.episodes))
    return math.ceil(len(job.seeds) * job.episodes * job.problem.horizon / steps)
