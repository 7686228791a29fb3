import dataclasses
import functools
import itertools
import pickle
import random
import time

import numba
import numpy as np
import pytest

from pacrl_core import cache, tabular
from pacrl_core._internals.randomness import Generator
from tests.tabular import oracles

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
        ({"greedy": lambda memory, state: 0.5}, TypeError, "must return a whole number"),
        ({"greedy": lambda memory: 0}, TypeError, r"greedy\(memory, state\)"),
        ({"greedy": lambda memory, state: memory[0][5, 5]}, IndexError, "out of bounds"),
        ({"start": lambda mdp: {}}, TypeError, "start returned a dict"),
        ({"learn": lambda memory, state: 0}, TypeError, r"learn\(memory, state, action, reward"),
        ({"greedy": lambda memory, state: int(memory[2] * 2**62 * 4 > 0)}, ValueError, "in Python"),
        ({"visits_left": lambda memory, state, action: 99}, ValueError, "visits_left must count"),
    ],
)
def test_a_faulty_function_gets_a_message(changes, error, message):
    with pytest.raises(error, match=message):
        tabular.audit(BANDIT, MINE.replace(**changes), 0.1, max_steps=50, effort=0)


def test_an_overflow_that_comes_only_after_some_steps_is_found():
    def overflowing(memory, state, action, reward, next_state):
        visits, total, _ = memory
        visits[state, action] += 1
        total[state, action] = int(visits[state, action]) * 2**58 / 2.0**58

    with pytest.raises(ValueError, match="other numbers in its arrays"):
        tabular.run(BANDIT, MINE.replace(learn=overflowing, greedy=lambda memory, state: 0), 5)


_counter, _stream = itertools.count(), np.random.default_rng(0)


@pytest.mark.parametrize(
    "number",
    [
        np.random.rand,
        lambda: np.random.rand() < 1e-9,  # noqa: NPY002
        lambda: random.randrange(2),
        lambda: np.random.default_rng().random(),
        _stream.random,
        lambda: next(_counter),
        time.perf_counter,
    ],
)
def test_a_start_that_does_not_repeat_itself_is_refused(number):
    for own in lambda mdp: (*start(mdp)[:2], number()), lambda mdp: np.full(5000, number()):
        with pytest.raises(ValueError, match="start draws random numbers"):
            tabular.run(BANDIT, MINE.replace(start=own), 5)


def test_a_start_with_a_seed_of_its_own_is_accepted():
    def seeded(mdp):
        return start(mdp)[0], 0 * np.random.default_rng(1).random(mdp.shape), 5

    ours, mine = (tabular.run(BANDIT, each, 30, 9) for each in (MINE, MINE.replace(start=seeded)))
    assert np.array_equal(ours.reward, mine.reward)


def test_a_start_may_be_any_callable():
    @dataclasses.dataclass
    class Start:
        m: int

        def __call__(self, mdp):
            return *start(mdp)[:2], self.m

    ours, mine = (tabular.run(BANDIT, each, 30) for each in (MINE, MINE.replace(start=Start(5))))
    assert np.array_equal(ours.reward, mine.reward)


def thompson(memory, state, action, reward, next_state, rng):
    counts, drawn = memory
    counts[action, int(reward)] += 1
    for arm in range(2):
        drawn[arm] = rng.dirichlet(counts[arm])[1]


THOMPSON = tabular.CustomLearner(
    lambda mdp: (np.ones((2, 2)), np.zeros(2)), lambda memory, state: memory[1].argmax(), thompson
)


def test_learn_draws_from_the_runs_own_generator():
    for seed in 0, 1:
        rng, memory = np.random.Generator(np.random.SFC64(seed)), THOMPSON.start(BANDIT)
        trace = tabular.trace(BANDIT, THOMPSON, 60, seed)
        rng.random()  # the first state
        for action, reward in zip(trace.action, trace.reward, strict=True):
            assert action == memory[1].argmax()
            assert reward == oracles.plain.step(BANDIT, 0, action, rng)[0]
            thompson(memory, 0, action, reward, 0, rng)
    assert THOMPSON.learns_at_random and not MINE.learns_at_random


def test_a_learner_survives_pickling_and_equal_functions_compile_once():
    again = pickle.loads(pickle.dumps(THOMPSON))
    assert again.memory(BANDIT).own_learn == THOMPSON.memory(BANDIT).own_learn
    assert np.array_equal(*(tabular.run(BANDIT, each, 40, 3).reward for each in (again, THOMPSON)))


def test_a_default_or_a_partial_after_the_five_arguments_is_no_generator():
    def with_default(memory, state, action, reward, next_state, weight=1.0):
        learn(memory, state, action, weight * reward, next_state)

    expected = tabular.run(BANDIT, MINE, 30, 5).reward
    for given in with_default, functools.partial(with_default, weight=1):
        assert np.array_equal(
            tabular.run(BANDIT, MINE.replace(learn=given), 30, 5).reward, expected
        )


def rmax_start(mdp, m=3):
    q = np.where(mdp.allowed, mdp.value_range[1], -np.inf)
    return q, np.zeros(mdp.shape), np.zeros((*mdp.shape, mdp.n_states)), m, mdp.gamma


