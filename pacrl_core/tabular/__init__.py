"""Finite MDPs: problems, their solution, learners, runs, bounds, and the audit of a run."""

from pacrl_core.sweeps import Sweep
from pacrl_core.tabular import bounds
from pacrl_core.tabular.auditing.report import Report, audit
from pacrl_core.tabular.auditing.table import audits
from pacrl_core.tabular.certifying.certificate import PolicyCertificate, certify
from pacrl_core.tabular.imported import from_gymnasium
from pacrl_core.tabular.learners.base import Learner
from pacrl_core.tabular.learners.custom import CustomLearner
from pacrl_core.tabular.learners.delayed_q import DelayedQ
from pacrl_core.tabular.learners.e3 import E3
from pacrl_core.tabular.learners.epsilon_greedy import EpsilonGreedy
from pacrl_core.tabular.learners.klmbie import KLMBIE
from pacrl_core.tabular.learners.mbie import MBIE, MBIEEB
from pacrl_core.tabular.learners.rmax import RMax
from pacrl_core.tabular.learners.ucrl import UCFH, UCRLGamma
from pacrl_core.tabular.mdp import MDP
from pacrl_core.tabular.problems import (
    chain,
    combination_lock,
    jail,
    loop,
    lower_bound_mdp,
    random_mdp,
    river_swim,
    six_arms,
)
from pacrl_core.tabular.running import Result, Trace, run, sweep, trace
from pacrl_core.tabular.solving import Solution, policy_value, solve

__all__ = [
    "E3",
    "KLMBIE",
    "MBIE",
    "MBIEEB",
    "MDP",
    "UCFH",
    "CustomLearner",
    "DelayedQ",
    "EpsilonGreedy",
    "Learner",
    "PolicyCertificate",
    "RMax",
    "Report",
    "Result",
    "Solution",
    "Sweep",
    "Trace",
    "UCRLGamma",
    "audit",
    "audits",
    "bounds",
    "certify",
    "chain",
    "combination_lock",
    "from_gymnasium",
    "jail",
    "loop",
    "lower_bound_mdp",
    "policy_value",
    "random_mdp",
    "river_swim",
    "run",
    "six_arms",
    "solve",
    "sweep",
    "trace",
]
