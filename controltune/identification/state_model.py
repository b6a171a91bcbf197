"""A plant identified from its states: the matrices A and B, with their uncertainty."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.identification import drawing, findings, records
from controltune.identification.findings import Finding
from controltune.identification.local_model import LocalModel
from controltune.identification.records import PredictionError
from oocopula.learning.regression import centred, rms
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import HIDDEN, paragraphs, text_table

if TYPE_CHECKING:
    from controltune.problems.regulation import TuningProblem

# A share of the error of the simplest forecasts, one step ahead.
_CLEARLY_BETTER = 0.8


@dataclass(frozen=True, repr=False, eq=False)
class IdentifiedModel(LocalModel):
    """The model x[t+1] = A x[t] + B u[t] + offset + noise, fitted to logs of one plant.

    Attributes
    ----------
    A, B, A_se, B_se, sample_time
        As in `LocalModel`.
    offset : ndarray
        The constant term, which is 0 unless it was fitted. Each log has its own, and this is the
        first one's.
    residual_sd : ndarray
        The standard deviation of each state's noise.
    samples : int
        The number of samples fitted.
    state_names, input_names : tuple of str
        The names of the signals.
    findings : tuple of Finding
        Each way in which the record contradicts what the standard errors assume.
    caution : str
        The findings, as sentences.
    held_out : PredictionError or None
        The errors on the part of the record that was held out.
    """

    offset: Floats
    residual_sd: Floats
    samples: int
    state_names: tuple[str, ...]
    input_names: tuple[str, ...]
    findings: tuple[Finding, ...]
    caution: str = field(default="", kw_only=True)
    held_out: PredictionError | None
    record: records.Record = field(metadata=HIDDEN)
    tested: records.Flags = field(metadata=HIDDEN)  # the rows that were held out
    offsets: Floats = field(metadata=HIDDEN)  # a row for each log
    # The errors of the entries of [A B] are correlated between rows, and between columns.
    correlations: tuple[Floats, Floats] = field(metadata=HIDDEN)

    def simulate(self, x0: ArrayLike, u: ArrayLike) -> Floats:
        """Run the model without noise.

        Parameters
        ----------
        x0 : array_like
            The first state.
        u : array_like or data frame
            The inputs, with a row for each sample.

        Returns
        -------
        ndarray
            The states, with as many rows as `u`.
        """
        inputs, _ = records.signals("u", u, self.input_names)
        start = np.zeros((len(inputs), len(self.A)))
        start[0] = records.initial_state(x0, self.record)
        return self._free_run(records.from_arrays("x", start, inputs))

    def prediction_error(self, x: ArrayLike, u: ArrayLike) -> PredictionError:
        """Measure how well the model predicts another record.

        Parameters
        ----------
        x, u : array_like or data frame
            The states and inputs, with a row for each sample. Named columns are matched by name.

        Returns
        -------
        PredictionError
        """
        return self.error_on(records.from_arrays("x", x, u, like=self.record))

    def _drive(self, record: records.Record) -> Floats:
        return record.u @ self.B.T + self.offsets[record.log]

    def _free_run(self, record: records.Record) -> Floats:
        if (record.x.shape[1], record.u.shape[1]) != self.B.shape:
            raise ValueError("x and u must have {} and {} columns".format(*self.B.shape))
        x, drive = record.x.copy(), self._drive(record)
        with np.errstate(over="ignore", invalid="ignore"):
            for t in np.flatnonzero(record.follows):
                x[t] = self.A @ x[t - 1] + drive[t - 1]
        return x

    def error_on(self, record: records.Record) -> PredictionError:
        """How well the model predicts a record.

        :meta private:
        """
        t = np.flatnonzero(record.follows)
        if not len(t):
            raise ValueError("a prediction error needs two or more consecutive samples")
        free_run = self._free_run(record)[t]
        one_step = record.x[t - 1] @ self.A.T + self._drive(record)[t - 1]
        with np.errstate(over="ignore"):
            errors = [rms(x - record.x[t]) for x in (one_step, record.x[t - 1], free_run)]
        constant = rms(centred(record.x[t], record.log[t]))
        return PredictionError(errors[0], errors[1], errors[2], len(t), constant)

    @cached_property
    def refusal(self) -> str:
        """Empty unless the model predicts no better than a constant, and so makes no problem."""
        error = self.held_out or self.error_on(self.record)
        moving = error.constant > 0
        if not moving.any():
            return ""
        with np.errstate(over="ignore"):
            free_run = np.mean((error.free_run[moving] / error.constant[moving]) ** 2)
        # Noise drives any free run of an unstable or integrating plant away, so a model may
        # instead show its worth one step ahead.
        simplest = np.minimum(error.no_change, error.constant)[moving] + 1e-150
        one_step = np.min(error.one_step[moving] / simplest)
        if free_run < findings.NO_BETTER**2 or one_step < _CLEARLY_BETTER:
            return ""
        where = "the held-out samples" if self.held_out else "its record"
        return findings.refusal(findings.found("no better", signal=where))

    def tuning_problem(self, **options: Any) -> TuningProblem:
        """Make a problem with this model, its uncertainty and its caution.

        Parameters
        ----------
        **options
            The other arguments of `TuningProblem`, such as `x0`, `steps`, constraints and `index`.

        Returns
        -------
        TuningProblem

        Raises
        ------
        ValueError
            If the model predicts no better than a constant.
        """
        findings.refuse(self.refusal)
        return super().tuning_problem(**options)

    def _problem_defaults(self) -> dict[str, Any]:
        between_rows, between_columns = map(_square_root, self.correlations)
        sampler = partial(_draw_plant, *self.joined(), between_rows, between_columns)
        return super()._problem_defaults() | {"uncertainty": sampler}

    def _names(self) -> tuple[list[str], list[str]]:
        return list(self.state_names), list(self.input_names)

    def __str__(self) -> str:
        radius = np.abs(np.linalg.eigvals(self.A)).max()
        every = f", {self.sample_time:.4g} apart" if self.sample_time else ""
        columns = {"residual sd": self.residual_sd}
        if self.offset.any():
            columns["offset"] = self.offset
        if self.held_out:
            columns["held-out error: one step"] = self.held_out.one_step
            columns["no change"] = self.held_out.no_change
            columns["free run"] = self.held_out.free_run
            columns["best constant"] = self.held_out.constant
        rows = zip(self.state_names, *(c.tolist() for c in columns.values()), strict=True)
        return paragraphs(
            f"Fitted to {self.samples:,} samples{every}. The model is"
            f" {'stable' if radius < 1 else 'not stable'} (spectral radius {radius:.5g}).",
            super().__str__(),
            text_table(["state", *columns], rows),
            self.caution,
            self.refusal and f"{self.refusal} It cannot be tuned on.",
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw each measured state, with the model's free run from the inputs alone.

        Parameters
        ----------
        ax : array of matplotlib axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        array of matplotlib axes
        """
        return drawing.free_run(
            self.state_names,
            self.record.x,
            self._free_run(self.record),
            self.tested,
            self.sample_time,
            ax,
        )


def _square_root(correlation: Floats) -> Floats:
    values, vectors = np.linalg.eigh(correlation)
    return vectors * np.sqrt(values.clip(0)) @ vectors.T


def _draw_plant(
    values: Floats, errors: Floats, row_root: Floats, column_root: Floats, rng: np.random.Generator
) -> list[Floats]:
    """A and B from the estimates' joint Gaussian law."""
    scores = row_root @ rng.standard_normal(values.shape) @ column_root
    return np.hsplit(values + errors * scores, [len(values)])
