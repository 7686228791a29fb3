import ast
import collections
import dataclasses
import functools
import itertools
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from pacrl_core import cache, checks, tabular
from pacrl_core._internals import sources, store
from pacrl_core._internals.freezing import UserFunction

JOBS = """def power(x):
    print("computed", x)
    if x == 3 and wait:
        input()
    return x ** {}
wait = False
"""
SWEEP = """from pacrl_core import cache
from pacrl_core.experiments import jobs
jobs.wait = {}
print(cache.sweep(jobs.power, [(x,) for x in range(5)], workers=1, progress=None))
"""
SQUARES = "[0, 1, 4, 9, 16]"


def entries(folder):
    return [file for file in folder.glob("*/*-*/*") if not file.suffix]


def printed(computed, outcome=SQUARES):
    return "".join(f"computed {x}\n" for x in computed) + outcome


@pytest.fixture
def copy(package_copy):
    package_copy.write("experiments/jobs.py", JOBS.format(2))
    return package_copy


@pytest.fixture
def through_cache(tmp_path, monkeypatch):
    """The value itself, or else whatever the cache holds under the same key."""
    monkeypatch.setenv("PACRL_CACHE", str(tmp_path))
    return lambda value: cache.sweep(checks.check, [("value", value, object)])[0]


def test_a_sweep_is_computed_once_and_again_when_the_code_changes(copy):
    assert copy.run(SWEEP.format(False)) == printed(range(5))
    assert copy.run(SWEEP.format(False)) == printed([])
    copy.write("experiments/jobs.py", JOBS.format(3))
    assert copy.run(SWEEP.format(False)) == printed(range(5), "[0, 1, 8, 27, 64]")


def test_an_edit_under_a_running_process_does_not_poison_the_cache(copy):
    edit = f"""from pacrl_core import cache
from pacrl_core.experiments import jobs
open(jobs.__file__, "w").write({JOBS.format(3)!r})
"""
    assert copy.run(edit + SWEEP.format(False)).endswith(SQUARES)
    assert copy.run(SWEEP.format(False)).endswith("[0, 1, 8, 27, 64]")


def test_a_killed_sweep_resumes(copy):
    with copy.start(SWEEP.format(True)) as process:
        while len(entries(copy.cache)) < 3:
            assert process.poll() is None
        process.kill()
    assert copy.run(SWEEP.format(False)) == printed([3, 4])


def test_a_damaged_entry_is_recomputed(copy):
    copy.run(SWEEP.format(False))
    damages = [lambda _: b"", lambda b: b[:-1], lambda b: b[:-2] + bytes([b[-2] ^ 1]) + b[-1:]]
    for entry, damage in zip(entries(copy.cache), damages, strict=False):
        entry.write_bytes(damage(entry.read_bytes()))
    again = copy.run(SWEEP.format(False))
    assert again.count("computed") == 3 and again.endswith(SQUARES)
    assert copy.run(SWEEP.format(False)) == printed([])


def test_two_processes_share_a_cache(copy):
    with copy.start(SWEEP.format(True)) as first:
        while len(entries(copy.cache)) < 3:
            assert first.poll() is None
        assert copy.run(SWEEP.format(False)) == printed([3, 4])
        assert first.communicate("go on\n")[0].strip() == printed(range(5))
    assert copy.run(SWEEP.format(False)) == printed([])


def test_different_arguments_never_share_an_entry(through_cache):
    values = [1, 1.0, True, "1", None, [1], [[1]], [], {}, {"a": 1, "b": 2}, {"b": 2, "a": 1}]
    values += [np.zeros(2), np.zeros((1, 2)), np.zeros(2, int), np.ones(2), range(2), range(3)]
    assert [repr(through_cache(value)) for value in values] == [repr(value) for value in values]


def test_a_spec_is_keyed_on_its_class_and_its_fields(through_cache, monkeypatch):
    def spec(name):
        body = {"__module__": checks.__name__, "__annotations__": {"depth": float}}
        monkeypatch.setattr(checks, name, type(name, (checks.Spec,), body), raising=False)
        return getattr(checks, name)

    well, mine = spec("Well"), spec("Mine")
    specs = [well(1), well(2), mine(1), well(1.0)]
    assert [through_cache(each) for each in specs] == specs
    assert len(entries(store.folder())) == 3


def test_a_readers_function_is_keyed_on_its_code(through_cache):
    def shifted(by):
        return UserFunction(lambda x: x + by)

    assert [through_cache(shifted(by)).jitted(1) for by in (1, 2, 1)] == [2, 3, 2]


def test_an_edit_to_a_docstring_or_a_comment_keeps_the_results(copy):
    copy.write("experiments/jobs.py", '"""Old words."""\n' + JOBS.format(2))
    copy.run(SWEEP.format(False))
    copy.write("experiments/jobs.py", '"""New\nwords."""\n# And a comment.\n' + JOBS.format(2))
    assert copy.run(SWEEP.format(False)) == printed([])


