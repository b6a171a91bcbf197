"""A local linear model from a record of measured states, by VARX least squares."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from statsmodels.regression.linear_model import OLS

from controltune.identification import records
from controltune.identification.local_model import LocalModel
from controltune.identification.records import PredictionError
from oocopula.toolkit import plots
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import HIDDEN, paragraphs, text_table

if TYPE_CHECKING:
    from controltune.problems.regulation import TuningProblem

MAX_SIGNALS = 200
# Scaled signals that are this close to a linear relation cannot be told apart.
_COLLINEAR = 1e-9
# Standard normal scores beyond this are taken as evidence against the model's assumptions.
_SIGNIFICANT = 4.5
# A share of the error of the simplest forecasts, one step ahead.
_CLEARLY_BETTER = 0.8
# Sensor noise makes each residual oppose the last, by a standard normal score of at least this.
_SENSOR_NOISE = 3.5
_NEEDS_OFFSET = (
    "The signals are not deviations from a steady state, so A and B are biased: fit with"
    " offset=True."
)
_GIVEN_OFFSET = (
    "The signals are not deviations from a steady state, so the fit is that of offset=True. State a"
    " problem's task and limits as deviations."
)
_CORRECTED = (
    "The residuals are not white, as when the states are read through sensor noise. The fit allows"
    " for that. A controller would meet the same noise, so state it as the problem's noise."
)


@dataclass(frozen=True, repr=False, eq=False)
class IdentifiedModel(LocalModel):
    """The model x[t+1] = A x[t] + B u[t] + offset + noise, fitted to one record.

    Attributes
    ----------
    A, B, A_se, B_se, sample_time
        As in `LocalModel`.
    offset : ndarray
        The constant term, which is 0 unless it was fitted.
    residual_sd : ndarray
        The standard deviation of each state's noise.
    samples : int
        The number of samples fitted.
    state_names, input_names : tuple of str
        The names of the signals.
    caution : str
        Empty unless the record contradicts what the standard errors assume.
    held_out : PredictionError or None
        The errors on the part of the record that was held out.
    """

    offset: Floats
    residual_sd: Floats
    samples: int
    state_names: tuple[str, ...]
    input_names: tuple[str, ...]
    caution: str = field(default="", kw_only=True)
    held_out: PredictionError | None
    record: records.Record = field(metadata=HIDDEN)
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
        return self._free_run(records.from_arrays(start, inputs))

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
        return self._error(records.from_arrays(x, u, like=self.record))

    def _free_run(self, record: records.Record) -> Floats:
        if (record.x.shape[1], record.u.shape[1]) != self.B.shape:
            raise ValueError("x and u must have {} and {} columns".format(*self.B.shape))
        x, drive = record.x.copy(), record.u @ self.B.T + self.offset
        with np.errstate(over="ignore", invalid="ignore"):
            for t in np.flatnonzero(record.follows):
                x[t] = self.A @ x[t - 1] + drive[t - 1]
        return x

    def _error(self, record: records.Record) -> PredictionError:
        t = np.flatnonzero(record.follows)
        if not len(t):
            raise ValueError("a prediction error needs two or more consecutive samples")
        free_run = self._free_run(record)[t]
        one_step = record.x[t - 1] @ self.A.T + record.u[t - 1] @ self.B.T + self.offset
        with np.errstate(over="ignore"):
            errors = [_rms(x - record.x[t]) for x in (one_step, record.x[t - 1], free_run)]
        return PredictionError(errors[0], errors[1], errors[2], len(t), record.x[t].std(axis=0))

    @property
    def refusal(self) -> str:
        """Empty unless the model predicts no better than a constant, and so makes no problem."""
        error = self.held_out or self._error(self.record)
        moving = error.constant > 0
        if not moving.any():
            return ""
        with np.errstate(over="ignore"):
            free_run = np.mean((error.free_run[moving] / error.constant[moving]) ** 2)
        # Noise drives any free run of an unstable or integrating plant away, so a model may
        # instead show its worth one step ahead.
        simplest = np.minimum(error.no_change, error.constant)[moving] + 1e-150
        one_step = np.min(error.one_step[moving] / simplest)
        if free_run < records.NO_BETTER**2 or one_step < _CLEARLY_BETTER:
            return ""
        where = "the held-out samples" if self.held_out else "its record"
        return f"The model predicts {where} no better than a constant does."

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
        records.refuse(self.refusal)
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
        axes = np.ravel(plots.axes(ax, rows=len(self.A), sharex=True))
        time = np.arange(len(self.record.x)) * (self.sample_time or 1)
        signals = zip(self.state_names, self.record.x.T, self._free_run(self.record).T, strict=True)
        for panel, (name, measured, predicted) in zip(axes, signals, strict=True):
            panel.plot(time, measured, label="measured")
            panel.plot(time, predicted, label="model, free run")
            if self.held_out:
                panel.axvspan(time[self.samples], time[-1], color="0.92", label="held out")
            panel.set_ylabel(plots.literal(name))
        axes[0].legend()
        axes[-1].set_xlabel("time" if self.sample_time else "sample")
        return axes


def fit(
    record: records.Record, offset: bool | None, measurement_noise: bool | None, hold_out: float
) -> IdentifiedModel:
    """See `identify`."""
    if record.x.shape[1] + record.u.shape[1] > MAX_SIGNALS:
        raise ValueError(
            f"x and u may have {MAX_SIGNALS} columns in all, with a row for each sample, but"
            f" their shapes are {record.x.shape} and {record.u.shape}"
        )
    used = round(len(record.x) * (1 - hold_out))

    def fitted(corrected: bool) -> tuple[IdentifiedModel, Floats]:
        model, residuals = _regress(record.part(slice(used)), bool(offset), corrected)
        held_out = model._error(record.part(slice(used - 1, None))) if hold_out else None
        return replace(model, record=record, held_out=held_out), residuals

    model, residuals = fitted(bool(measurement_noise))
    if offset is None and model.caution == _NEEDS_OFFSET:
        model = fit(record, True, measurement_noise, hold_out)
        return replace(model, caution=model.caution or _GIVEN_OFFSET)
    scores = _autocorrelations(residuals, 1) * np.sqrt(len(residuals))
    if measurement_noise is not None or np.all(scores > -_SENSOR_NOISE):
        return model
    # Where the last sample says too little of this one, the correction fails or is useless.
    try:
        corrected, _ = fitted(True)
    except ValueError:
        return model
    if corrected.refusal:
        return model
    return replace(corrected, caution=corrected.caution or _CORRECTED)


def _regress(
    record: records.Record, offset: bool, measurement_noise: bool
) -> tuple[IdentifiedModel, Floats]:
    """The model, and the residuals of those states that it does not fit exactly."""
    states, signals = record.x.shape[1], np.hstack([record.x, record.u])
    after = np.flatnonzero(record.follows)
    if measurement_noise:
        after = after[record.follows[after - 1]]
    regressors, targets = signals[after - 1], record.x[after]
    count, width = regressors.shape
    unknowns = width + 1 if offset else width
    if count < (needed := unknowns + 3):
        raise ValueError(
            f"{states} state(s) and {width - states} input(s) need at least {needed} steps from"
            f" one sample to the next, but the record has {count}"
        )
    labels = records.labels("state", record.state_names)
    labels += records.labels("input", record.input_names)
    records.check_movement(labels, regressors)
    regressor_centre, target_centre = _centre(regressors, offset), _centre(targets, offset)
    regressors, targets = regressors - regressor_centre, targets - target_centre
    scales = _rms(regressors)
    regressors /= scales

    explained = regressors
    if measurement_noise:
        instruments = np.hstack([signals[after - 2] / scales, regressors[:, states:]])
        instruments -= _centre(instruments, offset)
        explained = instruments @ np.linalg.lstsq(instruments, regressors)[0]
    records.check_independence(labels, explained, _COLLINEAR)
    # The equations share their regressors, so one factorisation serves every state.
    fit = OLS(targets, explained, hasconst=False).fit()
    coefficients = fit.params.reshape(width, states)
    residuals = targets - regressors @ coefficients
    residual_sd = _rms(residuals) * np.sqrt(count / (count - unknowns))
    if measurement_noise:
        errors = _errors_under_sensor_noise(fit.model.pinv_wexog, residuals)
    else:
        errors = np.outer(residual_sd, np.sqrt(np.diag(fit.normalized_cov_params)))
    values, errors = coefficients.T / scales, errors / scales

    noisy = residual_sd > 1e-9 * _rms(targets)
    caution = _caution(residuals[:, noisy], regressors, offset, measurement_noise)
    model = IdentifiedModel(
        A=values[:, :states],
        B=values[:, states:],
        A_se=errors[:, :states],
        B_se=errors[:, states:],
        offset=target_centre - values @ regressor_centre,
        residual_sd=residual_sd,
        samples=len(record.x),
        sample_time=record.sample_time,
        state_names=record.state_names,
        input_names=record.input_names,
        caution=caution,
        held_out=None,
        record=record,
        correlations=(
            _correlation(residuals.T @ residuals),
            _correlation(fit.normalized_cov_params),
        ),
    )
    return model, residuals[:, noisy]


def _centre(columns: Floats, offset: bool) -> Floats:
    """What to subtract from the columns: their means if there is an offset, or else nothing."""
    return columns.mean(axis=0) if offset else np.zeros(columns.shape[1])


def _correlation(covariance: Floats) -> Floats:
    deviations = np.sqrt(np.diag(covariance)) + 1e-150
    return covariance / np.outer(deviations, deviations)


def _square_root(correlation: Floats) -> Floats:
    values, vectors = np.linalg.eigh(correlation)
    return vectors * np.sqrt(values.clip(0)) @ vectors.T


def _draw_plant(
    values: Floats, errors: Floats, row_root: Floats, column_root: Floats, rng: np.random.Generator
) -> list[Floats]:
    """A and B from the estimates' joint Gaussian law."""
    scores = row_root @ rng.standard_normal(values.shape) @ column_root
    return np.hsplit(values + errors * scores, [len(values)])


