"""V* and regret of a reader's problem, against closed forms."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pacrl_core import continuous
from pacrl_core._internals import replay
from pacrl_core.continuous import AdaQL, NeverMove, Problem, run, solve
from pacrl_core.continuous.problems import interpolation, refining, scenarios, solving

A, B = np.array([[0.9, 0.5], [0, 0.8]]), np.array([[0], [1.0]])


def riccati(a, b, horizon):
    """V* = -x'Px - c, and the gain, for the cost x'x + u'u / 2 and noise of deviation 0.3."""
    p, c = 0 * a, 0
    for _ in range(horizon):
        c += 0.09 * np.trace(p)
        gain = np.linalg.solve(0.5 + b.T @ p @ b, b.T @ p @ a)
        p = np.eye(len(a)) + a.T @ p @ (a - b @ gain)
    return p, c, gain


def drifting(h, x, a, rng, wall=5.0):
    return -x * x - a * a / 2, min(max(x + a + rng.normal(0, 0.3), -wall), wall)


def coupled(h, x, a, rng):
    first = 0.9 * x[0] + 0.5 * x[1] + rng.normal(0, 0.3)
    second = 0.8 * x[1] + a + rng.normal(0, 0.3)
    reached = min(max(first, -5), 5), min(max(second, -5), 5)
    return -(x[0] ** 2) - x[1] ** 2 - a * a / 2, reached


def regulator(horizon, wall=5.0):
    p, c, _ = riccati(np.eye(1), np.eye(1), horizon)
    bounds = (-wall, wall), (-2, 2), (-(wall**2) - 2, 0)
    return Problem(drifting, horizon, *bounds, 1, parameters={"wall": wall}), -p.item() - c


def two_regulators():
    p, c, _ = riccati(A, B, 6)
    return Problem(coupled, 6, [(-5, 5)] * 2, (-2, 2), (-60, 0), (1, 0)), -p[0, 0] - c


def newsvendor():
    def sell(h, x, order, rng):
        return 5 * min(order, rng.exponential(20)) - 2 * order, order

    return Problem(sell, 1, (0, 100), (0, 100), (-200, 300), 10), 60 - 40 * math.log(2.5)


def stopping():
    value = 0
    for _ in range(12):
        value = (1 + value**2) / 2
    return Problem(lambda h, x, a, rng: (x * a, rng.random(), a == 1), 12, actions=[0, 1]), value


def rare_loss():
    """Cover a costs a², and the rest of a loss of 1,000 comes one time in 1,000."""

    def insure(h, x, a, rng):
        return -a * a - 1000 * (1 - a) * (rng.random() < 0.001), rng.random()

    return Problem(insure, 3, reward_range=(-1001, 0)), -2.25


def needle():
    def aim(h, x, a, rng):
        return max(0.5 - abs(a - 0.2), 1 - 200 * abs(a - 0.6 - 0.3 * x), 0), rng.random()

    return Problem(aim, 2), 2


def fixed_cost():
    """Whole units, and a jump at the order 0: the exact answer is a finite recursion."""

    def restock(h, x, a, rng):
        left = min(x + a, 20) - min(rng.poisson(4), 30)
        return -6 * (a > 0) - max(left / 2, -4 * left), max(left, 0)

    left, v = np.arange(21)[:, None] - np.arange(31), np.zeros(21)
    for _ in range(6):
        after = v[np.maximum(left, 0)] - np.maximum(left / 2, -4 * left)
        stocked = after @ stats.poisson(4).pmf(np.arange(31))
        v = np.array([max(stocked[x], stocked[x:].max() - 6) for x in range(21)])
    return Problem(restock, 6, (0, 20), (0, 20), (-130, 0), 0), v[0]


def cake():
    """The step fails where more than the whole cake is left or eaten, which no run reaches."""

    def eat(h, x, a, rng):
        if x[0] + x[1] > 1 + 1e-9:
            raise ValueError("there is only one cake")
        return math.sqrt(a * x[0]), (x[0] - a * x[0], x[1] + a * x[0])

    return Problem(eat, 4, [(0, 1)] * 2, start=(1, 0)), 2


