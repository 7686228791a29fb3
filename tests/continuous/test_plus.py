"""Ada-MB+ against its plain-Python oracle, and what it promises."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pacrl_core import continuous
from pacrl_core.continuous import AdaMBPlus, AdaQL, Ambulance, NetMB, Oil, run
from pacrl_core.continuous.agents import plus_planning
from tests.continuous import plus_oracle

EXACT = AdaMBPlus(jitter=0, wander=0)


def assert_same_table(learner, oracle):
    ours = sorted(map(tuple, learner.leaves().to_numpy()))
    np.testing.assert_allclose(ours, oracle.table(), rtol=0, atol=1e-6)


def regret(problem, agent, episodes=2000, seeds=10):
    result = run(problem, agent, episodes, seeds, record_every=episodes, regret=True)
    return result.cumulative_regret.mean()


@pytest.mark.parametrize(
    ("problem", "episodes", "apart"),
    [
        (Oil("noise", 1, start="random", horizon=3), 80, 0),
        (Oil("laplace", 5, peak=0.3, horizon=3), 60, 0),
        (Ambulance("shifting", 0.1, horizon=9), 50, 2),
        (Ambulance(fleet=2, start="random", horizon=2), 30, 0),
    ],
    ids=str,
)
def test_a_run_follows_the_oracle(problem, episodes, apart):
    learner = continuous.learner_for(problem, AdaMBPlus(), episodes, seed=3)
    oracle = plus_oracle.AdaMBPlus(*problem.setting(None).shape)
    steps = learner.play(problem, episodes)
    states, actions, reached = (
        steps.filter(regex=f"^{name}").to_numpy() for name in ("state", "action", "next_state")
    )
    for transition in zip(steps.step, states, actions, steps.reward, reached, strict=True):
        oracle.observe(*transition)
    assert_same_table(learner, oracle)
    assert learner.cells > 5 * problem.horizon
    assert len(oracle.apart) == apart


@pytest.mark.parametrize(("horizon", "state_dim", "action_dim"), [(1, 1, 1), (4, 1, 1), (2, 1, 2)])
def test_any_order_of_calls_follows_the_oracle(horizon, state_dim, action_dim):
    rng = np.random.default_rng(horizon)
    learner = EXACT.learner(horizon, state_dim, action_dim)
    oracle = plus_oracle.AdaMBPlus(horizon, state_dim, action_dim)
    for number in range(200):
        step = int(horizon * rng.random() ** 2)
        state, action, reached = (
            rng.random(n).round(2) for n in (state_dim, action_dim, state_dim)
        )
        transition = step, state, action, np.exp(-3 * abs(state[0] - action.mean())), reached
        learner.observe(*transition)
        oracle.observe(*transition)
        if number > 20:  # where it has just been, where that led, and elsewhere
            for h, x in ((step, state), ((step + 1) % horizon, reached), (0, 1 - state)):
                gaps = np.abs(learner.act(h, x) - np.array(oracle.greedy_actions(h, x)))
                assert gaps.max(axis=1).min() < 1e-5
    assert_same_table(learner, oracle)


def test_it_goes_on_learning_when_it_can_keep_no_more_samples(monkeypatch):
    monkeypatch.setattr(plus_planning, "KEPT", 64)
    problem = Oil("noise", 1, start="random", horizon=2)
    learner, oracle = AdaMBPlus().learner(2), plus_oracle.AdaMBPlus(2, 1, 1, kept=64)
    for _, _, h, x, a, reward, y in learner.play(problem, 300).itertuples():
        oracle.observe(h, [x], [a], reward, [y])
    assert_same_table(learner, oracle)
    assert len(learner.memory.planner.samples) == 128


def test_actions_stray_by_students_t():
    learner = AdaMBPlus().learner(horizon=1)
    strays = np.array([learner.act(0, 0.2) for _ in range(4000)]) - 0.5
    assert stats.kstest(strays / (0.02 * 1.05), stats.t(2).cdf).pvalue > 0.01


def test_it_wanders_at_the_stated_rate():
    problem, episodes = Oil("quadratic", 1, horizon=1), 20_000
    learner = continuous.learner_for(problem, AdaMBPlus(jitter=0), episodes)
    learner.play(problem, episodes)
    k = learner.memory.planner.model.scales["episodes"][0]
    actions = learner.play(problem, 200_000, learn=False).action
    wandered = (actions != actions.median()).mean()
    assert wandered == pytest.approx(k / (k + 20_000) ** 1.5, rel=0.15)


def test_it_finds_the_peak_of_a_quadratic_from_scattered_samples():
    learner, rng = (
        EXACT.replace(reach=1, curiosity=0).learner(1),
        np.random.default_rng(0),
    )
    for x, a in rng.random((500, 2)):
        learner.observe(0, x, a, 1 - (a - 0.2 - x / 2) ** 2, x)
    for x in (0.1, 0.45, 0.9):
        assert learner.act(0, x) == pytest.approx(0.2 + x / 2, abs=0.005)


@pytest.mark.parametrize("reward_range", [(0, 10), (-500, 20)])
def test_the_declared_range_of_rewards_does_not_matter(reward_range):
    plain, wide = (
        run(Ambulance(reward_range=each), AdaMBPlus(), 200, seeds=3).returns
        for each in ((0, 1), reward_range)
    )
    np.testing.assert_allclose(wide, plain, atol=1e-6)


@pytest.mark.parametrize("problem", [Oil(peak=0.37), Ambulance(), Ambulance("shifting")], ids=str)
def test_it_has_under_half_the_regret_of_tuned_q_learning(problem):
    tuned = min(regret(problem, agent) for agent in AdaQL().candidates())
    assert regret(problem, AdaMBPlus()) < tuned / 2


def test_pooling_pays_only_where_the_steps_agree():
    agents = [AdaMBPlus(pool=pool) for pool in ("tested", "never", "always")]
    tested, never, _ = (regret(Ambulance(alpha=0.8), agent) for agent in agents)
    assert tested < 0.7 * never
    tested, _, always = (regret(Ambulance("shifting", 0), agent) for agent in agents)
    assert tested < 0.3 * always


def test_noisy_futures_do_not_hide_that_rare_rewards_differ():
    problem = Oil("sparse", 50, start=0.95)
    tuned = min(regret(problem, agent) for agent in NetMB(update="full").candidates())
    assert regret(problem, AdaMBPlus(), seeds=40) < 0.9 * tuned


def test_a_long_horizon_stays_near_the_optimum():
    problem = Oil("laplace", 5, peak=0.3, horizon=200)
    late = run(problem, AdaMBPlus(), 300).returns[0, -20:].mean()
    assert late > 0.95 * continuous.solve(problem).value


UNIT = st.sampled_from([0, 1]) | st.floats(0, 1)
AGENTS = st.builds(
    AdaMBPlus,
    st.integers(0, 2),
    st.booleans(),
    st.booleans(),
    st.sampled_from([1, 2, 1000]),
    st.sampled_from(["tested", "always", "never"]),
    st.sampled_from([1.001, 1.35, 1e9]),
    st.sampled_from([1, 4, 1000]),
    *[st.sampled_from([0, 1, 1000])] * 2,
    *[UNIT] * 3,
)


@settings(max_examples=60)
@given(AGENTS, st.lists(st.tuples(st.integers(0, 10), UNIT, UNIT, UNIT, UNIT), max_size=12))
def test_repeated_and_extreme_samples_leave_it_finite(agent, transitions):
    learner = agent.learner(horizon=11)
    for transition in 30 * transitions:
        learner.observe(*transition)
        assert 0 <= learner.act(*transition[:2]) <= 1
    assert np.all(np.isfinite(learner.leaves()))


def test_what_cannot_fit_is_refused_at_once():
    with pytest.raises(ValueError, match="keeps at horizon 500"):
        run(Oil(horizon=500), AdaMBPlus(), 10**6, record_every=10**6)
    with pytest.raises(ValueError, match="14 dimensions"):
        AdaMBPlus().learner(state_dim=7, action_dim=7, horizon=100)
    with pytest.raises(ValueError, match="growth=1"):
        AdaMBPlus(growth=1)
