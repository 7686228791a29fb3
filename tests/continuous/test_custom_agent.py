"""A reader's own agent."""

import numpy as np
import pytest

from pacrl_core import continuous
from pacrl_core.continuous import Ambulance, CustomAgent, Problem, learner_for, run
from tests.continuous import everyone
from tests.continuous.everyone import LINE
from tests.continuous.test_endings import DOORS, stopping


def start(setting, bonus=0.5):
    shape = setting.horizon, 4, setting.actions
    return np.zeros(shape), np.zeros(shape), bonus


def greedy(memory, h, state):
    return memory[0][h, int(state * 4)].argmax()


def act(memory, h, state, rng):
    return (
        rng.integers(0, memory[0].shape[2])
        if rng.random() < memory[2]
        else greedy(memory, h, state)
    )


def learn(memory, h, state, action, reward, next_state, done):
    q, visits, _ = memory
    pair = h, int(state * 4), action
    visits[pair] += 1
    target = reward if done else reward + q[h + 1, int(next_state * 4)].max()
    q[pair] += (target - q[pair]) / visits[pair]


EPSILON_GREEDY = CustomAgent(start, greedy, learn, act, label="ε-greedy")


def test_it_learns_what_its_functions_learn_in_plain_python():
    problem = stopping(1.3, 1.9, (1, 2))
    learner, plain = learner_for(problem, EPSILON_GREEDY), start(problem.setting(None))
    for row in learner.play(problem, 200).itertuples():
        done = row.action == 1 or row.step == 4
        reward = row.reward - 1 - (4 - row.step) * done  # a reward of 0 lies at -1 on this scale
        learn(plain, row.step, row.state, row.action, reward, row.next_state, done)
    np.testing.assert_allclose(learner.memory.own[0], plain[0])


def test_its_bonus_is_tuned():
    assert EPSILON_GREEDY.bonus == 0.5
    ((_, tuned),) = continuous.tune(DOORS, EPSILON_GREEDY, [0, 0.1, 1], episodes=1000, seeds=5)
    assert tuned.bonus == 0.1


def test_a_state_at_the_top_of_its_range_falls_in_the_last_bin():
    learner = EPSILON_GREEDY.learner(horizon=1, actions=3)
    learner.observe(0, 1, 2, 1, 1)
    assert learner.memory.own[1][0, 3, 2] == 1


def nothing(setting):
    return np.zeros(1)


def forget(memory, h, state, action, reward, next_state, done):
    pass


def overflow(memory, h, state, action, reward, next_state, done):
    memory[0] = (h + 3) ** 50


def spoil(memory, h, state):
    state[:] = 0.5
    return state


def test_it_cannot_change_the_state_that_it_is_shown():
    problem = everyone.fleet(2, start=(0.25, 0.75))
    first = learner_for(problem, CustomAgent(nothing, spoil, forget)).play(problem).iloc[0]
    assert [first.state_0, first.state_1, first.action_0] == [0.25, 0.75, 0.5]


def test_a_listed_action_goes_by_its_number_even_as_a_float():
    agent = CustomAgent(nothing, lambda memory, h, state: 1.0, forget)
    assert learner_for(DOORS, agent).play(DOORS).action.tolist() == [5]


def middle(memory, h, state):
    return 0.5


@pytest.mark.parametrize(
    ("problem", "functions", "message"),
    [
        (LINE, (nothing, lambda m, h, x: 1.5, forget), r"returned 1.5 .* a number in \[0, 1\]"),
        (DOORS, (nothing, lambda m, h, x: 3, forget), r"must be one of \[0, 1, 2\]"),
        (DOORS, (nothing, middle, forget), r"must be one of \[0, 1, 2\]"),
        (Ambulance(fleet=2), (nothing, middle, forget), "an action must be 2 numbers"),
        (LINE, (nothing, middle, lambda m, x: None), r"7 arguments, as in learn\(memory, h,"),
        (LINE, (nothing, middle, lambda m, h, x, a, r, y, done: m + r), "in place"),
        (LINE, (nothing, middle, overflow), "other numbers in its arrays"),
        (LINE, (lambda s: np.random.rand(2), middle, forget), "draws random"),  # noqa: NPY002
        (LINE, (lambda s: [0.0], middle, forget), "returned a list"),
        (LINE, (nothing, middle, forget, None, 0.5), r"start\(setting, bonus\)"),
    ],
)
def test_an_agent_that_misbehaves(problem, functions, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run(problem, CustomAgent(*functions), 3)


def test_optimistic_q_learning_in_a_cell_learns_a_readers_problem():
    problem = Problem(
        lambda h, x, a, rng: (-abs(a - x), rng.uniform(0, 6)), 2, (0, 6), (0, 6), (-6, 0)
    )
    policy = continuous.train(problem, CustomAgent(everyone.start, everyone.greedy, everyone.learn))
    np.testing.assert_allclose(policy(1, np.arange(6) + 0.3), np.arange(6) + 0.5)
