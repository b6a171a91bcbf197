"""What a fit finds to doubt in its record, as data, and the sentences that are made from it."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from oocopula.toolkit.results import Result

# Standard normal scores beyond this are taken as evidence against a model's assumptions.
SIGNIFICANT = 4.5
# An error of this share of the best constant's, or more, is no better than it.
NO_BETTER = 0.95

_WORSE = "The model predicts {signal} no better than a constant does"
_OUTSIDE = "so the plant may lie outside the uncertainty"
_NOT_WHITE = (
    "The residuals are not white (lag-{lag} correlation {correlation:.2f}), so the true errors may"
    " be well above the standard errors."
)
_NOT_DEVIATIONS = "The signals are not deviations from a steady state, so"
_REFUSALS = {
    "no input": _WORSE + ": no input was found to move it within max_dead_time.",
    "no better": _WORSE + ".",
    "no better held out": _WORSE + ", on the held-out samples.",
}
_CAUTIONS = {
    "untested": "The inputs move {signal} too little in the held-out samples to test the model.",
    "drift": "In the held-out samples, {signal} drifts far from the level that is predicted.",
    "worse held out": (
        "The error in {signal} is {ratio:.0f} times as large on the held-out samples as on the"
        f" others, {_OUTSIDE}. It may be nonlinear or drifting, or the record may be too short."
    ),
    "misfit": (
        f"The errors in {{signal}} still depend on the inputs, {_OUTSIDE}. It may be nonlinear, or"
        " of higher order."
    ),
    "feedthrough": (
        f"{{signal}} moves in the same sample as {{input}}, {_OUTSIDE}. No form has such"
        " feedthrough: unless feedback is the cause, move the outputs one row later."
    ),
    "disturbance": (
        "The disturbance on {signal} is not the noise and drift that the fit assumes,"
        f" {_OUTSIDE}."
    ),
    "longest dead time": (
        "The dead time of {input} on {signal} is the longest that was tried: raise max_dead_time."
    ),
    "sign": (
        "The record leaves even the sign of the lasting effect of {input} on {signal} in doubt."
    ),
    "disagreement": (
        "The logs disagree on the {quantity} of {input} on {signal}: it is {values[0]:.3g} in"
        " {logs[0]} and {values[1]:.3g} in {logs[1]}. The uncertainty takes in both."
    ),
    "needs offset": f"{_NOT_DEVIATIONS} A and B are biased: fit with offset=True.",
    "given offset": (
        f"{_NOT_DEVIATIONS} the fit is that of offset=True. State a problem's task and limits as"
        " deviations."
    ),
    "sensor noise": (
        f"{_NOT_WHITE} Sensor noise does this: fit with measurement_noise=True"
        " (--measurement-noise)."
    ),
    "not white": (
        f"{_NOT_WHITE} A state may be missing, or the plant may be nonlinear over this range."
    ),
    "corrected": (
        "The residuals are not white, as when the states are read through sensor noise. The fit"
        " allows for that. A controller would meet the same noise, so state it as the problem's"
        " noise."
    ),
}


@dataclass(frozen=True, repr=False)
class Finding(Result):
    """One reason to doubt an identified model. It prints as a sentence.

    Attributes
    ----------
    kind : str
        What was found, such as "disagreement" between logs, "misfit" or "sensor noise".
    details : dict
        The names and numbers in its sentence. A disagreement has the `signal` and the `input`, the
        `quantity` that differs, and its `values` in the two `logs` that differ most.
    """

    kind: str
    details: dict[str, Any]

    def __str__(self) -> str:
        return (_REFUSALS | _CAUTIONS)[self.kind].format(**self.details)


def found(kind: str, **details: Any) -> list[Finding]:
    """A check's findings, when it has one."""
    return [Finding(kind, details)]


def caution(findings: Iterable[Finding]) -> str:
    return " ".join(str(finding) for finding in findings if finding.kind in _CAUTIONS)


def refusal(findings: Iterable[Finding]) -> str:
    return " ".join(str(finding) for finding in findings if finding.kind in _REFUSALS)


def refuse(refusal: str) -> None:
    """Stop a model that has a refusal from being tuned on."""
    if refusal:
        raise ValueError(
            f"{refusal} A certificate for it would say nothing about the plant. Log for longer,"
            " with larger moves of the inputs (see lpv.multisine)"
        )


def with_caution(caution: str, options: dict[str, Any]) -> dict[str, Any]:
    """A problem's arguments with a model's caution among their own, after a warning of it."""
    if not caution:
        return options
    warnings.warn(caution, stacklevel=3)
    return options | {"cautions": [caution, *np.ravel(options.get("cautions", [])).tolist()]}
