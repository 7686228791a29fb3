"""Gives a reader's compiled function the meaning that it has in Python, where numba's differs.

numba makes `2 ** -level` 0, lets `4 ** level` overflow, and lacks `np.clip` of a number,
`rng.choice` and `rng.integers(n)`, which most step functions want. It also lacks `q.max(axis=1)`
and `rng.dirichlet`, which most learners want, and its `rng.beta` is biased if both parameters are
tiny.
"""

import functools
import inspect
import operator
from typing import Any

import numpy as np
from numba.core import ir, ir_utils, rewrites, types
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import overload, overload_method, register_jitable
from numba.np.numpy_support import as_dtype
from numpy.lib.stride_tricks import as_strided

MARK = "__readers_function__"
"""Powers and methods are rewritten only in functions that have this name among their globals."""

_WHOLE = types.Integer | types.Boolean


@register_jitable
def _fractional_power(base: Any, exponent: Any) -> Any:
    return (1.0 * base) ** exponent


def _power(base: Any, exponent: Any) -> Any:
    return base**exponent


@overload(_power, strict=False)
def _power_by_type(base: Any, exponent: Any) -> Any:
    def whole(base: Any, exponent: Any) -> Any:
        if exponent < 0 or float(abs(base)) ** exponent >= 2.0**63:
            raise ValueError(
                "a power of whole numbers is a fraction, or is too large, in compiled code: write"
                " its base with a point, as in 2.0 ** (1 - level)"
            )
        return base**exponent

    return whole if isinstance(base, _WHOLE) and isinstance(exponent, _WHOLE) else _power


@overload(np.clip, strict=False)
def _clip_a_number(a: Any, a_min: Any, a_max: Any) -> Any:
    if not isinstance(a, types.Number):
        return None
    if isinstance(a_min, types.NoneType):
        return lambda a, a_min, a_max: np.minimum(a, a_max)
    if isinstance(a_max, types.NoneType):
        return lambda a, a_min, a_max: np.maximum(a, a_min)
    return lambda a, a_min, a_max: np.minimum(np.maximum(a, a_min), a_max)


@overload_method(types.NumPyRandomGeneratorType, "choice", strict=False)
def _choose_one(rng: Any, a: Any, p: Any = None) -> Any:
    """One draw, from the same random numbers as numpy's."""

    def from_items(rng: Any, a: Any, p: Any = None) -> Any:
        return a[rng.choice(len(a), p=p)]

    def evenly(rng: Any, a: Any, p: Any = None) -> Any:
        return rng.integers(0, a)

    def by_chances(rng: Any, a: Any, p: Any = None) -> Any:
        chances = np.asarray(p).astype(np.float64)
        if len(chances) != a or chances.min() < 0 or not abs(chances.sum() - 1) < 1e-6:
            raise ValueError("rng.choice needs one probability for each item, which sum to 1")
        totals = np.cumsum(chances)
        return np.sum(totals / totals[-1] <= rng.random())

    if not isinstance(a, types.Integer):
        return from_items
    return evenly if _is_left_out(p) else by_chances


@overload_method(types.NumPyRandomGeneratorType, "integers_as_numpy", strict=False)
def _integers(rng: Any, low: Any, high: Any = None, size: Any = None) -> Any:
    if _is_left_out(high):
        return lambda rng, low, high=None, size=None: rng.integers(0, low, size)
    return lambda rng, low, high=None, size=None: rng.integers(low, high)


def _is_left_out(argument: Any) -> bool:
    return argument is None or isinstance(argument, types.NoneType | types.Omitted)


@overload_method(types.NumPyRandomGeneratorType, "beta_as_numpy", strict=False)
def _beta(rng: Any, a: Any, b: Any) -> Any:
    """Jöhnk's method. numba's draws again where both powers underflow, and numpy's does not."""

    def draw(rng: Any, a: Any, b: Any) -> Any:
        if not (a > 0 and b > 0):
            raise ValueError("rng.beta and rng.dirichlet need parameters above 0")
        while a <= 1 and b <= 1:
            log_x, log_y = np.log(rng.random()) / a, np.log(rng.random()) / b
            if np.exp(log_x) + np.exp(log_y) <= 1:
                return 1 / (1 + np.exp(log_y - log_x))
        return rng.beta(a, b)

    return draw


