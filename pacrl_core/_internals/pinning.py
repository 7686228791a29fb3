"""Arguments that are handed to compiled code once, and then named by their address.

numba takes apart every array of a memory, and a generator, at each call. For a caller that takes
one step at a time, that costs twenty times as much as the step.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.registry import cpu_target
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from pacrl_core._internals import jit


class Pinned:
    """A named tuple, as compiled code lays it out. It keeps the tuple's arrays alive."""

    def __init__(self, value: tuple) -> None:
        self.value, self._kind = value, _Address(numba.typeof(value))
        context = cpu_target.target_context
        self._layout = np.empty(context.get_abi_sizeof(context.get_value_type(self._kind.to)), "u1")
        self._address = self._layout.ctypes.data
        self._store = self._bound(_store, (self._kind, self._kind.to))
        self._starts: dict[Callable[..., Any], int] = {}
        self.replace(value)

    def replace(self, value: tuple) -> None:
        """Pin another tuple, of exactly the same type, in its place."""
        self._store(value)
        self.value = value

    def bound(self, function: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
        """`function` as a kernel, with this as its first argument, to be read by `contents`.

        Its other arguments must have the types of the examples. It is valid while this lives.
        """
        return self._bound(function, (self._kind, *map(numba.typeof, examples)))

    def closure(self, function: Callable[..., Any], *kinds: Any) -> tuple[int, int]:
        """As `bound`, for a `jit.caller`: where the kernel starts, and its first argument."""
        if function not in self._starts:
            kernel = jit.specialised(function, self.value)
            self._starts[function] = jit.address(kernel, (self._kind, *kinds))
        return self._starts[function], self._address

    def _bound(self, function: Callable[..., Any], kinds: tuple) -> Callable[..., Any]:
        kernel: Any = jit.specialised(function, self.value)
        if kinds not in kernel.overloads:
            kernel.compile(kinds)
        return functools.partial(kernel.overloads[kinds].entry_point, self._address)


class _Address(types.Type):
    def __init__(self, to: Any) -> None:
        self.to = to
        super().__init__(f"address of {to}")

    @property
    def key(self) -> Any:
        return self.to


register_model(_Address)(models.OpaqueModel)
unbox(_Address)(lambda kind, number, c: NativeValue(c.pyapi.long_as_voidptr(number)))


@intrinsic
def contents(typing_context: Any, address: Any) -> Any:
    """In compiled code: the tuple that was pinned."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        layout = context.get_value_type(address.to)
        return builder.load(builder.bitcast(values[0], layout.as_pointer()))

    return address.to(address), generate


@intrinsic
def _write(typing_context: Any, address: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.store(values[1], builder.bitcast(values[0], values[1].type.as_pointer()))

    return types.void(address, value), generate


def _store(address: Any, value: tuple) -> None:
    _write(address, value)