def three_coordinates():
    def pass_on(h, x, a, rng):
        return -((x[0] - 0.3) ** 2), (x[1], x[2], a)

    return Problem(pass_on, 5, [(0, 1)] * 3, reward_range=(-1, 0), start=0.5), -0.12


@pytest.mark.parametrize(
    ("case", "distance"),  # about how far random play is from the optimum
    [
        (lambda: regulator(5, wall=500.0), 19),
        (lambda: regulator(60), 500),
        (two_regulators, 30),
        (newsvendor, 43),
        (stopping, 0.37),
        (rare_loss, 0.25),
        (needle, 1.6),
        (fixed_cost, 40),
        (cake, 0.45),
        (three_coordinates, 0.24),
    ],
)
def test_closed_forms_are_met_within_the_stated_error(case, distance):
    problem, value = case()
    solution = solve(problem)
    assert abs(solution.value - value) <= min(solution.error, 0.01 * distance)
    assert solution.error < 0.03 * distance


def test_values_and_policy_are_in_the_problems_units():
    solution, (p, c, gain) = solve(two_regulators()[0]), riccati(A, B, 4)
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 20))
    states = np.array([x, y]).T  # which is not contiguous
    v = -np.einsum("ni,ij,nj->n", states, p, states) - c
    np.testing.assert_allclose(solution.v(2, states), v, atol=0.1)
    np.testing.assert_allclose(best := solution.policy(2, states), -states @ gain[0], atol=0.06)
    np.testing.assert_allclose(solution.q(2, states, best), v, atol=0.1)
    assert solution.policy(2, states[3]) == best[3]
    assert solution.v(0, (1, 0)) == pytest.approx(solution.value)


def test_a_step_may_change_its_arguments_in_place():
    def climb(h, x, a, rng):
        a *= 0.5
        x += a * rng.random()
        return x[0], np.minimum(x, 2)

    solution = solve(Problem(climb, 1, [(0, 2)], [(0, 1)], (0, 3), 0), effort=0.01)
    assert solution.value == pytest.approx(0.25, abs=0.002)
    assert pickle.loads(pickle.dumps(solution)).value == solution.value


def test_a_cheap_problem_gets_no_enormous_grid():
    problem = Problem(lambda h, x, a, rng: (x + a, x), 1, (10, 18), None, (0, 30), 12, [-3, 1, 3])
    solution = solve(problem)
    assert solution.value == pytest.approx(15)
    assert len(solution._solver.axes[0]) < 5000


def test_listed_actions_are_given_and_taken_by_value():
    solution = solve(stopping()[0])
    assert solution.policy(10, [0.45, 0.55]).tolist() == [0, 1]
    assert solution.q(10, 0.2, [0, 1]) == pytest.approx([0.5, 0.2], abs=1e-3)
    with pytest.raises(ValueError, match=r"one of \[0, 1\]"):
        solution.q(0, 0.2, 0.5)


@pytest.mark.parametrize("order", [10, 20 * math.log(2.5), 60])
def test_regret_of_a_fixed_order_is_unbiased_and_quiet(order):
    problem, value = newsvendor()
    result = run(problem.replace(start=order), NeverMove(), 500, regret=True)
    lost = value - 100 * (1 - math.exp(-order / 20)) + 2 * order
    assert result.regret.mean() == pytest.approx(lost, abs=0.2)
    assert result.regret.std() < 0.6 * result.returns.std()


@pytest.mark.parametrize("case", [two_regulators, stopping, cake])
def test_regret_is_the_value_less_the_return_and_leaves_the_run_alone(case):
    problem, value = case()
    agent = continuous.KernelUCBVI(update="greedy")
    plain, measured = (run(problem, agent, 50, 200, regret=asked) for asked in (False, True))
    np.testing.assert_array_equal(plain.returns, measured.returns)
    np.testing.assert_array_equal(run(problem, agent, 50, [7]).regret[0], measured.regret[7])
    sums = measured.regret + measured.returns
    assert abs(sums.mean() - value) < 4 * stats.sem(sums, axis=None) + solve(problem).error


