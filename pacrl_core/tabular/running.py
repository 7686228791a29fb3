"""Run a learner: over many seeds for its totals, or over one to look inside it."""

import copy
import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pacrl_core import cache, parallel
from pacrl_core._internals import jit, randomness
from pacrl_core.checks import Count, Index, checked, require_memory, seed_list
from pacrl_core.sweeps import Several, Sweep
from pacrl_core.tabular.learners.base import Learner
from pacrl_core.tabular.markov import signed
from pacrl_core.tabular.mdp import MDP
from pacrl_core.tabular.solving import solve
from pacrl_core.tabular.stepping import STEP_WORK, World, packed, world_of

if TYPE_CHECKING:
    import pandas as pd

BATCHES = 8
"""Seeds go into at most so many jobs. It is fixed, so that any machine finds them cached."""

_LEAST_BATCH = 1000  # steps, which cost about as much as it does to set up a batch
_FIRST_SLICE = 10**6  # of work


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    """Running totals, each of shape (seeds, records), after each number of steps in `steps`.

    Attributes
    ----------
    problem, learner, seeds
        The MDP, and what was run in it.
    steps
        The numbers of steps after which the totals were recorded.
    reward
        The sum of the rewards.
    regret
        The sum of V*(s) - Q*(s, a) along the run. For an episodic learner these are the
        undiscounted values, over the steps left in the episode.
    work
        The arithmetic spent on planning or on updates, in table entries.
    dont_know
        For a KWIK learner, the steps at which it did not know; otherwise None.
    """

    problem: MDP
    learner: Learner
    seeds: list[int]
    steps: np.ndarray
    reward: np.ndarray
    regret: np.ndarray
    work: np.ndarray
    dont_know: np.ndarray | None = None

    # The names that the results of both settings share.
    time_unit = "step"
    agent = property(lambda self: self.learner, doc="The learner.")
    times = property(lambda self: self.steps, doc="`steps`.")
    cumulative_returns = property(lambda self: self.reward, doc="`reward`.")
    cumulative_regret = property(lambda self: self.regret, doc="`regret`.")

    @property
    def total_reward(self) -> np.ndarray:
        """The reward of each seed's whole run."""
        return self.reward[:, -1]

    def totals(self) -> dict[str, np.ndarray]:
        """Each seed's `total_reward`, `regret` and `work`, and its `dont_know` if it has one."""
        return {name: total[:, -1] for name, total in self._kept("total_reward").items()}

    def _kept(self, reward: str) -> dict[str, np.ndarray]:
        kept = {reward: self.reward, "regret": self.regret, "work": self.work}
        return kept if self.dont_know is None else kept | {"dont_know": self.dont_know}

    def to_frame(self) -> "pd.DataFrame":
        """One row for each seed and record."""
        import pandas as pd

        seed, step = (each.ravel() for each in np.meshgrid(self.seeds, self.steps, indexing="ij"))
        columns = {name: total.ravel() for name, total in self._kept("reward").items()}
        return pd.DataFrame({"learner": self.learner.name, "seed": seed, "step": step} | columns)

    def __repr__(self) -> str:
        size = f"{len(self.seeds)} seeds of {self.steps[-1]} steps"
        return f"Result({self.learner}, {size}, mean total reward {self.total_reward.mean():.6g})"


@checked
def run(
    mdp: MDP,
    learner: Learner,
    steps: Count,
    seeds: Any = 1,
    record_every: Count | None = None,
    record_at: list[Count] | None = None,
    workers: Count | None = None,
    executor: Executor | None = None,
) -> Result:
    """Run a fresh learner from each seed. It always computes; `sweep` keeps its results.

    Parameters
    ----------
    mdp, learner
        What to learn, and how.
    steps
        The length of each run.
    seeds
        A count, for 0, 1, ..., or the seeds themselves. A seed alone fixes its run.
    record_every, record_at
        The totals are recorded at the end, every so many steps, and after each of these steps.
    workers
        The threads that share the seeds; by default, one for each core.
    executor
        Runs the seeds in place of those threads, as Dask's `client.get_executor()` does.

    Returns
    -------
    Result
        The running totals of reward, regret and work.
    """
    spread = functools.partial(parallel.spread, workers=workers, executor=executor, progress="run")
    return _results(spread, [(mdp, learner)], steps, seeds, record_every, record_at)[0]


