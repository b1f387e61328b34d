"""How a state was found."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from jax import Array

from jaxrs._numerics.layout import Layout
from jaxrs._numerics.staging import is_traced

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("fate", "steps", "nodes", "residual")
"""What is known of each start. The values at which it ended follow these in the table."""


class Evidence:
    """The record of the search behind a `State`, as `state.evidence`.

    `residual`, `steps` and `nodes` are those of the start that gave the state. A declared boundary
    state needs none, and has 0 for each. A flagged state has those of the start that came nearest.
    """

    def __init__(self, table: Array, ends: Layout, fates: Mapping[int, str]) -> None:
        self._table, self._ends, self._fates = table, ends, fates  # The first row is the state's.

    @property
    def residual(self) -> Array:
        """The largest residual of a saddle equation, at the last Newton step."""
        return self._table[0, COLUMNS.index("residual")]

    @property
    def steps(self) -> Array:
        """The Newton steps that it took, with all rules together."""
        return self._table[0, COLUMNS.index("steps")].astype(int)

    @property
    def nodes(self) -> Array:
        """The size of the finest rule that it needed, for each integral or piece of one."""
        return self._table[0, COLUMNS.index("nodes")].astype(int)

    @property
    def starts(self) -> "pd.DataFrame":
        """A row for each start: its `fate`, `steps`, `nodes` and `residual`, and where it ended.

        The fate is the name of a `Status`, or "DUPLICATE" if it reached the root of another start,
        or "REPEATED" if it equals an earlier start and was not tried.
        """
        import pandas as pd

        if is_traced(self._table):
            raise TypeError("the table of starts needs numbers: take it outside jit and vmap")
        rows = np.asarray(self._table)[1:]
        fate, steps, nodes, residual = rows[:, : len(COLUMNS)].T
        about = [self._fates[int(x)] for x in fate], steps.astype(int), nodes.astype(int), residual
        ends = self._ends.unpack(rows[:, len(COLUMNS) :])
        columns: list[tuple[str, Any]] = [*zip(COLUMNS, about, strict=True)]
        columns += [(name, x if x.ndim == 1 else list(x)) for name, x in ends.items()]
        table = pd.concat([pd.Series(values, name=name) for name, values in columns], axis=1)
        return table.rename_axis("start")

    @property
    def best(self) -> "pd.Series":
        """The row of `starts` with the least residual: the best iterate of a flagged state."""
        table = self.starts
        return table.iloc[int(np.argmin(np.nan_to_num(table.iloc[:, 3].to_numpy(), nan=np.inf)))]

    def __repr__(self) -> str:
        if is_traced(self._table):
            return "Evidence (traced)"
        summary = f"residual {self.residual:.1e} after {self.steps} steps, with {self.nodes} nodes"
        return f"Evidence ({summary})\n{self.starts.to_string()}"
