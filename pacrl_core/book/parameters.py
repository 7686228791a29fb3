"""Parameters as people type them to papermill or make: the intended value, or a message."""

import ast
import contextlib
import difflib
from collections.abc import Collection, Iterable
from typing import Any, get_origin

import yaml

from pacrl_core.checks import check


def understood(name: str, value: Any, kind: Any) -> Any:
    """`value` as a `kind`. Text may spell a number, None or a list; one item may be a list."""
    parsed = _parsed(value)
    lowered = _parsed(value, lower=True)
    for reading in (parsed, value, lowered, [parsed], [lowered]):
        with contextlib.suppress(ValueError):
            return check(name, reading, kind)
    if isinstance(parsed, str) and "," in parsed:
        raise ValueError(
            f"{name}={value!r}: write a decimal with a point, as in 0.5, and a list in brackets,"
            " as in [1, 10]"
        )
    wants_list = get_origin(kind) is list and not isinstance(parsed, list | tuple)
    return check(name, [parsed] if wants_list else parsed, kind)


def refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    """papermill only warns of a misspelt name, and then runs with the default."""
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise ValueError(f"{name} is not a parameter.{hint} There are: {', '.join(known)}")


def assigned(code: str) -> list[str]:
    """The names that a parameters cell sets."""
    names = (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


def _parsed(value: Any, lower: bool = False) -> Any:
    if isinstance(value, list):
        return [_parsed(item, lower) for item in value]
    if not isinstance(value, str):
        return value
    text = value.strip()
    if text.startswith("["):
        with contextlib.suppress(yaml.YAMLError):
            # The base loader leaves items as text: YAML's own rules read 010 as 8.
            return _parsed(yaml.load(text, yaml.BaseLoader), lower)
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    if text.lower() in ("none", "null"):
        return None
    return text.lower() if lower else text
