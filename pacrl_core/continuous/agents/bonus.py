"""The exploration bonus: c / sqrt(n), or a reader's own function of (visits, level)."""

import functools
import itertools
import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field, WrapValidator

from pacrl_core._internals import jit
from pacrl_core._internals.freezing import UserFunction
from pacrl_core._internals.user_code import NUMBER, Pointer, adapted, call_for_number
from pacrl_core.checks import Number

# Where a function is tried, both plain and compiled: the counts and levels that long runs reach.
_TRIAL_VISITS, _TRIAL_LEVELS = (1, 2, 3, 10, 100, 5000, 10**5, 10**7), (0, 1, 2, 5, 12)

LARGEST = 1e100
"""No bonus may pass this, so that sums of them stay finite."""


def _rule(value: Any, as_number: Any) -> Any:
    if not (callable(value) or isinstance(value, UserFunction)):
        return as_number(value)
    function = UserFunction.of(value)
    _pointer(function)  # so that the cell that defines the agent is the one to fail
    return function


Scale = Annotated[float, Field(ge=0, le=LARGEST), Number]
BonusRule = Annotated[Scale, WrapValidator(_rule)]


@jit.methods
class Bonus(NamedTuple):
    scale: float  # c, or the factor on the function
    function: Pointer

    def at(self, visits: int, level: int) -> float:
        if not self.function.address:
            return self.scale / math.sqrt(visits)
        bonus = call_for_number(self.function.address, (np.int64(visits), np.int64(level)))
        if not abs(bonus) <= LARGEST:
            raise ValueError("the bonus function returned NaN, or a number beyond 1e100")
        return self.scale * bonus


def new_bonus(rule: float | UserFunction, span: float) -> Bonus:
    """The bonus of this rule, where the worth of a step has this span."""
    if isinstance(rule, UserFunction):
        return Bonus(span, _pointer(rule))
    return Bonus(rule * span, Pointer())


@functools.cache
def _pointer(function: UserFunction) -> Pointer:
    adapter = adapted(function, "bonus(visits, level)", NUMBER, {"visits": 1, "level": 0})
    for visits, level in itertools.product(_TRIAL_VISITS, _TRIAL_LEVELS):
        adapter.verify(visits=visits, level=level)
    return adapter.pointer
