"""Ada-MB+: its parts against linear algebra and known functions, and the whole on known optima."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pacrl_core import continuous
from pacrl_core.continuous import AdaMBPlus, Oil, Problem
from pacrl_core.continuous.agents import plus, plus_model, plus_planning, plus_regression
from pacrl_core.continuous.agents.plus_edges import new_edges
from pacrl_core.continuous.gym import drive
from pacrl_core.continuous.setting import Setting

SEEDS = st.integers(0, 2**32)


@settings(max_examples=20)
@given(SEEDS, st.floats(1e-3, 100))
def test_a_regression_is_ridge_regression(seed, ridge):
    rng = np.random.default_rng(seed)
    x, y, centre = rng.normal(size=(9, 3)), rng.normal(size=9), np.array([0.7, 0, 0])
    both = np.column_stack([x, y])
    regressions = plus_regression.new_regressions(3, 1)
    error = regressions.solve((both.T @ both)[np.tril_indices(4)], ridge, centre[0])
    weights = np.linalg.solve(x.T @ x + ridge * np.eye(3), x.T @ y + ridge * centre)
    np.testing.assert_allclose(regressions.weights, weights)
    squares = np.sum((y - x @ weights) ** 2)
    assert error == pytest.approx(squares + ridge * np.sum((weights - centre) ** 2))


def fitted(function, noise=0.0, pool="tested", first=2000):
    """The trees grown on 2,000 rewards at random points, and their cuts and mean error."""
    rng = np.random.default_rng(0)
    samples = np.zeros((2000, 7))
    samples[:, :2], samples[:, 2] = rng.random((2000, 2)), (rng.integers(4, size=2000) + 0.5) / 4
    truth = function(*samples.T[:3])
    samples[:, 3] = truth + noise * rng.normal(size=2000)
    grower = AdaMBPlus(pool=pool).memory(Setting(4, 1, 1)).grower
    grower.responses["noise"] = noise**2
    grower = grower._replace(samples=samples, members=np.zeros((2000, 4), np.uint32))
    size = plus_model.grow(grower, first, first, 0)
    cells = grower.model.cells[: plus_model.grow(grower, first, 2000, size)]
    model = grower.model._replace(cells=cells.view(np.recarray))
    found = [model.predict(plus_model.REWARD, point)[0] for point in samples[:200]]
    cuts = cells[cells["children"] > 0][["first", "sign", "threshold"]].tolist()
    return cuts, np.abs(found - truth[:200]).mean()


@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        (lambda x, a, h: x * a / 2 + (a - 0.3) ** 2, []),
        (lambda x, a, h: 1 - abs(x - a), [(0, -1, 0)]),
        (lambda x, a, h: np.where(h < 0.25, x, a), [(2, 0, 0.25)]),
    ],
)
def test_a_tree_first_cuts_just_where_the_function_breaks(function, wanted):
    cuts, error = fitted(function)
    assert cuts[:1] == wanted
    assert error < 1e-3


@pytest.mark.parametrize("first", [50, 2000])
def test_cuts_close_in_on_a_jump_whether_samples_come_at_once_or_later(first):
    cuts, error = fitted(lambda x, a, h: np.where(a < 0.37, x, 2.0), first=first)
    assert cuts[0] == pytest.approx((1, 0, 0.37), abs=0.13)
    assert error < 5e-3


def test_a_cell_hands_on_a_share_of_its_prior_variance_and_all_that_it_explained():
    rng, samples = np.random.default_rng(0), np.zeros((200, 7))
    samples[:, :2] = rng.random((200, 2))
    samples[:, 3] = rewards = samples[:, 0] * samples[:, 1] + 0.1 * rng.normal(size=200)
    grower = AdaMBPlus(inheritance=0.3).memory(Setting(1, 1, 1)).grower
    grower = grower._replace(samples=samples, members=np.zeros((200, 4), np.uint32))
    grower.responses["noise"] = 0.01
    plus_model.grow(grower, 200, 200, 0)
    (x, a), y = 2 * samples.T[:2] - 1, rewards - rewards.mean()
    features = np.column_stack([x**0, x, a, x * x, x * a, a * a])
    least = y @ np.linalg.solve(np.eye(200) + features @ features.T * y.var() / 0.01, y)
    handed_on = grower.model.cells["prior_variance"][plus_model.REWARD]
    assert handed_on == pytest.approx(0.3 * y.var() + (y @ y - least) / 200, rel=1e-5)


def test_steps_that_are_alike_share_their_samples():
    cuts, error = fitted(lambda x, a, h: x * a, 0.1)
    assert all(cut[0] != 2 for cut in cuts)
    cuts, apart = fitted(lambda x, a, h: x * a, 0.1, "never")
    assert [cut[0] for cut in cuts[:3]] == [2] * 3
    assert error < apart < 0.02
    assert all(cut[0] != 2 for cut in fitted(lambda x, a, h: h, 0.01, "always")[0])


@settings(max_examples=8, deadline=None)
@given(SEEDS, st.integers(1, 3))
def test_interpolation_is_an_average_that_keeps_the_mean(seed, size):
    rng = np.random.default_rng(seed)
    planner = AdaMBPlus().memory(Setting(2, size, 1)).planner
    grid, row = planner.states, np.recarray(size + 1, planner.rows.dtype)
    for point in rng.beta(1, 9, (30, size)):
        grid.visit(point, rng.random() < 0.1)
    grid.adapt()
    assert np.all(np.diff(grid.knots) > 0)
    assert np.all(np.median(grid.knots, axis=1) < 0.5)
    point, corners = rng.choice([0, 1, *rng.random(6)], size), np.empty((size + 1, size))
    grid.interpolate(point, 1.0, row)
    for node, corner in zip(row.node, corners, strict=True):
        grid.place(node, corner)
    assert row.chance.min() >= 0
    np.testing.assert_allclose(row.chance @ corners, point, atol=1e-6)


def test_edges_tell_a_circle_from_a_line_and_find_a_wall():
    edges, moves = new_edges(1), np.array([-0.9])
    edges = edges._replace(axes=edges.axes.view(np.recarray))
    edges.observe([0.95], [0.05], False)
    edges.settle(0, [0.95], moves)
    assert (moves[0], edges.inside(0, 1.25)) == pytest.approx((0.1, 0.25))
    edges.observe([0.2], [0.7], False)
    edges.settle(0, [0.95], moves)
    assert (moves[0], edges.inside(0, 1.25)) == pytest.approx((-0.9, 1))
    for fatal in (False, True):
        edges.observe([0.9], [0.97], True)
        assert (edges.is_fatal(0, 0.98), edges.is_fatal(0, 0.9)) == (fatal, False)
    edges.observe([0.9], [0.99], False)
    assert not edges.is_fatal(0, 0.98)


def late_returns(problem, episodes, seeds=3):
    returns = continuous.run(problem, AdaMBPlus(), episodes, seeds, workers=1).returns
    return returns[:, -20:].mean(axis=1)


def corridor(h, x, a, rng):
    return 0.05 * (x < 0.1) + 1.0 * (x > 0.9), min(max(x + 0.2 * a - 0.04, 0.0), 1.0)


def test_it_finds_a_far_reward():
    # Six steps of 0.16 reach it, so the optimum is 0.05 and then 6 rewards of 1.
    assert late_returns(Problem(corridor, 12, (0, 1), (-1, 1), start=0.05), 100).min() > 5.9


def needle(h, x, a, rng):
    return 1.0 * (abs(a - 0.8137) < 0.001), x


def test_it_searches_on_while_all_rewards_are_alike():
    # A random action hits once in 500 tries, long after the search of the boxes is over.
    assert late_returns(Problem(needle, 1, start=0.5, effort=0), 6000).min() > 0.9


def test_noisy_rewards_do_not_leave_it_beside_the_peak():
    # Settling a hundredth away from the peak would cost 0.8 an episode.
    problem = Oil("laplace", 20, 0.585, 0.36, rewards="bernoulli")
    regret = continuous.run(problem, AdaMBPlus(), 2000, 20, regret=True).regret[:, -100:]
    assert (regret.mean(axis=1) < 0.4).sum() >= 18


def switch(h, x, a, rng):
    return 1 - (a - (0.1 if h < 50 else 0.9)) ** 2, x


def test_steps_that_share_their_values_keep_their_own_actions():
    policy = continuous.train(Problem(switch, 400, start=0.5, effort=0), AdaMBPlus(), 40)
    best = np.where(np.arange(400) < 50, 0.1, 0.9)
    np.testing.assert_allclose([policy(h, 0.5) for h in range(400)], best, atol=0.05)


def decoy(h, x, a, rng):
    return max(0.5 * math.exp(-8 * (a - 0.25) ** 2), math.exp(-40 * abs(a - 0.8))), x


def test_it_finds_a_narrow_peak_beside_a_hill():
    assert (late_returns(Problem(decoy, 1, start=0.5), 2000, 20) > 0.6).sum() >= 18


def offers(h, x, a, rng):
    return a * x, rng.random(), a == 1


def test_it_stops_at_the_right_offer():
    # With n offers to come, v(n + 1) = (1 + v(n)²) / 2: so 0.5, 0.625 and 0.695.
    policy = continuous.train(Problem(offers, 4, actions=[0, 1]), AdaMBPlus(), 1000)
    for step, threshold in enumerate([0.695, 0.625, 0.5]):
        assert (policy(step, threshold - 0.05), policy(step, threshold + 0.05)) == (0, 1)


def secretary(h, best_so_far, hire, rng):
    if hire:
        return best_so_far * (rng.integers(12) <= h), 0.0, True
    return 0.0, 1.0 * (rng.integers(h + 2) == 0), False


def test_endings_that_pay_little_or_nothing_do_not_stop_it_learning():
    # Never to hire earns 0, to hire at once 1/12, and to let four candidates pass 0.396.
    problem = Problem(secretary, 12, start=1, actions=[0, 1], effort=0)
    late = continuous.run(problem, AdaMBPlus(), 2000, 12).returns[:, 1000:].mean(axis=1)
    assert late.min() > 1.5 / 12
    assert late.mean() > 0.3


def test_a_seed_does_not_depend_on_those_before_it():
    both, alone = (
        continuous.run(Oil("noise"), AdaMBPlus(), 1000, seeds, workers=1) for seeds in (2, [1])
    )
    np.testing.assert_array_equal(both.returns[1], alone.returns[0])


def test_memory_is_bounded_and_does_not_grow_with_the_horizon():
    def stored(horizon, steps):
        problem = Problem(corridor, horizon, (0, 1), (-1, 1), start=0.05)
        return continuous.run(problem, AdaMBPlus(), steps // horizon).stored_bytes[0]

    assert stored(1000, 8000)[-1] < 1.2 * stored(40, 8000)[-1]
    long = stored(8, 2 * plus.KEPT)
    assert long[-1] == long[plus.KEPT // 8]


def test_leaves_hold_the_samples_of_the_last_plan():
    learner = continuous.learner_for(Oil(), AdaMBPlus())
    assert learner.leaves().empty
    learner.play(Oil(), 200)
    leaves = learner.leaves()
    assert 850 <= leaves.visits.sum() <= 1000
    busiest = leaves.loc[leaves.visits.idxmax()]
    assert busiest.q == pytest.approx(5 - busiest.step, abs=0.5)


def test_too_many_coordinates_are_refused():
    with pytest.raises(ValueError, match="60 state and 1 action coordinates"):
        plus_planning.grid_sizes(Setting(5, 60, 1))


@pytest.mark.parametrize(
    ("name", "episodes", "goal"), [("Pendulum-v1", 9, -200), ("MountainCarContinuous-v0", 15, 90)]
)
def test_it_solves_gymnasiums_tasks(name, episodes, goal):
    runs = [drive(name, AdaMBPlus(), episodes=episodes, seed=seed)[0] for seed in range(3)]
    assert np.median([np.convolve(run, np.ones(5) / 5, "valid").max() for run in runs]) >= goal
