"""What every learner promises, and the policy iteration that the model-based ones share."""

import numpy as np
import pytest

from pacrl_core import tabular
from pacrl_core.tabular import planning

LEARNERS = [
    tabular.RMax(3),
    tabular.DelayedQ(3, 0.01),
    tabular.MBIE(0.3, 0.5),
    tabular.MBIEEB(m=20),
    tabular.KLMBIE(),
    tabular.E3(3),
    tabular.UCRLGamma(),
    tabular.UCFH(4),
    tabular.EpsilonGreedy(0.3),
]


def test_these_are_all_the_learners():
    exported = (getattr(tabular, name) for name in tabular.__all__)
    kinds = {
        each for each in exported if isinstance(each, type) and issubclass(each, tabular.Learner)
    }
    assert kinds - {tabular.Learner, tabular.CustomLearner} == set(map(type, LEARNERS))


@pytest.mark.parametrize("learner", LEARNERS, ids=str)
def test_forbidden_actions_might_as_well_not_exist(learner):
    """Scattered among forbidden ones, the same actions are played, in the same order."""
    base, rng = tabular.random_mdp(6, 2, successors=3, gamma=0.8), np.random.default_rng(0)
    places = np.sort(rng.random((6, 5)).argsort()[:, :2])
    law, rewards = np.zeros((6, 5, 6)), np.full((6, 5), -np.inf)
    law[np.c_[:6], places], rewards[np.c_[:6], places] = base.transitions, base.rewards
    wide = tabular.MDP(law, rewards, 0.8)
    plain = tabular.trace(tabular.MDP(base.transitions, base.rewards, 0.8), learner, 600)
    trace = tabular.trace(wide, learner, 600)
    assert np.array_equal(trace.action, places[plain.state, plain.action])
    assert trace.q is None or np.array_equal(np.isfinite(trace.q[-1]), wide.allowed)
    assert np.isfinite(tabular.run(wide, learner, 600, workers=1).regret).all()


@pytest.mark.parametrize("learner", LEARNERS, ids=str)
def test_a_learner_that_needs_a_discount_says_so(learner):
    mdp = tabular.chain().replace(gamma=1)
    if learner.episode_length:
        rewards = (tabular.run(each, learner, 400).total_reward for each in (mdp, tabular.chain()))
        assert len({float(total[0]) for total in rewards}) == 1
    else:
        with pytest.raises(ValueError, match="needs gamma < 1"):
            tabular.run(mdp, learner, 10)
    if hasattr(learner, "for_guarantee"):
        with pytest.raises(ValueError, match="needs gamma < 1"):
            learner.for_guarantee(mdp, 0.1, 0.1)


@pytest.mark.parametrize("learner", LEARNERS, ids=str)
@pytest.mark.parametrize("low", [-1e9, -1e14])
def test_a_ruinous_action_does_not_blur_the_choice_among_the_others(learner, low):
    mdp = tabular.MDP(np.ones((1, 3, 1)), [[low, 2.7, 3.4]], 0.9, reward_range=(low, 3.4))
    trace = tabular.trace(mdp, learner, 100)
    if trace.q is not None and not learner.randomised:
        q = trace.q[:-1, 0]
        assert q[np.arange(100), trace.action] == pytest.approx(q.max(axis=1), rel=1e-11)
    if isinstance(learner, tabular.RMax):
        assert trace.action[-1] == 2 and trace.q[-1, 0, 1:] == pytest.approx([33.3, 34], abs=1e-12)


@pytest.mark.parametrize("n_states", [8, 300])
@pytest.mark.parametrize("reward_range", [(-1e14, 1), (0, 1e14)])
def test_the_declared_range_leaves_no_mark_once_all_is_known(n_states, reward_range):
    mdp = tabular.random_mdp(n_states, 2, successors=3, gamma=0.9)
    plans = []
    for each in mdp, mdp.replace(reward_range=reward_range):
        model, truth = tabular.RMax(1).memory(each).model, planning.model_of(mdp, mdp.rewards)
        model.successor[:], model.probability[:] = truth.successor, truth.probability
        for pair in range(2 * n_states):
            model.reward[pair], model.size[pair] = truth.reward[pair], truth.size[pair]
            planning.replan(model, pair // 2)
        plans.append(model)
    for model in plans:
        assert model.q == pytest.approx(tabular.solve(mdp).q, abs=1e-11)
        assert np.array_equal(model.policy, tabular.solve(mdp).policy)


@pytest.mark.parametrize(
    "mdp",
    [
        tabular.random_mdp(12, 3, successors=2),
        tabular.random_mdp(60, 3, successors=1, gamma=0.99),
        tabular.random_mdp(300, 3, successors=4, gamma=0.99),
        tabular.river_swim(300, gamma=0.99),
    ],
    ids=str,
)
def test_replanning_after_any_change_finds_the_optimum(mdp):
    """Rewards rise and fall among a few levels, so that ties come and go."""
    rng, law = np.random.default_rng(0), mdp.transitions
    rewards = rng.integers(3, size=mdp.shape).astype(float)
    model = planning.model_of(mdp, rewards)
    planning.plan(model)
    for _ in range(150):
        state, action = rng.integers(mdp.shape)
        rewards[state, action] = rng.choice([-20, 0, 1, 2, 30])
        model.reward[:] = rewards.ravel()
        planning.replan(model, int(state))
        q = rewards + mdp.gamma * law @ model.v
        assert model.v == pytest.approx(q.max(axis=1), abs=1e-10)
        assert np.array_equal(model.policy, (q > model.v[:, None] - 1e-9).argmax(axis=1))


def test_a_large_model_s_bounds_on_rivals_hold_after_every_replan():
    mdp, rng = tabular.random_mdp(300, 3, gamma=0.99), np.random.default_rng(0)
    model = planning.model_of(mdp, mdp.rewards)
    planning.plan(model)
    for state in rng.integers(300, size=100).tolist():
        model.reward[3 * state + model.best[state]] += rng.normal()
        planning.replan(model, state)
        rivals = np.where(np.arange(3) == model.best[:, None], -np.inf, model.q)
        assert (rivals.max(axis=1) <= model.rival + 1e-11).all()


def test_a_change_that_leaves_v_alone_costs_one_state():
    mdp = tabular.random_mdp(1000, 3)
    model = planning.model_of(mdp, mdp.rewards)
    planning.plan(model)
    model.reward[(model.policy[0] + 1) % 3] -= 1
    assert planning.replan(model, 0) < 50
