import functools
import pickle
import sys
import types

import numba
import numpy as np
import pytest

from pacrl_core._internals import randomness
from pacrl_core._internals.freezing import UserFunction
from pacrl_core._internals.user_code import NOTHING, adapted

CELL = """import numba, types
import numpy as np
shift = 1
table = np.array([1.0, 2.0])
settings = types.ModuleType("settings")
settings.gain = 1
def plain(x):
    return 1 * x
@numba.njit
def jitted(x):
    return x + 10
def make(closed):
    def step(x, default=100):
        inner = lambda y: y - 0.5
        return inner(plain(jitted(x))) * settings.gain + shift + table[1] + closed + default
    return step
step = make(1000)
"""
EDITS = {
    "body": ("+ shift", "- shift"),
    "inner function": ("y - 0.5", "y - 1.5"),
    "global": ("shift = 1", "shift = 2"),
    "array": ("2.0]", "3.0]"),
    "closure": ("make(1000)", "make(2000)"),
    "default": ("default=100", "default=200"),
    "plain helper": ("1 * x", "2 * x"),
    "jitted helper": ("x + 10", "x + 20"),
    "module attribute": ("gain = 1", "gain = 2"),
}


def run_cell(code, module="__main__"):
    scope = {"__name__": module}
    exec(code, scope)
    return types.SimpleNamespace(**scope)


@pytest.mark.parametrize("edit", EDITS)
def test_every_edit_changes_the_fingerprint_and_the_compiled_result(edit):
    before, after = run_cell(CELL), run_cell(CELL.replace(*EDITS[edit]))
    frozen = UserFunction(after.step)
    assert frozen.fingerprint != UserFunction(before.step).fingerprint
    assert frozen.jitted(1.0) == after.step(1.0) != before.step(1.0)


def test_the_same_code_has_the_same_fingerprint_anywhere(package_copy):
    here = UserFunction(run_cell(CELL).step)
    assert UserFunction.of(here) is here
    assert {here, UserFunction(numba.njit(run_cell("\n\n" + CELL).step))} == {here}
    ask = f"from {UserFunction.__module__} import *; print(UserFunction(step).fingerprint)"
    assert package_copy.run(CELL + ask) == here.fingerprint


def test_later_changes_do_not_reach_a_frozen_function():
    cell = run_cell(CELL)
    expected, frozen = cell.step(1.0), UserFunction(cell.step)
    cell.table[1] = cell.settings.gain = cell.step.__globals__["shift"] = 7
    assert frozen.jitted(1.0) == expected
    assert UserFunction(cell.step) != frozen


def test_a_frozen_function_runs_in_another_process(package_copy):
    cell = run_cell(CELL)
    sent = pickle.dumps(UserFunction(cell.step))
    there = package_copy.run(f"import pickle; print(pickle.loads({sent!r}).jitted(1.0))")
    assert float(there) == cell.step(1.0)


def test_closures_made_by_the_core_differ_by_what_they_hold():
    make = run_cell("def make(by):\n    return lambda x: x + by", "pacrl_core.experiments").make
    assert UserFunction(make(1)) != UserFunction(make(2))
    assert UserFunction(make(2)).jitted(1) == 3


def test_an_attribute_is_not_mistaken_for_a_global_of_its_name():
    cell = run_cell(
        "import numpy as np, threading\n"
        "exp = threading.Lock()\n"
        "def sqrt(x):\n"
        "    return np.sqrt(np.exp(x))"
    )
    assert UserFunction(cell.sqrt).jitted(0.0) == 1


def test_an_index_out_of_bounds_raises():
    cell = run_cell("import numpy as np\ntable = np.zeros(2)\nlook_up = lambda i: table[i]")
    with pytest.raises(IndexError):
        UserFunction(cell.look_up).jitted(2)


def test_what_cannot_be_frozen_or_compiled_gets_a_message():
    with pytest.raises(ValueError, match="function is needed, not 3"):
        UserFunction(3)
    with pytest.raises(ValueError, match="again refers to itself"):
        UserFunction(run_cell("def again(x):\n    return again(x)").again)
    frozen = UserFunction(run_cell("def step(x):\n    return open(x)").step)
    with pytest.raises(TypeError, match=r"cannot compile step as f\(x\)"):
        verify(frozen, x=1.0)


def verify(frozen, **arguments):
    return adapted(frozen, f"f({', '.join(arguments)})", NOTHING, arguments).verify(**arguments)


def function(code):
    return UserFunction(run_cell(f"import enum, functools, numba, numpy as np\n{code}").f)


