"""Add up the stretches of a walk, and then what the forks decide."""

from typing import NamedTuple

import numpy as np

from pacrl_core.tabular.auditing.conditions import Conditions
from pacrl_core.tabular.auditing.episodes import EpisodicWalk
from pacrl_core.tabular.auditing.evidence import Evidence
from pacrl_core.tabular.auditing.forks import Forks
from pacrl_core.tabular.auditing.gaps import tighten
from pacrl_core.tabular.auditing.walk import Walk

KEPT_STEPS = 200_000
"""The longest run for which each step's gap is kept."""

_STEPS, _LOW, _HIGH = range(3)  # the first rows of the counts
_FEWEST_ROLLOUTS = 4  # that the work must allow for each step at which it forks


class Gaps(NamedTuple):
    """What the audit knows of each step of a short run.

    Attributes
    ----------
    state, action
        The pair that was played.
    low, high
        The true gap lies between these. Where forks decided the step, one of them is 4ε.
    frozen
        The gap of the greedy policy, were it never to change.
    loss
        V*(s) - Q*(s, a) of the action played.
    """

    state: np.ndarray
    action: np.ndarray
    low: np.ndarray
    high: np.ndarray
    frozen: np.ndarray
    loss: np.ndarray


class Ledger:
    """The `mistakes` of a walk, as (low, high), and for a short run its `gaps`.

    The `counts` have a column for each step if the gaps are kept, and else for each stretch. Their
    rows are the steps, and those that are bad by the low bound, by the high one, by the frozen
    policy and by their action.
    """

    def __init__(self, walk: Walk | EpisodicWalk, conditions: Conditions | None) -> None:
        self.walk, self.conditions = walk, conditions
        self.gaps: Gaps | None = None

    def count(self, effort: float, risk: float) -> bool:
        """Follow the walk to its end, and then fork. Says whether any fork was needed."""
        walk, columns, paths, gaps = self.walk, [], [], []
        state_of = walk.mdp.outcomes.pair // walk.mdp.n_actions
        for stretch in walk:
            bad = (stretch.gaps > walk.threshold) @ stretch.visits
            columns.append((stretch.steps, *bad.tolist(), stretch.wrong_actions))
            if not walk.skipped and stretch.first + stretch.steps <= KEPT_STEPS:
                paths.append(np.array(stretch.path))
                gaps.append(stretch.gaps[:, state_of[stretch.path]])
            if self.conditions:
                self.conditions.see(stretch)
        self.counts = np.array(columns, int).T
        if len(paths) == len(columns):
            gaps.append(stretch.gaps[:, [stretch.state]])
            self._keep(np.hstack(paths), np.ascontiguousarray(np.hstack(gaps)))
        self.mistakes = low, high = self._decided()
        if not isinstance(walk, Walk) or low == high or walk.sample.filled[0] == 0:
            return False
        self._fork(walk, effort, risk)
        return True

    def _keep(self, path: np.ndarray, gaps: np.ndarray) -> None:
        """Count step by step. `gaps` has a column for each, and one for where the walk ended."""
        walk, learner = self.walk, self.walk.learner
        if isinstance(walk, Walk) and not (learner.randomised or learner.learns_at_random):
            tighten(walk.truth, path, gaps[0], gaps[1])
        state, action = np.divmod(walk.mdp.outcomes.pair[path].astype(int), walk.mdp.n_actions)
        low, high, frozen = gaps[:, :-1]
        self.gaps = Gaps(state, action, low, high, frozen, walk.losses[state, action])
        bad = (gap > walk.threshold for gap in self.gaps[2:])
        self.counts = np.array([np.ones(len(path), bool), *bad], int)

    def _fork(self, walk: Walk, effort: float, risk: float) -> None:
        """Narrow the count by forking at a sample of the undecided steps."""
        (low, _), sample, forks = self.mistakes, walk.sample, Forks(walk, effort)
        slots, widths = sample.thinned(1 + int(forks.affordable / _FEWEST_ROLLOUTS), walk.fork_rng)
        steps = sample.step[slots]
        columns = self.counts[_STEPS].cumsum().searchsorted(steps, side="right")
        undecided = self.counts[_LOW, columns] < self.counts[_HIGH, columns]
        evidence = Evidence(forks, slots, widths, sample.frozen[slots], undecided, risk)
        evidence.gather()
        bad = undecided & (evidence.in_favour >= evidence.decisive)
        good = undecided & (evidence.against >= evidence.decisive) & ~bad
        np.add.at(self.counts[_LOW], columns[bad], 1)
        np.add.at(self.counts[_HIGH], columns[good], -1)
        if self.gaps is not None:
            self.gaps.low[steps[bad]] = np.nextafter(walk.threshold, np.inf)
            self.gaps.high[steps[good]] = walk.threshold
        (fewest, most), decided = evidence.count(), self._decided()
        most += int(sample.offered[0] - widths.sum())  # the steps of a last block with no pick yet
        fewest = min(max(decided[0], low + fewest), decided[1])
        self.mistakes = fewest, max(fewest, min(decided[1], low + most))

    def _decided(self) -> tuple[int, int]:
        return int(self.counts[_LOW].sum()), int(self.counts[_HIGH].sum())
