"""Performance indices: one number for each closed loop, lower being better.

A *feature* is a metric of one output or input, counted from 1, such as "settling_time_2". Without
the number it is the worst over them all.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from controltune.performance.metrics import (
    METRICS,
    Final,
    Settling,
    after_loads,
    check_convention,
    event_features,
    event_settlings,
    sample_widths,
    step_features,
    step_settling,
)
from controltune.performance.responses import Response
from controltune.performance.status import Status
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats


@runtime_checkable
class UtilityLike(Protocol):
    """A preference over named features, such as those that `controltune.preference` learns."""

    @property
    def feature_names(self) -> Sequence[str]: ...

    def utility(self, features: Floats) -> Floats:
        """One value for each row of features; higher is preferred."""

    def to_dict(self) -> dict[str, Any]: ...


IndexLike = str | Mapping[str, float] | UtilityLike | Callable[[Response], float]


# An output's IAE from each step of a load to the next event, and its peak error at other times.
CAUSE_METRICS = ("load_iae", "swing")
OUTPUT_METRICS = METRICS + CAUSE_METRICS
TIME_METRICS = ("rise_time", "settling_time")
INPUT_METRICS = ("input_travel", "peak_move", "peak_input")


@dataclass(frozen=True)
class Features:
    """Named features, and the conventions that they are measured by.

    Attributes
    ----------
    names : tuple of str
    final, band
        As in `step_metrics`.
    allow_offset : bool
        About its last sample every response settles, wherever it ends. So with `final="last"`, an
        output that does not also settle about its target has infinite features, unless this is set.
    hold_band : tuple of float, optional
        For each output, the error within which it has settled when it has no step to make.
    """

    names: tuple[str, ...]
    final: Final = 0.0
    band: float = 0.02
    allow_offset: bool = False
    hold_band: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        check_convention(self.final, self.band)
        if not self.names:
            raise ValueError("index must name at least one feature")
        for name in self.names:
            split_feature(name)

    def check_sizes(self, outputs: int, inputs: int) -> None:
        """Refuse a feature of an output or an input that does not exist."""
        for name in self.names:
            metric, signal = split_feature(name)
            kind, count = ("input", inputs) if metric in INPUT_METRICS else ("output", outputs)
            if signal is not None and signal >= count:
                raise ValueError(
                    f"index or limits uses {name}, but the problem has {count} {kind}(s)"
                )

    def __call__(self, responses: Response) -> Floats:
        """One row for each run of a batch, one column for each name."""
        self.check_sizes(responses.y.shape[2], responses.u.shape[2])
        parts = [split_feature(name) for name in self.names]
        named = {signal for metric, signal in parts if metric in METRICS}
        used = [k for k in range(responses.y.shape[2]) if k in named or None in named]
        of_outputs = self._of_outputs(responses, used) if used else np.empty(0)
        columns = []
        for metric, signal in parts:
            if metric in METRICS:
                values = of_outputs[:, :, METRICS.index(metric)]
                place = None if signal is None else used.index(signal)
            elif metric in CAUSE_METRICS:
                values, place = _by_cause(responses, metric), signal
            else:
                values, place = of_inputs(responses, metric), signal
            columns.append(values.max(axis=1) if place is None else values[:, place])
        return np.column_stack(columns)

    def settlings(self, response: Response, output: int) -> list[Settling]:
        """How one run's output settles after each event. Its settling time is the longest."""
        t, error = response.t, response.error[:, output]
        hold_band = 0.0 if self.hold_band is None else self.hold_band[output]
        if response.reference is not None and "events" in response.details:
            reference = _from_start(response)[:, output]
            return event_settlings(t, error, reference, response.events, self.band, hold_band)
        return [step_settling(t, error, error[0], self.final, self.band, hold_band)]

    def _of_outputs(self, responses: Response, used: list[int]) -> Floats:
        chosen: Any = slice(None) if len(used) == responses.y.shape[2] else used
        t, error = responses.t, responses.error.mT[:, chosen].mT
        hold_band = 0.0 if self.hold_band is None else np.array(self.hold_band)[chosen]
        if responses.reference is not None and "events" in responses.details:
            reference = _from_start(responses).mT[:, chosen].mT
            return event_features(t, error, reference, responses.events, self.band, hold_band)
        measured = step_features(t, error, final=self.final, band=self.band, hold_band=hold_band)
        if self.final == "last" and not self.allow_offset:
            about_target = step_features(t, error, band=self.band, hold_band=hold_band)
            measured[np.isinf(about_target[:, :, METRICS.index("settling_time")])] = np.inf
        return measured


def _from_start(responses: Response) -> Floats:
    """The reference, less the outputs at which the plant was at rest before the run."""
    assert responses.reference is not None
    if "y0" not in responses.details:
        return responses.reference
    return responses.reference - responses.y0[..., None, :]


def _by_cause(responses: Response, metric: str) -> Floats:
    """One of the `CAUSE_METRICS`, with a row for each run and a column for each output."""
    errors, loaded = np.abs(responses.error), np.zeros(responses.y.shape[:2], bool)
    if responses.reference is not None and "events" in responses.details:
        # An output with only limits is its own reference, whose changes are no events.
        setpoints = responses.reference * errors.any(axis=1, keepdims=True)
        loaded = after_loads(setpoints, responses.events)
    if metric == "load_iae":
        values = np.einsum("rk,rko->ro", loaded * sample_widths(responses.t), errors)
    else:
        values = (errors * ~loaded[:, :, None]).max(axis=1)
    return np.where(np.isnan(values), np.inf, values)


