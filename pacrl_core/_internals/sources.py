"""Versions of our own source code, under which the cache keeps what that code has made."""

import collections
import functools
import hashlib
import re
import sys
import sysconfig
import uuid
from pathlib import Path

PACKAGE = Path(__file__).parents[1]

_SETTINGS = {"tabular", "continuous"}
_LIBRARIES = {"numba", "numpy", "pandas", "scipy"}
_PROCESS = uuid.uuid4().hex
_STRING_OR_COMMENT = re.compile(
    rb"""( "{3} (?:\\.|.)*? "{3} | '{3} (?:\\.|.)*? '{3}
         | " (?:\\.|[^"])* " | ' (?:\\.|[^'])* ' | (?<!\S)\# [^\n]* )""",
    re.DOTALL | re.VERBOSE,
)
_packages: set[str] = set()
_parts: dict[str, dict[Path, bytes]] = collections.defaultdict(dict)  # as they were imported


def register(package: Path) -> None:
    """Let the cache keep what this package's code makes. Call it as the package is imported."""
    _packages.add(package.name)
    for file in sorted(package.rglob("*.py")):
        part = _part(".".join(file.relative_to(package.parent).parts))
        _parts[part][file] = file.read_bytes()


def is_ours(module: str) -> bool:
    return module.partition(".")[0] in _packages


def is_library(module: str) -> bool:
    """Whether a module is Python's own, or of a library whose version the cache knows."""
    name = module.partition(".")[0]
    file = getattr(sys.modules.get(name), "__file__", None)
    # A reader's module may have the name of a standard one.
    standard = name in sys.stdlib_module_names and (not file or _in_standard_library(file))
    return standard or name in _LIBRARIES


def version(*modules: str) -> str:
    """A name for all the source that code in these modules of ours can reach.

    Comments and docstrings do not count. Once a file is edited under a running process, that may
    hold both old and new code, so it gets a version that no other process shares.
    """
    parts = set(map(_part, modules)) - {"common"}
    if not parts <= _SETTINGS:  # the two settings never import each other; the rest may
        parts |= {*_SETTINGS, "experiments"}
    files = {
        file: code for part in ("common", *sorted(parts)) for file, code in _parts[part].items()
    }
    edits = [now for file, code in files.items() if (now := _content(file)) != code]
    name = _hash(*edits, _PROCESS.encode()) if edits else meaning(*files.values())
    return f"{'+'.join(sorted(parts)) or 'common'}-{name}"


def _part(module: str) -> str:
    package, subpackage, *_ = *module.split("."), ""
    if package != PACKAGE.name:
        return package
    if subpackage in ("book", "plots"):
        return "drawing"
    return subpackage if subpackage in (*_SETTINGS, "experiments") else "common"


def _content(file: Path) -> bytes:
    return file.read_bytes() if file.exists() else b""


def _in_standard_library(file: str) -> bool:
    return file.startswith((sysconfig.get_path("stdlib"), sys.base_exec_prefix))


@functools.cache
def meaning(*sources: bytes) -> str:
    """A hash of the code, less its docstrings, comments and blank lines."""
    return _hash(*map(_bare, sources))


def _bare(source: bytes) -> bytes:
    """`ast` would take a quarter of a second over this, before a first result."""
    pieces, code, strings, depth = _STRING_OR_COMMENT.split(b"\n" + source + b"\n"), [], [], 0
    for before, text, after in zip(pieces[::2], pieces[1::2], pieces[2::2], strict=False):
        depth += sum(map(before.count, b"([{")) - sum(map(before.count, b")]}"))
        begins_statement = not depth and re.search(rb"(?<!\\)\n *\Z", before)
        code.append(before)
        if not (text.startswith(b"#") or (begins_statement and after.startswith(b"\n"))):
            code.append(b'""')
            strings.append(text)
    return re.sub(rb"\s*\n", b"\n", b"".join([*code, pieces[-1]])) + b"\0".join(strings)


def _hash(*contents: bytes) -> str:
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:16]


register(PACKAGE)
