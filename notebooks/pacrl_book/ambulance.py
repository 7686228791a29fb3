"""Chapter 8: the plain rules beside the learners, and the exercise's check."""

import itertools
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pacrl_book import exercises, paper_plots
from pacrl_core.experiments import paper

RULES = [rule.name for rule in paper.BASELINES]
BETTER_RULE = "the better plain rule"


def with_better_rule(summary: pd.DataFrame) -> pd.DataFrame:
    """Regret by problem and agent, where one column has the lesser of the two rules' regrets."""
    regrets = paper_plots.table(summary, "regret")
    return regrets.drop(columns=RULES).assign(**{BETTER_RULE: regrets[RULES].min(axis=1)})


def rules_against_learners(summary: pd.DataFrame) -> str:
    """A sentence on how often the better rule beats all learners, and the worse loses to all."""
    regrets = paper_plots.table(summary, "regret")
    rules, learners = regrets[RULES], regrets.drop(columns=RULES)
    wins = (rules.min(axis=1) < learners.min(axis=1)).sum()
    losses = (rules.max(axis=1) > learners.max(axis=1)).sum()
    return (
        f"The better rule has less mean regret than every learner in {wins} of these"
        f" {len(regrets)} settings. The worse rule has more than every learner in {losses}."
    )


@exercises.check
def check_best_place(best_place: Callable[[float, float, np.ndarray], float]) -> None:
    """The answer must cost no more than the best of a fine grid of places."""
    calls, places = np.linspace(0, 1, 201) ** 2, np.linspace(0, 1, 401)

    def cost(x: float, alpha: float, a: ArrayLike) -> np.ndarray:
        response = np.abs(np.subtract.outer(a, calls)).mean(axis=-1)
        return alpha * np.abs(np.subtract(x, a)) + (1 - alpha) * response

    for alpha, x in itertools.product((0, 0.25, 0.75, 1), (0.0, 0.3, 0.9)):
        found, costs = best_place(x, alpha, calls), cost(x, alpha, places)
        if np.isclose(found, calls.mean()):
            hint = "the mean minimises the squared distance, and we pay the distance"
        elif np.isclose(found, np.median(calls)):
            hint = "the median forgets the cost of moving"
        else:
            hint = "move only while a step saves more than it costs"
        assert cost(x, alpha, found) <= costs.min() + 1e-4, (
            f"from x = {x} at α = {alpha} the best place is {places[costs.argmin()]:.2f},"
            f" not {found:.2f}: {hint}"
        )
