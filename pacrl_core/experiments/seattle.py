"""Ambulances on Seattle's calls: learn on 2012-2013, and judge on 2014.

The city is taken as a line from south to north, and an episode as a day with one call in each of
five periods. `data/README.md` describes the counts, and credits them.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from importlib import resources
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import AfterValidator, Field

from pacrl_core import cache, continuous, intervals, parallel
from pacrl_core.checks import Count, Unit, checked, seed_list
from pacrl_core.continuous import Agent, Ambulance, Arrivals
from pacrl_core.continuous.running.sweeps import Agents

PAST, FUTURE = "2012-2013", "2014"
KM_PER_DEGREE = 111.2

_Distinct = AfterValidator(lambda fleets: sorted(set(fleets)))
Fleets = Annotated[list[Annotated[Count, Field(le=3)]], Field(min_length=1), _Distinct]
"""V*, which sets the floor, is known for up to three ambulances."""


def calls() -> pd.DataFrame:
    """The number of calls by `years`, period of the day and band of latitude."""
    with (resources.files("pacrl_core") / "data" / "seattle_call_counts.csv").open() as file:
        return pd.read_csv(file)


def histogram(years: str) -> tuple[np.ndarray, np.ndarray]:
    """The counts, in a row for each period of the day, and their edges in km from the south end."""
    if years not in (PAST, FUTURE):
        raise ValueError(f"years={years!r}: the data has {PAST!r} and {FUTURE!r}")
    table = calls().query("years == @years")
    counts = table.pivot(index="hour_from", columns="latitude_from", values="calls")
    edges = np.append(counts.columns, table["latitude_to"].max())
    return counts.to_numpy(), (edges - edges[0]) * KM_PER_DEGREE


def shares() -> pd.DataFrame:
    """For each `years` and band: the `km` of its north edge, its `calls`, and their `share`."""
    frames = []
    for years in PAST, FUTURE:
        counts, edges = histogram(years)
        bands = pd.DataFrame({"years": years, "km": edges[1:], "calls": counts.sum(axis=0)})
        frames.append(bands.assign(share=bands["calls"] / counts.sum()))
    return pd.concat(frames, ignore_index=True)


def problem(years: str, fleet: int = 1, alpha: float = 0.0) -> Ambulance:
    """The ambulance problem on those years' calls. The fleet starts each day evenly spread."""
    arrivals = Arrivals.from_histogram(*histogram(years), name=f"Seattle {years}")
    ambulances = Ambulance(arrivals, alpha, fleet)
    return ambulances.replace(start=tuple((np.arange(ambulances.fleet) + 0.5) / ambulances.fleet))


@checked
def judge(
    agents: Agents,
    fleets: Fleets,
    alpha: Unit = 0.0,
    episodes: Count = 2000,
    seeds: Any = 20,
    days: Count = 4000,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Tune and train on the past; then play `days` days of 2014 without learning.

    Parameters
    ----------
    agents, fleets
        Who plays, and with how many ambulances.
    alpha
        The weight of moving against responding, as in `Ambulance`.
    episodes, days
        The days of training, and of judging.
    seeds, executor
        As in `continuous.run`.

    Returns
    -------
    DataFrame
        A row for each fleet and agent gives, in km a call and with 95% intervals over the seeds,
        the `response` distance and the distance `moved` beforehand. `floor` is the least mean
        response that anyone could reach who knew the calls of 2014.
    """
    length, seeds = histogram(PAST)[1][-1], seed_list(seeds)
    past: list[Any] = [problem(PAST, fleet, alpha) for fleet in fleets]
    tuned: list[Any] = continuous.tune(
        past, agents, episodes=episodes, seeds=continuous.TUNING_SEEDS[:5], executor=executor
    )
    future = {fleet: problem(FUTURE, fleet, alpha) for fleet in fleets}
    jobs = [(p, future[p.fleet], agent, episodes, days, seeds) for p, agent in tuned]
    floors = {fleet: length * _floor(each) for fleet, each in future.items()}
    rows = []
    for job, distances in zip(jobs, cache.sweep(_distances, jobs, None, executor), strict=True):
        fleet, agent = job[1].fleet, job[2]
        row = {"fleet": fleet, "agent": agent.name, "bonus": getattr(agent, "bonus", np.nan)}
        for name, km in zip(("response", "moved"), length * distances.T, strict=True):
            row |= intervals.mean(km).columns(name)
        rows.append(row | {"floor": floors[fleet]})
    return pd.DataFrame(rows)


def _distances(
    past: Ambulance, future: Ambulance, agent: Agent, episodes: int, days: int, seeds: Sequence[int]
) -> np.ndarray:
    """For each seed, the mean response and the mean move, as shares of the line."""
    means = []
    for seed in seeds:
        parallel.checkpoint()
        learner = continuous.learner_for(past, agent, episodes, seed)
        learner.play(past, episodes)
        steps = learner.play(future, days, learn=False)
        start, post, end = (
            steps.filter(regex=f"^{name}").to_numpy() for name in ("state", "action", "next_state")
        )
        # Only the ambulance that answers leaves its post.
        means.append([np.abs(way).sum(axis=1).mean() for way in (end - post, post - start)])
    return np.array(means)


def _floor(ambulances: Ambulance) -> float:
    # When moving is free, each reward is 1 less the response.
    return 1 - continuous.solve(ambulances.replace(alpha=0)).value / ambulances.horizon
