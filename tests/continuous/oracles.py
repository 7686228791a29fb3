"""The agents in plain Python, straight from their definitions: no caches or laziness.

Ada-MB and AdaQL are the cells of chapters 6 and 7, with the interface that all oracles share.
"""

import itertools
import math

from pacrl_book import cells

plain = cells.load("06")


def centre(cube):
    return tuple(low + cube.side / 2 for low in cube.corner)


class Following:
    """A chapter's agent, made to follow a run whose actions were chosen elsewhere."""

    def __init__(self, horizon, state_dim, action_dim, bonus, threshold=None):
        self.agent = self.kind(horizon, None, state_dim, action_dim)
        self.agent.bonus = lambda leaf: bonus(leaf.visits, leaf.level)
        if threshold:
            self.agent.is_due = lambda leaf: leaf.visits >= threshold(leaf.level)

    @property
    def leaves(self):
        return [partition.leaves for partition in self.agent.steps[:-1]]

    def begin_episode(self):
        self.agent.begin_episode()

    def played(self, h, x, a):
        (leaf,) = [b for b in self.leaves[h] if b.states.holds(x) and b.actions.holds(a)]
        return leaf

    def shortfall(self, h, x, a):
        return self.agent.steps[h].best(x).q - self.played(h, x, a).q

    def observe(self, h, x, a, r, y):
        self.agent.observe(h, self.played(h, x, a), r, y)

    def table(self):
        return sorted(
            (h, b.level, *centre(b.states), *centre(b.actions), b.visits, b.q)
            for h, leaves in enumerate(self.leaves)
            for b in leaves
        )


class AdaQL(Following):
    kind = cells.load("07").PlainAdaQL


class Rising(plain.PlainAdaMB):
    def back_up(self, h, leaf):
        leaf.q = self.horizon
        super().back_up(h, leaf)


class AdaMB(Following):
    def __init__(self, *args, full=False, monotone=True, **kwargs):
        self.kind = plain.PlainFullAdaMB if full else plain.PlainAdaMB if monotone else Rising
        super().__init__(*args, **kwargs)


class PlainAnalysed(plain.PlainAdaMB):
    def __init__(self, horizon, state_dim, action_dim, *constants):
        self.horizon, self.d_s, self.d = horizon, state_dim, state_dim + action_dim
        self.steps = [
            plain.Partition(state_dim, action_dim, horizon - h) for h in range(horizon + 1)
        ]
        self.constants = constants

    def learn(self, h, leaf, reward, y):
        episodes, l_r, l_t, l_v, scale, delta, c = self.constants
        horizon, d_s, n, side = self.horizon, self.d_s, leaf.visits, leaf.states.side
        rucb = math.sqrt(8 * math.log(2 * horizon * episodes**2 / delta) / n) + 4 * l_r * side
        leaf.q = leaf.rewards / n + scale * rucb
        if h + 1 < horizon:
            axis = [i * side for i in range(2**leaf.level)]
            grid = [plain.Cube(corner, side) for corner in itertools.product(axis, repeat=d_s)]
            leaf.reached.update(cell for cell in grid if cell.holds(y))
            for cell in grid:
                mass = sum(
                    count * (side / old.side) ** d_s
                    for old, count in leaf.reached.items()
                    if old.holds(cell.corner)
                )
                leaf.q += mass / n * self.envelope(h + 1, centre(cell))
            noise = 4 * math.sqrt(math.log(horizon * episodes**2 / delta) / n)
            if d_s > 2:
                tucb = (5 * l_t + 4) * side + noise + c * n ** (-1 / d_s)
            else:
                tucb = (5 * l_t + 6) * side + noise + c * math.sqrt(2 ** (d_s * leaf.level) / n)
            leaf.q += scale * l_v * tucb
        self.steps[h].refresh()

    def is_due(self, leaf):
        gamma = self.d_s if self.d_s > 2 else self.d_s + 2
        phi = self.horizon ** ((self.d + self.d_s) / (self.d + 1))
        inherited = sum(math.floor(phi * 2 ** (gamma * level)) for level in range(leaf.level))
        return leaf.visits - inherited + 1 > phi * 2 ** (gamma * leaf.level)

    def envelope(self, h, x):
        slope = self.constants[3]
        return min(v + slope * distance(x, centre(cell)) for cell, v in self.steps[h].v.items())


class Analysed(Following):
    def __init__(self, horizon, state_dim, action_dim, episodes, lipschitz, *constants):
        self.agent = PlainAnalysed(horizon, state_dim, action_dim, episodes, *lipschitz, *constants)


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

    def present_q(self, h, s, a):
        beta, seen = self.agent.beta, self.samples[h, s, a]
        n = beta + sum(w for w, _, _ in seen)
        mean = sum(w * (r + (self.values[h + 1][y] if y else 0)) for w, r, y in seen) / n
        return mean + self.agent.bonus / math.sqrt(n) + (1 + beta) * (self.horizon - h) / n

    def back_up(self, h, s):
        self.q |= {(h, s, a): self.present_q(h, s, a) for a in self.actions}
        cap = self.horizon - h if self.agent.update == "full" else self.values[h][s]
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
        return sorted((h, *s, *a, weights[h, s, a], self.present_q(h, s, a)) for h, s, a in self.q)
