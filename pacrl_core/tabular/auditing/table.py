"""`audits`: many audits as one table, through the sweep cache."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

from pacrl_core import cache, parallel, sweeps
from pacrl_core.checks import Count, NonNegative, OpenUnit, Positive, check, checked, seed_list
from pacrl_core.tabular.auditing.report import audit
from pacrl_core.tabular.learners.base import Learner
from pacrl_core.tabular.mdp import MDP
from pacrl_core.tabular.running import BATCHES

if TYPE_CHECKING:
    import pandas as pd


@checked
def audits(
    mdps: Any,
    learners: Any,
    epsilon: Positive,
    delta: OpenUnit = 0.1,
    seeds: Any = 1,
    max_steps: Count | None = None,
    confidence: OpenUnit = 0.99,
    effort: NonNegative = 1.0,
    workers: Count | None = None,
    executor: Executor | None = None,
) -> "pd.DataFrame":
    """`audit` each learner on each MDP from each seed. Results are kept in the sweep cache.

    Parameters
    ----------
    mdps
        An MDP, a list of them, or a dictionary of them by name.
    learners
        A learner, a list of them, or a dictionary of them by name. In a dictionary, a function
        of (mdp, epsilon, delta), such as `RMax.for_guarantee`, makes a learner for each MDP.
    epsilon, delta, max_steps, confidence, effort
        As in `audit`. With `effort=0` an audit takes milliseconds, and gives certain bounds only.
    seeds
        A number n, for the seeds 0 to n - 1, or a list of seeds.
    workers
        The number of threads. By default there is one for each core.
    executor
        Where to run in place of threads, such as on a Dask cluster.

    Returns
    -------
    DataFrame
        One row for each `mdp`, `learner` and `seed`, with the columns of `Report.to_row`.
    """
    import pandas as pd

    labels, jobs = [], []
    for mdp_name, mdp in _named("mdps", mdps, MDP).items():
        for name, given in _named("learners", learners, Learner).items():
            learner = given if isinstance(given, Learner) else given(mdp, epsilon, delta)
            for batch in parallel.batches(seed_list(seeds), BATCHES):
                labels.append({"mdp": mdp_name, "learner": name})
                jobs.append((mdp, learner, epsilon, delta, batch, max_steps, confidence, effort))
    found = cache.sweep(_rows, jobs, workers, executor, progress="audits")
    pairs = zip(labels, found, strict=True)
    return pd.DataFrame([label | row for label, rows in pairs for row in rows])


def _named(name: str, given: Any, kind: Any) -> dict[Any, Any]:
    if isinstance(given, Mapping):
        kind = Learner | Callable if kind is Learner else kind
        return {label: check(name, each, kind) for label, each in given.items()}
    things = check(name, given, sweeps.Several[kind])
    return dict(zip(sweeps.labels(things), things, strict=True))


def _rows(
    mdp: MDP, learner: Learner, epsilon: float, delta: float, seeds: list[int], *limits: Any
) -> list[dict[str, Any]]:
    return [
        {"seed": seed} | audit(mdp, learner, epsilon, delta, seed, *limits).to_row()
        for seed in seeds
    ]
