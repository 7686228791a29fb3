import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pacrl_book import cells
from pacrl_core import tabular
from pacrl_core.tabular.auditing import counting, walk
from tests.tabular import oracles
from tests.tabular.strategies import learners, mdps

RIVER = tabular.river_swim().normalized()


def bandit(means, gamma, bernoulli=False):
    return tabular.MDP(np.ones((1, len(means), 1)), [means], gamma, bernoulli=bernoulli)


@pytest.mark.parametrize(("gamma", "m"), [(0.5, 3), (0.9, 20), (0.95, 2000)])
@pytest.mark.parametrize("c", [None, 0.6])
def test_the_one_state_closed_forms_come_out_exactly(gamma, m, c):
    left = np.arange(m, 0, -1)
    if c is None:  # the frozen policy overstates the gap
        means, gaps = [0, 1], np.r_[(1 - gamma**left) / (1 - gamma), np.zeros(m)]
    else:  # and here it misses the m bad steps to come
        means = [c, 0]
        gaps = c * np.r_[gamma**left * (1 - gamma**m), 1 - gamma**left] / (1 - gamma)
    for epsilon in 0.05, 0.28:
        found = tabular.audit(bandit(means, gamma), tabular.RMax(m), epsilon)
        assert found.gaps.low == pytest.approx(gaps, abs=1e-12)
        assert found.gaps.high == pytest.approx(gaps, abs=1e-12)
        count = (gaps > 4 * epsilon).sum()
        assert (found.status, found.mistakes, found.confidence) == ("settled", (count, count), 1)
        assert (found.frozen_mistakes, found.wrong_actions) == (m, m * (epsilon < 0.1))


def test_the_closed_form_holds_through_a_skip():
    m, gamma = 10**12, 0.9
    found = tabular.audit(bandit([0.6, 0], gamma), tabular.RMax(m), epsilon=0.24)
    ahead = math.floor(math.log(0.96 / 6) / math.log(gamma))  # 6 γ^k > 0.96
    count = ahead + m - 1  # 6 (1 - γ^k) > 0.96 for all but k = 1
    assert (found.steps, found.mistakes, found.gaps) == (2 * m, (count, count), None)
    assert found.to_frame().iloc[-1].tolist() == [2 * m, count, count, m, 0]


def test_a_gap_of_exactly_four_epsilon_is_no_mistake():
    assert tabular.audit(bandit([0.1, 0.4], 0.7), tabular.RMax(1), 0.075).mistakes == (0, 0)
    assert tabular.audit(bandit([0.1, 0.4], 0.7), tabular.RMax(1), 0.07499).mistakes == (1, 1)


@pytest.mark.parametrize(
    "learner",
    [
        tabular.RMax(6),
        tabular.DelayedQ(3, 0.05),
        tabular.MBIE(0.5, 0.5),
        tabular.MBIEEB(0.9, m=4),
        tabular.E3(4),
        tabular.UCRLGamma(0.9, m=12),
    ],
    ids=str,
)
def test_every_interval_holds_the_gap_over_all_futures(learner):
    mdp = tabular.random_mdp(3, 2, successors=2, gamma=0.45, seed=8)
    certain, forked = (
        tabular.audit(mdp, learner, 0.03, seed=1, max_steps=40, effort=effort)
        for effort in (0, 0.1)
    )
    low, high = oracles.true_gaps(mdp, learner, certain.steps, seed=1, depth=9)
    for found in certain, forked:
        assert (found.gaps.low <= high + 1e-12).all() and (found.gaps.high >= low - 1e-12).all()
        assert found.mistakes_so_far[0] <= (high > 0.12).sum()
        assert found.mistakes_so_far[1] >= (low > 0.12).sum() > 0
    assert np.ptp(forked.mistakes_so_far) <= min(2, np.ptp(certain.mistakes_so_far))
    trace = tabular.trace(mdp, learner, certain.steps, seed=1)
    assert np.array_equal(certain.gaps.action, trace.action)
    if trace.q is not None:
        best = oracles.optimal_value(mdp)
        frozen = [best - oracles.policy_value(mdp, q.round(9).argmax(axis=1)) for q in trace.q]
        assert certain.gaps.frozen == pytest.approx(np.array(frozen)[range(len(low)), trace.state])