def of_inputs(responses: Response, metric: str) -> Floats:
    """One of the `INPUT_METRICS`, with a row for each run and a column for each input."""
    u = responses.u.mT
    if metric != "peak_input":
        before = responses.details.get("previous_input", np.zeros(u.shape[:2]))
        u = np.diff(np.concatenate([before[:, :, None], u], axis=2))
    values = np.abs(u).sum(axis=2) if metric == "input_travel" else np.abs(u).max(axis=2)
    return np.where(np.isnan(values), np.inf, values)


def split_feature(name: str) -> tuple[str, int | None]:
    """The metric, and the place of its output or input (None for the worst of them)."""
    metrics, (metric, _, number) = OUTPUT_METRICS + INPUT_METRICS, str(name).rpartition("_")
    if name in metrics:
        return name, None
    if metric in metrics and number.isdecimal() and int(number) > 0:
        return metric, int(number) - 1
    raise ValueError(
        f"index or limits names the unknown feature {name!r}; the features are"
        f" {', '.join(metrics)}, each alone or with a signal's number, as in settling_time_1"
    )


def describe_feature(name: str, output_names: Sequence[str], input_names: Sequence[str]) -> str:
    """A feature in words, such as "the settling time of speed"."""
    metric, signal = split_feature(name)
    kind, names = ("input", input_names) if metric in INPUT_METRICS else ("output", output_names)
    words = {
        "iae": "IAE",
        "ise": "ISE",
        "load_iae": "IAE after loads",
        "input_travel": "travel",
        "peak_input": "peak",
    }
    subject = f"every {kind}" if signal is None and len(names) > 1 else names[signal or 0]
    return f"the {words.get(metric, metric.replace('_', ' '))} of {subject}"


class PerformanceIndex:
    """The cost of each closed loop in a batch, lower being better.

    A run that failed costs inf, as does one with an infinite feature (it never rose or settled).

    Parameters
    ----------
    index : str, mapping, utility or callable
        A feature's name, such as "settling_time_1"; a mapping from features to weights, for their
        weighted sum; a learned utility, whose negative is the cost; or a function from a
        `Response` to its cost.
    **conventions
        `final` and `band`, as in `step_metrics`, and `hold_band`, as in a problem.

    Examples
    --------
    >>> PerformanceIndex({"iae_1": 1, "overshoot_1": 10}).label
    'iae_1 + 10 overshoot_1'
    """

    def __init__(self, index: IndexLike, **conventions: Any) -> None:
        self.features: Features | None = None
        self._definition: Any = index
        if isinstance(index, str):
            index = {index: 1.0}
        if isinstance(index, Mapping):
            weights = checks.array("index's weights", list(index.values())).tolist()
            self._definition = {n: w for n, w in zip(index, weights, strict=True) if w}
            self.features = Features(tuple(self._definition), **conventions)
            terms = (n if w == 1 else f"{w:g} {n}" for n, w in self._definition.items())
            self.label = " + ".join(terms)
        elif isinstance(index, UtilityLike):
            self.features = Features(tuple(index.feature_names or ()), **conventions)
            self.label = "negative utility"
        elif callable(index):
            self.label = getattr(index, "__name__", type(index).__name__)
        else:
            raise TypeError(
                "index must be a feature's name, a mapping of features to weights, a learned"
                f" utility or a function of a response, not {type(index).__name__}"
            )

    def __call__(self, responses: Response) -> Floats:
        costs = np.full(len(responses), np.inf)
        valid = responses.status == Status.SOLVED
        if self.features is None:
            for run in np.flatnonzero(valid).tolist():
                cost = self._definition(responses[run])
                if np.ndim(cost) or cost is None:
                    raise TypeError(f"the index {self.label} must return one number, not {cost!r}")
                costs[run] = checks.floats(f"the index {self.label}", cost)
        else:
            features = self.features(responses)
            valid &= np.isfinite(features).all(axis=1)
            if valid.any():
                costs[valid] = self._combine(features[valid])
        if not np.all(costs > -np.inf):
            raise ValueError(f"the index {self.label} gave NaN or -inf; a failure should give inf")
        return costs

    def _combine(self, features: Floats) -> Floats:
        if isinstance(self._definition, dict):
            return (features * list(self._definition.values())).sum(axis=1)
        return -checks.floats("the utility", self._definition.utility(features))

    @property
    def is_time(self) -> bool:
        """Whether the cost is in the problem's unit of time."""
        return self._is_one_feature and split_feature(self.label)[0] in TIME_METRICS

    @property
    def _is_one_feature(self) -> bool:
        return self.features is not None and self.features.names == (self.label,)

    def describe(self, output_names: Sequence[str], input_names: Sequence[str]) -> str:
        """The index in words, such as "the settling time of speed".

        :meta private:
        """
        if not self._is_one_feature:
            return f"the index ({self.label})"
        rule = " (about its last sample)" if self.features and self.features.final == "last" else ""
        return describe_feature(self.label, output_names, input_names) + rule

    def to_dict(self) -> dict[str, Any]:
        """What identifies the index in a study.

        :meta private:
        """
        if self.features is None:
            return {"function": self.label}
        conventions: dict[str, Any] = {"final": self.features.final, "band": self.features.band}
        if self.features.final == "last" and not self.features.allow_offset:
            conventions["on_target"] = True
        if isinstance(self._definition, dict):
            return {"weights": self._definition, **conventions}
        return {"utility": self._definition.to_dict(), **conventions}
