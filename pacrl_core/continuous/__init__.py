"""Episodic problems on continuous states and actions, and the agents that discretize them.

Gymnasium is an optional extra, so its adapters are imported apart, from `continuous.gym`.
"""

from pacrl_core.continuous.agents.analysed import AnalysedAdaMB
from pacrl_core.continuous.agents.base import BONUSES, Agent
from pacrl_core.continuous.agents.baselines import Median, NeverMove
from pacrl_core.continuous.agents.custom import CustomAgent, Policy
from pacrl_core.continuous.agents.kernel_ucbvi import KernelUCBVI
from pacrl_core.continuous.agents.model_based import AdaMB, NetMB
from pacrl_core.continuous.agents.plus import AdaMBPlus
from pacrl_core.continuous.agents.q_learning import AdaQL, NetQL
from pacrl_core.continuous.agents.trained import TrainedPolicy, load_policy
from pacrl_core.continuous.playing.learner import OnlineLearner
from pacrl_core.continuous.problems.ambulance import Ambulance
from pacrl_core.continuous.problems.arrivals import Arrivals
from pacrl_core.continuous.problems.custom import Problem
from pacrl_core.continuous.problems.library import inventory, pricing, puddle, regulator, river_swim
from pacrl_core.continuous.problems.oil import Oil
from pacrl_core.continuous.problems.solving import Solution, solve
from pacrl_core.continuous.running.runs import Result, learner_for, run
from pacrl_core.continuous.running.sweeps import (
    TUNING_SEEDS,
    compare,
    sweep,
    sweep_pairs,
    tune,
)
from pacrl_core.continuous.running.training import train
from pacrl_core.continuous.setting import Lipschitz
from pacrl_core.sweeps import Sweep

__all__ = [
    "BONUSES",
    "TUNING_SEEDS",
    "AdaMB",
    "AdaMBPlus",
    "AdaQL",
    "Agent",
    "Ambulance",
    "AnalysedAdaMB",
    "Arrivals",
    "CustomAgent",
    "KernelUCBVI",
    "Lipschitz",
    "Median",
    "NetMB",
    "NetQL",
    "NeverMove",
    "Oil",
    "OnlineLearner",
    "Policy",
    "Problem",
    "Result",
    "Solution",
    "Sweep",
    "TrainedPolicy",
    "compare",
    "inventory",
    "learner_for",
    "load_policy",
    "pricing",
    "puddle",
    "regulator",
    "river_swim",
    "run",
    "solve",
    "sweep",
    "sweep_pairs",
    "train",
    "tune",
]
