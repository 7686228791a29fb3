"""The three conditions of Proposition 1, checked against the true MDP throughout a run."""

from typing import NamedTuple

import numpy as np

from pacrl_core.tabular.auditing.walk import Stretch, Walk


class Condition(NamedTuple):
    """One condition of Proposition 1: a quantity that must stay within a limit at every step.

    Attributes
    ----------
    limit
        The most that the quantity may be: ε for optimism and accuracy, and ζ for complexity.
    worst
        The most that it was.
    first_failure
        The step at which it first passed the limit, or None.
    final
        Whether the audit saw all that the learner will ever do.
    """

    limit: float
    worst: float = -np.inf
    first_failure: int | None = None
    final: bool = False

    @property
    def held(self) -> bool | None:
        """True if it holds for ever, False if it failed, and None if the audit stopped too soon."""
        if self.first_failure is not None:
            return False
        return True if self.final else None

    @property
    def verdict(self) -> str:
        """`held` in a word: "held", "failed" or "undecided"."""
        return {True: "held", False: "failed", None: "undecided"}[self.held]

    def after(self, value: float, step: int, rounding: float = 0.0) -> "Condition":
        """The condition once the quantity has had this value at this step."""
        fails = self.first_failure is None and value > self.limit + rounding
        return Condition(self.limit, max(self.worst, value), step if fails else self.first_failure)

    def __str__(self) -> str:
        when = "" if self.first_failure is None else f" at step {self.first_failure:,}"
        worst = "worst" if self.final else "worst so far"
        return f"{self.verdict}{when} ({worst} {self.worst:.3g}, limit {self.limit:.3g})"


class Conditions:
    """Watches the stretches of a learner that shows its Q and its known set.

    optimism: V*(s) - V_t(s) ≤ ε.  accuracy: V_t(s) - V^{π_t}_{M_K}(s) ≤ ε.
    complexity, if there is a ζ: at most ζ steps change Q or K, or play a pair outside K.
    """

    def __init__(self, walk: Walk, epsilon: float, zeta: float | None) -> None:
        self.walk, self.truth = walk, walk.truth
        self.optimism = self.accuracy = Condition(epsilon)
        self.complexity = Condition(np.inf if zeta is None else zeta, 0)
        self._last: Stretch | None = None

    def see(self, stretch: Stretch) -> None:
        last, self._last = self._last, stretch
        # The walk makes a new object only of a new policy, Q or K.
        if last is None or last.q is not stretch.q or last.policy is not stretch.policy:
            # An update ends a stretch. If that step was an escape too, it has been counted already.
            if last is not None and not self._escapes(last)[-1]:
                events = self.complexity.worst + 1
                self.complexity = self.complexity.after(events, stretch.first - 1)
            self._check_values(stretch)
        events, step = self.complexity.worst + int(stretch.visits @ self._unknown), 0
        if events > self.complexity.limit and self.complexity.first_failure is None:
            allowed = int(self.complexity.limit - self.complexity.worst)
            step = stretch.steps - 1  # in a jump, all we know is that it failed by the end
            if stretch.path is not None:
                step = self._escapes(stretch).nonzero()[0][allowed]
        self.complexity = self.complexity.after(events, stretch.first + int(step))

    def verdicts(self) -> dict[str, Condition]:
        """The conditions, once the walk has ended."""
        walk, found = self.walk, {"optimism": self.optimism, "accuracy": self.accuracy}
        if self.complexity.limit < np.inf:
            events = np.inf if walk.escapes_for_ever else 0
            found["complexity"] = self.complexity.after(events, walk.steps)
        return {name: each._replace(final=walk.final) for name, each in found.items()}

    def _check_values(self, stretch: Stretch) -> None:
        """V_t - V_K is the value in M_K of V_t's Bellman errors, which is not lost in rounding."""
        truth, policy, known = self.truth, stretch.policy, stretch.known
        assert policy and stretch.q is not None and known is not None
        q = np.where(truth.mdp.allowed, stretch.q.clip(*truth.mdp.value_range), -np.inf)
        if np.isnan(v := q.max(axis=1)).any():
            raise ValueError(f"{self.walk.learner.name} has NaN in its Q at step {stretch.first:,}")
        errors = policy.of(np.where(known, truth.shortfall(v[:, None], v), v[:, None] - q))
        self._unknown, error = ~policy.of(known), np.zeros(len(v))
        truth.evaluate(policy.chain._replace(reward=errors).ending_at(self._unknown), error)
        step, rounding = stretch.first, truth.rounding
        self.optimism = self.optimism.after(float((truth.v - v).max()), step, rounding)
        self.accuracy = self.accuracy.after(float(error.max()), step, rounding)

    def _escapes(self, stretch: Stretch) -> np.ndarray:
        assert stretch.known is not None
        return ~stretch.known.ravel()[self.truth.mdp.outcomes.pair[stretch.path]]
