"""An identified plant as a problem file, with a task that is guessed from the log."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oocopula.toolkit.checks import Floats

_MODEL = ("sample_time", "output_names", "input_names", "numerator", "denominator", "dead_time")


def problem_text(
    fields: Mapping[str, Any], plants: Sequence[Mapping[str, Any]], logged: Floats
) -> str:
    """The TOML for a `TransferModel`, from its `to_dict()`, its draws and its logged outputs."""
    y0, u0, measured = (np.array(fields[key]) for key in ("y0", "u0", "measured"))
    spreads, reach = np.nanstd(logged, axis=0), np.ptp(fields["input_range"], axis=0) / 2
    model = {key: fields[key] for key in _MODEL}
    model |= {"y0": _rounded(y0, spreads), "u0": _rounded(u0, reach)}
    if fields["caution"]:
        model["cautions"] = [fields["caution"]]
    limits = {
        name: _rounded((u0 + side * reach)[~measured], reach[~measured])
        for name, side in (("u_min", -1), ("u_max", 1))
    }
    steps, first = _settling_samples(model), np.arange(len(y0)) == 0
    task: dict[str, Any] = {"setpoint": _rounded(y0 + first * spreads / 2, spreads)}
    guess = "It steps the first output, and holds any others."
    if measured.any():
        model["measured"] = fields["measured"]
        load = _rounded((u0 + reach / 4)[measured], reach[measured])
        task["measured_load"] = [
            {"time": float(f"{steps * model['sample_time']:.3g}"), "value": load}
        ]
        steps, guess = 2 * steps, f"{guess} Then the loads step."
    task |= {"steps": steps, "noise": _rounded(fields["noise"], fields["noise"])}
    sections = [
        "# An identified plant. It starts at y0 and u0, and signals and limits are in their units.",
        _table("[model]", model),
        "# Edit these. They allow each input as wide a range as it had in the log.\n"
        + _table("[constraints]", limits),
        f"# Edit this. {guess}\n" + _table("[task]", task),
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


def _rounded(values: Floats, sizes: Floats) -> list[float]:
    """Each to the third figure of its size."""
    pairs = zip(values, sizes, strict=True)
    return [round(float(value), 2 - math.floor(math.log10(size))) for value, size in pairs]


def _table(header: str, table: Mapping[str, Any]) -> str:
    return "\n".join([header, *(f"{key} = {_value(value)}" for key, value in table.items())])


def _value(value: Any) -> str:
    """Numbers, text and lists of them are written alike in JSON and in TOML. Mappings are not."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        inline = (", ".join(f"{key} = {_value(v)}" for key, v in item.items()) for item in value)
        return "[" + ", ".join(f"{{ {text} }}" for text in inline) + "]"
    return json.dumps(value, ensure_ascii=False)
