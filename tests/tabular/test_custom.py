import numba
import numpy as np
import pytest

from pacrl_core import cache, tabular

BANDIT = tabular.MDP(np.ones((1, 2, 1)), [[0.3, 0.7]], gamma=0.8, bernoulli=True)


def start(mdp):
    return np.zeros(mdp.shape, int), np.zeros(mdp.shape), 5


@numba.njit
def greedy(memory, state):
    """Try each arm m times, and then keep to the best: on a bandit, that is R-max."""
    visits, total, m = memory
    return np.where(visits[state] < m, 1.0, total[state] / m).argmax()


def learn(memory, state, action, reward, next_state):
    visits, total, m = memory
    if visits[state, action] < m:
        visits[state, action] += 1
        total[state, action] += reward


def visits_left(memory, state, action):
    visits, _, m = memory
    return m - visits[state, action]


MINE = tabular.CustomLearner(start, greedy, learn, visits_left=visits_left)


def test_it_runs_and_is_audited_like_ours():
    mine, ours = (tabular.run(BANDIT, each, 50, seeds=30) for each in (MINE, tabular.RMax(5)))
    assert np.array_equal(mine.total_reward, ours.total_reward)
    statuses = set()
    for seed in range(30):
        mine, ours = (
            tabular.audit(BANDIT, each, 0.1, seed=seed, effort=0)
            for each in (MINE, tabular.RMax(5))
        )
        assert (mine.status, mine.mistakes, mine.bound) == (ours.status, ours.mistakes, None)
        statuses.add(mine.status)
    assert statuses == {"settled", "infinite"}


def test_without_a_promise_it_is_cut_off_but_counted():
    report = tabular.audit(BANDIT, MINE.replace(visits_left=None), 0.1, max_steps=40, effort=0.1)
    settled = tabular.audit(BANDIT, tabular.RMax(5), 0.1)
    assert (report.status, settled.status) == ("cut off", "settled")
    assert report.mistakes_so_far == settled.mistakes


def test_a_randomised_learner_is_judged_by_what_it_plays():
    coin = MINE.replace(act=lambda memory, state, rng: rng.integers(0, 2))
    report = tabular.audit(BANDIT, coin, 0.2, max_steps=30, effort=0.1)
    assert (report.gaps.low <= 1).all() and (report.gaps.high >= 1).all()  # 0.2 / (1 - γ)
    assert report.mistakes_so_far == (30, 30)


def test_a_sweep_notices_another_function():
    other = MINE.replace(start=lambda mdp: (np.zeros((1, 2), int), np.zeros((1, 2)), 20))
    first, second = cache.sweep(tabular.run, [(BANDIT, each, 50, 5) for each in (MINE, other)])
    assert not np.array_equal(first.total_reward, second.total_reward)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"greedy": lambda memory, state: 2}, ValueError, "chose an action"),
        ({"greedy": lambda memory, state: 0.5}, TypeError, "not a whole number"),
        ({"greedy": lambda memory: 0}, TypeError, r"greedy\(memory, state\)"),
        ({"greedy": lambda memory, state: memory[0][5, 5]}, IndexError, "out of bounds"),
        ({"start": lambda mdp: {}}, TypeError, "start returned a dict"),
        ({"visits_left": lambda memory, state, action: 99}, ValueError, "before its patience"),
    ],
)
def test_a_faulty_function_gets_a_message(changes, error, message):
    with pytest.raises(error, match=message):
        tabular.audit(BANDIT, MINE.replace(**changes), 0.1, max_steps=50, effort=0)