SAME_AS_PYTHON = {
    "a negative power": "def f(n, rng): return 1 / n + 2**-n + pow(3, -n) + n**-2",
    "a power as an index": "def f(n, rng): return np.arange(99)[2**n] + n**2",
    "a power in an inner function": "def f(n, rng): return (lambda k: 2**-k)(n)",
    "a default": "def f(n, rng, c=0.5, *, table=np.ones(2)): return c * n + table[0]",
    "a partial": "f = functools.partial(lambda a, n, rng, b, c=3: a * n + b * c, 2, b=5)",
    "a partial with a default left": "f = functools.partial(lambda a, n, rng, c=3: a * n + c, 2)",
    "a partial as a helper": "g = functools.partial(lambda a, n: a * n, 2)\nf = lambda n, _: g(n)",
    "a helper's signature": "g = numba.njit('i8(f8)')(lambda x: x / 2)\nf = lambda n, _: g(n)",
    "a helper's locals": "@numba.njit(locals={'y': numba.uint8})\ndef g(x):\n y = 100 * x\n"
    " return y\nf = lambda n, _: g(n)",
    "a helper's error model": "g = numba.njit(error_model='numpy')(lambda x: x / 0.0)\n"
    "f = lambda n, _: min(g(n), 7.0)",
    "a clipped number": "def f(n, rng): return np.clip(n, 0, 1.5) + np.clip(n, 4, None)",
    "choices": "def f(n, rng): return [rng.choice(9), rng.choice((2, 3, 5)),"
    " rng.choice(np.arange(3), p=np.array([0.2, 0.5, 0.3])), rng.choice([4, 6], p=[0.5, 0.5])]",
    "whole numbers": "def f(n, rng): return (rng.integers(n), rng.integers(low=2, high=9),"
    " rng.integers(6, size=n).sum(), rng.integers(1, 2, endpoint=True))",
    "other draws": "def f(n, rng): return (rng.poisson(30), rng.binomial(200, 0.4),"
    " rng.beta(2, 3), rng.exponential(), rng.integers(1, 7), rng.gamma(0.5), rng.geometric(0.1))",
}


@pytest.mark.parametrize("case", SAME_AS_PYTHON)
def test_compiled_code_means_what_python_does(case):
    cell = run_cell(f"import functools, numba, numpy as np\n{SAME_AS_PYTHON[case]}")
    compiled = pickle.loads(pickle.dumps(UserFunction(cell.f)))
    verify(compiled, n=3, rng=randomness.Generator(0))
    for seed in range(20):
        found = compiled.jitted(3, randomness.Generator(seed))
        assert found == pytest.approx(cell.f(3, randomness.Generator(seed)))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 2 ** (1 - n)", "write its base with a point"),
        ("return 4 ** (20 * n)", "write its base with a point"),
        ("return (n << 62) * 1.0", r"f\(3, .*gives 1.38.* in Python, but -4.6"),
        ("table[0] = (n << 62) * 1.0", "leaves other numbers in its arrays"),
    ],
)
def test_a_function_that_means_something_else_compiled_is_refused(body, message):
    with pytest.raises(ValueError, match=message):
        verify(function(f"def f(n, table): {body}"), n=3, table=np.zeros(1))


def test_an_edited_enum_in_a_readers_module_changes_the_fingerprint(monkeypatch):
    def with_prices(high):
        module = types.ModuleType("prices")
        monkeypatch.setitem(sys.modules, "prices", module)
        exec(f"import enum\nclass Price(enum.IntEnum):\n HIGH = {high}", vars(module))
        return function("from prices import Price\ndef f(x): return Price.HIGH.value * x")

    assert with_prices(2) == with_prices(2) != with_prices(3)
    assert with_prices(3).jitted(2) == 6


def test_a_helper_may_read_its_own_package(monkeypatch):
    package = types.ModuleType("queue")  # a standard module's name does not hide a reader's code
    package.__file__, package.RATE = "queue.py", 3
    monkeypatch.setitem(sys.modules, "queue", package)
    exec("import queue\ndef cost(x): return queue.RATE * x", vars(package))
    before = function("import queue\ndef f(x): return queue.cost(x)")
    package.RATE = 4
    after = function("import queue\ndef f(x): return queue.cost(x)")
    assert (before.jitted(2), after.jitted(2)) == (6, 8) and before != after


def test_what_only_a_name_could_identify_equals_nothing_else():
    code = "g = numba.vectorize(['f8(f8)'])(lambda x: {} * x)\ndef f(x): return g(x)"
    two, three = function(code.format(2)), function(code.format(3))
    assert two != three and not two.identified
    assert three.jitted(1.0) == 3


def test_the_wrong_number_of_arguments_gets_a_message():
    with pytest.raises(TypeError, match="must take 2 arguments"):
        verify(UserFunction(functools.partial(lambda a, x: x, 1)), x=1, y=2)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: (a.max(axis=1), a[0].min(0), np.mean(a, axis=-1), a[0, 0].max(axis=0), a.max()),
        lambda a: np.max(a > 7, 0),
        lambda a: ((a[0] + 1).max(axis=0), 2 ** len(a), 2 ** (a.size if a.size < 9 else a.ndim)),
    ],
)
def test_reductions_along_an_axis_are_numpys(function):
    a = np.random.default_rng(0).permutation(24).reshape(2, 3, 4)
    for found, meant in zip(UserFunction(function).jitted(a), function(a), strict=True):
        assert np.array_equal(found, meant)


def test_a_dirichlet_draw_is_numpys():
    draw = UserFunction(lambda rng, alpha: rng.dirichlet(alpha)).jitted
    ours, numpys = np.random.default_rng(0), np.random.default_rng(0)
    for alpha in 5 * [[0.2, 3, 1], [0.01, 0.05, 0.02], [1e-4, 3e-4, 1e-4], [0.0, 2, 1]]:
        assert np.allclose(draw(ours, np.array(alpha)), numpys.dirichlet(alpha))


def test_a_beta_draw_is_numpys_even_with_tiny_parameters():
    draw = UserFunction(lambda rng, a, b: rng.beta(a, b)).jitted
    ours, numpys = np.random.default_rng(0), np.random.default_rng(0)
    for a, b in 50 * [(1e-4, 9e-4), (0.5, 0.7), (3.0, 0.2), (1.0, 1.0)]:
        assert draw(ours, a, b) == pytest.approx(numpys.beta(a, b))
