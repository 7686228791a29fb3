"""Chapter 11's Gaussian process, contest and exercise."""

import numpy as np
import pandas as pd
import pytest

from pacrl_book import beyond, exercises
from pacrl_core import continuous


def test_the_process_matches_an_exact_one_when_every_sample_induces():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.choice(201, (40, 2), replace=False) / 200, np.zeros(40)])
    y, new = np.sin(5 * x[:, 0]) * x[:, 1] + 0.05 * rng.normal(size=40), rng.random((9, 3))
    process = beyond.Process(x, y, np.arange(40), beyond.spectra(x))
    gram, across = (beyond._matern(a * process.scale, x * process.scale) for a in (x, new))
    exact = across @ np.linalg.solve(gram + process.ratio * np.eye(40), y - y.mean())
    np.testing.assert_allclose(process.mean(new), y.mean() + exact, atol=1e-3)
    assert np.all(process.upper(new, 1) > process.mean(new))


def test_the_process_learns_oil():
    oil = continuous.Oil("quadratic", 3, peak=0.3)
    returns = continuous.run(oil, beyond.GaussianProcess(), 100).returns
    assert returns[0, -10:].mean() > continuous.solve(oil).value - 0.2


def test_a_contest_reports_the_best_version():
    oil, good, bad = continuous.Oil(), continuous.AdaQL(0.25), continuous.AdaQL(500)
    entrants = {"tuned": [bad, good], "good": [good], "bad": [bad]}
    regret = beyond.contest([oil], lambda _: entrants, 500, 2).iloc[0]
    assert regret["tuned"] == regret["good"] < regret["bad"]


def test_a_summary_is_a_geometric_mean_of_ratios():
    ratios = beyond.ratios(pd.Series([-3.0, 40.0]), pd.Series([10.0, 16.0]))
    (row,) = beyond.summary({"all": ratios}).itertuples()
    assert (row.ratio, row.worst, row.above_1) == pytest.approx((0.5, 2.5, 1))


def test_problems_of_one_kind_are_one_sample():
    once, twice = (pd.Series([1.0, 4.0] * n, ["ring", "lake"] * n) for n in (1, 2))
    table = beyond.summary({"once": once, "twice": twice})
    assert table.ratio_high[0] == pytest.approx(table.ratio_high[1])


def test_the_check_knows_a_missing_ridge_term(monkeypatch):
    def fit_only(features, y, ridge):
        theta = np.linalg.solve(features.T @ features + ridge * np.eye(3), features.T @ y)
        return np.sum((y - features @ theta) ** 2)

    monkeypatch.setattr(exercises, "strict", True)
    with pytest.raises(AssertionError, match="is missing"):
        beyond.check_least_error(fit_only)
