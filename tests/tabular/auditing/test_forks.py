import numpy as np
import pytest

from pacrl_core import tabular
from pacrl_core.tabular.auditing import evidence, forks, walk

COIN = tabular.EpsilonGreedy(1)


def walked(mdp, learner, epsilon, steps, effort):
    run = walk.Walk(walk.Truth(mdp, epsilon), learner, 0, steps, effort=effort)
    list(run)
    return run, forks.Forks(run, effort)


@pytest.mark.parametrize("quick", [False, True])
def test_the_means_of_rollouts_enclose_the_gap(quick):
    mdp = tabular.random_mdp(4, 3, gamma=0.8, seed=3)
    run, forked = walked(mdp, COIN, 1e-3, 1, effort=1)
    state = run.sample.state[0]
    gap = (tabular.solve(mdp).v - tabular.policy_value(mdp, np.full((4, 3), 1 / 3)))[state]
    low, high, largest = forked.roll(np.zeros(200_000, int), np.full(200_000, quick))
    assert low.mean() < 1.01 * gap and high.mean() > 0.99 * gap
    assert (low <= high).all() and (high <= largest).all()
    assert quick or (low.mean(), high.mean()) == pytest.approx((gap, gap), rel=0.02)


def test_a_quick_rollout_is_unbiased_where_losses_are_rare():
    mdp, learner = tabular.MDP([[[1], [1]]], [[1, 0]], 0.9), tabular.EpsilonGreedy(0.002, 0)
    run, forked = walked(mdp, tabular.EpsilonGreedy(0.002, 1.0), 1e-3, 20, effort=1)
    low, high, _ = forked.roll(np.full(500_000, 19), np.ones(500_000, bool))
    assert (low.mean(), high.mean()) == pytest.approx([learner.exploration / 2 * 10] * 2, rel=0.1)
    assert run.sample.step[19] == 19


def test_each_block_gives_one_step_at_random_and_thinning_keeps_that():
    run, _ = walked(tabular.MDP([[[1], [1]]], [[1, 0.8]], 0.5), COIN, 0.025, 30_000, 0.1)
    sample, filled = run.sample, run.sample.filled[0]
    for most in 10**6, 251:
        slots, widths = sample.thinned(most, run.fork_rng)
        place = (sample.step[slots] - (widths.cumsum() - widths) + 0.5) / widths
        assert (place > 0).all() and (place < 1).all() and abs(place.mean() - 0.5) < 0.06
        assert (len(slots) == filled) == (most == 10**6) and widths[0] == 1
        assert 30_000 - widths[-1] <= widths.sum() <= 30_000


class Lottery:
    """Stands in for the forks: a rollout pays `prize`, with the chance that gives its gap."""

    def __init__(self, gaps, prize, rollouts, rng):
        self.gaps, self.prize, self.rollouts, self.rng, self.left = gaps, prize, rollouts, rng, 1e12
        self.affordable = rollouts
        self.truth = type("Truth", (), {"threshold": 1.0, "worst": np.array([prize])})

    def roll(self, slots, quick):
        paid = self.prize * (self.rng.random(len(slots)) < self.gaps[slots] / self.prize)
        self.rollouts -= len(slots)
        self.left *= self.rollouts > 0
        return np.array([paid, paid, np.full(len(slots), self.prize)])


@pytest.mark.parametrize("width", [1, 5])
@pytest.mark.parametrize("prize", [1.3, 8.0])
def test_the_interval_keeps_its_risk_when_every_gap_is_at_the_threshold_or_nothing(width, prize):
    """Bets on such steps are fair, which is the worst case. No risk is spared for `surprise`."""
    rng, misses, widths = np.random.default_rng(0), np.zeros(2), np.full(100, width)
    for _ in range(60):
        near = rng.random(100 * width) < 0.3
        picks = np.arange(100) * width + rng.integers(width, size=100)
        lottery = Lottery(1.0 * near, prize, 3000, rng)
        frozen = rng.choice([0.0, 3.0]) * np.ones(100)
        found = evidence.Evidence(lottery, picks, widths, frozen, np.ones(100, bool), risk=0.5)
        found.gather()
        low, high = found.count()  # they may be taken for mistakes, or for none
        misses += low > 0, high < near.sum()
    assert misses.max() <= 6


def test_clear_gaps_are_counted_closely():
    rng, widths = np.random.default_rng(0), np.repeat([1, 4], [500, 2000])
    gaps = np.r_[np.full(300, 3.0), np.zeros(8200)]
    picks = widths.cumsum() - 1
    found = evidence.Evidence(
        Lottery(gaps, 8.0, 10**5, rng), picks, widths, gaps[picks], picks >= 0, 0.01
    )
    found.gather()
    low, high = found.count()
    assert 280 < low <= 300 <= high < 400


def test_mbie_on_river_swim_is_counted_within_a_factor_of_three():
    found = tabular.audit(tabular.river_swim().normalized(), tabular.MBIE(), 0.025)
    low, high = found.mistakes_so_far
    assert (found.status, found.steps) == ("cut off", 100_000) and 157 < low < high < 3 * low