def _errors_under_sensor_noise(influence: Floats, residuals: Floats) -> Floats:
    """Sandwich standard errors, given that sensor noise links each residual to the next only."""
    count, width = len(residuals), len(influence)
    variance = np.sum(residuals**2, axis=0) / (count - width)
    lagged = np.sum(residuals[1:] * residuals[:-1], axis=0) / (count - width)
    lagged = np.clip(lagged, -variance / 2, variance / 2)
    own, adjacent = np.sum(influence**2, axis=1), np.sum(influence[:, 1:] * influence[:, :-1], 1)
    # For slow signals the two terms nearly cancel, so the error in `lagged` is allowed for.
    allowance = np.outer(variance, np.abs(adjacent)) * np.sqrt(2 / count)
    return np.sqrt(np.outer(variance, own) + 2 * np.outer(lagged, adjacent) + allowance)


def _caution(residuals: Floats, regressors: Floats, offset: bool, measurement_noise: bool) -> str:
    """What the residuals say against the assumptions behind the standard errors."""
    count = len(residuals)
    if not offset:
        constant = 1 - regressors @ np.linalg.lstsq(regressors, np.ones(count))[0]
        limit = _SIGNIFICANT * np.linalg.norm(constant) * _rms(residuals)
        if np.any(np.abs(constant @ residuals) > limit):
            return _NEEDS_OFFSET
    lag = 2 if measurement_noise else 1
    correlations = _autocorrelations(residuals, lag)
    if np.all(np.abs(correlations) < _SIGNIFICANT * np.sqrt(lag / count)):
        return ""
    worst = correlations[np.abs(correlations).argmax()]
    cause = (
        "Sensor noise does this: fit with measurement_noise=True (--measurement-noise)."
        if worst < 0 and not measurement_noise
        else "A state may be missing, or the plant may be nonlinear over this range."
    )
    return (
        f"The residuals are not white (lag-{lag} correlation {worst:.2f}), so the true errors may"
        f" be well above the standard errors. {cause}"
    )


def _autocorrelations(residuals: Floats, lag: int) -> Floats:
    return np.sum(residuals[lag:] * residuals[:-lag], axis=0) / np.sum(residuals**2, axis=0)


def _rms(columns: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns) / len(columns))
