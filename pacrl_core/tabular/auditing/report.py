"""`audit`, and its report."""

import dataclasses
import html
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from pacrl_core import parallel
from pacrl_core.checks import Count, Index, NonNegative, OpenUnit, Positive, checked
from pacrl_core.tabular import bounds
from pacrl_core.tabular.auditing.conditions import Condition, Conditions
from pacrl_core.tabular.auditing.counting import Gaps, Ledger
from pacrl_core.tabular.auditing.episodes import EpisodicWalk
from pacrl_core.tabular.auditing.gaps import Truth
from pacrl_core.tabular.auditing.walk import Walk
from pacrl_core.tabular.learners.base import Learner
from pacrl_core.tabular.mdp import MDP

if TYPE_CHECKING:
    import pandas as pd

_MEANINGS = {
    "settled": "No further mistake can happen.",
    "infinite": "The mistakes will never stop.",
    "cut off": "More mistakes may follow.",
}


@dataclasses.dataclass(frozen=True, eq=False)
class Report:
    """What `audit` found. For an episodic learner, read "episodes" for "steps".

    Attributes
    ----------
    learner
        The learner that was audited.
    epsilon
        The ε that was given. A mistake is a step whose gap is above 4ε.
    status
        "settled" if no further mistake can happen, "infinite" if they go on for ever with
        probability 1, and "cut off" if a limit came first.
    mistakes
        (low, high): the mistakes of the whole infinite run lie between these. When cut off, high
        is infinite.
    mistakes_so_far
        (low, high) for the `steps` that ran.
    frozen_mistakes
        A usual stand-in: the steps so far at which the greedy policy, frozen, was over 4ε short.
    wrong_actions
        Another: the steps so far whose action had V*(s) - Q*(s, a) above 4ε.
    steps
        The steps that ran. Unless the audit was cut off, the rest of the run is foreseen.
    skipped
        Those of them that were jumped through, and not taken one by one.
    confidence
        The chance that every interval in the report is right. It is 1 if no fork was used.
    bound
        B1, the most mistakes that Proposition 1 allows if its conditions hold. None for a learner
        with no ζ.
    conditions
        A `Condition` for each of "optimism", "accuracy" and, if there is a ζ, "complexity". Empty
        unless the learner is greedy, and shows its Q and its known set.
    gaps
        `Gaps`, with bounds on the gap at each step. None if the run was skipped through, or
        passed 200,000 steps.
    history
        The rows of `to_frame()`, as an array.
    """

    learner: Learner
    epsilon: float
    status: str
    mistakes: tuple[float, float]
    mistakes_so_far: tuple[int, int]
    frozen_mistakes: int
    wrong_actions: int
    steps: int
    skipped: int
    confidence: float
    bound: float | None
    conditions: dict[str, Condition]
    gaps: Gaps | None
    history: np.ndarray

    def to_frame(self) -> "pd.DataFrame":
        """The counts over time: `step`, then `low`, `high`, `frozen` and `wrong_action` so far.

        `low` and `high` use only the steps that were decided one by one, so they can end further
        apart than `mistakes_so_far`.
        """
        import pandas as pd

        return pd.DataFrame(self.history, columns=["step", "low", "high", "frozen", "wrong_action"])

    def to_row(self) -> dict[str, Any]:
        """The report as one row of a table.

        `mistakes` becomes `mistakes_low` and `mistakes_high`, and `mistakes_so_far` becomes
        `so_far_low` and `so_far_high`. `conditions` is "failed" if any did, and else "held" or
        "undecided". It is None, and `bound` is NaN, for a learner that has no conditions.
        """
        verdicts = {condition.verdict for condition in self.conditions.values()}
        return {
            "status": self.status,
            "mistakes_low": float(self.mistakes[0]),
            "mistakes_high": float(self.mistakes[1]),
            "so_far_low": self.mistakes_so_far[0],
            "so_far_high": self.mistakes_so_far[1],
            "frozen_mistakes": self.frozen_mistakes,
            "wrong_actions": self.wrong_actions,
            "steps": self.steps,
            "bound": math.nan if self.bound is None else self.bound,
            "conditions": next((v for v in ("failed", "undecided", "held") if v in verdicts), None),
        }

    def _title(self) -> str:
        unit = "episodes" if self.learner.episode_length else "steps"
        return f"{self.learner}: {self.status} after {self.steps:,} {unit}"

    def _count(self) -> str:
        so_far = "" if self.status == "settled" else " so far"
        return "{:,} to {:,}".format(*self.mistakes_so_far) + so_far

    def __repr__(self) -> str:
        lines = [
            self._title(),
            f"  gap > {4 * self.epsilon:.4g}: {self._count()}",
            f"  frozen policy: {self.frozen_mistakes:,}; wrong action: {self.wrong_actions:,}",
            *([] if self.bound is None else [f"  bound: {self.bound:.3g}"]),
            *(f"  {name} {condition}" for name, condition in self.conditions.items()),
        ]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        """The counts, each with a bar on one logarithmic scale, and then the conditions."""
        sure = "for certain" if self.confidence == 1 else f"{100 * self.confidence:g}% confident"
        mistakes = f"{self._count()} ({sure})", self.mistakes_so_far[1]
        rows = {
            f"mistakes (gap > {4 * self.epsilon:.4g})": mistakes,
            "by the frozen policy": (f"{self.frozen_mistakes:,}", self.frozen_mistakes),
            "wrong actions": (f"{self.wrong_actions:,}", self.wrong_actions),
            **({"bound of Proposition 1": (f"{self.bound:.3g}", self.bound)} if self.bound else {}),
            **{name: (str(condition), 0) for name, condition in self.conditions.items()},
        }
        longest, body = math.log1p(max(1, *(size for _, size in rows.values()))), ""
        for name, (text, size) in rows.items():
            bar = f"background:#0072B2;height:0.8em;width:{8 * math.log1p(size) / longest:.1f}em"
            body += f'<tr><th>{html.escape(name)}</th><td>{text}</td><td><div style="{bar}">'
            body += "</div></td></tr>"
        # The classes keep MathJax from reading a label with dollar signs as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(self._title())}.</b>'
            f' {_MEANINGS[self.status]}</p><table class="dataframe"><tr><th></th><th></th>'
            f"<th>log scale</th></tr>{body}</table></div>"
        )


