"""The names and units of a problem's signals."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

_KINDS = ("output", "input", "state")


@dataclass(frozen=True)
class Labels:
    """What plots, statements and exports call each signal. A tracking problem has no states."""

    output_names: tuple[str, ...]
    input_names: tuple[str, ...]
    state_names: tuple[str, ...]
    output_units: tuple[str, ...]
    input_units: tuple[str, ...]
    state_units: tuple[str, ...]
    time_unit: str


def take_labels(options: dict[str, Any], outputs: int, inputs: int, states: int = 0) -> Labels:
    """Take the labels out of a problem's arguments, with defaults for those not there."""
    labels = {}
    for kind, count in zip(_KINDS, (outputs, inputs, states), strict=True):
        names, units = options.pop(f"{kind}_names", None), options.pop(f"{kind}_units", None)
        numbered = [f"{kind} {k + 1}" for k in range(count)]
        labels[f"{kind}_names"] = _texts(f"{kind}_names", names, numbered)
        each = [units] * count if isinstance(units, str) else units
        labels[f"{kind}_units"] = _texts(f"{kind}_units", each, [""] * count)
    return Labels(**labels, time_unit=str(options.pop("time_unit", "s")))


def _texts(name: str, given: Any, default: list[str]) -> tuple[str, ...]:
    listed = () if given is None else [given] if isinstance(given, str) else given
    texts = tuple(map(str, listed)) or tuple(default)
    if len(texts) != len(default):
        raise ValueError(f"{name} must hold {len(default)} label(s), not {given}")
    return texts