@overload_method(types.NumPyRandomGeneratorType, "dirichlet", strict=False)
def _dirichlet(rng: Any, alpha: Any) -> Any:
    """One draw, from the same random numbers as numpy's."""

    def draw(rng: Any, alpha: Any) -> Any:
        chances, left = np.zeros(len(alpha)), 1.0
        if min(alpha) < 0 or not max(alpha) > 0:
            raise ValueError("rng.dirichlet needs numbers of at least 0, and not all 0")
        if max(alpha) >= 0.1:
            for i in range(len(alpha)):
                chances[i] = rng.standard_gamma(1.0 * alpha[i])
            return chances / chances.sum()
        for i in range(len(alpha) - 1):  # such gammas could all be 0, so break a stick
            share = rng.beta_as_numpy(alpha[i], sum(alpha[i + 1 :]))
            chances[i], left = left * share, left * (1 - share)
        chances[-1] = left
        return chances

    return draw


def _add_axis(name: str) -> None:
    """Supply `np.name(a, axis)`, and the method `a.name_as_numpy(axis)`."""
    whole = getattr(np, name)

    def by_type(a: Any, axis: Any) -> Any:
        dtype = np.float64 if name == "mean" else as_dtype(a.dtype).type

        def along(a: Any, axis: Any) -> Any:
            # This is np.moveaxis(a, axis, -1), which takes numba three seconds to compile.
            length, step, shape, strides = (
                a.shape[axis],
                a.strides[axis],
                a.shape[1:],
                a.strides[1:],
            )
            for i in range(axis % a.ndim):
                shape = tuple_setitem(shape, i, a.shape[i])
                strides = tuple_setitem(strides, i, a.strides[i])
            rows = as_strided(a, shape + (length,), strides + (step,))  # noqa: RUF005
            result = np.empty(shape, dtype)
            for index in np.ndindex(result.shape):
                result[index] = whole(rows[index])
            return result

        return along if a.ndim > 1 else lambda a, axis: whole(a)

    overload(whole, strict=False)(by_type)
    overload_method(types.Array, f"{name}_as_numpy", strict=False)(by_type)


# With their counts of arguments.
_METHODS = {("max", 1), ("min", 1), ("mean", 1), ("beta", 2), ("integers", 1), ("integers", 2)}
for _name in "max", "min", "mean":
    _add_axis(_name)


@rewrites.register_rewrite("before-inference")
class _AsInPython(rewrites.Rewrite):
    """Points a reader's powers and methods at those above, as numba's own cannot be replaced."""

    def match(self, function: Any, block: Any, *_: Any) -> bool:
        if MARK not in function.func_id.func.__globals__:
            return False
        source = functools.partial(ir_utils.guard, ir_utils.get_definition, function)
        for operation in block.find_exprs("binop"):
            if operation.fn is operator.pow:
                operation.fn = _power_for(source(operation.rhs), operator.pow)
        for call in block.find_exprs("call"):
            called, count = source(call.func), len(call.args) + len(call.kws)
            if _field(called, "value") is pow and len(call.args) == 2:
                called.value = _power_for(source(call.args[1]), pow)
            elif (_field(called, "attr"), count) in _METHODS:
                # A function of a module, such as np.max or np.random.beta, is no method.
                owner = source(called.value)
                if (
                    not inspect.ismodule(_field(owner, "value"))
                    and _field(owner, "attr") != "random"
                ):
                    called.attr += "_as_numpy"
        return False  # all was changed in place


def _power_for(exponent: Any, usual: Any) -> Any:
    """`a ** -b` and `a ** -2` are fractions. Any other power but such as `a ** 2` is checked."""
    constant = exponent.value if isinstance(exponent, ir.Const) else None
    if _field(exponent, "fn") is operator.neg or (constant or 0) < 0:
        return _fractional_power
    return _power if constant is None else usual


def _field(node: Any, name: str) -> Any:
    """`getattr` with a default of None. numba's expressions raise KeyError for what they lack."""
    return node._kws.get(name) if isinstance(node, ir.Expr) else getattr(node, name, None)
