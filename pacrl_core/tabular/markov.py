"""What a fixed policy makes of an MDP: a Markov chain with rewards, whose value is v = r + γ P v.

Only a *junction*, a state with several successors, needs an equation of its own. Any other state
leads down one path, so its value is a sum of rewards plus a multiple of one junction's value. A
few junctions' equations are solved by elimination, and many by Gauss-Seidel sweeps.
"""

from typing import Any, NamedTuple

import numpy as np

from pacrl_core._internals import jit

ROUNDING = 1e-14
"""The relative change in a value that rounding alone can cause."""

DENSE_STATES = 256
"""The most junctions for which a dense matrix is made."""

MOST_SWEEPS = 1000
"""The sweeps after which `evaluate` gives up."""

unsigned: Any = np.uint64
unsigned32: Any = np.uint32
signed: Any = np.int64
"""Tables hold unsigned indices, which are faster. Kernels must not mix them with signed ones."""

_LINK = np.dtype([("junction", int), ("offset", float), ("weight", float)], align=True)
_UNSEEN, _ON_PATH = -1, -2
_FEW_JUNCTIONS = 16  # for so few, sweeps are never worth trying
_PROGRESS = 0.9  # the part of their size that the changes must fall to, between two shifts


class Law(NamedTuple):
    """A distribution of the next state. A successor may come more than once."""

    successor: np.ndarray
    probability: np.ndarray


class Chain(NamedTuple):
    """State s pays reward[s], and moves by entries begin[s] to end[s] - 1. With none, it ends."""

    begin: np.ndarray
    end: np.ndarray
    successor: np.ndarray
    probability: np.ndarray
    reward: np.ndarray

    def ending_at(self, states: np.ndarray) -> "Chain":
        """The same chain, with no moves out of the states that this mask marks."""
        return self._replace(end=np.where(states, self.begin, self.end))

    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """The state and the index of each entry."""
        sizes = (self.end - self.begin).astype(int)
        state = np.arange(len(sizes)).repeat(sizes)
        return state, np.arange(len(state)) + (self.end - sizes.cumsum())[state]

    def reaches(self, targets: np.ndarray) -> np.ndarray:
        """Whether it can get from each state to one of `targets`, in no steps or more."""
        _spread(self, found := targets.copy(), False)
        return found

    def reachable(self, start: int) -> np.ndarray:
        """The states that it can meet from `start`, in order."""
        _spread(self, found := np.arange(len(self.end)) == start, True)
        return found.nonzero()[0]


@jit.kernel
def _spread(chain: Chain, found: np.ndarray, forwards: bool) -> None:
    """Add to the states `found` all that they lead to, or else all that lead to them."""
    n, changed = len(found), True
    while changed:
        changed = False
        for turn in range(2 * n):  # to and fro, so that a path takes one round either way
            s = turn if turn < n else 2 * n - 1 - turn
            if found[s] == forwards:
                for entry in range(chain.begin[s], chain.end[s]):
                    if found[chain.successor[entry]] != forwards:
                        found[s] = found[chain.successor[entry]] = changed = True


@jit.inline
def expectation(table: Any, begin: int, end: int, values: np.ndarray) -> float:
    """The mean of `values` over some entries of anything with successors and probabilities."""
    total = 0.0
    for entry in range(begin, end):
        total += table.probability[entry] * values[table.successor[entry]]
    return total


class Workspace(NamedTuple):
    """Room for `evaluate`."""

    link: np.ndarray  # by state, a record: v = offset + weight × the value of its junction
    path: np.ndarray
    # The rest is by junction. Their own chain has the discount in its probabilities.
    state: np.ndarray
    first: np.ndarray
    successor: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    value: np.ndarray
    kept: np.ndarray  # what one sweep leaves of an error of 1 in every value
    matrix: np.ndarray


def workspace(n_states: int, n_entries: int) -> Workspace:
    """Room to evaluate a chain of this size."""
    link, (path, state) = np.zeros(n_states, _LINK), np.empty((2, n_states), np.uint32)
    reward, value, kept = np.zeros((3, n_states))
    first, successor = np.zeros(n_states + 1, np.uint32), np.empty(n_entries, np.uint32)
    equations = first, successor, np.empty(n_entries), reward
    matrix = np.empty((min(n_states, DENSE_STATES),) * 2)
    return Workspace(link, path, state, *equations, value, kept, matrix)


@jit.inline
def evaluate(
    chain: Chain,
    gamma: float,
    v: np.ndarray,
    tolerance: np.ndarray,
    rough: float,
    shifts: bool,
    room: Workspace,
) -> tuple[bool, int]:
    """Write the chain's value into `v`. Returns whether that succeeded, and the work.

    State s may miss its equation by `rough` + tolerance[s]. Few junctions always succeed: once the
    sweeps have cost as much as elimination would, elimination takes over. Without `shifts`, sweeps
    may be slow, but even those that fail only move towards the value.
    """
    n = _find_junctions(chain, gamma, room)
    size = n + _write_equations(chain, gamma, n, room)
    elimination, dense = n * n * (n + 40) // 24, n <= DENSE_STATES
    cheap = n <= _FEW_JUNCTIONS or elimination <= 12 * len(v)  # beside one more round
    most = MOST_SWEEPS if not dense else 0 if cheap else elimination // size
    solved, sweeps = _sweep(room, n, tolerance, rough, shifts, most)
    work = 8 * len(v) + (2 + sweeps) * size
    if dense and not solved:
        _eliminate(room, n)
        work += elimination
    for s in range(len(v)):
        link = room.link[s]
        v[s] = link.offset + link.weight * room.value[unsigned(link.junction)]
    return solved or dense, work


