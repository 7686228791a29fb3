"""The file of a trained policy. Every later release must read every version of it.

Version 1 is a numpy .npz archive of plain arrays:

    format        "pacrl policy"
    version       1
    label         the policy's name
    horizon       H
    state_bounds  (low, high) if a state is a float, or such a row for each coordinate
    axes          for each node, the coordinate that it tests, or -1 for a leaf
    thresholds    for each node that tests, in order, a share of that coordinate's range
    actions       for each leaf, in order, its action in the problem's units

Node h is the root of step h's decision tree. The j-th node that tests, from 0, leads to node
H + 2j + 1 if (x - low) / (high - low) ≥ its threshold, and otherwise to node H + 2j.
"""

import io
import os
import uuid
import zipfile
from pathlib import Path

import numpy as np

from pacrl_core.checks import require_memory

FORMAT, VERSION = "pacrl policy", 1

# Each array's kinds of number, and the numbers of axes that it may have.
_ARRAYS = {
    "horizon": ("i", {0}),
    "state_bounds": ("f", {1, 2}),
    "axes": ("i", {1}),
    "thresholds": ("f", {1}),
    "actions": ("bif", {1, 2}),
}


def write(path: str | os.PathLike, label: str, arrays: dict[str, np.ndarray]) -> None:
    """Write the file aside and then rename it, so that `path` never holds part of one."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {target.parent}")
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("wb") as file:
            np.savez_compressed(file, format=FORMAT, version=VERSION, label=label, **arrays)  # type: ignore[arg-type]
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike) -> tuple[str, dict[str, np.ndarray]]:
    """The label and the arrays of a file, which are then safe for compiled code to follow."""
    content = Path(path).expanduser().read_bytes()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:  # which tests each entry's checksum
            require_memory(sum(entry.file_size for entry in archive.infolist()), "it")
            found = {Path(n).stem: np.load(io.BytesIO(archive.read(n))) for n in archive.namelist()}
        if str(found.get("format")) != FORMAT:
            raise ValueError("it does not say that it is a policy")
        if (version := int(found["version"])) <= VERSION:
            _check(found)
            return str(found["label"]), {name: found[name] for name in _ARRAYS}
    except Exception as error:  # zipfile, zlib and numpy each have several kinds
        raise ValueError(f"{path} is damaged, or is not a saved policy ({error})") from None
    raise ValueError(
        f"{path} is a policy of format version {version}, from a newer pacrl. This one reads up to"
        f" version {VERSION}: upgrade it"
    )


def _check(arrays: dict[str, np.ndarray]) -> None:
    for name, (kinds, dimensions) in _ARRAYS.items():
        each = arrays[name]
        if not (each.dtype.kind in kinds and each.ndim in dimensions and np.isfinite(each).all()):
            raise ValueError(f"{name} is not an array of the right kind")
    horizon, axes, box = arrays["horizon"], arrays["axes"], np.atleast_2d(arrays["state_bounds"])
    if box.shape[1] != 2 or np.any(box[:, 0] >= box[:, 1]):
        raise ValueError("state_bounds are not pairs (low, high)")
    tests = np.flatnonzero(axes >= 0)
    if not (
        horizon >= 1
        and len(axes) == horizon + 2 * len(tests)
        and np.all(horizon + 2 * np.arange(len(tests)) > tests)  # so that every path ends
        and axes.max() < len(box)
        and len(arrays["thresholds"]) == len(tests)
        and len(arrays["actions"]) == len(axes) - len(tests)
    ):
        raise ValueError("its nodes do not form a tree for each step")
