import numpy as np
import pytest

from pacrl_core import tabular
from pacrl_core.plots.style import COLOURS
from pacrl_core.tabular.stepping import packed
from tests.tabular import oracles


@pytest.fixture(scope="module")
def mdp():
    base = tabular.random_mdp(4, 2, successors=3, seed=3)
    return tabular.MDP(base.transitions, 4 * base.rewards - 1, 0.7, 0, (-1, 3), bernoulli=True)


def assert_greedy(trace):
    q = trace.q[np.arange(len(trace.state)), trace.state]
    assert (trace.action == (q >= q.max(axis=1, keepdims=True) - 1e-9).argmax(axis=1)).all()


def assert_fixed_point(q, backup):
    expected = [backup(s, a, q.max(axis=1)) for s, a in np.ndindex(q.shape)]
    assert q.ravel() == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("n_states", "m", "steps"), [(4, 5, 120), (40, 2, 300), (300, 1, 500)], ids=str
)
def test_rmax_plans_on_the_first_m_samples(n_states, m, steps):
    mdp = tabular.random_mdp(n_states, 2, successors=3, gamma=0.9)
    oracles.assert_same_life_as_plain_rmax(mdp, m, steps)


def test_delayed_q_follows_the_published_algorithm(mdp):
    for seed in range(4):
        trace = tabular.trace(mdp, tabular.DelayedQ(m=4, margin=0.1), 1000, seed)
        assert_greedy(trace)
        assert np.allclose(
            trace.q[1:-1], list(oracles.delayed_q(mdp, oracles.steps_of(trace), 4, 0.1))
        )
        residual = trace.q - mdp.rewards - 0.7 * np.inner(trace.q.max(axis=2), mdp.transitions)
        assert np.array_equal(trace.known, residual <= 0.3)


@pytest.mark.parametrize(
    ("learner", "bonus", "radius"),
    [
        (tabular.MBIE(0.2, 0.9), 0.2, 0.9),
        (tabular.MBIE(0.6, 2.5, m=6), 0.6, 2.5),
        (tabular.MBIEEB(0.8), 0.8, 0),
        (tabular.MBIEEB(0.8, m=6), 0.8, 0),
    ],
    ids=str,
)
def test_mbie_plans_in_the_best_mdp_of_its_intervals(mdp, learner, bonus, radius):
    trace = tabular.trace(mdp, learner, 100)
    assert_greedy(trace)
    for t in 3, 12, 40, 99:
        n, reward, law = oracles.estimates(mdp, oracles.steps_of(trace, t), lambda n: learner.m)

        def backup(s, a, v, n=n, reward=reward, law=law):
            if n[s, a] == 0:
                return 10
            ahead = oracles.best_in_l1_ball(law[s, a], radius / np.sqrt(n[s, a]), v)
            value = reward[s, a] + 4 * bonus / np.sqrt(n[s, a]) + 0.7 * ahead
            return min(value, 10) if learner.m else value

        assert_fixed_point(trace.q[t], backup)


def test_ucrl_plans_in_the_best_mdp_of_its_intervals(mdp):
    trace = tabular.trace(mdp, tabular.UCRLGamma(delta=0.5, m=300), 3000)
    assert_greedy(trace)
    assert trace.visits[-2].max() > 300
    for t in 1, 10, 100, 600, 2999:
        backup = oracles.ucrl_backup(mdp, oracles.steps_of(trace, t), 0.5, 300, 0.7)
        assert_fixed_point(trace.q[t], backup)


def test_ucfh_plans_by_optimistic_backward_induction(mdp):
    # In episodes of one step, the samples are those at which UCRL-γ would refresh.
    steps = oracles.steps_of(tabular.trace(mdp, tabular.EpsilonGreedy(1), 500))
    short, long = (tabular.UCFH(horizon, 0.5, m=40).memory(mdp) for horizon in (1, 4))
    for step in steps:
        short.learn(*step, None)
    long = long._replace(tally=short.tally, model=short.model, rule=short.rule)
    long.induce()
    backup, v = oracles.ucrl_backup(mdp, steps, 0.5, 40, 1), np.zeros(4)
    for policy in long.policy[::-1]:
        q = np.reshape([backup(s, a, v) for s, a in np.ndindex(4, 2)], (4, 2))
        v = q.max(axis=1)
        assert q[range(4), policy] == pytest.approx(v)
    assert long.model.v == pytest.approx(v)


