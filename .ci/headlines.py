"""Run and draw both headline experiments through the public API of an installed pacrl."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

import pacrl_core
from pacrl_core import continuous, intervals, tabular
from pacrl_core.plots import style

assert Path(pacrl_core.__file__).is_relative_to(sys.prefix), "this is not an installed copy"
style.use()
figure, (left, right) = plt.subplots(1, 2)

# Proposition 1: R-max's mistakes at the theorem's own m stay under the bound.
mdp = tabular.river_swim().normalized()
learner = tabular.RMax.for_guarantee(mdp, epsilon=0.025, delta=0.1)
report = tabular.audit(mdp, learner, epsilon=0.025, delta=0.1, seed=0)
print(report)
assert report.status == "settled"
assert 0 < report.mistakes[0] <= report.mistakes[1] < report.bound
left.bar(["mistakes", "bound"], [report.mistakes[1], report.bound], log=True)

# Ada-MB learns on both of the paper's problems.
agent = continuous.AdaMB(bonus=0.25)
for problem in (continuous.Oil(survey="laplace", lam=10), continuous.Ambulance("beta", alpha=0.25)):
    result = continuous.run(problem, agent, episodes=2000, seeds=200)
    print(result)
    assert result.regret[:, -100:].mean() < result.regret[:, :100].mean()
    assert result.returns.mean() < continuous.solve(problem).value
    style.band(right, result.episodes, intervals.mean(result.returns), problem.name)

figure.savefig("headlines.png")
