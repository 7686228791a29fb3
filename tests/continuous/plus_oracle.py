"""Ada-MB+ in plain Python, written from notebook 11.

It keeps no moments and converts no coefficients by formula: every fit is made from the samples,
and a parent's quadratic is restricted to a child by fitting its values there.
"""

import itertools
import math

import numpy as np


def terms(u):
    u = [1.0, *u]
    return np.array([a * b for a, b in itertools.combinations_with_replacement(u, 2)])


def tells_apart(found):
    evidence = sum(weight * (z2 - 1) for weight, z2 in found)
    return evidence > 4 * math.sqrt(sum(2 * weight**2 for weight, _ in found))


class Ball:
    def __init__(self, corner, level):
        self.corner, self.level, self.side = np.array(corner), level, 0.5**level
        self.children, self.visits, self.count, self.bonus = [], 0, 0.0, 0.0
        self.fit = np.zeros((2, len(terms(corner))))
        self.noise, self.leeway, self.ridge = np.full(2, 0.04), np.full(2, 0.04), np.ones(2)

    def holds(self, point):
        return all(
            low <= min(x, 1 - 1e-15) < low + self.side
            for low, x in zip(self.corner, point, strict=False)
        )

    def local(self, point):
        return 2 * (np.array(point) - self.corner[: len(point)]) / self.side - 1

    def leaves(self, point=()):
        """Those under it that hold a point, or a state, or all of them."""
        if not self.children:
            return [self]
        return [leaf for c in self.children if c.holds(point) for leaf in c.leaves(point)]

    def value(self, u):
        return self.fit.sum(axis=0) @ terms(u)

    def set_prior(self, fit, noise, leeway):
        self.fit, self.noise, self.leeway = fit, noise.copy(), leeway.copy()
        self.ridge = noise / leeway + 1e-3

    def bequeath(self):
        grid = np.array(list(itertools.product([-1, 0, 1], repeat=len(self.corner))))
        for child in self.children:
            points = child.corner + (grid + 1) / 2 * child.side
            values = np.array([self.fit @ terms(self.local(point)) for point in points])
            fit = np.linalg.lstsq(np.array([terms(u) for u in grid]), values)[0].T
            child.set_prior(fit, self.noise, 0.5 * self.leeway)


