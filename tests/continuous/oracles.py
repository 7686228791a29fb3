"""The agents in plain Python, straight from their definitions: no trees, caches or laziness."""

import copy
import itertools
import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple


class Cube(NamedTuple):
    corner: tuple
    side: float

    def holds(self, point):
        return all(
            c <= x < c + self.side or x == c + self.side == 1
            for c, x in zip(self.corner, point, strict=True)
        )

    def covers(self, other):
        return other.side <= self.side and self.holds(other.centre)

    @property
    def centre(self):
        return tuple(c + self.side / 2 for c in self.corner)

    def halves(self):
        pairs = [(c, c + self.side / 2) for c in self.corner]
        return [Cube(corner, self.side / 2) for corner in itertools.product(*pairs)]


@dataclass
class Leaf:
    states: Cube
    actions: Cube
    q: float
    level: int = 0
    own: int = 0
    rewards: list = field(default_factory=list)
    reached: Counter = field(default_factory=Counter)


class Adaptive:
    def __init__(self, horizon, state_dim, action_dim, start):
        self.horizon, self.state_dim, self.action_dim = horizon, state_dim, action_dim
        states, actions = Cube((0,) * state_dim, 1), Cube((0,) * action_dim, 1)
        self.leaves = [[Leaf(states, actions, start(h))] for h in range(horizon)]
        self.values = [{states: start(h)} for h in range(horizon)]

    def begin_episode(self):
        pass

    def best_q(self, h, x):
        return max(leaf.q for leaf in self.leaves[h] if leaf.states.holds(x))

    def played(self, h, x, a):
        (leaf,) = [b for b in self.leaves[h] if b.states.holds(x) and b.actions.holds(a)]
        return leaf

    def shortfall(self, h, x, a):
        return self.best_q(h, x) - self.played(h, x, a).q

    def refresh(self, h):
        for cell, value in self.values[h].items():
            self.values[h][cell] = min(value, self.best_q(h, cell.centre))

    def split(self, h, leaf):
        self.leaves[h] = [other for other in self.leaves[h] if other is not leaf]
        for states, actions in itertools.product(leaf.states.halves(), leaf.actions.halves()):
            statistics = list(leaf.rewards), copy.copy(leaf.reached)
            self.leaves[h].append(Leaf(states, actions, leaf.q, leaf.level + 1, 0, *statistics))
        if leaf.states in self.values[h]:
            self.values[h] |= dict.fromkeys(leaf.states.halves(), self.values[h].pop(leaf.states))

    def table(self):
        return sorted(
            (h, b.level, *b.states.centre, *b.actions.centre, len(b.rewards), b.q)
            for h, leaves in enumerate(self.leaves)
            for b in leaves
        )


class AdaQL(Adaptive):
    def __init__(self, horizon, state_dim, action_dim, bonus, threshold=lambda level: 4**level):
        super().__init__(horizon, state_dim, action_dim, lambda h: horizon)
        self.bonus, self.threshold = bonus, threshold

    def observe(self, h, x, a, r, y):
        leaf = self.played(h, x, a)
        leaf.rewards.append(r)
        n = len(leaf.rewards)
        future = min(self.horizon, self.best_q(h + 1, y)) if h + 1 < self.horizon else 0
        rate = (self.horizon + 1) / (self.horizon + n)
        leaf.q = (1 - rate) * leaf.q + rate * (r + future + self.bonus(n, leaf.level))
        if n >= self.threshold(leaf.level):
            self.split(h, leaf)


