import os
from pathlib import Path

import matplotlib
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parents[1]

# Subprocesses, kernels and Dask workers inherit these.
os.environ.setdefault("PACRL_CACHE", str(ROOT / ".cache"))
os.environ["PYTHONPATH"] = str(ROOT)

matplotlib.use("agg")

# No deadline: an example may have to compile first.
settings.register_profile(
    "pacrl",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("pacrl")