@jit.inline
def _find_junctions(chain: Chain, gamma: float, room: Workspace) -> int:
    """Follow each path to its junction, and return their number. A cycle gets one of its own."""
    link, n = room.link, 0
    for s in range(len(link)):
        link[s].junction = _UNSEEN
    for origin in range(len(link)):
        s, length = unsigned32(origin), 0
        while link[s].junction == _UNSEEN and chain.end[s] - chain.begin[s] == 1:
            link[s].junction, room.path[length] = _ON_PATH, s
            s, length = chain.successor[chain.begin[s]], length + 1
        ahead = link[s]
        if ahead.junction < 0 and chain.begin[s] == chain.end[s]:
            ahead.junction, ahead.offset, ahead.weight = 0, chain.reward[s], 0.0
        elif ahead.junction < 0:
            ahead.junction, ahead.offset, ahead.weight, room.state[n] = n, 0.0, 1.0, s
            n += 1
        while length:  # back up the path, to the origin
            length -= 1
            s = room.path[length]
            if link[s].junction == _ON_PATH:
                discount = gamma * chain.probability[chain.begin[s]]
                link[s].junction, link[s].weight = ahead.junction, discount * ahead.weight
                link[s].offset = chain.reward[s] + discount * ahead.offset
            ahead = link[s]
    return n


@jit.inline
def _write_equations(chain: Chain, gamma: float, n: int, room: Workspace) -> int:
    """Each junction's value in terms of the others' alone. Returns the entries read."""
    free, entries = unsigned(0), 0
    for j in range(n):
        room.kept[j] = 1.0
    for j in range(n):
        s = room.state[j]
        reward, returning, kept = chain.reward[s], 0.0, 0.0
        entries += signed(chain.end[s] - chain.begin[s])
        for entry in range(chain.begin[s], chain.end[s]):
            reached, chance = room.link[chain.successor[entry]], gamma * chain.probability[entry]
            reward += chance * reached.offset
            chance *= reached.weight
            if reached.junction == j:
                returning, chance = returning + chance, 0.0
            room.successor[free], room.probability[free] = reached.junction, chance
            kept += chance * room.kept[unsigned(reached.junction)]
            free += unsigned(chance != 0)  # a path that ends adds no term
        if returning:
            for entry in range(unsigned(room.first[j]), free):
                room.probability[entry] /= 1 - returning
            reward, kept = reward / (1 - returning), kept / (1 - returning)
        room.first[j + 1], room.reward[j], room.value[j], room.kept[j] = free, reward, 0.0, kept
    return entries


@jit.inline
def _sweep(
    room: Workspace, n: int, tolerance: np.ndarray, rough: float, shifts: bool, most: int
) -> tuple[bool, int]:
    """At `most` so many Gauss-Seidel sweeps. Returns whether they converged, and their number.

    An error that all junctions share would fade only as fast as γ. So each sweep is followed by the
    common shift that brings the sum of the changes to 0. Sweeps then converge as fast as the chain
    mixes, whatever γ is.
    """
    value, record, leak = room.value, np.inf if shifts else 0.0, 0.0
    for j in range(n):
        leak += 1 - room.kept[j]
    for sweep in range(most):
        solved, total, size = True, 0.0, 0.0
        for j in range(n):
            new = room.reward[j] + expectation(room, room.first[j], room.first[j + 1], value)
            change, value[j] = new - value[j], new
            if solved:
                allowed = rough + (tolerance[room.state[j]] + ROUNDING * abs(new)) / 2
                solved = abs(change) <= allowed
            total, size = total + change, size + abs(change)
        if solved:
            return True, sweep + 1
        if size < _PROGRESS * record:  # bad shifts must not undo what the sweeps gain
            record, shift = size, total / leak
            for j in range(n):
                value[j] += shift * room.kept[j]
    return False, most


@jit.inline
def _eliminate(room: Workspace, n: int) -> None:
    """Solve (I - P) v = r for the junctions. The diagonal dominates, so Gauss needs no pivoting."""
    matrix, value = room.matrix, room.value
    for j in range(n):
        for column in range(n):
            matrix[j, column] = column == j
        for entry in range(room.first[j], room.first[j + 1]):
            matrix[j, room.successor[entry]] -= room.probability[entry]
        value[j] = room.reward[j]
        for above in range(j):
            if matrix[j, above] != 0:
                factor = matrix[j, above] / matrix[above, above]
                value[j] -= factor * value[above]
                for column in range(unsigned(above), unsigned(n)):
                    matrix[j, column] -= factor * matrix[above, column]
    for j in range(n - 1, -1, -1):
        for column in range(unsigned(j + 1), unsigned(n)):
            value[j] -= matrix[j, column] * value[column]
        value[j] /= matrix[j, j]


def evaluate_sparse(chain: Chain, gamma: float, krylov: bool) -> tuple[np.ndarray, bool]:
    """The value of a large chain that mixes too slowly for sweeps, and whether Krylov served.

    A Krylov method suits a chain with a few slow parts, and sparse LU the rest: paths and grids,
    whose factors stay sparse.
    """
    from scipy import sparse
    from scipy.sparse import linalg

    (state, entry), n = chain.entries(), len(chain.reward)
    moves = (gamma * chain.probability[entry], (state, chain.successor[entry]))
    system, v = sparse.eye_array(n) - sparse.csr_array(moves, (n, n)), np.zeros(n)
    with np.errstate(all="ignore"):  # a breakdown shows in the residual
        for _ in range(3 * krylov):
            residual = chain.reward - system @ v
            scale = np.abs(residual).max()
            if scale <= ROUNDING * np.abs(v).max():
                return v, True
            v += scale * linalg.bicgstab(system, residual / scale, rtol=1e-9, maxiter=100)[0]
    return linalg.spsolve(system.tocsc(), chain.reward), False