class AdaMB(AdaQL):
    def __init__(self, *args, full=False, monotone=True, **kwargs):
        super().__init__(*args, **kwargs)
        self.full, self.monotone = full, monotone

    def back_up(self, h, leaf):
        n = len(leaf.rewards)
        future = sum(
            count / n * value * (cell.side / old.side) ** self.state_dim
            for old, count in leaf.reached.items()
            for cell, value in self.values[h + 1].items()
            if old.covers(cell)
        )
        q = min(self.horizon, sum(leaf.rewards) / n + future + self.bonus(n, leaf.level))
        leaf.q = min(q, leaf.q) if self.monotone else q

    def begin_episode(self):
        for h in reversed(range(self.horizon * self.full)):
            for leaf in self.leaves[h]:
                if leaf.rewards:
                    self.back_up(h, leaf)
            self.refresh(h)

    def observe(self, h, x, a, r, y):
        leaf = self.played(h, x, a)
        leaf.rewards.append(r)
        if h + 1 < self.horizon:
            leaf.reached.update(cell for cell in self.values[h + 1] if cell.holds(y))
        if not self.full:
            self.back_up(h, leaf)
            self.refresh(h)
        if len(leaf.rewards) >= self.threshold(leaf.level):
            self.split(h, leaf)


class Analysed(Adaptive):
    def __init__(self, horizon, state_dim, action_dim, episodes, lipschitz, scale, delta, c):
        super().__init__(horizon, state_dim, action_dim, lambda h: horizon - h)
        self.constants = episodes, *lipschitz, scale, delta, c

    def observe(self, h, x, a, r, y):
        episodes, l_r, l_t, l_v, scale, delta, c = self.constants
        horizon, d_s, d = self.horizon, self.state_dim, self.state_dim + self.action_dim
        leaf = self.played(h, x, a)
        leaf.own += 1
        leaf.rewards.append(r)
        n, side = len(leaf.rewards), leaf.states.side
        rucb = math.sqrt(8 * math.log(2 * horizon * episodes**2 / delta) / n) + 4 * l_r * side
        leaf.q = sum(leaf.rewards) / n + scale * rucb
        if h + 1 < horizon:
            axis = [i * side for i in range(2**leaf.level)]
            grid = [Cube(corner, side) for corner in itertools.product(axis, repeat=d_s)]
            leaf.reached.update(cell for cell in grid if cell.holds(y))
            for cell in grid:
                mass = sum(
                    count * (side / old.side) ** d_s
                    for old, count in leaf.reached.items()
                    if old.covers(cell)
                )
                leaf.q += mass / n * self.envelope(h + 1, cell.centre)
            noise = 4 * math.sqrt(math.log(horizon * episodes**2 / delta) / n)
            if d_s > 2:
                tucb = (5 * l_t + 4) * side + noise + c * n ** (-1 / d_s)
            else:
                tucb = (5 * l_t + 6) * side + noise + c * math.sqrt(2 ** (d_s * leaf.level) / n)
            leaf.q += scale * l_v * tucb
        self.refresh(h)
        gamma = d_s if d_s > 2 else d_s + 2
        if leaf.own + 1 > horizon ** ((d + d_s) / (d + 1)) * 2 ** (gamma * leaf.level):
            self.split(h, leaf)

    def envelope(self, h, x):
        slope = self.constants[3]
        return min(v + slope * distance(x, cell.centre) for cell, v in self.values[h].items())


def distance(x, y):
    return max(abs(a - b) for a, b in zip(x, y, strict=True))


