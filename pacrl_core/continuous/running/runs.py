"""Run an agent on a problem, over many seeds."""

import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from pacrl_core import memories, parallel
from pacrl_core._internals import randomness
from pacrl_core.checks import Count, Index, checked, require_memory, seed_list
from pacrl_core.continuous.agents.base import Agent
from pacrl_core.continuous.grids.arrays import records
from pacrl_core.continuous.grids.table import Frame
from pacrl_core.continuous.playing.learner import OnlineLearner
from pacrl_core.continuous.playing.loop import MEASURES, RECORD, REGRETS, Player
from pacrl_core.continuous.problems.base import BaseProblem
from pacrl_core.continuous.problems.solving import solve, why_unsolved


class Job(NamedTuple):
    """An agent's runs on a problem, as `run` describes them and as a worker is given them."""

    problem: BaseProblem
    agent: Agent
    episodes: int
    seeds: Sequence[int]
    record_every: int
    regret: bool

    def require_room(self, jobs: int = 1) -> None:
        """Refuse, before anything runs, the records of so many such jobs if they cannot fit."""
        runs, every = jobs * len(self.seeds), self.record_every
        what = f"record_every={every}: a record of {runs} runs of {self.episodes} episodes"
        require_memory(8 * len(RECORD) * runs * (self.episodes // every + 1), what)

    def parts(self, most: int) -> list[tuple["Job"]]:
        """The arguments of at most so many calls of `play_seeds`, which share the seeds."""
        return [(self._replace(seeds=batch),) for batch in parallel.batches(self.seeds, most)]


class Result:
    """What happened in each seed's run. Every array has shape (seeds, recorded episodes).

    Attributes
    ----------
    problem, agent, seeds
        What was run.
    episodes
        The numbers of the recorded episodes, from 1. The results of both settings also call them
        `times`.
    returns
        The reward of each recorded episode, in the problem's units.
    cumulative_returns
        The sum of the returns of all episodes so far, recorded or not.
    cells
        The Q values held, over all steps.
    stored_bytes
        8 for each number that the agent must keep. It is not the size of the process.
    work
        The table entries that the agent has read so far.
    """

    time_unit = "episode"

    def __init__(self, job: Job, parts: Sequence[np.ndarray], workers: int | None = None) -> None:
        self.problem, self.agent, self.seeds = job.problem, job.agent, np.array(job.seeds)
        self._job, self._workers, every = job, workers, job.record_every
        self.episodes = self.times = np.append(np.arange(every, job.episodes, every), job.episodes)
        self._measures = measures = parts[0] if len(parts) == 1 else np.concatenate(parts)
        self.returns, self.cumulative_returns = measures["returns"], measures["cumulative_returns"]
        self.cells, self.stored_bytes, self.work = (measures[name] for name in MEASURES[2:])

    @property
    def regret(self) -> np.ndarray | None:
        """The sum of V* - Q* along the episode. Where V* is unknown: None, and a warning why.

        Unless the run was asked for it, the first look replays the seeds to measure it.
        """
        return self._regrets("regret")

    @property
    def cumulative_regret(self) -> np.ndarray | None:
        """The sum of the regrets of all episodes so far, recorded or not."""
        return self._regrets("cumulative_regret")

    def totals(self) -> dict[str, np.ndarray]:
        """Each seed's run in a few numbers.

        `mean_return` is over all episodes, and `late_return` over the last twentieth of them, or
        as near to that as was recorded. `regret` is cumulative, and absent where V* is unknown.
        """
        counts = np.append(0, self.episodes)
        sums = np.insert(self.cumulative_returns, 0, 0, axis=1)
        late = np.abs(counts[:-1] - 0.95 * counts[-1]).argmin()
        totals = {
            "mean_return": sums[:, -1] / counts[-1],
            "late_return": (sums[:, -1] - sums[:, late]) / (counts[-1] - counts[late]),
        }
        if self._measure_regret():
            totals["regret"] = self._measures["cumulative_regret"][:, -1]
        return totals | {name: getattr(self, name)[:, -1] for name in MEASURES[2:]}

    def to_frame(self) -> Frame:
        """One row for each seed and recorded episode. Regret is absent where V* is unknown."""
        import pandas as pd

        names = MEASURES + REGRETS * self._measure_regret()
        seeds, episodes = np.meshgrid(self.seeds, self.episodes, indexing="ij")
        keys = {"seed": seeds, "episode": episodes} | {name: self._measures[name] for name in names}
        columns = {name: values.ravel() for name, values in keys.items()}
        return pd.DataFrame({"problem": self.problem.name, "agent": self.agent.name} | columns)

    def __repr__(self) -> str:
        mean = self.cumulative_returns[:, -1].mean() / self.episodes[-1]
        return (
            f"Result({self.agent.name} on {self.problem.name}: {len(self.seeds)} seeds,"
            f" {self.episodes[-1]} episodes, mean return {mean:.3f})"
        )

    def _regrets(self, name: str) -> np.ndarray | None:
        if self._measure_regret():
            return self._measures[name]
        warnings.warn(why_unsolved(self.problem), stacklevel=3)
        return None

    def _measure_regret(self) -> bool:
        if np.isnan(self._measures["regret"][0, 0]):
            if why_unsolved(self.problem):
                return False
            again = self._job._replace(regret=True)._asdict()
            self._measures = run(**again, workers=self._workers)._measures
        return True


@checked
def run(
    problem: BaseProblem,
    agent: Agent,
    episodes: Count = 2000,
    seeds: Any = 1,
    workers: Count | None = None,
    executor: Executor | None = None,
    record_every: Count = 1,
    regret: bool = False,
) -> Result:
    """Run a fresh learner for each seed. It always computes; `sweep` keeps its results.

    Parameters
    ----------
    problem, agent
        What to learn, and how.
    episodes
        The length K of each run.
    seeds
        A count, for 0, 1, ..., or the seeds themselves. A seed alone fixes its run.
    workers
        The threads that share the seeds; by default, one for each core.
    executor
        Runs the seeds in place of those threads, as Dask's `client.get_executor()` does.
    record_every
        With n, episodes n, 2n, ... and the last are recorded.
    regret
        Measure regret in this pass, which is quicker than asking the result for it afterwards.
        A run on an `executor` always does, so that nothing is replayed here.

    Returns
    -------
    Result
        The returns, regret, size and work of each seed at each recorded episode.
    """
    job = Job(problem, agent, episodes, seed_list(seeds), record_every, regret or bool(executor))
    job.require_room()
    if regret and not executor:
        solve(problem)  # so that the lack of a V* is told at once
    parts = job.parts(32 if executor else workers or parallel.cores())
    return Result(job, parallel.spread(play_seeds, parts, workers, executor, "run"), workers)


def play_seeds(job: Job) -> np.ndarray:
    """A `RECORD` for each seed and recorded episode."""
    *_, measures = seed_by_seed(job)
    return measures


def seed_by_seed(job: Job) -> Iterator[np.ndarray]:
    """After each seed's run, the records of all the runs so far."""
    problem, agent, episodes, seeds, record_every, regret = job
    player = Player(problem, agent.memory(problem.setting(episodes)), episodes)
    if regret:
        player.measure_regret()
    blank, rng = memories.Blank(player.memory), randomness.Generator(0)
    measures = records((len(seeds), -(-episodes // record_every)), RECORD)
    for row, seed in enumerate(seeds):
        blank.restore(player.memory)
        player.log = player.log._replace(records=measures[row], record_every=record_every)
        player.play(rng.restart(seed), run=row, runs=len(seeds))
        yield measures[: row + 1]


@checked
def learner_for(
    problem: BaseProblem, agent: Agent, episodes: Count = 2000, seed: Index = 0
) -> OnlineLearner:
    """The learner that `run` would start with this seed. Its `play` repeats that run.

    Parameters
    ----------
    problem, agent
        What to learn, and how.
    episodes
        The length K of the run that it prepares for.
    seed
        Seeds its randomness, and in `play` the problem's too.

    Returns
    -------
    OnlineLearner
        It takes and gives states, actions and rewards in the problem's units.
    """
    return OnlineLearner(agent, problem.setting(episodes), seed)
