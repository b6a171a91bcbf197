"""The record of a run, or of a batch of runs: its signals over time, and how it ended."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from controltune.performance import plots
from controltune.performance.metrics import METRICS, step_features
from controltune.performance.status import Status
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import HIDDEN, Result, Tabular, paragraphs, text_table


@dataclass(frozen=True, repr=False, eq=False)
class Response(Result, Tabular):
    """What happened in a run, with a row of each signal for each sample.

    In a batch, each signal has a first axis over the runs, and `batch[k]` is run k. A run that
    could not go on holds NaN from the step at which it stopped. One run's `to_frame()` is
    indexed by time, with a column for each signal.

    Attributes
    ----------
    t : ndarray
        The sample times.
    x, y : ndarray
        The plant's states and outputs at those times.
    u : ndarray
        The inputs: `u[k]` is the one chosen at `t[k]`. There may be none for the last time.
    status : str or ndarray
        "solved", "infeasible", "diverged", "no_controller", or "crossed" if a problem's plant
        crossed a hard limit. A batch has an array of `Status` codes.
    reference : ndarray or None
        The outputs wanted, shaped like `y`. None means 0.
    output_names : tuple of str
        Labels for plots and tables.
    details : mapping
        What only this kind of run records, such as an engine's `torque`. Each is an attribute too.

    Examples
    --------
    >>> t = np.linspace(0, 20, 2001)
    >>> y = np.exp(-t)[:, None]
    >>> Response(t, x=y, u=0 * y, y=y).iae.round(3)
    array([1.])
    """

    t: Floats
    x: Floats
    u: Floats
    y: Floats
    status: Any = "solved"
    reference: Floats | None = None
    output_names: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict, metadata=HIDDEN)
    _index = "t"

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["details"][name]
        except KeyError:
            raise AttributeError(f"this response has no {name!r}") from None

    @property
    def is_batch(self) -> bool:
        """Whether this holds many runs."""
        return self.y.ndim == 3

    def __len__(self) -> int:
        return len(self.y) if self.is_batch else 1

    def __getitem__(self, run: int) -> Response:
        if not self.is_batch:
            raise TypeError("this is a single run, so it cannot be indexed")
        return replace(
            self,
            x=self.x[run].copy(),
            u=self.u[run].copy(),
            y=self.y[run].copy(),
            status=Status(self.status[run]).name.lower(),
            reference=None if self.reference is None else self.reference[run].copy(),
            details={name: values[run].copy() for name, values in self.details.items()},
        )

    @property
    def error(self) -> Floats:
        """The outputs less their reference."""
        return self.y if self.reference is None else self.y - self.reference

    @property
    def iae(self) -> Floats:
        """Each output's integral of absolute error, as `step_metrics` measures it."""
        errors = self.error.reshape(-1, *self.y.shape[-2:])
        iae = step_features(self.t, errors)[:, :, METRICS.index("iae")]
        return iae if self.is_batch else iae[0]

    @property
    def _names(self) -> tuple[str, ...]:
        return self.output_names or tuple(f"output {k + 1}" for k in range(self.y.shape[-1]))

    def __str__(self) -> str:
        steps = self.u.shape[-2]
        if self.is_batch:
            solved = np.count_nonzero(self.status == Status.SOLVED)
            return f"{len(self):,} runs of {steps:,} steps, of which {solved:,} were solved"
        taken = int(np.isfinite(self.u).all(axis=1).sum())
        counts = [
            f"{name.replace('_', ' ')}: {value:,}"
            for name, value in self.details.items()
            if isinstance(value, int)
        ]
        rows = zip(self._names, self.y[0].tolist(), self.y[-1].tolist(), strict=True)
        header, table = ["output", "first", "last"], [list(row) for row in rows]
        if self.reference is not None:
            header.append("IAE")
            table = [[*row, iae] for row, iae in zip(table, self.iae.tolist(), strict=True)]
        return paragraphs(
            "; ".join([f"A run, {self.status} after {taken:,} of {steps:,} steps", *counts]),
            text_table(header, table),
        )

    def _columns(self) -> dict[str, Floats]:
        signals = {"y": self.y, "reference": self.reference, "u": self.u, "x": self.x}
        return {"t": self.t} | {
            f"{name}_{k}": np.append(column, [np.nan] * (len(self.t) - len(column)))
            for name, values in signals.items()
            if values is not None
            for k, column in enumerate(values.T, 1)
        }

    def plot(self, ax: Any = None) -> Any:
        """The outputs above the inputs, on a column of axes whose last takes the inputs.

        Parameters
        ----------
        ax : array of axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        array of axes
        """
        return plots.plot_run(self, self._names, ax)

    def plot_outputs(self, ax: Any = None) -> Any:
        """Each output with its reference. Those that have no panel left share the last.

        Parameters
        ----------
        ax : array of axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        array of axes
        """
        return plots.plot_outputs(self, self._names, ax)

    def plot_errors(self, ax: Any = None, label: str | None = None) -> Any:
        """Each output's error. Pass the axes back in to set another run beside it.

        Parameters
        ----------
        ax : array of axes, optional
            Where to draw. By default a new figure is made.
        label : str, optional
            The run's name in the legend.

        Returns
        -------
        array of axes
        """
        return plots.plot_errors(self, self._names, label, ax)

    def plot_inputs(self, ax: Any = None, names: Sequence[str] = ()) -> Any:
        """Every input, on one panel.

        Parameters
        ----------
        ax : axes, optional
            Where to draw. By default a new figure is made.
        names : list of str, optional
            The inputs' names in the legend.

        Returns
        -------
        axes
        """
        return plots.plot_inputs(self.t, self.u, names, ax)
