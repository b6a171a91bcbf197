"""The table of every call that a run made."""

from __future__ import annotations

from typing import Any

import numpy as np

from oocopula.optimisation.spaces import Space
from oocopula.optimisation.study import Record
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import Tabular

# A run keeps its first calls only, so that memory does not grow with a budget of millions.
MAX_CALLS = 100_000
_STAGES = ("pilot", "search", "ranking", "tests", "comparison", "interrupted")


class Calls(Tabular):
    """The stage, the parameters and the quantities of each call, up to the first `MAX_CALLS`.

    Parameters
    ----------
    space : Space
    names : tuple of str
        The quantities.
    table : array, optional
        What `table()` returned earlier.
    """

    def __init__(self, space: Space, names: tuple[str, ...], table: Floats | None = None) -> None:
        self._space, self._names = space, names
        self._earlier = np.empty((0, 1 + len(names) + space.box.size)) if table is None else table
        self._blocks: list[tuple[str, Floats, Record]] = []
        self._size = len(self._earlier)

    def __len__(self) -> int:
        return min(self._size, MAX_CALLS)

    def __repr__(self) -> str:
        return f"<{len(self):,} calls; to_frame() lists them>"

    def add(self, stage: str, points: Floats, values: Record) -> None:
        """Keep the values of these points, which have a column for each draw."""
        if self._size < MAX_CALLS:
            self._blocks.append((stage, points, values))
            self._size += values[self._names[0]].size

    def table(self) -> Floats:
        """A row for each call: its stage's number, its quantities, and its point."""
        parts = [self._earlier]
        for stage, points, values in self._blocks:
            columns = [values[name].T.ravel() for name in self._names]
            stages = np.full(len(columns[0]), _STAGES.index(stage))
            called = np.tile(points, (values[self._names[0]].shape[1], 1))
            parts.append(np.column_stack([stages, *columns, called]))
        return np.vstack(parts)[:MAX_CALLS]

    def _columns(self) -> dict[str, Any]:
        stages, values, points = np.split(self.table(), [1, 1 + len(self._names)], axis=1)
        columns = {"stage": np.array(_STAGES)[stages[:, 0].astype(int)]}
        for name, column in [
            *self._space.columns(points).items(),
            *zip(self._names, values.T, strict=True),
        ]:
            while name in columns:  # a parameter may be called "stage", or share a quantity's name
                name += "_"
            columns[name] = column
        return columns
