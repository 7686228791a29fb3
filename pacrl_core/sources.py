"""Where disposable results live, and the digest of the code that they depend on."""

import functools
import hashlib
import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).parent
_SETTINGS = ("tabular", "continuous")


def cache_folder() -> Path:
    """`$PACRL_CACHE`, or the user's cache folder. It is safe to delete."""
    return Path(os.environ.get("PACRL_CACHE") or platformdirs.user_cache_dir("pacrl"))


def is_ours(module: str) -> bool:
    return module.partition(".")[0] == PACKAGE.name


def digest(module: str) -> str:
    """A hash of every source file that code in `module` can reach."""
    part = module.split(".")[1]
    # The two settings never import each other, so an edit to one spares the other's results.
    return _digest((part,) if part in _SETTINGS else (*_SETTINGS, part))


@functools.cache
def _digest(parts: tuple[str, ...]) -> str:
    files = [*PACKAGE.glob("*.py"), *(f for part in parts for f in (PACKAGE / part).rglob("*.py"))]
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in sorted(files))).hexdigest()[:16]