@checked
def audit(
    mdp: MDP,
    learner: Learner,
    epsilon: Positive,
    delta: OpenUnit = 0.1,
    seed: Index = 0,
    max_steps: Count | None = None,
    confidence: OpenUnit = 0.99,
    effort: NonNegative = 1.0,
    skip: bool = True,
) -> Report:
    """Count the steps of one infinite run at which the learner's own policy is over 4ε below V*.

    That policy includes all of the learner's future learning.

    Parameters
    ----------
    mdp
        The true MDP. Its gamma must be below 1, unless the learner is episodic.
    learner
        Whose mistakes to count. For an episodic learner, the count is of episodes.
    epsilon
        The ε of Proposition 1, in the MDP's reward units. A step is a mistake if its gap is above
        4ε, and optimism and accuracy may each be off by ε.
    delta
        The δ of Proposition 1. It enters only the report's `bound`.
    seed
        Fixes the run. Until its first jump, it is the run that `run` and `trace` make.
    max_steps
        The most steps to take one by one; skipped ones are free. By default the run is cut off
        after some seconds' worth of counted work, or at 100,000 steps if it can never settle.
    confidence
        The chance, at least, that all intervals that rest on forks are right together.
    effort
        Scales the work spent on forks, which is a few seconds at 1. More narrows the interval, and
        0 leaves only what is certain.
    skip
        With False, take every step one by one.

    Returns
    -------
    Report
        The count as an interval, whether it is final, and the bound with its conditions.
    """
    bounds.countable(mdp, vars(learner).get("m") or 1)
    walk: Walk | EpisodicWalk
    zeta = conditions = None
    if learner.episode_length:
        walk = EpisodicWalk(mdp, learner, epsilon, seed, max_steps)
    else:
        walk = Walk(Truth(mdp, epsilon), learner, seed, max_steps, skip, effort)
        if walk.q is not None:
            zeta = learner.zeta(mdp)
            conditions = Conditions(walk, epsilon, zeta)
    ledger = Ledger(walk, conditions)
    (forked,) = parallel.spread(ledger.count, [(effort, 1 - confidence)], progress="audit")
    (low, high), history = ledger.mistakes, np.c_[np.zeros(5, int), ledger.counts].cumsum(axis=1).T
    whole_run = {"settled": (low, high), "cut off": (low, math.inf), "infinite": (math.inf,) * 2}
    return Report(
        learner=learner,
        epsilon=epsilon,
        status=walk.status,
        mistakes=whole_run[walk.status],
        mistakes_so_far=(low, high),
        frozen_mistakes=int(history[-1, 3]),
        wrong_actions=int(history[-1, 4]),
        steps=walk.steps,
        skipped=walk.skipped,
        confidence=confidence if forked else 1.0,
        bound=None if zeta is None else bounds.proposition_1(mdp, zeta, epsilon, delta),
        conditions=conditions.verdicts() if conditions else {},
        gaps=ledger.gaps,
        history=history,
    )
