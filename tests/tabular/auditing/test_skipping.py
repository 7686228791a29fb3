import numpy as np
import pytest
from scipy import stats

from pacrl_book import cells
from pacrl_core import tabular
from pacrl_core.tabular.auditing import skipping
from tests.tabular import oracles

PLENTY = 10**9


def chain_of(law, bernoulli=False):
    law = np.array(law, float)
    mdp = tabular.MDP(law[:, None], np.full((len(law), 1), 0.3), bernoulli=bernoulli)
    return mdp, skipping.Skipper(oracles.chain_of(mdp, 0))


def stepped(mdp, excursions, stops, rng):
    first, _, successor, _, _, cumulative = (array.tolist() for array in mdp.outcomes)
    taken, state = np.zeros(len(successor), int), 0
    while excursions and state not in stops:
        entry, uniform = first[state], rng.random()
        while cumulative[entry] <= uniform:
            entry += 1
        taken[entry] += 1
        state = successor[entry]
        excursions -= state == 0
    return *taken, state


def assert_alike(first, second):
    """Each column, and the sum and difference of each two neighbours, has one distribution."""
    first, second = (
        np.c_[x, np.diff(x), x[:, 1:] + x[:, :-1]] for x in map(np.array, (first, second))
    )
    chances = stats.ks_2samp(first, second, method="asymp").pvalue
    assert chances.min() > 0.01 / len(chances)


def test_a_jump_has_the_distribution_of_stepping():
    # State 3 has too few visits to spare, and state 4 never leads back.
    law = [
        [0.2, 0.5, 0.29, 0, 0.01],
        [0.3, 0.3, 0.39, 0.01, 0],
        [0.2, 0.3, 0.5, 0, 0],
        [1, 0, 0, 0, 0],
        [0, 0, 0, 0, 1],
    ]
    (mdp, chain), rng = chain_of(law, bernoulli=True), np.random.default_rng(0)
    spare = np.array([20, PLENTY, PLENTY, 5, PLENTY])
    jumps = [chain.jump(0, spare, 0, rng) for _ in range(2000)]
    assert {last for _, last, _ in jumps} == {0, 3, 4}
    steps = [stepped(mdp, 20, (3, 4), rng) for _ in range(2000)]
    assert_alike([(*taken, last) for taken, last, _ in jumps], steps)


def test_a_jump_that_meets_a_stop_ends_on_the_right_excursion():
    (_, chain), rng = chain_of([[0.5, 0.5], [0, 1]]), np.random.default_rng(0)
    stays = [chain.jump(0, np.array([3, PLENTY]), 0, rng)[0][0] for _ in range(800)]
    assert stats.chisquare(np.bincount(stays), [400, 200, 100, 100]).pvalue > 0.01


def test_a_jump_between_two_states_is_the_skip_of_chapter_3():
    (_, chain), rng = chain_of([[0.7, 0.3], [0.2, 0.8]]), np.random.default_rng(0)
    jumps = [chain.jump(0, np.array([50, PLENTY]), 0, rng)[0][2:].sum() for _ in range(800)]
    skip = cells.load("03").skip
    assert (
        stats.ks_2samp(jumps, [skip(50, 0.3, 0.2, rng) for _ in range(800)], method="asymp").pvalue
        > 0.01
    )


def test_a_jump_among_many_sparse_states_keeps_the_stationary_shares():
    law = 0.5 * np.roll(np.eye(600), 1, axis=1) + 0.49 * np.eye(600)
    law[:, 0] += 0.01
    mdp, chain = chain_of(law)
    taken, _, _ = chain.jump(0, np.full(600, 10**15), 0, np.random.default_rng(0))
    visits = np.bincount(mdp.outcomes.pair, taken)
    assert visits @ law == pytest.approx(visits, rel=1e-3) and visits[0] > 0.99e15


def test_a_huge_jump_has_the_right_mean_and_spread():
    _, chain = chain_of([[0, 1], [1e-7, 1 - 1e-7]])
    rng, spare = np.random.default_rng(0), np.array([10**10, 10**18])
    stays = np.array([chain.jump(0, spare, 0, rng)[0][2] for _ in range(500)])
    assert stats.kstest((stays - 1e10 * (1e7 - 1)) / 1e12, "norm").pvalue > 0.01
    draws = np.array([skipping._poisson(1e17, rng) - 10**17 for _ in range(5000)])
    assert stats.kstest(draws / np.sqrt(1e17), "norm").pvalue > 0.01


def test_a_jump_uses_most_of_what_is_spare_and_is_never_discarded():
    mdp = tabular.river_swim()
    chain, rng = skipping.Skipper(oracles.chain_of(mdp, 1)), np.random.default_rng(0)
    spare = np.array([PLENTY, 10**6, PLENTY, PLENTY, PLENTY, PLENTY])
    for _ in range(100):
        taken, last, _ = chain.jump(4, spare, 0, rng)
        assert last == 4 and 0.9e6 < taken[mdp.outcomes.pair == 3].sum() < 1e6


@pytest.mark.parametrize("learner", [tabular.RMax(40_000), tabular.DelayedQ(10_000, 0.05)], ids=str)
def test_audits_that_skip_and_that_step_agree_in_distribution(learner):
    mdp = tabular.river_swim(3, gamma=0.6).normalized()

    def audits(skip, seeds):
        reports = [tabular.audit(mdp, learner, 0.01, seed=s, effort=0, skip=skip) for s in seeds]
        assert all((report.skipped > 0) == skip for report in reports)
        return [
            (
                r.mistakes_so_far[0],
                r.frozen_mistakes,
                r.wrong_actions,
                r.conditions["optimism"].worst,
            )
            for r in reports
        ]

    assert_alike(audits(True, range(80)), audits(False, range(80, 160)))


def test_a_transition_of_one_in_a_trillion_is_waited_for():
    rows = [
        (0, 0, 1 - 1e-12, 0, 0),
        (0, 0, 1e-12, 1, 0),
        (0, 1, 1, 0, 0),
        (1, 0, 1, 1, 0),
        (1, 1, 1, 1, 1),
    ]
    mdp = tabular.MDP.from_outcomes((2, 2), rows, gamma=0.5)
    reports = [tabular.audit(mdp, tabular.RMax(3), 0.1, seed=seed) for seed in range(60)]
    assert {(report.status, report.mistakes) for report in reports} == {("settled", (3, 3))}
    assert stats.kstest([report.steps / 1e12 for report in reports], "expon").pvalue > 0.01
