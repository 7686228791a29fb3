"""Kernels draw exactly the numbers that numpy does."""

import copy
import pickle
import sys

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pacrl_core._internals import jit
from pacrl_core._internals.randomness import Generator, Shared, uniform


@numba.njit
def mixed_draws(rng):
    return [(uniform(rng), rng.standard_normal(), rng.random()) for _ in range(200)]


def by_numpy(rng):
    return [(rng.random(), rng.standard_normal(), rng.random()) for _ in range(200)]


@given(st.integers(0, 2**62))
def test_a_kernel_draws_what_numpy_draws(seed):
    ours, numpys = Generator(seed), np.random.Generator(np.random.SFC64(seed))
    assert mixed_draws(ours) == by_numpy(numpys)
    assert ours.random() == numpys.random()


def test_a_generator_of_another_kind_keeps_its_own_stream():
    assert mixed_draws(np.random.default_rng(1)) == by_numpy(np.random.default_rng(1))


def test_a_restart_forgets_even_half_used_bits():
    used = Generator(1)
    used.integers(5, dtype=np.uint32)
    drawn = used.restart(2).integers(2**32, size=3, dtype=np.uint32)
    assert drawn.tolist() == Generator(2).integers(2**32, size=3, dtype=np.uint32).tolist()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda rng: pickle.loads(pickle.dumps(rng))])
def test_a_copy_goes_on_from_the_same_place(clone):
    rng = Generator(3)
    mixed_draws(rng)
    twin = clone(rng)
    assert type(twin) is Generator
    assert mixed_draws(twin) == by_numpy(rng)


def test_a_shared_generator_goes_on_with_the_same_stream():
    theirs, twin = np.random.default_rng(1), np.random.default_rng(1)
    assert mixed_draws(Shared(theirs.bit_generator)) == by_numpy(twin)
    assert theirs.random() == twin.random()


def test_a_kernel_keeps_no_hold_on_its_generator():
    rng, draw = Generator(0), jit.kernel(lambda rng: uniform(rng))
    draw(rng)
    before = sys.getrefcount(rng)
    for _ in range(100):
        draw(rng)
    assert sys.getrefcount(rng) == before
