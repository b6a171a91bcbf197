"""The names and units of a problem's signals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any


@dataclass(frozen=True)
class Labels:
    """What plots, statements and exports call each signal.

    The inputs are those that the controller moves, and the loads those that it measures. Only a
    regulation problem has states.
    """

    output_names: tuple[str, ...]
    input_names: tuple[str, ...]
    state_names: tuple[str, ...]
    load_names: tuple[str, ...]
    output_units: tuple[str, ...]
    input_units: tuple[str, ...]
    state_units: tuple[str, ...]
    load_units: tuple[str, ...]
    time_unit: str


def take_labels(
    options: dict[str, Any], outputs: int, measured: Sequence[bool], states: int = 0
) -> Labels:
    """Take the labels out of a problem's arguments, with defaults for those not there.

    `measured` says of each of the plant's inputs whether it is a load.
    """
    defaults = {
        "output": [f"output {k + 1}" for k in range(outputs)],
        "state": [f"state {k + 1}" for k in range(states)],
        # The moved inputs are numbered as the features number them.
        "input": [
            f"{'load' if is_load else 'input'} {list(measured[: k + 1]).count(is_load)}"
            for k, is_load in enumerate(measured)
        ],
    }
    labels = {}
    for kind, numbered in defaults.items():
        names, units = options.pop(f"{kind}_names", None), options.pop(f"{kind}_units", None)
        each = [units] * len(numbered) if isinstance(units, str) else units
        labels[f"{kind}_names"] = _texts(f"{kind}_names", names, numbered)
        labels[f"{kind}_units"] = _texts(f"{kind}_units", each, [""] * len(numbered))
    for what in ("names", "units"):
        both = labels[f"input_{what}"]
        labels[f"load_{what}"] = tuple(compress(both, measured))
        labels[f"input_{what}"] = tuple(compress(both, [not is_load for is_load in measured]))
    return Labels(**labels, time_unit=str(options.pop("time_unit", "s")))


def _texts(name: str, given: Any, default: list[str]) -> tuple[str, ...]:
    listed = () if given is None else [given] if isinstance(given, str) else given
    texts = tuple(map(str, listed)) or tuple(default)
    if len(texts) != len(default):
        raise ValueError(f"{name} must hold {len(default)} label(s), not {given}")
    return texts