@pytest.mark.parametrize("seed", range(6))
def test_the_certificate_alone_holds_the_gap(seed):
    """Without the narrowing that the run itself allows, which could hide a fault."""
    mdp, learner = tabular.random_mdp(3, 2, 2, gamma=0.5, seed=seed), tabular.RMax(7)
    stretches = list(walk.Walk(walk.Truth(mdp, 0.01), learner, seed, max_steps=45))
    found = np.hstack([each.gaps[:, mdp.outcomes.pair[each.path] // 2] for each in stretches])
    low, high = oracles.true_gaps(mdp, learner, found.shape[1], seed, depth=11)
    assert (found[0] <= high + 1e-12).all() and (found[1] >= low - 1e-12).all()
    assert np.median(found[1] - found[0]) < 0.25 * walk.Truth(mdp, 0.01).worst.max()


@pytest.mark.parametrize("seed", range(4))
def test_the_compiled_bounds_are_those_of_chapter_3(seed):
    mdp, rng = tabular.random_mdp(5, 2, 5, gamma=0.8, seed=seed), np.random.default_rng(seed)
    truth, policy = walk.Truth(mdp, 0.01), rng.integers(2, size=5)
    frozen, visits_left = truth.frozen(policy.tobytes()), rng.choice([1, 3, 20, 10**6], 5)
    moves, loss = mdp.transitions[range(5), policy], truth.losses[range(5), policy]
    plain = cells.load("03").certain_bounds(
        moves, loss, visits_left, truth.worst, 0.8, frozen.horizon
    )
    assert frozen.bounds(visits_left, visits_left > 0, 0)[0][:2] == pytest.approx(np.array(plain))


@pytest.mark.parametrize("kept", [10**6, 0])
def test_a_sample_of_the_steps_gives_an_interval_that_holds_the_count(monkeypatch, kept):
    # A coin picks the arm in state 0, whose gap is 0.15 / (1 - γ^2). That of state 1 is γ times it.
    rows = [(0, 0, 1, 1, 0.3), (0, 1, 1, 1, 0), (1, 0, 1, 0, 0), (1, 1, 1, 0, 0)]
    mdp, coin = tabular.MDP.from_outcomes((2, 2), rows, 0.5), tabular.EpsilonGreedy(1)
    monkeypatch.setattr(counting, "KEPT_STEPS", kept)
    for seed in range(3):
        found = tabular.audit(mdp, coin, 0.0375, seed=seed, max_steps=20_000, effort=0.1)
        low, high = found.mistakes_so_far
        assert 8000 < low < 10_000 < high < 14_000
        assert (found.status, found.mistakes) == ("cut off", (low, math.inf))


def test_the_theorem_s_own_m_is_audited_to_the_end():
    found = tabular.audit(RIVER, tabular.RMax.for_guarantee(RIVER, 0.025, 0.1), 0.025, effort=0.1)
    assert found.status == "settled" and found.steps == pytest.approx(4.0e10, rel=0.01)
    assert found.mistakes == pytest.approx((3.44e10, 3.44e10), rel=0.01)
    assert np.ptp(found.mistakes) < 1000 and found.bound == pytest.approx(3.1e15, rel=0.01)
    assert all(condition.held for condition in found.conditions.values())
    assert found.conditions["complexity"].worst == 12 * 1_205_518_379


def test_a_pessimistic_start_is_caught():
    found = tabular.audit(RIVER, tabular.RMax(100, optimism=0), 0.025)
    assert (found.status, found.mistakes) == ("infinite", (math.inf, math.inf))
    assert found.conditions["optimism"].first_failure == 0
    assert found.conditions["optimism"].worst == pytest.approx(tabular.solve(RIVER).v.max())


@pytest.mark.parametrize(
    "learner", [tabular.RMax(3), tabular.DelayedQ(5, 0.01), tabular.MBIE(m=5)], ids=str
)
def test_too_small_an_m_is_caught_at_the_step_where_it_shows(learner):
    mdp = tabular.random_mdp(4, 2, gamma=0.8, seed=2)
    mdp = tabular.MDP(mdp.transitions, mdp.rewards, 0.8, bernoulli=True)
    found = tabular.audit(mdp, learner, 0.01, seed=3, effort=0)
    trace, states = tabular.trace(mdp, learner, found.steps, seed=3), np.arange(4)
    errors = {"optimism": (tabular.solve(mdp).v - trace.q.max(axis=2)).max(axis=1), "accuracy": []}
    for q, known in zip(trace.q, trace.known, strict=True):
        pairs = states, q.round(9).argmax(axis=1)
        system = np.eye(4) - 0.8 * (known[:, :, None] * mdp.transitions)[pairs]
        value = np.linalg.solve(system, np.where(known, mdp.rewards, q)[pairs])
        errors["accuracy"].append((q.max(axis=1) - value).max())
    for name, error in errors.items():
        failures = np.flatnonzero(np.array(error) > 0.01)
        assert found.conditions[name].worst == pytest.approx(max(error))
        assert found.conditions[name].first_failure == (failures[0] if len(failures) else None)
    assert not (found.conditions["optimism"].held and found.conditions["accuracy"].held)
    escapes = ~trace.known[np.arange(found.steps), trace.state, trace.action]
    events = (escapes | (trace.q[1:] != trace.q[:-1]).any(axis=(1, 2))).sum()
    assert found.conditions["complexity"].worst in (events, math.inf)


def test_too_small_a_zeta_is_caught():
    class Boastful(tabular.RMax):
        def zeta(self, mdp):
            return 25

    complexity = tabular.audit(bandit([0, 1], 0.5), Boastful(20), 0.1).conditions["complexity"]
    assert (complexity.first_failure, complexity.worst) == (25, 40)


def test_a_passing_bad_state_is_waited_out():
    # The one action teaches nothing after a step in each state, but state 0 lingers.
    rows = [
        (0, 0, 0.999, 0, 0.5),
        (0, 0, 0.001, 1, 0.5),
        (0, 1, 1, 0, 0.6),
        (1, 0, 1, 1, 0),
        (1, 1, 1, 1, 0),
    ]
    mdp, learner = tabular.MDP.from_outcomes((2, 2), rows, 0.5), tabular.RMax(1, optimism=0)
    found = tabular.audit(mdp, learner, 0.01)
    lingered = (tabular.trace(mdp, learner, found.steps + 50).state == 0).sum()
    assert (found.status, found.mistakes) == ("settled", (lingered, lingered)) and lingered > 300


def test_limits_and_learners_outside_the_proposition():
    found = tabular.audit(RIVER, tabular.RMax(1000), 0.025, max_steps=777, effort=0)
    assert (found.status, found.steps, found.mistakes[1]) == ("cut off", 777, math.inf)
    assert "cut off after 777 steps" in repr(found)
    for learner in tabular.E3(2), tabular.MBIE(), tabular.UCRLGamma(), tabular.EpsilonGreedy():
        found = tabular.audit(RIVER, learner, epsilon=0.42, max_steps=500)
        assert (found.mistakes, found.bound, found.conditions) == ((0, 0), None, {})
    with pytest.raises(ValueError, match="epsilon=1e-15"):
        tabular.audit(RIVER, tabular.RMax(1), 1e-15)


def test_by_default_a_run_that_cannot_settle_still_ends(monkeypatch):
    monkeypatch.setattr(walk, "DEFAULT_WORK", 10**8)
    for learner in tabular.E3(10**9), tabular.UCRLGamma(), tabular.EpsilonGreedy():
        assert tabular.audit(RIVER, learner, 0.025, effort=0).status == "cut off"


def test_an_episodic_learner_s_bad_episodes_are_counted_exactly():
    # The lock is deterministic, so an episode's gap is the best return, 3, less its own.
    mdp, learner = tabular.combination_lock(3), tabular.UCFH(5, m=200)
    found = tabular.audit(mdp, learner, epsilon=0.3)
    gaps = 3 - tabular.trace(mdp, learner, 5 * found.steps + 500).reward.reshape(-1, 5).sum(axis=1)
    assert found.gaps.low == pytest.approx(gaps[:-100])
    assert (found.status, found.mistakes) == ("settled", ((gaps > 1.2).sum(),) * 2)
    assert tabular.audit(mdp, learner, 0.3, max_steps=52).steps == 10
    assert tabular.audit(mdp, tabular.UCFH(5, m=1), 0.3).status == "infinite"


@settings(max_examples=150)
@given(mdps(gammas=(0, 0.3, 0.9)), learners, st.sampled_from([1e-4, 0.05, 3]), st.integers(0, 9))
def test_any_audit_ends_with_a_consistent_report(mdp, learner, epsilon, seed):
    epsilon *= mdp.reward_span
    found = tabular.audit(mdp, learner, epsilon, seed=seed, max_steps=600, effort=0.001)
    low, high = found.mistakes_so_far
    assert 0 <= low <= high <= found.steps and found.steps - found.skipped <= 600
    assert learner.randomised or found.wrong_actions <= low
    assert (found.status == "settled") == (found.mistakes[1] < math.inf)
    history = found.to_frame()
    assert (history.diff().iloc[1:] >= 0).all(axis=None) and history.step.iloc[-1] == found.steps
    assert history.low.iloc[-1] <= low and high <= history.high.iloc[-1]
    if found.gaps is not None:
        assert (found.gaps.low >= 0).all() and (found.gaps.low <= found.gaps.high).all()
    assert not any(math.isnan(condition.worst) for condition in found.conditions.values())
