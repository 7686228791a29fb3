"""The one way in which kernels call a reader's function: a step, a bonus, a rule or a learner's.

A line of generated code, the *adapter*, takes what the kernel has and calls the function with what
it is promised. Kernels call the adapter by its address. The gain: a new function compiles only its
own few lines, and not the run loops or the solver, which load from disk.
"""

import copy
import functools
import re
import reprlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import literal_unroll, types
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import intrinsic, overload

from pacrl_core._internals import jit
from pacrl_core._internals.freezing import UserFunction

NOTHING, WHOLE, NUMBER, ACTION = "anything", "a whole number", "a number", "an action"
OUTCOME = "(reward, next_state) or (reward, next_state, done)"
"""What a function may be asked to return."""

_NUMBER = types.Float | types.Integer | types.Boolean
_POINT = _NUMBER | types.BaseTuple | types.List | types.Array
# For each of those, the types that it may have, and what the adapter returns in its turn.
_RESULTS: dict[str, tuple[Any, str]] = {
    NOTHING: (types.Type, "0"),
    WHOLE: (types.Integer, "np.int64(result)"),
    NUMBER: (_NUMBER, "np.float64(result)"),
    ACTION: (_POINT, "write(result, action)"),
    OUTCOME: (
        (_NUMBER, _POINT, types.Boolean | types.Integer),
        "np.float64(result[0]), write(result[1], rows[-1]), bool((result + (False,))[2])",
    ),
}
_ADAPTER = """def adapter({given}):
    result = function({passed})
    expect(result)
    return {returned}"""
_GLOBAL_RANDOM = re.compile(r"numba_get_(np|py|internal)_random_state")
_ROUNDING = 1e-5  # by which the two forms may differ: numpy and numba widen a float32 differently
_adapters: dict[int, "Adapter"] = {}  # by address

call = jit.caller(types.int64)
call_for_number = jit.caller(types.float64)
call_for_outcome = jit.caller(types.Tuple((types.float64, types.int64, types.boolean)))
"""`call(pointer.address, arguments)`, where the arguments have the types of the adapter's `like`.

An action is written in the argument `action`, and its length is returned. So is a next state, in
the last of the `rows`, between the reward and `done`.
"""


class Pointer(NamedTuple):
    """An adapter, as a memory holds it. Another process compiles it again as it is unpickled."""

    address: int = 0  # for no function

    def __reduce__(self) -> tuple:
        return (_pointer, _adapters[self.address].recipe) if self.address else (Pointer, ())


def adapted(
    function: UserFunction,
    usage: str,
    returns: str,
    like: Mapping[str, Any],
    readings: Mapping[str, str] | None = None,
    keywords: Mapping[str, str] | None = None,
) -> "Adapter":
    """Compile a function for kernels to call. Equal requests share one adapter.

    Parameters
    ----------
    function, usage, returns
        The function, how it is documented, as in "bonus(visits, level)", and what it must return.
    like
        An example of each argument that the kernel passes, by name and in order.
    readings
        The expression that makes a parameter of `usage` from those, unless it is one of them.
    keywords
        Such expressions for further arguments, which are passed by name.
    """
    readings, keywords = readings or {}, keywords or {}
    passed = [readings.get(name, name) for name in function.require(usage, *keywords)]
    passed += [f"{name}={reading}" for name, reading in keywords.items()]
    kinds = tuple(map(numba.typeof, like.values()))
    return _adapter(function, usage, returns, ", ".join(like), kinds, ", ".join(passed))


