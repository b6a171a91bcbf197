"""Tuning problems from TOML files, which hold data only and never code."""

from __future__ import annotations

import difflib
import json
import tomllib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from controltune.mpc.plant import Plant
from controltune.problems.uncertainty import GaussianPlants, VariedParameters, VariedPlants
from oocopula.toolkit import checks
from oocopula.toolkit.storage import FilePath

_POLYTOPES = {
    "input_constraints": ("E", "h"),
    "state_constraints": ("M", "f"),
    "terminal_constraints": ("M_terminal", "f_terminal"),
}
_LABELS = ("output_names", "input_names", "output_units", "input_units", "time_unit", "cautions")
_GAUSSIAN = ("A_sd", "B_sd", "relative")
_VARIED = ("gain", "time_constant", "dead_time", "extra_dead_time", "bias")
_JUDGING = ("index", "utility", "band", "hold_band", "limits", "min_disk_margin", "waive")
# The ways to give a tracking problem's plant: its constructor, and the keys that it needs.
_FORMS: list[tuple[Callable[..., Plant], tuple[str, ...]]] = [
    (Plant.from_lags, ("gain", "time_constant")),
    (Plant.from_polynomials, ("numerator", "denominator")),
    (Plant.from_matrices, ("A", "B", "C")),
]
_PLANT = (*(key for _, keys in _FORMS for key in keys), "D", "dead_time", "continuous")

Tables = dict[str, tuple[str, ...]]
_REGULATION: Tables = {
    "model": ("A", "B", "C", "sample_time", "continuous", *_LABELS, "state_names", "state_units"),
    "controller": ("horizon", "state_horizon", "integrate", "P", "q_mean", "r_mean"),
    "constraints": ("u_min", "u_max", "slew", "soft", *sum(_POLYTOPES.values(), ())),
    "task": ("x0", "steps", "duration", "previous_input", "disturbance", "noise", "delay"),
    "uncertainty": (*_GAUSSIAN, "parameters", "plants"),
    "performance": (*_JUDGING, "final"),
}
_TRACKING: Tables = {
    "model": (*_PLANT, "sample_time", "measured", "y0", "u0", *_LABELS),
    "controller": ("horizon", "preview", "u_target"),
    "constraints": ("u_min", "u_max", "slew", "y_min", "y_max", "soft"),
    "task": ("setpoint", "steps", "duration", "load", "input_load", "measured_load", "noise"),
    "uncertainty": (*_VARIED, *_GAUSSIAN, "parameters", "plants"),
    "performance": _JUDGING,
}
_ONLY_TRACKING = {"setpoint", "set_point", "gain", "numerator", "y_min", "y_max"}


def read_problem(
    path: FilePath,
    changes: Mapping[str, Any],
    regulation: Callable[..., Any] | None,
    tracking: Callable[..., Any],
) -> Any:
    """Call `tracking` with a file's arguments if it is of that kind, and otherwise `regulation`.

    `changes` replace the file's arguments. docs/problems.md gives the format.
    """
    path = Path(path)
    try:
        text = (raw := path.read_bytes()).decode(json.detect_encoding(raw), "replace")
        # Text pasted from a document often has no-break spaces, which look like any other.
        document = tomllib.loads(text.replace("\N{NO-BREAK SPACE}", " "))
        keys = {
            key.lower() for table in document.values() if isinstance(table, dict) for key in table
        }
        if regulation is None or keys & _ONLY_TRACKING:
            return tracking(**_tracking(_tables(document, _TRACKING), path.parent) | dict(changes))
        return regulation(
            **_regulation(_tables(document, _REGULATION), path.parent) | dict(changes)
        )
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise ValueError(f"{path} has lists or tables nested hundreds deep") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None


def _tables(document: dict[str, Any], known: Tables) -> dict[str, dict[str, Any]]:
    """Every table, with our spelling of its keys. A misspelt one is refused: it may be a limit."""
    tables: dict[str, dict[str, Any]] = {name: {} for name in known}
    for name, table in _respelt(document, known, "at the top of the file", known).items():
        if not isinstance(table, dict):
            raise ValueError(f"{name} must be a table, begun by a line [{name}]")
        tables[name] = _respelt(table, known[name], f"in [{name}]", known)
    return tables


def _respelt(
    table: dict[str, Any], keys: Iterable[str], place: str, known: Tables
) -> dict[str, Any]:
    """The table with its keys in our letter case."""
    spellings = {key.lower(): key for key in keys}
    homes = {key: f" in [{name}]" for name in reversed(known) for key in known[name]}
    respelt = {}
    for given, value in table.items():
        key = spellings.get(given.lower())
        if key is None:
            everything = {name.lower(): name for name in [*homes, *known]}
            hint = f"the choices are {', '.join(keys)}"
            for match in difflib.get_close_matches(given.lower(), everything, 1, 0.7):
                hint = f"did you mean {everything[match]}{homes.get(everything[match], '')}?"
            raise ValueError(f"{given!r} is not known {place}; {hint}")
        if key in respelt:
            raise ValueError(f"{key} is given twice {place}")
        respelt[key] = value
    return respelt


