"""Jump through a long stretch of one policy, by drawing only how often each transition happens.

A jump is a number of excursions from the present state, the *anchor*, back to itself. It ends early
if it meets a *stop*: a state that cannot lead back, or that has too few visits to spare.

Watch a chain only while it is outside one state, and what you see is again a Markov chain. Hide
the states one by one until only the anchor and the stops are left, and the jump is easy to draw.
Then put them back in reverse order: each transition drawn so far either was direct or went through
the state put back, which is one binomial draw. The cost is that of solving a sparse linear system,
however long the jump.

The number of excursions is chosen so that the chance of overdrawing a state's visits is below
1e-19, which is less than the rounding of the probabilities. Only such a draw is discarded.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from pacrl_core.tabular import markov

MAX_STATES = 2000
"""A jump is tried only among this many reachable states or fewer."""

_FEW_STATES, _LONG_WAIT = 200, 10**4  # among more states, only a wait of so many visits repays it
_MOST_DETOURS = _FEW_STATES**3 // 2  # enough for few states that all lead to each other
_SURPRISE = math.log(2e22)  # ln(MAX_STATES / 1e-19)
_STATE_WORK, _DETOUR_WORK = 50_000, 30
_KEPT_CELLS = 40_000  # in the matrices that one policy remembers


class _Hidden(NamedTuple):
    """A state that was hidden, as the states that were then still in sight see it."""

    state: int
    sources: np.ndarray  # the states that lead to it
    targets: np.ndarray  # those that it leads to
    leaving: float  # its chance of leading to any of them
    detour: np.ndarray  # for each source and target, the share of their moves that go through it


class Skipper:
    """Jumps along one chain. Most jumps meet the anchor and the stops of an earlier one."""

    def __init__(self, chain: markov.Chain) -> None:
        self.chain, remember = chain, functools.lru_cache(_KEPT_CELLS // len(chain.end) ** 2)
        self._excursions = remember(functools.partial(_Excursions, chain))

    def jump(
        self, anchor: int, spare: np.ndarray, worth: float, rng: np.random.Generator
    ) -> tuple[np.ndarray | None, int, int]:
        """Run the chain from `anchor`, leaving each state at most `spare` times.

        Returns how often each entry of the chain was taken, the last state, and the work. The
        counts are None if a jump would be shorter than `worth` steps on average.
        """
        stop, work = (spare <= 0) | ~self.chain.reaches(np.arange(len(spare)) == anchor), 0
        while not stop[anchor]:
            trips = self._excursions(anchor, stop.tobytes())
            inner, size = trips.inner, len(trips.states)
            wait = spare[inner].min(initial=spare[anchor])
            if size > (MAX_STATES if wait > _LONG_WAIT else _FEW_STATES):
                break
            work += _STATE_WORK * size + _DETOUR_WORK * trips.prepare()
            if trips.detours > _MOST_DETOURS:
                break
            # A state's visits in k excursions are at most (√(k visits) + √(returns surprise))².
            root = np.sqrt(spare[inner])
            room = root - np.sqrt(trips.returns * _SURPRISE)
            if not (roomy := room >= root / 2).all():
                stop[inner[~roomy]] = True
                continue
            with np.errstate(divide="ignore", over="ignore"):
                most = (room**2 / trips.visits).min(initial=2.0**62)
            # Keeping few digits makes the run the same on every processor.
            number = min(int(spare[anchor]), int(np.float32(most * (1 - 1e-6))))
            if min(number, 1 / max(trips.exits.sum(), 1e-300)) * (1 + trips.visits.sum()) < worth:
                break
            counts, last = _draw(trips.matrix, trips.hidden, trips.exits, number, rng)
            if (counts.sum(axis=1) > spare[trips.states]).any():
                break
            taken = np.zeros(len(self.chain.successor), int)
            taken[trips.entries] = _share(counts, trips.edges, trips.chances, rng)
            return taken, int(trips.states[last]), work
        return None, anchor, work


class _Excursions:
    """From an anchor, back to it or to a stop. `stops` holds the bytes of a mask.

    `states` has all that they can meet: the anchor, then the stops, and then the `inner` ones.
    """

    def __init__(self, chain: markov.Chain, anchor: int, stops: bytes) -> None:
        stop = np.frombuffer(stops, bool)
        self.chain, self.detours = chain.ending_at(stop), -1
        met = self.chain.reachable(anchor)
        self.inner = met[~stop[met] & (met != anchor)]
        self.states = np.concatenate([[anchor], met[stop[met]], self.inner])

    def prepare(self) -> int:
        """Hide the inner states, unless that is done. Returns the number of their detours.

        Unless those are too many, it also finds the chance of each stop (`exits`), and the mean
        visits to each inner state: in an excursion (`visits`), and from that state on (`returns`).
        """
        if self.detours >= 0:
            return self.detours
        chain, states, place = self.chain, self.states, np.zeros(len(self.chain.end), int)
        place[states], outer = np.arange(len(states)), len(states) - len(self.inner)
        rows = chain._replace(begin=chain.begin[states], end=chain.end[states])
        sources, self.entries = rows.entries()
        self.edges = sources, place[chain.successor[self.entries]]
        self.matrix, self.chances = np.zeros((len(states),) * 2), chain.probability[self.entries]
        np.add.at(self.matrix, self.edges, self.chances)
        from_anchor = self.matrix[0].copy()
        self.hidden, self.detours = _hide(self.matrix, len(self.inner))
        if self.detours <= _MOST_DETOURS:
            green, self.exits = _expected_visits(self.matrix, self.hidden), self.matrix[0, 1:outer]
            self.visits, self.returns = (from_anchor @ green)[outer:], green.diagonal()[outer:]
        return self.detours


def _hide(matrix: np.ndarray, count: int) -> tuple[list[_Hidden], int]:
    """Hide the last `count` states, last first. Returns them, and the number of their detours.

    Each keeps its own row and column of the matrix, as they were when it was hidden.
    """
    hidden, detours = [], 0
    for n in range(len(matrix) - 1, len(matrix) - 1 - count, -1):
        (sources,), (targets,) = matrix[:n, n].nonzero(), matrix[n, :n].nonzero()
        if (detours := detours + len(sources) * len(targets)) > _MOST_DETOURS:
            break
        # The chance of leaving is summed, not taken from 1, so rare transitions keep their digits.
        leaving, block = matrix[n, :n].sum(), (sources[:, None], targets)
        through = matrix[block[0], n] * (matrix[n, targets] / leaving)
        matrix[block] = either_way = matrix[block] + through
        detour = through / np.maximum(either_way, 1e-300)
        hidden.append(_Hidden(n, sources, targets, leaving, detour))
    return hidden, detours


def _expected_visits(matrix: np.ndarray, hidden: list[_Hidden]) -> np.ndarray:
    """At [x, y], the mean visits to the hidden state y, from x until the excursion ends."""
    green = np.zeros_like(matrix)
    for n, sources, targets, leaving, _ in reversed(hidden):
        green[:n, n] = green[:n, sources] @ matrix[sources, n] / leaving
        green[n, : n + 1] = matrix[n, targets] @ green[targets, : n + 1] / leaving
        green[n, n] += 1 / leaving
    return green


def _draw(
    matrix: np.ndarray,
    hidden: list[_Hidden],
    exits: np.ndarray,
    excursions: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, int]:
    """The number of transitions between each two states, and the state at which they end."""
    counts, last = np.zeros(matrix.shape, int), 0
    completed = rng.geometric(min(exits.sum(), 1)) - 1 if exits.any() else excursions
    counts[0, 0] = min(completed, excursions)
    if completed < excursions:
        last = 1 + rng.choice(len(exits), p=exits / exits.sum())
        counts[0, last] = 1
    for n, sources, targets, leaving, detour in reversed(hidden):
        block = sources[:, None], targets
        through = rng.binomial(counts[block], detour)
        counts[block] -= through
        counts[sources, n], counts[n, targets] = through.sum(axis=1), through.sum(axis=0)
        # Each passage stays for a geometric time; their sum is Poisson with a gamma mean.
        counts[n, n] = _poisson(rng.gamma(through.sum()) * (matrix[n, n] / leaving), rng)
    return counts, last


def _poisson(mean: float, rng: np.random.Generator) -> int:
    """numpy's sampler loses digits at a huge mean, so time most of the arrivals with a gamma."""
    early = int(mean - 12 * math.sqrt(mean)) if mean > 1e9 else 0
    return early + rng.poisson(mean - rng.gamma(early))


def _share(
    counts: np.ndarray, edges: tuple[np.ndarray, ...], chance: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Share each count among the entries that make the same transition for different rewards."""
    taken, edge = counts[edges], np.ravel_multi_index(edges, counts.shape)
    for repeated in np.flatnonzero(np.bincount(edge) > 1):
        same = edge == repeated
        taken[same] = rng.multinomial(counts.flat[repeated], chance[same] / chance[same].sum())
    return taken
