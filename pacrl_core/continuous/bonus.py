"""The exploration bonus: c / sqrt(n), or a reader's own function of (visits, level)."""

import functools
import math
from typing import Annotated, Any, NamedTuple

from numba import types
from pydantic import Field, WrapValidator

from pacrl_core import jit
from pacrl_core.checks import Number
from pacrl_core.user_code import UserFunction

_SIGNATURE = types.float64(types.int64, types.int64)
_call = jit.caller(_SIGNATURE)

LARGEST = 1e100
"""No bonus may pass this, so that sums of them stay finite."""


def _rule(value: Any, as_number: Any) -> Any:
    if not (callable(value) or isinstance(value, UserFunction)):
        return as_number(value)
    function = UserFunction.of(value)
    _compiled(function)
    return function


Scale = Annotated[float, Field(ge=0, le=LARGEST), Number]
BonusRule = Annotated[Scale, WrapValidator(_rule)]


@jit.methods
class Bonus(NamedTuple):
    scale: float
    function: int  # its address, or 0

    def at(self, visits: int, level: int) -> float:
        if not self.function:
            return self.scale / math.sqrt(visits)
        bonus = _call(self.function, (visits, int(level) + 0))
        if not abs(bonus) <= LARGEST:
            raise ValueError("the bonus function returned NaN, or a number beyond 1e100")
        return bonus


def new_bonus(rule: float | UserFunction) -> Bonus:
    return Bonus(0.0, _compiled(rule)[1]) if isinstance(rule, UserFunction) else Bonus(rule, 0)


@functools.cache
def _compiled(function: UserFunction) -> tuple[Any, int]:
    # The compiled function is kept beside its address, which would otherwise dangle.
    with function.compiling("a function of (visits, level) that returns a number"):
        return function.jitted, jit.address(function.jitted, _SIGNATURE)
