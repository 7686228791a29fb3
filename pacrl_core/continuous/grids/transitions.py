"""Sparse rows of transition counts, all in one pool.

A row's owner is any record with the fields of `ROW`. A copy of the record shares the row until
either is added to, so that the 2^d children of a leaf cost nothing until they are played.
"""

from typing import Any, NamedTuple

import numpy as np

from pacrl_core._internals import jit
from pacrl_core.continuous.grids.arrays import Fields, enlarged, index, records

ROW: Fields = [("start", "u4"), ("length", "u4"), ("room", "u4")]  # no room: the row is shared
_NUMBERS = 2  # that an entry stores: its target and its weight
_FIRST_ENTRIES = 512


@jit.methods
class TransitionCounts(NamedTuple):
    entries: np.ndarray
    extent: np.ndarray  # the entries used, and the room of the longest row

    def add(self, owner: Any, target: int, weight: float, costs: Any) -> None:
        """Add weight to one target of a row. What that stores is counted in `costs`."""
        entries = self.entries
        if owner.room <= owner.length:
            costs.stored += 0 if owner.room else _NUMBERS * owner.length
            self.move(owner)
        position, end = owner.start, index(owner.start + owner.length)
        entries[end].target = target  # so that the search ends
        while entries[position].target != target:
            position = index(position + 1)
        if position == end:
            entries[end].weight = 0.0
            owner.length += 1
            costs.stored += _NUMBERS
        entries[position].weight += weight

    def move(self, owner: Any) -> None:
        """Copy a row that is full, or shared, to the end of the pool, with room to grow."""
        extent = self.extent[0]
        for offset in range(owner.length):
            self.entries[extent.used + offset] = self.entries[owner.start + offset]
        owner.start, owner.room = extent.used, _room_for(owner.length)
        extent.used += owner.room
        extent.longest = max(extent.longest, owner.room)

    def total(self, owner: Any, states: np.ndarray) -> float:
        """The sum over a row of weight times the `value` of its target among `states`."""
        position, end, total = owner.start, index(owner.start + owner.length), 0.0
        while position != end:
            entry = self.entries[position]
            total += entry.weight * states[entry.target].value
            position = index(position + 1)
        return total

    def has_room(self, additions: int) -> bool:
        extent = self.extent[0]
        return extent.used + additions * _room_for(extent.longest) <= len(self.entries)

    def grown(self, additions: int) -> "TransitionCounts":
        used, longest = self.extent[0]
        return enlarged(self, used + additions * _room_for(longest), "entries")


@jit.inline
def _room_for(length: int) -> int:
    """The entries set aside for a row that has moved. Doubling keeps moves rare."""
    return 2 * length + 4


def new_transitions() -> TransitionCounts:
    entries = records(_FIRST_ENTRIES, [("weight", "f8"), ("target", "u4")])
    return TransitionCounts(entries, records(1, [("used", "i8"), ("longest", "i8")]))