class Adapter:
    """A reader's function in one role, with the `pointer` to it and the type that it `returned`."""

    def __init__(
        self, function: UserFunction, usage: str, returns: str, given: str, kinds: Any, passed: str
    ) -> None:
        self.recipe = function, usage, returns, given, kinds, passed
        self._function, self._passed = function, passed
        allowed, returned = _RESULTS[returns]

        @intrinsic
        def expect(typing_context: Any, result: Any) -> Any:
            if not _is_a(result, allowed):
                wanted = f"must return {returns} in every case, and not {result}"
                raise TypeError(f"{function.name}, as {usage}, {wanted}")
            self.returned = result
            return types.void(result), lambda *_: None

        scope = {"np": np, "function": function.jitted, "expect": expect, "write": _write}
        exec(_ADAPTER.format(given=given, passed=passed, returned=returned), scope)
        self._code = jit.dispatcher(
            scope["adapter"], no_cpython_wrapper=True, no_cfunc_wrapper=True
        )
        try:
            self.pointer = Pointer(jit.address(self._code, kinds))
        except (NumbaError, UnsupportedBytecodeError) as error:
            reason = re.sub(r"\x1b\[\d+m|Failed in nopython mode.*\n", "", str(error)).strip()
            raise TypeError(
                f"numba cannot compile {function.name} as {usage}, which may use only numbers,"
                f" arrays and what numba supports of numpy:\n{reason}"
            ) from None
        if _GLOBAL_RANDOM.search(self._code.inspect_llvm(kinds)):
            raise ValueError(
                f"{function.name} draws from np.random or random, which no seed fixes: draw from"
                " the generator that it is given, as in rng.normal()"
            )
        _adapters[self.pointer.address] = self

    def verify(self, **situation: Any) -> Any:
        """Call the function in plain Python, and refuse it if it means something else compiled.

        The `situation` holds at least the kernel's arguments. The compiled form gets a copy of
        them, generators included, and must return the same and leave the same in any arrays.
        Returns what Python did, or else its exception, which proves nothing about the two.
        """
        scope = {"np": np, "collect": lambda *arguments, **keywords: (arguments, keywords)}
        given = eval(f"collect({self._passed})", scope, situation)
        before = copy.deepcopy(given)
        found, left = _outcome(self._function.jitted, *copy.deepcopy(given))
        meant, meant_left = _outcome(self._function.plain, *given)
        if isinstance(meant, Exception) or _agree((meant, meant_left), (found, left)):
            return meant
        if isinstance(found, Exception):
            fault = f"works in Python, but once compiled it fails ({found})"
        elif _agree(meant, found):
            fault = "leaves other numbers in its arrays once it is compiled than in Python"
        else:
            fault = f"gives {meant} in Python, but {found} once it is compiled"
        shown = ", ".join("rng" if _is_random(each) else reprlib.repr(each) for each in before[0])
        raise ValueError(
            f"{self._function.name}({shown}) {fault}. In compiled code a whole number has 64 bits,"
            " and a variable has one type: it usually helps to write whole numbers as 2.0"
        )


_adapter = functools.cache(Adapter)


def _pointer(*recipe: Any) -> Pointer:
    return _adapter(*recipe).pointer


def _is_a(kind: Any, allowed: Any) -> bool:
    if isinstance(allowed, tuple):
        is_tuple = isinstance(kind, types.BaseTuple) and len(kind) in (2, 3)
        return is_tuple and all(map(isinstance, kind, allowed))
    return isinstance(kind, allowed)


def _outcome(function: Any, arguments: tuple, keywords: dict[str, Any]) -> tuple[Any, list]:
    """What a call returns or raises, and what it leaves of its arguments."""
    left = [each for each in (*arguments, *keywords.values()) if not _is_random(each)]
    try:
        with np.errstate(all="ignore"):
            return function(*arguments, **keywords), left
    except Exception as error:
        return error, left


def _is_random(argument: Any) -> bool:
    return isinstance(argument, np.random.Generator)


def _agree(meant: Any, found: Any) -> bool:
    if isinstance(meant, tuple | list) and isinstance(found, tuple | list):
        return len(meant) == len(found) and all(map(_agree, meant, found))
    if meant is None or found is None or isinstance(found, Exception):
        return meant is found
    one, other = np.asarray(meant, float), np.asarray(found, float)
    return one.shape == other.shape and np.allclose(one, other, _ROUNDING, 1e-12, equal_nan=True)


def _write(value: Any, row: np.ndarray) -> int:
    """In compiled code: copy a number, tuple, list or array into a row, and return its length."""
    raise NotImplementedError


@overload(_write, strict=False, jit_options={"forceinline": True})
def _write_by_type(value: Any, row: Any) -> Any:
    def number(value: Any, row: Any) -> int:
        row[0] = value
        return 1

    def mixed(value: Any, row: Any) -> int:
        length = 0
        for item in literal_unroll(value):
            row[min(length, len(row) - 1)] = item
            length += 1
        return length

    def sequence(value: Any, row: Any) -> int:
        for axis in range(min(len(value), len(row))):
            row[axis] = value[axis]
        return len(value)

    if isinstance(value, _NUMBER):
        return number
    return mixed if isinstance(value, types.Tuple) else sequence
