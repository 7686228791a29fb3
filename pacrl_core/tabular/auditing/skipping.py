"""Jump through a long stretch of one policy, by drawing only how often each transition happens.

A jump is a number of excursions from the present state, the *anchor*, back to itself. It ends early
if it meets a *stop*: a state that cannot lead back, or that has too few visits to spare.

Watch a chain only while it is outside one state, and what you see is again a Markov chain. Hide
the states one by one until only the anchor and the stops are left, and the jump is easy to draw.
Then put them back in reverse order: each transition drawn so far either was direct or went through
the state put back, which is one binomial draw. The cost is O(S³), however long the jump.

The number of excursions is chosen so that the chance of overdrawing a state's visits is below
1e-20, which is less than the rounding of the probabilities. Only such a draw is discarded.
"""

import math

import numpy as np

from pacrl_core.tabular import markov

MAX_STATES = 200
"""A jump is tried only among this many reachable states or fewer."""

_SURPRISE = math.log(MAX_STATES / 1e-20)


def jump(
    chain: markov.Chain, anchor: int, spare: np.ndarray, worth: float, rng: np.random.Generator
) -> tuple[np.ndarray | None, int, int]:
    """Run the chain from `anchor`, leaving each state at most `spare` times.

    Returns how often each entry of the chain was taken, the last state, and the work. The counts
    are None if a jump would be shorter than `worth` steps on average.
    """
    source, entry = markov.entries(chain)
    target = chain.successor[entry]
    stop = (spare <= 0) | ~markov.reaches(chain, np.arange(len(spare)) == anchor)
    work = 0
    while not stop[anchor] and (states := _reachable(source, target, anchor, stop)) is not None:
        work += 40_000 * len(states) + 3 * len(states) ** 3
        n_kept, place = 1 + stop[states].sum(), np.zeros(len(spare), int)
        place[states] = range(len(states))
        used = np.isin(source, states) & ~stop[source]
        edges, chance = (place[source[used]], place[target[used]]), chain.probability[entry[used]]
        levels = [np.zeros((len(states), len(states)))]
        np.add.at(levels[0], edges, chance)
        while len(levels[-1]) > n_kept:
            levels.append(_hide_last(levels[-1]))
        visits, returns = _expected_visits(levels)
        hidden = states[n_kept:]
        # The visits to a state in k excursions are at most (√(k visits) + √(returns surprise))².
        room = np.sqrt(spare[hidden]) - np.sqrt(returns * _SURPRISE)
        tight = ~(room >= np.sqrt(spare[hidden]) / 2)
        if tight.any():
            stop[hidden[tight]] = True
            continue
        with np.errstate(divide="ignore", over="ignore"):
            most = (room**2 / visits).min(initial=2.0**62)
        # Keeping few digits makes the run the same on every processor.
        excursions = min(int(spare[anchor]), int(np.float32(most * (1 - 1e-6))))
        leaving = levels[-1][0, 1:].sum()
        if min(excursions, 1 / max(leaving, 1e-300)) * (1 + visits.sum()) < worth:
            break
        counts, last = _draw(levels, excursions, rng)
        if (counts.sum(axis=1) > spare[states]).any():
            break
        taken = np.zeros(len(chain.successor), int)
        taken[entry[used]] = _share(counts, edges, chance, rng)
        return taken, int(states[last]), work
    return None, anchor, work


def _reachable(
    source: np.ndarray, target: np.ndarray, anchor: int, stop: np.ndarray
) -> np.ndarray | None:
    """The states that a jump can meet: the anchor, then the stops, then the rest."""
    seen = np.arange(len(stop)) == anchor
    while not seen[found := target[(seen & ~stop)[source]]].all():
        seen[found] = True
        if seen.sum() > MAX_STATES:
            return None
    seen[anchor] = False
    return np.concatenate([[anchor], np.flatnonzero(seen & stop), np.flatnonzero(seen & ~stop)])


def _through_last(matrix: np.ndarray) -> np.ndarray:
    """The chance of going from one state to another by way of the last state."""
    # The chance of leaving is summed, not taken from 1, so that rare transitions keep their digits.
    return matrix[:-1, -1:] * (matrix[-1, :-1] / matrix[-1, :-1].sum())


def _hide_last(matrix: np.ndarray) -> np.ndarray:
    return matrix[:-1, :-1] + _through_last(matrix)


def _expected_visits(levels: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each hidden state's mean visits until an excursion ends: from the anchor, and from itself."""
    n_kept = len(levels[-1])
    green = np.zeros_like(levels[0])  # green[x, y]: the mean visits to y, starting at x
    for matrix in reversed(levels[:-1]):
        n, leaving = len(matrix) - 1, matrix[-1, :-1].sum()
        green[:n, n] = green[:n, :n] @ matrix[:-1, -1] / leaving
        green[n, : n + 1] = matrix[-1, :-1] @ green[:n, : n + 1] / leaving
        green[n, n] += 1 / leaving
    return (levels[0][0] @ green)[n_kept:], green.diagonal()[n_kept:]


def _draw(
    levels: list[np.ndarray], excursions: int, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """The number of transitions between each two states, and the state at which they end."""
    counts, last = np.zeros(levels[0].shape, int), 0
    exits = levels[-1][0, 1:]
    completed = rng.geometric(min(exits.sum(), 1)) - 1 if exits.any() else excursions
    counts[0, 0] = min(completed, excursions)
    if completed < excursions:
        last = 1 + rng.choice(len(exits), p=exits / exits.sum())
        counts[0, last] = 1
    for matrix, seen in zip(levels[-2::-1], levels[:0:-1], strict=True):
        n = len(seen)
        through = rng.binomial(counts[:n, :n], _through_last(matrix) / np.where(seen > 0, seen, 1))
        counts[:n, :n] -= through
        counts[:n, n], counts[n, :n] = through.sum(axis=1), through.sum(axis=0)
        # Each passage stays for a geometric time; their sum is Poisson with a gamma mean.
        odds = matrix[n, n] / matrix[n, :n].sum()
        counts[n, n] = _poisson(rng.gamma(through.sum()) * odds, rng)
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
