"""A plant identified from its inputs and outputs: transfer functions, with their uncertainty."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.identification.problem_file import problem_text
from controltune.identification.records import PredictionError, refuse, with_caution
from controltune.mpc.plant import Plant
from oocopula.toolkit import checks, plots
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import HIDDEN, Result, paragraphs, text_table
from oocopula.toolkit.storage import FilePath, Format, write_whole

if TYPE_CHECKING:
    import pandas as pd

    from controltune.problems.tracking import TrackingProblem

FORMAT = Format("controltune transfer model", 1)
PLANT_KEYS = ("numerator", "denominator", "dead_time")


@dataclass(frozen=True, repr=False, eq=False)
class TransferModel(Result):
    """A transfer function and a dead time from each input to each output, fitted to one record.

    It describes deviations from a steady state, in continuous time. `lpv.identify` makes it.

    Attributes
    ----------
    numerator, denominator : list
        By output and input, the coefficients from the highest power of s down.
    dead_time : ndarray of shape (outputs, inputs)
        The delay from each input to each output, in the unit of the sample time.
    forms : list
        By output and input, the form that was chosen, such as "first order".
    noise : ndarray
        The standard deviation of what cannot be predicted of each output, one sample ahead.
    sample_time : float
        The time between samples, which is 1 if it was not known.
    samples : int
        The number of samples before those held out.
    output_names, input_names : tuple of str
        The signals' names.
    caution : str
        Empty unless the record gives a reason to doubt the model or its uncertainty.
    refusal : str
        Empty unless the model predicts no better than a constant, and so makes no problem.
    held_out : PredictionError or None
        The errors on the held-out samples, of the chosen forms fitted without those samples.
    input_range : ndarray of shape (2, inputs)
        The least and the greatest value of each input in the record.
    """

    numerator: list[list[list[float]]]
    denominator: list[list[list[float]]]
    dead_time: Floats
    forms: list[list[str]]
    noise: Floats
    sample_time: float
    samples: int
    output_names: tuple[str, ...]
    input_names: tuple[str, ...]
    caution: str
    refusal: str
    held_out: PredictionError | None
    input_range: Floats
    draws: list[dict[str, Any]] = field(metadata=HIDDEN)
    measured: Floats = field(metadata=HIDDEN)
    predicted: Floats = field(metadata=HIDDEN)

    @property
    def plant(self) -> Plant:
        """The model, as a `Plant`."""
        return Plant.from_polynomials(self.numerator, self.denominator, self.dead_time)

    @property
    def plants(self) -> list[Plant]:
        """The uncertainty: equally likely plants, which differ in order and dead time too."""
        return [Plant.from_polynomials(**draw) for draw in self.draws]

    def step_responses(self, time: ArrayLike) -> Floats:
        """Find how each of `plants` answers a unit step in each input.

        Parameters
        ----------
        time : array_like
            Times since the step.

        Returns
        -------
        ndarray of shape (plants, times, outputs, inputs)
            Its quantiles along the first axis give a band for the true response.
        """
        time = np.ravel(checks.array("time", time))
        responses = np.empty((len(self.draws), len(time), *self.dead_time.shape))
        for k, i, j in np.ndindex(len(self.draws), *self.dead_time.shape):
            numerator, denominator, dead_time = (self.draws[k][key][i][j] for key in PLANT_KEYS)
            responses[k, :, i, j] = _step(numerator, denominator, dead_time, time)
        return responses

    def tracking_problem(self, **options: Any) -> TrackingProblem:
        """Make a problem with this model, its uncertainty, its noise and its caution.

        Parameters
        ----------
        **options
            The other arguments of `TrackingProblem`, such as `setpoint`, `duration` and limits, as
            deviations from a steady state.

        Returns
        -------
        TrackingProblem

        Raises
        ------
        ValueError
            If the model predicts no better than a constant.
        """
        from controltune.problems.tracking import TrackingProblem

        self._check_usable()
        known = ("sample_time", "noise", "output_names", "input_names")
        defaults = {name: getattr(self, name) for name in known} | {"uncertainty": self.plants}
        return TrackingProblem(self.plant, **with_caution(self.caution, defaults | options))

    def _check_usable(self) -> None:
        refuse(self.refusal)
        for j, name in enumerate(self.input_names):
            if not any(any(row[j]) for row in self.numerator):
                raise ValueError(f"{name} was found to move no output; identify without it")

    def write_problem(self, path: FilePath) -> None:
        """Write a problem file for `controltune tune`, with a task that is there to be edited.

        Parameters
        ----------
        path : str or path
            A new TOML file.
        """
        self._check_usable()
        if Path(path).exists() and Path(path).stat().st_size:
            raise FileExistsError(f"{path} exists and is not overwritten; name a new file")
        write_whole(path, problem_text(self.to_dict(), self.draws, self.measured).encode())

    def save(self, path: FilePath) -> None:
        """Write the model as versioned JSON, which `lpv.load` reads. It holds the logged outputs.

        Parameters
        ----------
        path : str or path
            The file. An existing one is replaced only if it is of the same kind.
        """
        FORMAT.save(path, FORMAT.document({f.name: getattr(self, f.name) for f in fields(self)}))

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the channels.

        Returns
        -------
        pandas.DataFrame
            A row for each output and input, with its form, polynomials and dead time.
        """
        import pandas as pd

        rows = [
            [self.output_names[i], self.input_names[j], self.forms[i][j]]
            + [getattr(self, key)[i][j] for key in PLANT_KEYS]
            for i, j in np.ndindex(self.dead_time.shape)
        ]
        return pd.DataFrame(rows, columns=["output", "input", "form", *PLANT_KEYS])

    def __str__(self) -> str:
        channels = []
        for i, j in np.ndindex(self.dead_time.shape):
            drawn = [[draw[key][i][j] for key in PLANT_KEYS] for draw in self.draws]
            gains = [_gain(top, bottom, self.denominator[i][j]) for top, bottom, _ in drawn]
            dead_time = f"{self.dead_time[i, j]:.3g} {_interval([one[2] for one in drawn])}"
            channels.append(
                [
                    f"{self.input_names[j]} -> {self.output_names[i]}",
                    _fraction(self.numerator[i][j], self.denominator[i][j]),
                    _interval(gains),
                    dead_time if any(self.numerator[i][j]) else "",
                ]
            )
        columns = {"noise sd": self.noise}
        if self.held_out:
            columns["held-out error: free run"] = self.held_out.free_run
            columns["best constant"] = self.held_out.constant
        errors = ([f"{value:.3g}" for value in column] for column in columns.values())
        tested = f" The last {self.held_out.samples:,} tested it." if self.held_out else ""
        return paragraphs(
            f"Fitted to {len(self.measured):,} samples, {self.sample_time:.4g} apart.{tested}"
            " Brackets hold 95% of the plants in the uncertainty.",
            text_table(["channel", "transfer function", "gain", "dead time"], channels),
            text_table(["output", *columns], zip(self.output_names, *errors, strict=True)),
            self.caution,
            self.refusal and f"{self.refusal} It cannot be tuned on.",
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw each measured output, with the free run of a fit that did not see the held-out end.

        Parameters
        ----------
        ax : array of matplotlib axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        array of matplotlib axes
        """
        axes = np.ravel(plots.axes(ax, rows=len(self.output_names), sharex=True))
        time = np.arange(len(self.measured)) * self.sample_time
        signals = zip(axes, self.output_names, self.measured.T, self.predicted.T, strict=True)
        for panel, name, measured, predicted in signals:
            panel.plot(time, measured, ".", markersize=3, label="measured")
            shown = ~np.isnan(predicted)
            panel.plot(time[shown], predicted[shown], label="model, free run")
            if self.held_out:
                panel.axvspan(time[self.samples], time[-1], color="0.92", label="held out")
            panel.set_ylabel(plots.literal(name))
        axes[0].legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
        axes[-1].set_xlabel("time")
        return axes


def from_saved(saved: dict[str, Any]) -> TransferModel:
    """The model that `save` wrote these fields for."""
    values = {f.name: saved[f.name] for f in fields(TransferModel)}
    for name in ("dead_time", "noise", "input_range", "measured", "predicted"):
        values[name] = checks.array(name, values[name], nan=name in ("measured", "predicted"))
    for name in ("output_names", "input_names"):
        values[name] = tuple(values[name])
    values["sample_time"] = checks.positive("sample_time", values["sample_time"])
    if errors := values["held_out"]:
        arrays = {name: checks.array(name, errors[name]) for name in errors.keys() - {"samples"}}
        values["held_out"] = PredictionError(samples=errors["samples"], **arrays)
    model = TransferModel(**values)
    sizes = {(plant.outputs, plant.inputs) for plant in (model.plant, *model.plants)}
    if not model.draws or sizes != {(len(model.output_names), len(model.input_names))}:
        raise ValueError("its plants do not match its outputs and inputs")
    return model


def _step(
    numerator: list[float], denominator: list[float], dead_time: float, time: Floats
) -> Floats:
    """By partial fractions. The poles are distinct, and at most one is 0."""
    time, integrates = np.maximum(time - dead_time, 0), denominator[-1] == 0
    poles = np.roots(denominator[:-1] if integrates else denominator)
    residues = np.polyval(numerator, poles) / np.polyval(np.polyder(denominator), poles)
    ramp = numerator[-1] / denominator[-2] if integrates else 0.0
    return ramp * time + (np.expm1(np.outer(time, poles)) @ (residues / poles)).real


def _gain(numerator: list[float], denominator: list[float], chosen: list[float]) -> float:
    """A drawn channel's gain, in the sense of the `chosen` one: a slope if that integrates."""
    if chosen[-1] == 0:
        return numerator[-1] / denominator[-2] if len(denominator) > 1 else 0.0
    return numerator[-1] if denominator[-1] else np.copysign(np.inf, numerator[-1])


def _interval(values: list[float]) -> str:
    return "[{:.3g}, {:.3g}]".format(*np.quantile(values, [0.025, 0.975], method="nearest"))


def _fraction(numerator: list[float], denominator: list[float]) -> str:
    def polynomial(coefficients: list[float]) -> str:
        powers = [" s^2", " s", ""][-len(coefficients) :]
        terms = [f"{c:.3g}{power}" for c, power in zip(coefficients, powers, strict=True) if c]
        text = " + ".join("s" if term == "1 s" else term for term in terms).replace("+ -", "- ")
        return f"({text})" if len(terms) > 1 else text

    return f"{polynomial(numerator)} / {polynomial(denominator)}" if any(numerator) else "0"
