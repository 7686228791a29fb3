"""Fork the whole learner at an undecided step, and let each copy live on.

One *rollout* adds up X = Σ γ^k Δ(s_k, a_k), whose mean is the gap. Two things keep it short and
small, for it takes about (the largest X) / 4ε rollouts to rule out a rare, large loss.

- **Roulette.** In place of discounting a step by γ, go on with the chance γ. That leaves the mean
  as it is. A rollout does so once the discount is small, and a *quick* one also until its first
  loss, so that where nothing is lost it takes only 1 / (1 - γ) steps.
- **A cap.** Once X passes a cap, stop. The rest lies between 0 and G, the gap of the worst policy.
"""

from typing import Any, NamedTuple

import numpy as np

from pacrl_core import parallel
from pacrl_core._internals import jit
from pacrl_core._internals.randomness import uniform
from pacrl_core.tabular.auditing.sample import Sample, copy_words
from pacrl_core.tabular.auditing.walk import Walk
from pacrl_core.tabular.stepping import SLICE_WORK, STEP_WORK, World

FORK_WORK = 2 * 10**9
"""The work spent on rollouts, at an effort of 1."""

_SMALL_DISCOUNT = 0.1
_LONGEST_ROLLOUT = 10**5


class _Rollouts(NamedTuple):
    """What to roll out, and room for the results."""

    sample: Sample
    slot: np.ndarray
    quick: np.ndarray
    cap: np.ndarray
    low: np.ndarray  # X, with nothing for what the cap cut off
    high: np.ndarray  # X, with G for it
    losses: np.ndarray  # Δ of each pair
    worst_after: np.ndarray  # Δ + γ P G
    gamma: float


class Forks:
    """Rolls out from the sample of a walk that has ended, while there is work `left`."""

    def __init__(self, walk: Walk, effort: float) -> None:
        self.walk, self.truth = walk, walk.truth
        self.left = self.work = effort * FORK_WORK
        step_work = STEP_WORK + walk.planning / (walk.steps - walk.skipped)
        rollout_work = step_work / (1 - walk.mdp.gamma) + len(walk.sample.memory)
        self.affordable = self.work / rollout_work  # about so many quick rollouts

    def roll(self, slots: np.ndarray, quick: np.ndarray) -> np.ndarray:
        """One rollout from each slot, as far as the work lasts.

        Returns three rows: a low and a high X, between whose means the gap lies, and the most that
        the high one could have been.
        """
        walk, truth, worst = self.walk, self.truth, self.truth.worst.max()
        caps, (low, high) = np.where(quick, worst / 4, worst), np.empty((2, len(slots)))
        tables = truth.losses.ravel(), truth.worst_after.ravel()
        rollouts = _Rollouts(walk.sample, slots, quick, caps, low, high, *tables, truth.mdp.gamma)
        roll, done = jit.specialised(_roll, walk.memory), 0
        while done < len(slots) and self.left > 0:
            parallel.checkpoint(1 - self.left / self.work / 2)  # the walk was the first half
            allowed = int(min(self.left, SLICE_WORK))
            done, work = roll(walk.world, walk.memory, walk.fork_rng, rollouts, done, allowed)
            self.left -= work
        return np.array([low, high, caps + worst])[:, :done]


def _roll(
    world: World, memory: Any, rng: Any, rollouts: _Rollouts, done: int, allowed: int
) -> tuple[int, int]:
    """Make the rollouts after the first `done`, for `allowed` work. Returns `done` and the work."""
    sample, work = rollouts.sample, 0
    while done < len(rollouts.slot) and work <= allowed:
        slot = rollouts.slot[done]
        copy_words(sample.snapshots[slot], sample.memory)
        state, total, discount, rest = sample.state[slot], 0.0, 1.0, 0.0
        for steps_left in range(_LONGEST_ROLLOUT, -1, -1):
            outcome, state, planning = world.step(memory, state, rng)
            pair, work = world.outcomes.pair[outcome], work + STEP_WORK + planning
            total += discount * rollouts.losses[pair]
            if total > rollouts.cap[done] or steps_left == 0:
                rest = discount * (rollouts.worst_after[pair] - rollouts.losses[pair])
                break
            if discount > _SMALL_DISCOUNT and (total > 0 or not rollouts.quick[done]):
                discount *= rollouts.gamma
            elif uniform(rng) >= rollouts.gamma:
                break
        rollouts.low[done], rollouts.high[done] = total, total + rest
        done, work = done + 1, work + len(sample.memory)
    return done, work
