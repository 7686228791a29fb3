"""The one source of randomness of a run: numpy's SFC64 generator.

numba reaches a generator through a function pointer, and the call costs more than the draw. So
kernels use `uniform(rng)`, which steps numpy's own state in place and gives numpy's numbers.
"""

import ctypes
import functools
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_cast,
    overload,
    register_model,
    typeof_impl,
    unbox,
)
from numba.np.random.generator_core import NumPyRandomGeneratorTypeModel

_NUMBAS = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")  # as a signature may name it


class _GeneratorType(types.NumPyRandomGeneratorType):
    def __init__(self, name: str) -> None:
        types.Type.__init__(self, name)

    def can_convert_to(self, context: Any, other: Any) -> Conversion | None:
        return Conversion.safe if other == _NUMBAS else None


register_model(_GeneratorType)(NumPyRandomGeneratorTypeModel)
lower_cast(_GeneratorType, _NUMBAS)(lambda context, builder, given, wanted, value: value)

_ADDRESSES = "state", "next_uint64", "next_uint32", "next_double"


class Shared(np.random.Generator):
    """A generator that kernels can take. It shares the stream of any other with these bits."""

    _numba_type_ = _GeneratorType("SharedGenerator")

    def __init__(self, bits: np.random.BitGenerator) -> None:
        super().__init__(bits)
        pointers = (getattr(bits.ctypes, name) for name in _ADDRESSES)
        self._addresses = tuple(ctypes.cast(each, ctypes.c_void_p).value for each in pointers)

    def __reduce__(self) -> tuple:
        return Shared, (self.bit_generator,)


def example() -> Shared:
    """A generator of the type for which a reader's function is compiled: any other may stand in."""
    return Shared(np.random.SFC64(0))


@unbox(_GeneratorType)
def _unbox(kind: Any, rng: Any, c: Any) -> NativeValue:
    """numba's own way runs Python code, which Ctrl-C can crash, and leaks 60 bytes a call."""
    fields = cgutils.create_struct_proxy(kind)(c.context, c.builder)
    bits_type = c.context.data_model_manager[kind].get_member_fe_type("bit_generator")
    bits = cgutils.create_struct_proxy(bits_type)(c.context, c.builder)
    addresses = c.pyapi.object_getattr_string(rng, "_addresses")
    for number, name in enumerate(_ADDRESSES):
        address = c.unbox(types.uintp, c.pyapi.tuple_getitem(addresses, number)).value
        setattr(bits, f"fnptr_{name}" if number else name, address)
    c.pyapi.decref(addresses)
    bits.state_address = bits.state
    fields.bit_generator, fields.parent = bits._getvalue(), rng
    return NativeValue(fields._getvalue())


class Generator(Shared):
    """The generator of the run with this seed."""

    _numba_type_ = _GeneratorType("SFC64")

    def __init__(self, seed: int) -> None:
        super().__init__(np.random.SFC64(seed))

    def __reduce__(self) -> tuple:
        return Generator, (0,), self.bit_generator.state

    def __setstate__(self, state: Any) -> None:
        self.bit_generator.state = state

    def restart(self, seed: int) -> "Generator":
        """Become `Generator(seed)`. A new one would cost numba as much as 400 steps to bind."""
        self.bit_generator.state = _first_state(seed)
        return self


@functools.lru_cache(4096)  # a sweep starts each of its seeds many times
def _first_state(seed: int) -> Any:
    return np.random.SFC64(seed).state


typeof_impl.register(Shared)(lambda rng, context: rng._numba_type_)


def uniform(rng: np.random.Generator) -> float:
    """`rng.random()`."""
    return rng.random()


@intrinsic
def _state(typing_context: Any, bits: Any) -> Any:
    pointer = types.CPointer(types.uint64)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        fields = cgutils.create_struct_proxy(bits)(context, builder, value=values[0])
        return builder.inttoptr(fields.state, context.get_value_type(pointer))

    return pointer(bits), generate


@overload(uniform, strict=False, jit_options={"_nrt": False, "forceinline": True})
def _uniform_by_type(rng: Any) -> Any:
    def stepped(rng: Any) -> float:
        state = _state(rng.bit_generator)
        a, b, c, counter = state[0], state[1], state[2], state[3]
        bits = a + b + counter
        state[0], state[1] = b ^ (b >> 11), c + (c << 3)
        state[2], state[3] = ((c << 24) | (c >> 40)) + bits, counter + numba.uint64(1)
        return numba.int64(bits >> 11) * 2.0**-53

    return stepped if rng == Generator._numba_type_ else uniform