@checked
def sweep(
    mdp: Several[MDP],
    learners: Several[Learner],
    steps: Count,
    seeds: Any = 1,
    record_at: list[Count] | None = None,
    workers: Count | None = None,
    executor: Executor | None = None,
    record_every: Count | None = None,
) -> Sweep[Result]:
    """`run` for each learner in each MDP. Results are kept on disk until the code changes.

    Parameters
    ----------
    mdp, learners
        One, or a list, of each.
    steps, seeds, record_at, workers, executor, record_every
        As in `run`.

    Returns
    -------
    Sweep
        The results, with all those of the first MDP first.
    """
    spread = functools.partial(cache.sweep, workers=workers, executor=executor)
    pairs = list(itertools.product(mdp, learners))
    return Sweep(_results(spread, pairs, steps, seeds, record_every, record_at))


def _results(
    spread: Callable, pairs: list, steps: int, seeds: Any, every: int | None, at: list[int] | None
) -> list[Result]:
    """The result of each pair of an MDP and a learner. `spread` computes the jobs."""
    seeds, every, extra = seed_list(seeds), every or steps, np.array(at or [], int)
    if (extra > steps).any():
        raise ValueError(f"record_at holds {extra.max()}: it may go up to steps={steps}")
    records = steps // every + len(extra) + 1
    require_memory(64 * len(pairs) * len(seeds) * records, "these records")
    others = np.unique(np.r_[extra, steps])
    times = np.sort(np.r_[every * np.arange(1, steps // every + 1), others[others % every > 0]])
    batches = parallel.batches(seeds, min(BATCHES, 1 + len(seeds) * steps // _LEAST_BATCH))
    parts = iter(spread(_run_seeds, [(*pair, times, batch) for pair in pairs for batch in batches]))
    results = []
    for mdp, learner in pairs:
        reward, regret, *counts = np.moveaxis(np.concatenate([next(parts) for _ in batches]), 2, 0)
        results.append(Result(mdp, learner, seeds, times, reward, regret, *np.array(counts, int)))
    return results


class _Log(NamedTuple):
    times: np.ndarray
    losses: np.ndarray  # V* - Q* of each pair; in episodes, for each step from the last
    stride: int  # the entries of `losses` for one such step; 0 without episodes
    dont_know: np.ndarray  # the learner's own count, or empty
    totals: np.ndarray  # for each record: reward, regret, work, and that count


class _Place(NamedTuple):
    """Where a run stands, between two slices."""

    step: int = 0
    state: int = 0
    outcome: int = 0
    record: int = 0
    reward: float = 0.0
    regret: float = 0.0
    work: int = 0


def _run_seeds(mdp: MDP, learner: Learner, times: np.ndarray, seeds: Sequence[int]) -> np.ndarray:
    """By seed and record, the totals of `_Log`."""
    world, (memory, block) = world_of(mdp, learner), packed(learner.memory(mdp))
    advance, blank = jit.repeated(_advance, memory), block.copy()
    counter, losses = learner.dont_know(memory), _losses(mdp, learner.episode_length)
    totals, rng = np.empty((len(seeds), len(times), 3 + len(counter))), randomness.Generator(0)
    slices = parallel.Slices(_FIRST_SLICE)
    for row, seed in enumerate(seeds):
        block[:] = blank
        rng.restart(seed)
        log, place = _Log(times, *losses, counter, totals[row]), _Place()
        while place.record < len(times):
            allowed, before = slices.begin((row + place.step / times[-1]) / len(seeds)), place
            place = _Place(*advance(world, memory, rng, log, place, allowed))
            slices.end((place.step - before.step) * STEP_WORK + place.work - before.work)
    return totals


@functools.lru_cache(4)  # every batch of seeds needs them
def _losses(mdp: MDP, horizon: int | None) -> tuple[np.ndarray, int]:
    """The `losses` and the `stride` of a `_Log`."""
    best = solve(mdp.replace(gamma=1) if horizon else mdp, horizon=horizon)
    if horizon:
        return (best.v[:-1, :, None] - best.q)[::-1].ravel(), mdp.rewards.size
    return (best.v[:, None] - best.q).ravel(), 0


def _advance(world: World, memory: Any, rng: Any, log: _Log, place: _Place, allowed: int) -> tuple:
    """The run loop. It returns the new place after the last record, or after `allowed` work."""
    step, state, outcome, record, reward, regret, work = place
    state = signed(np.uint32(state))  # so that the compiler knows it is never negative
    pause = step * STEP_WORK + work + allowed
    episode_left = -step % world.episode_length
    while record < len(log.times) and step * STEP_WORK + work < pause:
        if episode_left == 0:
            state, episode_left = world.first_state(rng), world.episode_length
        outcome, state, spent = world.step(memory, state, rng)
        step, episode_left, work = step + 1, episode_left - 1, work + spent
        reward += world.outcomes.reward[outcome]
        regret += log.losses[np.uint64(episode_left * log.stride + world.outcomes.pair[outcome])]
        if step == log.times[record]:
            totals = log.totals[record]
            totals[0], totals[1], totals[2] = reward, regret, work
            if len(log.dont_know):
                totals[3] = log.dont_know[0]
            record += 1
    return step, state, outcome, record, reward, regret, work


@dataclasses.dataclass(frozen=True, eq=False)
class Trace:
    """One run in full. Step t played `action[t]` in `state[t]`, for `reward[t]`.

    Attributes
    ----------
    state, action, reward
        Of each step.
    visits, q, known
        The visits to each pair, the learner's Q, and its known set. Each has shape
        (steps + 1, S, A), and entry t is from just before step t. The last two are None for a
        learner that has no such thing.
    """

    state: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    visits: np.ndarray
    q: np.ndarray | None
    known: np.ndarray | None

    def to_frame(self) -> "pd.DataFrame":
        """One row for each step."""
        import pandas as pd

        columns = {"state": self.state, "action": self.action, "reward": self.reward}
        return pd.DataFrame(columns).rename_axis("step").reset_index()

    def __repr__(self) -> str:
        return f"Trace({len(self.state)} steps, total reward {self.reward.sum():.6g})"


@checked
def trace(mdp: MDP, learner: Learner, steps: Count, seed: Index = 0) -> Trace:
    """One run in full, with the learner's Q and known set at every step.

    Parameters
    ----------
    mdp, learner, steps
        As in `run`.
    seed
        Fixes the run, which is the one that `run` makes from this seed.

    Returns
    -------
    Trace
    """
    require_memory((steps + 1) * (32 * mdp.rewards.size + 400), "this trace")
    world, (memory, _) = world_of(mdp, learner), packed(learner.memory(mdp))
    advance, rng, place = jit.repeated(_advance, memory), randomness.Generator(seed), _Place()
    times, nothing = np.arange(1, steps + 1), np.zeros(0, int)
    log = _Log(times, np.zeros(mdp.rewards.size), 0, nothing, np.zeros((steps, 3)))

    def beliefs() -> tuple:
        return copy.copy(learner.values(memory)), copy.copy(learner.known(memory, mdp))

    outcomes, seen = [], [beliefs()]
    for _ in range(steps):
        work, place = place.work, _Place(*advance(world, memory, rng, log, place, 1))
        outcomes.append(place.outcome)
        seen.append(beliefs() if place.work > work else seen[-1])
    q, known = (None if each[0] is None else np.array(each) for each in zip(*seen, strict=True))
    state, action = np.divmod(mdp.outcomes.pair[outcomes].astype(int), mdp.n_actions)
    visits = np.zeros((steps + 1, *mdp.shape), int)
    visits[times, state, action] = 1
    return Trace(state, action, mdp.outcomes.reward[outcomes], visits.cumsum(axis=0), q, known)
