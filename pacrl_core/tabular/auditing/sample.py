"""The steps at which to fork: a sample of those that the certain bounds leave undecided."""

from typing import Any, NamedTuple

import numpy as np

from pacrl_core._internals import jit
from pacrl_core.tabular.learners.base import NEVER

_MOST_SLOTS, _MOST_BYTES = 40_000, 2**26  # at an effort of 1, and at any


@jit.methods
class Sample(NamedTuple):
    """A sample of the undecided steps, each with a snapshot of the learner's memory.

    The undecided steps are numbered as they come, and cut into blocks. Each *slot* takes one step
    of its block, at random. Mistakes come early as a rule, so the first blocks hold one step each,
    and later ones ever more.
    """

    edges: np.ndarray  # slot j's block is the numbers edges[j] to edges[j + 1] - 1
    picks: np.ndarray  # the number that it takes
    offered: np.ndarray  # one number: the undecided steps so far
    filled: np.ndarray  # one number: the slots filled so far
    step: np.ndarray
    state: np.ndarray
    frozen: np.ndarray  # the frozen policy's gap
    snapshots: np.ndarray
    memory: np.ndarray  # the words of the learner's memory, as it is now

    def offer(self, step: int, state: int, frozen: float) -> None:
        slot = self.filled[0]
        if self.offered[0] == self.picks[slot]:
            self.step[slot], self.state[slot], self.frozen[slot] = step, state, frozen
            copy_words(self.memory, self.snapshots[slot])
            self.filled[0] += 1
        self.offered[0] += 1

    def thinned(self, most: int, rng: Any) -> tuple[np.ndarray, np.ndarray]:
        """At `most` so many of the slots, and the number of steps that each then stands for."""
        edges, filled = self.edges[: self.filled[0] + 1].clip(max=self.offered[0]), self.filled[0]
        wider = np.unique(edges[_blocks(filled, min(filled, most)).clip(max=filled)])
        picks = rng.integers(wider[:-1], wider[1:])
        return edges.searchsorted(picks, side="right") - 1, np.diff(wider)


def new_sample(memory: np.ndarray, most_steps: int, effort: float, rng: Any) -> Sample:
    """An empty sample, whose blocks cover `most_steps` undecided steps."""
    size = int(min(_MOST_SLOTS * effort, _MOST_BYTES // (memory.nbytes + 8), most_steps))
    edges = _blocks(most_steps, size)
    picks = np.append(rng.integers(edges[:-1], edges[1:]), NEVER)
    (offered, filled), (step, state) = np.zeros((2, 1), int), np.zeros((2, size), int)
    snapshots = np.empty((size, len(memory)), np.int64)
    return Sample(edges, picks, offered, filled, step, state, np.zeros(size), snapshots, memory)


def _blocks(items: int, blocks: int) -> np.ndarray:
    """The edges of so many blocks: an eighth hold one item each, and the rest ever more."""
    widths, widest = np.ones(blocks, int), items / max(blocks, 1)
    while blocks and widths.sum() < items:
        widest *= 1.2
        widths[blocks // 8 :] = np.geomspace(widest, min(widest, 2), blocks - blocks // 8)[::-1]
    return np.append(0, widths.cumsum())


@jit.inline
def copy_words(source: np.ndarray, target: np.ndarray) -> None:
    for word in range(len(source)):
        target[word] = source[word]
