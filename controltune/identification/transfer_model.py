"""A plant identified from its inputs and outputs: transfer functions, with their uncertainty."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.identification import drawing
from controltune.identification.findings import Finding, refuse, with_caution
from controltune.identification.problem_file import problem_text
from controltune.identification.records import Flags, PredictionError
from controltune.identification.transfer import Transfer, interval
from controltune.mpc.plant import Plant
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import HIDDEN, Result, Tabular, paragraphs, text_table
from oocopula.toolkit.storage import FilePath, Format, write_whole

if TYPE_CHECKING:
    from controltune.problems.tracking import TrackingProblem

FORMAT = Format("controltune transfer model", 2)
PLANT_KEYS = ("numerator", "denominator", "dead_time")


@dataclass(frozen=True, repr=False, eq=False)
class TransferModel(Result, Tabular):
    """A transfer function and a dead time from each input to each output, fitted to logs.

    It describes deviations from a steady state, in continuous time. `lpv.identify` makes it.
    `to_frame()` has a row for each output and input, with its form, polynomials and dead time.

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
        The number of samples besides those held out.
    output_names, input_names : tuple of str
        The signals' names.
    measured : tuple of bool
        Which of the inputs are loads that are measured and cannot be moved.
    y0, u0 : ndarray
        The working point: a steady state of the outputs and inputs, in the middle of the first log.
    findings : tuple of Finding
        Each reason that the logs give to doubt the model or its uncertainty.
    caution : str
        The findings that do not rule the model out, as sentences.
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
    measured: tuple[bool, ...]
    y0: Floats
    u0: Floats
    findings: tuple[Finding, ...]
    caution: str
    refusal: str
    held_out: PredictionError | None
    input_range: Floats
    draws: list[dict[str, Any]] = field(metadata=HIDDEN)
    logged: Floats = field(metadata=HIDDEN)
    predicted: Floats = field(metadata=HIDDEN)
    tested: Flags = field(metadata=HIDDEN)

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
            responses[k, :, i, j] = _channel(self.draws[k], i, j).step(time)
        return responses

    def tracking_problem(self, **options: Any) -> TrackingProblem:
        """Make a problem with this model, its uncertainty, noise, measured loads and caution.

        Parameters
        ----------
        **options
            The other arguments of `TrackingProblem`, such as `setpoint`, `duration` and limits.
            They are deviations from a steady state or, with `y0=model.y0, u0=model.u0`, in the
            plant's units.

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
        known = ("sample_time", "noise", "output_names", "input_names", "measured")
        defaults = {name: getattr(self, name) for name in known} | {"uncertainty": self.plants}
        return TrackingProblem(self.plant, **with_caution(self.caution, defaults | options))

    def _check_usable(self) -> None:
        refuse(self.refusal)
        for j, name in enumerate(self.input_names):
            if not self.measured[j] and not any(any(row[j]) for row in self.numerator):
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
        write_whole(path, problem_text(self.to_dict(), self.draws, self.logged).encode())

    def save(self, path: FilePath) -> None:
        """Write the model as versioned JSON, which `lpv.load` reads. It holds the logged outputs.

        Parameters
        ----------
        path : str or path
            The file. An existing one is replaced only if it is of the same kind.
        """
        FORMAT.save(path, FORMAT.document({f.name: getattr(self, f.name) for f in fields(self)}))

    def _columns(self) -> dict[str, list[Any]]:
        pairs = list(np.ndindex(self.dead_time.shape))
        return {
            "output": [self.output_names[i] for i, _ in pairs],
            "input": [self.input_names[j] for _, j in pairs],
            "form": [self.forms[i][j] for i, j in pairs],
            **{key: [getattr(self, key)[i][j] for i, j in pairs] for key in PLANT_KEYS},
        }

    def __str__(self) -> str:
        channels = []
        for i, j in np.ndindex(self.dead_time.shape):
            channel, drawn = _channel(vars(self), i, j), [_channel(d, i, j) for d in self.draws]
            gains = [one.slope if channel.integrates else one.gain for one in drawn]
            dead_time = f"{channel.dead_time:.3g} {_bracket([one.dead_time for one in drawn])}"
            load = " (measured)" if self.measured[j] else ""
            name = f"{self.input_names[j]}{load} -> {self.output_names[i]}"
            channels.append(
                [name, str(channel), _bracket(gains), dead_time if channel.gain else ""]
            )
        columns = {"noise sd": self.noise}
        if self.held_out:
            columns["held-out error: free run"] = self.held_out.free_run
            columns["best constant"] = self.held_out.constant
        errors = ([f"{value:.3g}" for value in column] for column in columns.values())
        tested = f" Of those, {self.held_out.samples:,} tested it." if self.held_out else ""
        levels = zip(self.input_names + self.output_names, [*self.u0, *self.y0], strict=True)
        point = ", ".join(f"{name} {level:.5g}" for name, level in levels)
        return paragraphs(
            f"Fitted to {len(self.logged):,} samples, {self.sample_time:.4g} apart.{tested}"
            " Brackets hold 95% of the plants in the uncertainty.",
            text_table(["channel", "transfer function", "gain", "dead time"], channels),
            text_table(["output", *columns], zip(self.output_names, *errors, strict=True)),
            f"Working point: {point}." if self.y0.any() or self.u0.any() else "",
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
        return drawing.free_run(
            self.output_names, self.logged, self.predicted, self.tested, self.sample_time, ax
        )


def from_saved(saved: dict[str, Any]) -> TransferModel:
    """The model that `save` wrote these fields for."""
    if saved["version"] == 1:
        saved = _from_version_1(saved)
    values = {f.name: saved[f.name] for f in fields(TransferModel)}
    for name in ("dead_time", "noise", "y0", "u0", "input_range", "logged", "predicted"):
        values[name] = checks.array(name, values[name], nan=name in ("logged", "predicted"))
    for name in ("output_names", "input_names", "measured"):
        values[name] = tuple(values[name])
    values["tested"] = np.array(values["tested"], bool)
    for details in (finding["details"] for finding in values["findings"]):
        if "values" in details:  # JSON holds an integrator's infinite gain as text
            details["values"] = [float(value) for value in details["values"]]
    values["findings"] = tuple(Finding(**finding) for finding in values["findings"])
    values["sample_time"] = checks.positive("sample_time", values["sample_time"])
    if errors := values["held_out"]:
        arrays = {name: checks.array(name, errors[name]) for name in errors.keys() - {"samples"}}
        values["held_out"] = PredictionError(samples=errors["samples"], **arrays)
    model = TransferModel(**values)
    sizes = {(plant.outputs, plant.inputs) for plant in (model.plant, *model.plants)}
    sizes |= {(len(model.y0), len(model.u0)), (model.logged.shape[1], len(model.measured))}
    if not model.draws or sizes != {(len(model.output_names), len(model.input_names))}:
        raise ValueError("its plants do not match its outputs and inputs")
    return model


def _from_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    """It had one log, no measured loads and no working point, and its findings only as text."""
    inputs, outputs = len(saved["input_names"]), len(saved["output_names"])
    return saved | {
        "logged": saved["measured"],
        "tested": np.arange(len(saved["measured"])) >= saved["samples"],
        "measured": [False] * inputs,
        "y0": [0.0] * outputs,
        "u0": [0.0] * inputs,
        "findings": [],
    }


def _channel(plant: dict[str, Any], i: int, j: int) -> Transfer:
    return Transfer(*(plant[key][i][j] for key in PLANT_KEYS))


def _bracket(values: list[float]) -> str:
    return "[{:.3g}, {:.3g}]".format(*interval(values))
