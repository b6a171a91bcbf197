"""An identified plant as a problem file, with a task that is guessed from the log."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oocopula.toolkit.checks import Floats

_MODEL = ("sample_time", "output_names", "input_names", "numerator", "denominator", "dead_time")
# Each input may travel this many times its range. Unlimited, the least error comes from chatter.
_TRAVEL = 10


def problem_text(
    fields: Mapping[str, Any], plants: Sequence[Mapping[str, Any]], measured: Floats
) -> str:
    """The TOML for a `TransferModel`, from its `to_dict()`, its draws and its logged outputs."""
    model = {key: fields[key] for key in _MODEL}
    if fields["caution"]:
        model["cautions"] = [fields["caution"]]
    ranges = np.ptp(fields["input_range"], axis=0)
    setpoint = np.zeros(measured.shape[1])
    setpoint[0] = np.nanstd(measured[:, 0]) / 2
    task = {
        "setpoint": _rounded(setpoint),
        "steps": _settling_samples(model),
        "noise": _rounded(fields["noise"]),
    }
    travel = enumerate(_rounded(_TRAVEL * ranges), 1)
    limits = ", ".join(f"input_travel_{k} = {most}" for k, most in travel)
    sections = [
        "# An identified plant. Signals and limits are deviations from a steady state.",
        _table("[model]", model),
        "# Edit these. They allow each input the range that it had in the log.\n"
        + _table("[constraints]", {"u_min": _rounded(-ranges / 2), "u_max": _rounded(ranges / 2)}),
        "# Edit this. It steps the first output, and holds any others.\n" + _table("[task]", task),
        "# The most that each input's changes may add up to, so that noise does not wear it out.\n"
        f"[performance]\nlimits = {{ {limits} }}",
        "# The uncertainty: equally likely plants, given the log.",
        *(_table("[[uncertainty.plants]]", plant) for plant in plants),
    ]
    return "\n\n".join(sections) + "\n"


def _settling_samples(model: Mapping[str, Any]) -> int:
    """The longest dead time and several of the slowest time constant, within 100 to 1,000."""
    poles = np.concatenate([np.roots(one) for row in model["denominator"] for one in row])
    slowest = np.max(-1 / poles[poles != 0].real, initial=0)
    time = np.max(model["dead_time"]) + 6 * slowest
    return int(np.clip(time / model["sample_time"], 100, 1000))


def _rounded(values: Floats) -> list[float]:
    return [float(f"{value:.3g}") for value in values]


def _table(header: str, table: Mapping[str, Any]) -> str:
    """Numbers, text and lists of them are written alike in JSON and in TOML."""
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in table.items())
    return "\n".join([header, *lines])