def _require(tables: dict[str, dict[str, Any]], name: str, *keys: str) -> None:
    for key in keys:
        if key not in tables[name]:
            raise ValueError(f"{key} is missing from [{name}]")


def _arguments(tables: dict[str, dict[str, Any]], folder: Path) -> dict[str, Any]:
    """The keys of all the tables but [uncertainty], with any utility loaded."""
    arguments = {k: v for name in tables.keys() - {"uncertainty"} for k, v in tables[name].items()}
    if "utility" in arguments:
        if "index" in arguments:
            raise ValueError("[performance] takes either index or utility, not both")
        from oocopula.learning.utilities import load

        arguments["index"] = load(folder / str(arguments.pop("utility")))
    return arguments


def _regulation(tables: dict[str, dict[str, Any]], folder: Path) -> dict[str, Any]:
    _require(tables, "model", "A", "B")
    _require(tables, "task", "x0")
    arguments = _arguments(tables, folder)
    for name, pair in _POLYTOPES.items():
        given = [arguments.pop(key) for key in pair if key in arguments]
        if len(given) == 1:
            raise ValueError(f"[constraints] needs both {' and '.join(pair)}, or neither")
        if given:
            arguments[name] = tuple(given)
    uncertainty = _uncertainty(tables["uncertainty"], ("A", "B"), "A_sd, B_sd or relative")
    if isinstance(uncertainty, list):
        uncertainty = [[(arguments | plant)[key] for key in "AB"] for plant in uncertainty]
    return arguments | {"uncertainty": uncertainty}


def _tracking(tables: dict[str, dict[str, Any]], folder: Path) -> dict[str, Any]:
    _require(tables, "model", "sample_time")
    arguments = _arguments(tables, folder)
    model = {key: arguments.pop(key) for key in _PLANT if key in arguments}
    uncertainty = _uncertainty(
        tables["uncertainty"], (*_PLANT, "bias"), "shares such as gain = 0.1"
    )
    if isinstance(uncertainty, list):
        uncertainty = [
            _plant(_changed(model, one), arguments["sample_time"]) for one in uncertainty
        ]
    return arguments | {
        "plant": _plant(model, arguments["sample_time"]),
        "uncertainty": uncertainty,
    }


def _changed(model: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A listed plant's keys. One that is given in another form keeps only the dead time."""
    if any(changes.keys() >= set(keys) and not model.keys() >= set(keys) for _, keys in _FORMS):
        return {"dead_time": model.get("dead_time", 0)} | changes
    return model | changes


def _plant(keys: dict[str, Any], sample_time: float) -> Plant:
    """Time constants and polynomials are in continuous time by default, and matrices are not."""
    for make, needed in _FORMS:
        optional = {"dead_time", "bias", "continuous", *(["D"] if "A" in needed else [])}
        if keys.keys() - optional == set(needed):
            given = dict(keys)
            continuous = given.pop("continuous", "A" not in needed)
            if not checks.choice(
                "continuous", continuous, (True,) if "gain" in needed else (True, False)
            ):
                given["sample_time"] = sample_time
            return make(**given)
    raise ValueError(
        "a plant needs gain and time_constant, or numerator and denominator, or A, B and C; it has"
        f" {', '.join(keys) or 'none of them'}"
    )


def _uncertainty(table: dict[str, Any], plant_keys: tuple[str, ...], usual: str) -> Any:
    """The law that a table states or, for a list of plants, what each one changes."""
    if table and table.keys() <= set(_GAUSSIAN):
        return GaussianPlants(**table)
    if table and table.keys() <= set(_VARIED):
        return VariedPlants(**table)
    if table.keys() == {"parameters"}:
        return VariedParameters(
            _listed(table, "parameters", ("name", "share", "A_powers", "B_powers"))
        )
    if table.keys() == {"plants"}:
        return _listed(table, "plants", plant_keys)
    raise ValueError(f"[uncertainty] needs either {usual}, or parameters, or plants")


def _listed(table: dict[str, Any], name: str, keys: tuple[str, ...]) -> list[dict[str, Any]]:
    entries, header = table[name], f"[[uncertainty.{name}]]"
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ValueError(f"each of the {name} must be a table, begun by a line {header}")
    return [_respelt(entry, keys, f"in {header}", {}) for entry in entries]