def test_ucfh_restarts_and_changes_its_policy_only_between_episodes():
    mdp, learner = tabular.combination_lock(4), tabular.UCFH(5)
    trace, memory = tabular.trace(mdp, learner, 3000), learner.memory(mdp)
    assert not trace.state[::5].any() and trace.reward[-500:].sum() > 150
    for t, (state, action, reward, _) in enumerate(oracles.steps_of(trace, 200)):
        assert action == memory.policy[t % 5, state]
        successor = mdp.transitions[state, action].argmax()
        assert not memory.learn(state, action, reward, successor, None) or t % 5 == 4


@pytest.mark.parametrize("threshold", [0.01, 0.25])
def test_e3_wanders_explores_or_exploits(mdp, threshold):
    learner = tabular.E3(3, threshold)
    trace, (memory, _) = tabular.trace(mdp, learner, 120), packed(learner.memory(mdp))
    steps = oracles.steps_of(trace)
    for t, step in enumerate(steps):
        known, (state, action) = trace.visits[t].min(axis=1) >= 3, step[:2]
        if not known[state]:
            assert action == trace.visits[t, state].argmin()
        if t and (trace.known[t] != trace.known[t - 1]).any():
            _, reward, law = oracles.estimates(mdp, steps[:t], lambda n: 3)
            explore, exploit = (
                oracles.fixed_point(
                    mdp,
                    lambda s, a, v, r=r, end=end, law=law, known=known: (
                        r[s, a] + 0.7 * law[s, a] @ v if known[s] else end
                    ),
                ).round(8)
                for r, end in ((0 * reward, 1), (reward, -1 / 0.3))
            )
            leaves = explore.max(axis=1) > threshold
            expected = np.where(leaves, explore.argmax(axis=1), exploit.argmax(axis=1))
            assert (memory.policy == expected)[known].all()
        assert action == memory.policy[state]
        memory.learn(*step, None)
    assert trace.known[-1].any()


def test_epsilon_greedy_is_q_learning_that_explores_at_its_rate(mdp):
    trace = tabular.trace(mdp, tabular.EpsilonGreedy(0.3, 0.2, optimism=0.5), 4000)
    q = np.full((4, 2), 1 / 0.3)
    for s, a, reward, successor in oracles.steps_of(trace):
        q[s, a] += 0.2 * (reward + 0.7 * q[successor].max() - q[s, a])
    assert q == pytest.approx(trace.q[-2])
    astray = trace.action != trace.q[np.arange(4000), trace.state].argmax(axis=1)
    assert astray.mean() == pytest.approx(0.15, abs=0.02)


def test_epsilon_greedy_breaks_ties_evenly():
    flat = tabular.MDP(np.ones((1, 3, 1)), np.zeros((1, 3)))
    visits = tabular.trace(flat, tabular.EpsilonGreedy(0), 3000).visits[-1, 0]
    assert visits == pytest.approx(1000, abs=100)


@pytest.mark.parametrize(
    ("make", "learner", "seeds", "millions", "error"),
    [
        (tabular.river_swim, tabular.RMax(16), 1000, 2.97, 0.05),
        (tabular.six_arms, tabular.RMax(6), 2000, 2.58, 0.2),
        (tabular.river_swim, tabular.MBIE(0.3, 0), 150, 3.14, 0.08),
        (tabular.six_arms, tabular.MBIE(0.3, 0.08), 150, 9.8, 1.5),
        (tabular.river_swim, tabular.MBIEEB(0.4), 150, 3.07, 0.08),
        (tabular.six_arms, tabular.MBIEEB(0.8), 150, 9.3, 1.5),
        (tabular.river_swim, tabular.E3(16, 0.01), 1000, 3.02, 0.1),
    ],
)
def test_total_reward_matches_independent_figures(make, learner, seeds, millions, error):
    total = tabular.run(make(), learner, 5000, seeds, workers=1).total_reward
    assert total.mean() / 1e6 == pytest.approx(millions, abs=error)


def test_every_learner_has_its_own_colour():
    learners = [tabular.RMax(1), tabular.DelayedQ(1, 1), tabular.E3(1), tabular.UCFH(1)]
    learners += [tabular.MBIE(), tabular.MBIEEB(), tabular.UCRLGamma(), tabular.EpsilonGreedy()]
    assert len({COLOURS[learner.name] for learner in learners}) == 8