class AdaMBPlus:
    def __init__(self, horizon, state_dim, action_dim, kept=250_000):
        self.kept, self.fresh = kept, False
        self.horizon, self.state_dim, self.action_dim = horizon, state_dim, action_dim
        self.dimension = state_dim + action_dim
        self.roots = [Ball([0.0] * self.dimension, 0) for _ in range(horizon)]
        size = math.ceil(horizon / math.ceil(horizon / 8))
        self.blocks = [range(h, min(h + size, horizon)) for h in range(0, horizon, size)]
        self.apart, self.samples, self.rewards = set(), [], []
        self.origin, self.episodes, self.due = 0.0, 1, horizon

    def stiffness(self):
        names = ["", *(f"x{i}" for i in range(self.state_dim))]
        names += [f"a{i}" for i in range(self.action_dim)]
        monomials = itertools.combinations_with_replacement(names, 2)
        return np.array(
            [2.5 if (v and not u) or (u == v and "a" in u) else 1 for u, v in monomials]
        )

    def span(self):
        return max(max(self.rewards) - min(self.rewards), 1e-9)

    def set_bonus(self, ball):
        ball.bonus = 3 * self.span() * ball.side**self.dimension / (ball.count + 1)

    def aim(self, ball, state):
        u = np.append(ball.local(state), np.zeros(self.action_dim))
        for unit in np.eye(self.dimension)[self.state_dim :]:
            below, here, above = (ball.value(u + t * unit) for t in (-1, 0, 1))
            slope, bend = (above - below) / 2, max(2 * here - above - below, 1e-300)
            u += unit * min(max(slope / bend, -0.4), 0.4)
        return u

    def promise(self, ball, state):
        return ball.value(self.aim(ball, state)) + ball.bonus

    def v(self, step, state):
        if step == self.horizon:
            return 0.0
        best = max(self.promise(leaf, state) for leaf in self.roots[step].leaves(state))
        left = self.horizon - step
        return min(max(best, left * min(self.rewards)), left * (max(self.rewards) + self.span()))

    def v_of_cell(self, step, state):
        if step == self.horizon:
            return 0.0
        finest = max(self.roots[step].leaves(state), key=lambda leaf: leaf.level)
        return self.v(step, finest.corner[: self.state_dim] + finest.side / 2)

    def observe(self, step, state, action, reward, reached):
        if not self.samples:
            self.origin = reward
        point, reward = (*state, *action), reward - self.origin
        if sum(sample[0] == step for sample in self.samples) < self.kept:
            self.samples.append((step, point, reward, reached))
            self.fresh = True
        self.rewards.append(reward)
        (leaf,) = self.roots[step].leaves(point)
        leaf.visits, leaf.count = leaf.visits + 1, leaf.count + 1
        error = reward + self.v(step + 1, reached) - leaf.value(leaf.local(point))
        leaf.fit[1, 0] += 5 * error / (leaf.count + leaf.ridge[0] + 4)
        self.set_bonus(leaf)
        blur = sum(leaf.noise) / sum(leaf.leeway)
        if leaf.count >= self.dimension + 3**leaf.level / 45 + 1.5 * blur:
            self.split(leaf)
        if len(self.rewards) >= self.due:
            self.plan()

    def split(self, leaf):
        offsets = itertools.product([0, leaf.side / 2], repeat=self.dimension)
        leaf.children = [Ball(leaf.corner + offset, leaf.level + 1) for offset in offsets]
        leaf.bequeath()
        for child in leaf.children:
            child.visits, child.count = leaf.visits, leaf.count / len(leaf.children)
            self.set_bonus(child)

    def plan(self):
        self.episodes = len(self.rewards) / self.horizon
        self.due = self.horizon * math.ceil(1.35 * self.episodes)
        if self.episodes < self.kept:
            self.due = min(self.due, self.horizon * self.kept)
        blocks, self.fresh = self.blocks * self.fresh, False
        for block in reversed(blocks):
            found = [each for step in reversed(block) for each in self.plan_step(step, block)]
            if any(tells_apart([each[1:] for each in found if each[0] == k]) for k in (0, 1)):
                self.apart.add(block)
                for step in reversed(block):
                    self.plan_step(step, block)

    def plan_step(self, step, block):
        lenders = [step] if block in self.apart else block
        rows = [
            (lender == step, point, (reward, self.v_of_cell(step + 1, reached)))
            for lender, point, reward, reached in self.samples
            if lender in lenders
        ]
        responses = np.array([y for _, _, y in rows] or [(0, 0)])
        spans = np.array([self.span(), max(np.ptp(responses[:, 1]), 1e-9 * self.span())])
        flat = np.outer(responses.mean(axis=0), terms([0] * self.dimension))
        self.roots[step].set_prior(flat, 0.04 * spans**2, 0.04 * spans**2)
        return self.refit(self.roots[step], rows, spans, 1 + (step + 1 < self.horizon))

    def refit(self, ball, rows, spans, tested):
        """Fit a ball and those under it, and return their evidence that the steps differ."""
        ball.count, found = len(rows), []
        own = np.array([mine for mine, _, _ in rows])
        design = np.array([terms(ball.local(point)) for _, point, _ in rows])
        for k in range(2 if rows else 0):
            errors = np.array([y[k] for _, _, y in rows]) - design @ ball.fit[k]
            ridges = ball.ridge[k] * (1 if ball.children else 2.5) * self.stiffness()
            system = design.T @ design + np.diag(ridges)
            move = np.linalg.solve(system, design.T @ errors)
            ball.fit[k], errors = ball.fit[k] + move, errors - design @ move
            settled = sum(1 - ridges / np.diag(np.linalg.cholesky(system)) ** 2)
            loss = errors @ errors + ridges @ move**2
            ball.noise[k] = (loss + 2 * ball.noise[k]) / (len(rows) + 2)
            ball.leeway[k] = (move @ move + 2 * ball.leeway[k]) / (settled + 2)
            if k < tested and not ball.children and own.any() and not own.all():
                chance = ball.noise[k] * (1 / sum(own) + 1 / sum(~own))
                allowed = chance + (0.2 * spans[k] * ball.side) ** 2
                gap = errors[own].mean() - errors[~own].mean()
                found.append((k, chance / allowed, gap**2 / allowed))
        self.set_bonus(ball)
        ball.bequeath()
        for child in ball.children:
            found += self.refit(child, [row for row in rows if child.holds(row[1])], spans, tested)
        return found

    def greedy_actions(self, step, state):
        """The aim of every leaf that ties for the greatest promise."""
        promises = {leaf: self.promise(leaf, state) for leaf in self.roots[step].leaves(state)}
        return [
            (leaf.corner + (self.aim(leaf, state) + 1) / 2 * leaf.side)[self.state_dim :]
            for leaf, promise in promises.items()
            if promise > max(promises.values()) - 1e-9
        ]

    def table(self):
        return sorted(
            (
                step,
                leaf.level,
                *(leaf.corner + leaf.side / 2),
                leaf.visits,
                leaf.fit[:, 0].sum() + leaf.bonus + (self.horizon - step) * self.origin,
            )
            for step, root in enumerate(self.roots)
            for leaf in root.leaves()
        )
