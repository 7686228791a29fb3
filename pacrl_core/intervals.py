"""95% intervals. Samples lie along the first axis, one for each seed."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


class Interval(NamedTuple):
    """An estimate and its 95% interval: three numbers, or three arrays of one shape."""

    estimate: Any
    low: Any
    high: Any

    def __format__(self, spec: str) -> str:
        return f"{self.estimate:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"

    def columns(self, name: str) -> dict[str, Any]:
        """The columns `name`, `name_low` and `name_high` of a table."""
        return {name: self.estimate, f"{name}_low": self.low, f"{name}_high": self.high}


def mean(samples: ArrayLike) -> Interval:
    """The mean, with Student's interval. One sample says nothing of the spread: it is infinite."""
    values = np.asarray(samples, dtype=float)
    centre = values.mean(axis=0)
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values) if len(values) > 1 else np.inf
    return Interval(centre, centre - half, centre + half)


def geometric_mean(samples: ArrayLike) -> Interval:
    """The geometric mean of positive samples, such as paired ratios."""
    return Interval(*map(np.exp, mean(np.log(samples))))


def proportion(successes: int, trials: int) -> Interval:
    """A rate, with the exact interval of Clopper and Pearson."""
    low, high = stats.binomtest(int(successes), int(trials)).proportion_ci()
    return Interval(successes / trials, low, high)


def exponent(x: ArrayLike, y: ArrayLike) -> Interval:
    """The p of y = c x^p, by least squares on logarithms, from three points or more."""
    fit = stats.linregress(np.log(x), np.log(y))
    half = stats.t.ppf(0.975, np.size(x) - 2) * fit.stderr
    return Interval(fit.slope, fit.slope - half, fit.slope + half)