def test_the_results_of_old_code_are_removed(copy):
    for power in range(1, 5):
        copy.write("experiments/jobs.py", JOBS.format(power))
        copy.run(SWEEP.format(False))
    assert len(entries(copy.cache)) == 5 * store.KEPT_VERSIONS


def test_the_entries_used_longest_ago_go_when_the_cache_is_too_large(tmp_path, monkeypatch):
    monkeypatch.setenv("PACRL_CACHE", str(tmp_path))
    monkeypatch.setattr(store, "KEPT_BYTES", 2500)
    for key in "abc":
        store.save("first-1", key, bytes(1000))
    for file in entries(tmp_path):
        os.utime(file, (0, 0))
    store.load("first-1", "a"), store.load("first-1", "c")
    store.save("second-1", "d", 0)
    assert [store.load("first-1", key) is store.MISSING for key in "abc"] == [False, True, False]


def test_a_cache_that_is_unusable_or_full_loses_nothing(through_cache, tmp_path, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full)
        assert through_cache(7) == 7
    (tmp_path / "file").touch()
    monkeypatch.setenv("PACRL_CACHE", str(tmp_path / "file"))
    assert through_cache(8) == 8


def test_a_worker_with_other_code_is_refused(copy):
    elsewhere = """from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pacrl_core import cache
from pacrl_core._internals import sources
from pacrl_core.experiments import jobs
import shutil, sys
shutil.copytree("pacrl_core", "old/pacrl_core")
open("old/pacrl_core/experiments/jobs.py", "w").write({!r})
sys.path.insert(0, "old")
try:
    cache.sweep(jobs.power, [(2,)], executor=ProcessPoolExecutor(1, get_context("spawn")))
except RuntimeError as error:
    print(error)
"""
    assert "another version of pacrl" in copy.run(elsewhere.format(JOBS.format(3)))
    assert copy.run(SWEEP.format(False)) == printed(range(5))


def readers_function(by=1):
    return by


class ReadersClass:
    pass


class ReadersMemory(NamedTuple):
    count: int


@dataclasses.dataclass
class ReadersSpec:
    count: int


@pytest.mark.parametrize(
    "value",
    [
        readers_function,
        functools.partial(readers_function),
        ReadersClass(),
        ReadersMemory(1),
        {"nested": [ReadersSpec(1)]},
        np.array([readers_function]),
        np.vectorize(readers_function),
        [3].copy,
    ],
    ids=lambda value: type(value).__name__,
)
def test_code_whose_edits_the_cache_cannot_see_is_never_stored(through_cache, value):
    assert through_cache(value) is value
    assert entries(store.folder()) == []


def test_learners_that_differ_only_in_their_start_get_their_own_sweeps():
    def learner(action):
        def start(mdp, *, action=action):
            return np.array([action])

        return tabular.CustomLearner(start, lambda memory, s: memory[0], lambda m, s, a, r, n: None)

    mdp, learners = tabular.river_swim(), [learner(0), learner(1)]
    swept = [result.total_reward[0] for result in tabular.sweep(mdp, learners, 500)]
    assert swept == [tabular.run(mdp, each, 500).total_reward[0] for each in learners]
    assert swept[0] != swept[1]


def syntax(source):
    """The syntax tree, without the strings that are whole statements."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.If):
            node.body = [line for line in node.body if not is_docstring(line)]
    return ast.dump(tree)


def is_docstring(line):
    return isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)


LINES = [
    "x = 1",
    "x = 2",
    "x = 1  # it's (one",
    "",
    "# a comment",
    '"""Words (."""',
    '"""Two\n\nlines # of words"""',
    'x = """Two\n\nlines"""',
    'x = """Two\nlines"""',
    'x = [\n"""a"""\n]',
    'x = [\n"""b"""\n]',
    'x = \\\n"a"',
    'x = \\\n"b"',
    '"a".upper()',
    '"b".upper()',
    'x = "a # b"',
    'x = "a # c"',
    r'x = "\" # b"',
    r'x = "\" # c"',
    """x = '"', 1""",
    """x = '"', 2""",
    'f"{g()}"',
    'f"{h()}"',
    'if x:\n    """Words."""\n    x = 1\n    x = 2',
    "if x:\n    x = 1\nx = 2",
]


def test_sources_share_a_version_only_if_they_mean_the_same():
    meanings = collections.defaultdict(set)
    for lines in itertools.product(LINES, repeat=2):
        source = "\n".join(lines)
        meanings[sources.meaning(source.encode())].add(syntax(source))
    assert [found for found in meanings.values() if len(found) > 1] == []
    assert len(meanings) == len(set.union(*meanings.values()))
