"""The settings and agents of the Ada-MB paper's experiments."""

from pacrl_core.continuous import AdaMB, AdaQL, Ambulance, Median, NetMB, NetQL, NeverMove, Oil

Builtin = Oil | Ambulance

OIL = [
    Oil(survey, lam)  # type: ignore[arg-type]
    for survey in ("laplace", "quadratic", "noise", "sparse")
    for lam in (1, 10, 50)
]
AMBULANCE = [
    Ambulance(arrivals, alpha)  # type: ignore[arg-type]
    for arrivals in ("beta", "uniform", "shifting")
    for alpha in (0, 0.25, 1)
]
TWO_AMBULANCES = [problem.replace(fleet=2) for problem in AMBULANCE if problem.alpha == 0.25]

PLOTTED = [AdaMB(update="full"), AdaQL(), NetMB(update="one-step"), NetQL()]
"""The four that the authors' figures show."""
AGENTS = [AdaMB(update="full"), AdaMB(), AdaQL(), NetMB(update="full"), NetMB(), NetQL()]
"""The six that their code has."""
BASELINES = [NeverMove(), Median()]
