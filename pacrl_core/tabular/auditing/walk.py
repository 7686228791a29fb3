"""Follow one run as a series of stretches, in each of which the policy and the bounds are fixed."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pacrl_core import parallel
from pacrl_core._internals import jit, randomness
from pacrl_core.tabular.auditing.gaps import FrozenPolicy, Truth
from pacrl_core.tabular.auditing.sample import Sample, new_sample
from pacrl_core.tabular.bounds import MAX_STEPS
from pacrl_core.tabular.learners.base import NEVER, Learner
from pacrl_core.tabular.stepping import SLICE_WORK, STEP_WORK, World, packed, world_of

DEFAULT_WORK = 5 * 10**9
"""Without `max_steps`, a run is cut off after this much work: some seconds."""

STRETCH_WORK = 100_000
"""What Python spends on one stretch."""

_LARGE_MDP = 500  # pairs, from which a run that skips has four times the work
_ENDLESS_STEPS = 100_000  # the default for a learner whose count can never be settled
_SHORT_RUN = 100_000  # no run is skipped through unless it gets longer than this
_FIRST_STRIDE, _LONGEST_STRIDE = 256, 2**18
_JUMP_STEPS = 2**15  # take about as long as one jump
_TRIAL_STEPS = 2**23  # for which a policy said to be final is watched, if the memory still changes

BROKEN_PROMISE = (
    "{} changed its policy, Q or known set before any pair had had the visits that it promised:"
    " visits_left must count the visit that can change them, and be 0 only if no visit ever will"
)


class Stretch(NamedTuple):
    """Consecutive steps with one policy. A walk ends with an empty one, which shows where."""

    first: int  # the number of its first step
    state: int  # the state at that step
    steps: int
    visits: np.ndarray  # (S,): each state's
    path: np.ndarray | None  # the outcome of each step; None if they were skipped
    policy: FrozenPolicy | None  # None for an episodic learner
    gaps: np.ndarray  # (3, S): a low and a high bound on the true gap, and the frozen policy's gap
    wrong_actions: int  # its steps with a loss above the threshold
    q: np.ndarray | None = None  # these two if the learner shows both
    known: np.ndarray | None = None


class Walk:
    """One run, until its count is settled or infinite, or it is cut off. Iterate over it once.

    Attributes
    ----------
    status, steps, skipped
        As in `Report`.
    promises
        Whether the learner says how many visits must come before its policy can change.
    sample
        Of the steps that the certain bounds leave undecided.
    work, planning
        The work of the walk itself, and that of the learner.
    """

    def __init__(
        self,
        truth: Truth,
        learner: Learner,
        seed: int,
        max_steps: int | None = None,
        skip: bool = True,
        effort: float = 0.0,
    ) -> None:
        self.truth, self.learner, self.mdp = truth, learner, truth.mdp
        self.losses, self.threshold = truth.losses, truth.threshold
        self.world = world_of(self.mdp, learner)
        self.memory, words = packed(learner.memory(self.mdp))
        promised = learner.visits_until_change(self.memory)
        self.promises = promised is not None and not learner.randomised
        self.skips = skip and self.promises and hasattr(self.memory, "absorb")
        self.max_steps = max_steps or (MAX_STEPS if self.promises else _ENDLESS_STEPS)
        large = self.skips and self.losses.size >= _LARGE_MDP
        self.max_work = np.inf if max_steps else DEFAULT_WORK * (4 if large else 1)
        # Sampling and forking have their own randomness, so the run is the one that `run` makes.
        self.rng, self.fork_rng = randomness.Generator(seed), randomness.Generator(seed + MAX_STEPS)
        most_steps = int(min(self.max_steps, self.max_work / STEP_WORK, 10**12))
        self.sample = new_sample(words, most_steps, effort, self.fork_rng)
        self.status, self.escapes_for_ever = "cut off", False
        self.final = False  # whether all that the learner will ever do is known
        self.steps = self.skipped = self.jumps = self.work = self.planning = 0
        self.state = self.world.first_state(self.rng)
        self._wrong = (self.losses > self.threshold).ravel()[self.mdp.outcomes.pair].astype(int)
        self._policy = np.zeros(self.mdp.n_states, int)
        self._watch = jit.repeated(_watch, self.memory)
        self._play(self.state, 0)  # reads the first policy
        self.q, self.known = self._beliefs()

    def __iter__(self) -> Iterator[Stretch]:
        stride, may_skip, over = _FIRST_STRIDE, False, False
        while not over:
            frozen = self.truth.frozen(self._policy.tobytes())
            gaps, promised, quota, final = self._certify(frozen)
            first, state, beliefs = self.steps, self.state, (self.q, self.known)
            over = (final and self._conclude(frozen)) or self._exhausted()
            path, taken = None, self._skip(frozen, quota) if may_skip and not over else None
            if taken is None:
                length = 0 if over else min(stride, self.max_steps - self.steps + self.skipped)
                path = self._step(length, gaps, quota)
                taken = np.bincount(path, minlength=len(self._wrong))
            visits = np.add.reduceat(taken, self.mdp.outcomes.first[: -1 : self.mdp.n_actions])
            self._hold_to_promise(frozen, lapsed=bool(np.count_nonzero(visits >= promised)))
            steps, wrong = self.steps - first, taken @ self._wrong
            yield Stretch(first, state, steps, visits, path, frozen, gaps, wrong, *beliefs)
            # A full stride without a change hints at a long wait: try a jump, or else stride on.
            waiting = path is not None and steps == stride
            stride = min(2 * stride, _LONGEST_STRIDE) if waiting else _FIRST_STRIDE
            may_skip = self.skips and waiting

    def _beliefs(self) -> tuple[Any, Any]:
        """The learner's Q and known set, if it also says when they can change."""
        q, known = self.learner.values(self.memory), self.learner.known(self.memory, self.mdp)
        if q is None or known is None or not self.promises:
            return None, None
        return q.copy(), known.copy()

    def _certify(self, frozen: FrozenPolicy) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
        """Bound the gap in each state.

        Returns the `gaps`, each state's visits for which the policy is promised, its *quota*
        of visits for which the bounds hold, and whether the policy is now final.
        """
        self.work += STRETCH_WORK + 30 * self.losses.size
        table = self.learner.visits_until_change(self.memory) if self.promises else None
        if table is None:
            nothing = np.zeros(self.mdp.n_states)
            gaps = np.array([frozen.chain.reward, frozen.worst_after, frozen.gap])
            if self.learner.randomised:
                gaps[:2] = nothing, self.truth.worst
            return gaps, nothing, np.full(self.mdp.n_states, NEVER), False
        promised = frozen.of(table).astype(int, copy=False)
        # The bounds rely on half of the visits at most, so that they last while the rest are made.
        trusted = np.minimum(promised - promised // 2, frozen.horizon + 1)
        teaches = promised != NEVER
        gaps, work = frozen.bounds(trusted, teaches, self.state)
        self.work += work
        final = np.count_nonzero(teaches[frozen.reachable(self.state)]) == 0
        return gaps, promised, promised - trusted + 1, final

    def _hold_to_promise(self, frozen: FrozenPolicy, lapsed: bool) -> None:
        """Take in the learner's new beliefs. Unless its promise has lapsed, nothing may be new."""
        same_policy = self._policy.tobytes() == frozen.actions.tobytes()
        # A learner that can skip is trusted with its Q, which is slow to read.
        q, known = self._beliefs() if lapsed or not self.skips else (None, None)
        if not (q is None or ((q == self.q).all() and (known == self.known).all())):
            self.q, self.known, same_policy = q, known, False
        if not (same_policy or lapsed):
            raise ValueError(BROKEN_PROMISE.format(self.learner.name))

    def _conclude(self, frozen: FrozenPolicy) -> bool:
        """With the policy final: is it now certain whether mistakes, and escapes, will end?"""
        mistakes = self._recurs(frozen, frozen.gap > self.threshold)
        escapes = self.known is not None and self._recurs(frozen, ~frozen.of(self.known))
        if mistakes is None or escapes is None:
            return False
        self._try_final(frozen)
        self.status, self.escapes_for_ever = "infinite" if mistakes else "settled", escapes
        self.final = True
        return True

    def _try_final(self, frozen: FrozenPolicy) -> None:
        """A verdict on all time rests on a promise, so play on from every state, to test it."""
        before, work = self.sample.memory.copy(), 0
        starts = frozen.reachable(self.state).tolist()
        for trial in range(_TRIAL_STEPS // _LONGEST_STRIDE):
            parallel.checkpoint()
            for start in starts:
                work += self._play(start, _LONGEST_STRIDE // len(starts) + 1 if trial else 16)[2]
                if (self._policy != frozen.actions).any():
                    break
            self._hold_to_promise(frozen, lapsed=False)
            if (self.sample.memory == before).all() or work > DEFAULT_WORK / 10:
                return

    def _recurs(self, frozen: FrozenPolicy, states: np.ndarray) -> bool | None:
        """False if `states` will never come again, True if they will for ever, and else None."""
        exposed = frozen.chain.reaches(states)
        if not exposed[self.state]:
            return False
        return None if frozen.chain.reaches(~exposed)[self.state] else True

    def _exhausted(self) -> bool:
        """Whether the walk has used up its limit, in steps or in work."""
        work, stepped = self.work + self.planning + self.truth.work, self.steps - self.skipped
        used = max(stepped / self.max_steps, self.steps / MAX_STEPS, work / self.max_work)
        parallel.checkpoint(round(used / 2, 3))  # the forks are the second half; 0 costs nothing
        if used >= 1 and self.truth.worst.max() <= self.threshold:
            self.status = "settled"  # no policy at all can make a mistake
        return used >= 1

    def _step(self, length: int, gaps: np.ndarray, quota: np.ndarray) -> np.ndarray:
        """Take up to `length` steps one by one, and return their outcomes."""
        path, self.state, planning = self._play(self.state, length, gaps, quota)
        self.steps += len(path)
        self.work, self.planning = self.work + 2 * STEP_WORK * len(path), self.planning + planning
        return path

    def _play(self, state: int, length: int, *tables: np.ndarray) -> tuple[np.ndarray, int, int]:
        """Call `_watch`. Without the last `tables` of a `_Watch`, it samples and limits nothing."""
        tables = tables or (np.zeros((3, self.mdp.n_states)), np.full(self.mdp.n_states, NEVER))
        path = np.empty(length, int)
        watch = _Watch(self.sample, self.threshold, self.steps, path, self._policy, *tables)
        length, state, work = self._watch(self.world, self.memory, self.rng, state, watch)
        return path[:length], state, work

    def _skip(self, frozen: FrozenPolicy, quota: np.ndarray) -> np.ndarray | None:
        """Jump, if that pays. Returns how many times each of the MDP's outcomes came."""
        spare = np.minimum(quota - 1, (NEVER - 2**20 - self.steps) // self.mdp.n_states)
        # Short jumps are slower than stepping, which tells once a run has made many.
        worth = max(4 * _FIRST_STRIDE, _SHORT_RUN - self.steps, min(self.jumps, _JUMP_STEPS))
        taken, self.state, work = frozen.jump(self.state, spare, worth, self.rng)
        self.work += work
        if taken is not None:
            outcomes, steps = self.mdp.outcomes, int(taken.sum())
            for each in taken.nonzero()[0].tolist():
                state, action = divmod(int(outcomes.pair[each]), self.mdp.n_actions)
                reward, successor = outcomes.reward[each], outcomes.successor[each]
                self.memory.absorb(state, action, reward, successor, taken[each])
            self.steps, self.skipped = self.steps + steps, self.skipped + steps
            self.jumps += 1
        return taken


class _Watch(NamedTuple):
    sample: Sample  # is offered the steps whose bounds lie on both sides of the threshold
    threshold: float
    first: int  # the number of the first step
    path: np.ndarray  # room for the outcomes
    policy: np.ndarray  # kept equal to the learner's
    gaps: np.ndarray
    quota: np.ndarray  # each state's visits for which the bounds hold


def _watch(world: World, memory: Any, rng: Any, state: int, watch: _Watch) -> tuple[int, int, int]:
    """Step until the path is full, a quota is used up, or the policy changes.

    Returns the steps, the state, and the learner's work.
    """
    steps, work, changed, lapsed = 0, 0, False, False
    if len(watch.path) == 0:
        _read_policy(memory, watch.policy)
    while steps < len(watch.path) and work < SLICE_WORK and not (changed or lapsed):
        if watch.gaps[0, state] <= watch.threshold < watch.gaps[1, state]:
            watch.sample.offer(watch.first + steps, state, watch.gaps[2, state])
        watch.quota[state] -= 1
        lapsed = watch.quota[state] == 0
        watch.path[steps], state, spent = world.step(memory, state, rng)
        steps += 1
        if spent:
            work, changed = work + spent + len(watch.policy), _read_policy(memory, watch.policy)
    return steps, state, work


@jit.inline
def _read_policy(memory: Any, policy: np.ndarray) -> bool:
    changed = False
    for state in range(len(policy)):
        action = memory.greedy(state)
        changed |= action != policy[state]
        policy[state] = action
    return changed