@pytest.mark.parametrize(
    "throw",
    [
        lambda rng: rng.integers(1, 7),
        lambda rng: rng.choice(6) + 1,
        lambda rng: 0.5 + 6 * rng.random(dtype=np.float32),
    ],
)
def test_draws_that_take_half_of_a_random_number_are_replayed_too(throw):
    def die(h, x, a, rng):
        return (1.0 * throw(rng) if a == 1 else 3.0), x

    problem = Problem(die, 5, actions=[0, 1], reward_range=(0, 7), effort=0.1)
    assert solve(problem).value == pytest.approx(5 * 3.5, abs=0.02)
    rule = continuous.Policy(lambda h, x: int(h > 1))
    plain, measured = (run(problem, rule, 500, 3, regret=asked) for asked in (False, True))
    np.testing.assert_array_equal(plain.returns, measured.returns)
    np.testing.assert_allclose(measured.regret.mean(axis=1), 2 * 0.5, atol=0.1)


def test_a_sweep_solves_once(monkeypatch):
    made = []
    monkeypatch.setattr(
        solving, "Solver", lambda problem, _: made.append(problem) or refining.Solver(problem, 0.01)
    )
    sweep = continuous.sweep(needle()[0].replace(horizon=1), AdaQL(), [0.1, 1, 2], 9, 4, workers=3)
    assert "regret" in sweep.summary()
    assert len(made) == 1


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (lambda: Problem(lambda h, x, a, rng: (0, x), 1, [(0, 1)] * 4, [(0, 1)] * 4), "4 coord"),
        (lambda: Problem(lambda h, x, a, rng: (0, x), effort=0), "effort is 0"),
        (lambda: Problem(lambda h, x, a, rng: (0, x), 2001), "horizon of up to 2000"),
        (lambda: Problem(lambda h, x, a, rng: (2 * a, x), start=0.25), "outside reward_range"),
    ],
)
def test_without_v_regret_gets_a_message_and_the_rest_works(problem, message):
    result = run(problem(), NeverMove(), 2)
    assert "regret" not in result.to_frame()
    assert "regret" not in result.totals()
    with pytest.warns(UserWarning, match=f"not known.*{message}"):
        assert result.regret is None
    for ask in lambda: solve(problem()), lambda: run(problem(), NeverMove(), 2, regret=True):
        with pytest.raises(ValueError, match=f"not known.*{message}"):
            ask()


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.floats(1e-9, 1e-3) | st.floats(1e-9, 1), min_size=2, max_size=30))
def test_a_grid_with_crowded_knots_interpolates_as_numpy_does(points):
    knots = np.union1d(points[1::2], [0, 1])
    grid, values = interpolation.uneven_grid([knots]), np.sin(np.arange(len(knots)))
    for x in [*points, 0, 1]:
        found = grid.interpolate(values, np.array([x]))
        assert found == pytest.approx(np.interp(x, knots, values), abs=1e-9)


def test_the_first_three_draws_of_a_pool_are_a_latin_hypercube():
    (pool, groups), bits = replay.balanced(256, 4, np.random.default_rng(0)), np.random.SFC64()
    draws = []
    for words in pool:
        bits.state = bits.state | {"state": {"state": words[:4]}}
        draws.append(np.random.Generator(bits).random(3))
    for chosen in np.array(draws), np.array(draws)[groups == 2]:
        cells = np.sort((chosen * len(chosen)).astype(int), axis=0)
        assert (cells == np.arange(len(chosen))[:, None]).all()


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 1023), st.sampled_from([2, 8, 512]), st.floats(0, 0.999))
def test_a_rare_event_gets_a_stratum_of_its_own(rare, strata, phase):
    outcomes = np.random.default_rng(0).random(1024) + 1000 * (np.arange(1024) == rare)
    sorted_pool = scenarios.stratified(np.arange(1024), outcomes[None])
    members, sizes = np.transpose([sorted_pool.pick(strata, k, phase) for k in range(strata)])
    assert sizes.sum() == 1024
    assert outcomes[members] @ sizes / 1024 == pytest.approx(outcomes.mean(), abs=1 / strata + 0.02)