def rmax_learn(memory, state, action, reward, next_state):
    q, paid, moves, m, gamma = memory
    if moves[state, action].sum() < m:
        paid[state, action] += reward
        moves[state, action, next_state] += 1
        for _ in range(200 if moves[state, action].sum() == m else 0):
            v = q.max(axis=1)
            for s, a in np.ndindex(q.shape):
                if moves[s, a].sum() == m:
                    q[s, a] = (paid[s, a] + gamma * moves[s, a] @ v) / m


MY_RMAX = tabular.CustomLearner(
    rmax_start,
    lambda memory, state: memory[0][state].argmax(),
    rmax_learn,
    visits_left=lambda memory, state, action: memory[3] - int(memory[2][state, action].sum()),
    q_values=lambda memory: memory[0],
    known_set=lambda memory: memory[2].sum(axis=2) == memory[3],
    complexity=lambda mdp: 3 * mdp.rewards.size,
)
SMALL = tabular.random_mdp(3, 2, gamma=0.7, seed=2)


@pytest.mark.parametrize("promise", [MY_RMAX.visits_left, None])
def test_the_audit_checks_the_conditions_of_a_learner_that_shows_its_mind(promise):
    verdicts, options = set(), {"effort": 0, "max_steps": 150}
    for epsilon, seed in itertools.product((0.01, 0.5), range(3)):
        mine, ours = (
            tabular.audit(SMALL, each, epsilon, seed=seed, **options)
            for each in (MY_RMAX.replace(visits_left=promise), tabular.RMax(3))
        )
        assert mine.bound == ours.bound
        for name in "optimism", "accuracy":
            assert mine.conditions[name].first_failure == ours.conditions[name].first_failure
            assert mine.conditions[name].worst == pytest.approx(ours.conditions[name].worst)
            verdicts.add(mine.conditions[name].first_failure is None)
    assert verdicts == {True, False}


def test_a_trace_records_what_it_shows():
    mine, ours = (tabular.trace(SMALL, each, 60) for each in (MY_RMAX, tabular.RMax(3)))
    assert np.allclose(mine.q, ours.q) and np.array_equal(mine.known, ours.known)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"q_values": lambda memory: memory[0][0]}, r"of shape \(3, 2\)"),
        ({"q_values": lambda memory: -memory[0]}, "greedy does not choose the best"),
        ({"q_values": lambda memory: np.nan * memory[0]}, "NaN"),
        ({"known_set": lambda memory: memory[1]}, "True and False"),
        ({"q_values": None}, "give q_values too"),
        ({"known_set": None}, "give known_set too"),
        ({"complexity": lambda mdp: -1}, "complexity=-1"),
        ({"horizon": 3}, "has no episodes"),
    ],
)
def test_a_faulty_showing_gets_a_message(changes, message):
    with pytest.raises(ValueError, match=message):
        tabular.audit(SMALL, MY_RMAX.replace(**changes), 0.1, max_steps=50, effort=0)


def test_a_forbidden_action_is_never_played():
    rewards = np.where([[False, True], [True, True], [True, False]], SMALL.rewards, -np.inf)
    mdp = tabular.MDP(SMALL.transitions, rewards, 0.7, reward_range=(0, 1))
    visits = tabular.trace(mdp, MY_RMAX, 100).visits[-1]
    assert np.array_equal(visits > 0, mdp.allowed)
    with pytest.raises(ValueError, match=r"forbidden action: keep mdp\.allowed"):
        tabular.run(mdp, MY_RMAX.replace(start=lambda mdp: rmax_start(SMALL)), 100)


def remember(memory, states, actions, rewards):
    """Follow a fixed plan, and keep the last episode."""
    _, path, paid = memory
    path[:] = states
    paid[0] += rewards.sum() + actions.sum()


def fixed_plan(plan):
    return tabular.CustomLearner(
        lambda mdp: (np.array(plan), np.zeros(len(plan) + 1, int), np.zeros(1)),
        lambda memory, step, state: memory[0][step],
        remember,
        horizon=len(plan),
    )


@numba.njit
def learn_compiled(memory, step, rng):
    return memory.learn(step[0], step[1], step[2], step[3], rng)


def test_an_episodic_learner_is_given_each_whole_episode():
    memory = fixed_plan([1, 0, 1]).memory(SMALL)
    for step in (2, 1, 0.5, 1), (1, 0, 0.25, 0):
        assert learn_compiled(memory, step, Generator(0)) == 0 and memory.own[2][0] == 0
    assert learn_compiled(memory, (0, 1, 0.125, 2), Generator(0)) > 0
    assert memory.own[1].tolist() == [2, 1, 0, 2] and memory.own[2][0] == 2.875


def test_episodic_regret_and_mistakes_count_what_the_deadline_changes():
    # In Loop, five steps are just enough for the round that pays 2. One slip at step 3 loses it.
    loop = tabular.loop(gamma=0.5)  # episodes have no discount, whatever the MDP's
    for plan, loss in ([1, 1, 1, 1, 0], 0), ([1, 1, 1, 0, 0], 2), ([0, 1, 1, 1, 0], 1):
        result = tabular.run(loop, fixed_plan(plan), 50, record_at=[3, 4])
        assert result.regret[0].tolist() == [loss * (loss == 1), loss, 10 * loss]
        assert result.total_reward[0] == 10 * (2 - loss)
        report = tabular.audit(loop, fixed_plan(plan), epsilon=0.3, max_steps=50)
        assert report.mistakes_so_far == (10 * (loss > 1.2),) * 2