class Net:
    """`update` is "q-learning", "one-step" or "full"."""

    def __init__(self, horizon, state_dim, action_dim, episodes, bonus, update):
        self.horizon, self.bonus, self.update = horizon, bonus, update
        width = (episodes * horizon) ** (-1 / (state_dim + action_dim + 2))
        self.axis = [i * width for i in range(1000) if i * width < 1 - 1e-9]
        self.states = list(itertools.product(self.axis, repeat=state_dim))
        self.actions = list(itertools.product(self.axis, repeat=action_dim))
        pairs = list(itertools.product(range(horizon), self.states, self.actions))
        self.q, self.samples = dict.fromkeys(pairs, horizon), {pair: [] for pair in pairs}

    def nearest(self, point):
        return tuple(min(self.axis, key=lambda p: abs(p - x)) for x in point)

    def v(self, h, s):
        return (
            min(self.horizon, max(self.q[h, s, a] for a in self.actions)) if h < self.horizon else 0
        )

    def back_up(self, h, s):
        for a in self.actions:
            if seen := self.samples[h, s, a]:
                mean = sum(r + self.v(h + 1, y) for r, y in seen) / len(seen)
                self.q[h, s, a] = min(self.q[h, s, a], mean + self.bonus / math.sqrt(len(seen)))

    def begin_episode(self):
        if self.update == "full":
            for h, s in itertools.product(reversed(range(self.horizon)), self.states):
                self.back_up(h, s)

    def shortfall(self, h, x, a):
        s = self.nearest(x)
        if self.update == "one-step":
            self.back_up(h, s)
        return max(self.q[h, s, b] for b in self.actions) - self.q[h, s, self.nearest(a)]

    def observe(self, h, x, a, r, y):
        pair = h, self.nearest(x), self.nearest(a)
        self.samples[pair].append((r, self.nearest(y)))
        if self.update == "q-learning":
            n = len(self.samples[pair])
            target = r + self.v(h + 1, self.nearest(y)) + self.bonus / math.sqrt(n)
            self.q[pair] += (self.horizon + 1) / (self.horizon + n) * (target - self.q[pair])

    def table(self):
        return [(h, *s, *a, len(self.samples[h, s, a]), q) for (h, s, a), q in self.q.items()]


class Kernel:
    def __init__(self, horizon, action_dim, agent):
        self.horizon, self.agent = horizon, agent
        axis = [i / (agent.actions - 1) for i in range(agent.actions)]
        self.actions = list(itertools.product(axis, repeat=action_dim))
        self.values = [{} for _ in range(horizon)]
        self.samples, self.q = {}, {}

    def represent(self, h, x):
        s = min(self.values[h], key=lambda s: distance(s, x), default=None)
        if s is None or distance(s, x) > self.agent.min_dist:
            s = x
            self.samples |= {(h, s, a): [] for a in self.actions}
            self.values[h][s] = self.horizon - h
            self.back_up(h, s)
        return s

    def back_up(self, h, s):
        beta, left = self.agent.beta, self.horizon - h
        for a in self.actions:
            seen = self.samples[h, s, a]
            n = beta + sum(w for w, _, _ in seen)
            mean = sum(w * (r + (self.values[h + 1][y] if y else 0)) for w, r, y in seen) / n
            self.q[h, s, a] = mean + self.agent.bonus / math.sqrt(n) + (1 + beta) * left / n
        cap = left if self.agent.update == "full" else self.values[h][s]
        self.values[h][s] = min(cap, max(self.q[h, s, a] for a in self.actions))

    def begin_episode(self):
        for h in reversed(range(self.horizon * (self.agent.update == "full"))):
            for s in self.values[h]:
                self.back_up(h, s)

    def nearest(self, action):
        return min(self.actions, key=lambda a: math.dist(a, action))

    def shortfall(self, h, x, a):
        s = self.represent(h, x)
        if self.agent.update == "greedy":
            self.back_up(h, s)
        return max(self.q[h, s, b] for b in self.actions) - self.q[h, s, self.nearest(a)]

    def observe(self, h, x, a, r, y):
        reached = self.represent(h + 1, y) if h + 1 < self.horizon else None
        for s in self.values[h]:
            if distance(s, x) <= max(3 * self.agent.bandwidth, self.agent.min_dist):
                weight = math.exp(-(distance(s, x) ** 2) / (2 * self.agent.bandwidth**2))
                self.samples[h, s, self.nearest(a)].append((weight, r, reached))

    def table(self):
        weights = {pair: sum(w for w, _, _ in seen) for pair, seen in self.samples.items()}
        return sorted((h, *s, *a, weights[h, s, a], q) for (h, s, a), q in self.q.items())
