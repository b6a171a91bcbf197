"""A controller as C99 source, which runs on DAQP's own C library."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

import numpy as np

from controltune.mpc.c_data import Data, describe
from controltune.mpc.linear import LinearMPC
from controltune.mpc.tracking import TrackingMPC

_WIDTH = 100
# The bytes of each type on a 64-bit machine, in double and in single precision.
_BYTES = {
    "short": (2, 2),
    "int": (4, 4),
    "long": (8, 8),
    "real": (8, 4),
    "double": (8, 8),
    "Entry": (16, 8),
}

Labels = Sequence[str] | None


class _Array(NamedTuple):
    """A constant array. C has no empty ones."""

    type: str
    name: str
    items: list[str]


class _Field(NamedTuple):
    """An array in the controller's memory."""

    type: str
    name: str
    shape: tuple[int, ...]
    comment: str = ""


def check_stem(stem: str) -> None:
    """Refuse a file name that an #include cannot hold."""
    if not stem.isprintable() or re.search(r"""["'\\]|\?\?""", stem):
        raise ValueError(f"C cannot include a file named {stem!r}; leave out quotes and the like")


def c_files(
    controller: TrackingMPC | LinearMPC,
    stem: str,
    *,
    notes: str = "",
    output_names: Labels = None,
    input_names: Labels = None,
    load_names: Labels = None,
    output_units: Labels = None,
    input_units: Labels = None,
    load_units: Labels = None,
    time_unit: str = "",
) -> dict[str, str]:
    """The text of the files `stem`.c and `stem`.h, by their suffixes.

    The `notes` and the labels go into the header's comment. A regulator's outputs are its states.
    """
    check_stem(stem)
    name = re.sub(r"\W", "_", stem, flags=re.ASCII)
    name = name if name[:1].isalpha() else f"mpc_{name}"
    data = describe(controller)
    arrays, fields = list(_arrays(data)), _fields(data)

    outputs, loads = data.sizes["outputs"], data.sizes["loads"]
    y0, load0, u0 = np.split(data.doubles["origin"], [outputs, outputs + loads])
    sample_time: float | None
    if isinstance(controller, TrackingMPC):
        sample_time, kind = controller.sample_time, ""
    else:
        sample_time = controller.model.sample_time
        kind = "It brings the state y, which ends with any integrators, to 0. It has no set point."
    timing = f"The sample time is {sample_time:g} {time_unit}".strip() + "." if sample_time else ""
    signals = [
        *_signals("y", y0, output_names, output_units),
        *_signals("measured_load", load0, load_names, load_units),
        *_signals("u", u0, input_names, input_units),
    ]
    holds = data.constants["HOLDS_IF_FAILED"]
    values = {
        **data.sizes,
        "name": name,
        "NAME": name.upper(),
        "header": f"{stem}.h",
        "description": _comment([notes, f"{timing} {kind}", *signals]),
        "memory": _comment([_memory(name, arrays, fields)]),
        "iterations": 100 + 5 * len(data.programs["plan"].slot),
        "fallback": f"The input is then\n * {'held' if holds else 'the unconstrained one'},"
        " cut to its limits.",
        "fields": "\n".join(_declaration(name, field) for field in fields),
        "data": "\n".join(_definitions(data, arrays)),
    }
    folder = files("controltune.mpc") / "c"
    return {
        suffix: Template((folder / f"controller{suffix}").read_text()).substitute(values)
        for suffix in (".c", ".h")
    }


def _arrays(data: Data) -> Iterator[_Array]:
    for name, matrix in data.matrices.items():
        entries = [f"{{{i},{j},{_number(matrix[i, j])}}}" for j, i in np.argwhere(matrix.T)]
        yield _Array("Entry", name, [*entries, "{-1,0,0}"])
    vectors: list[tuple[str, str, Any]] = [("short", *each) for each in data.shorts.items()]
    vectors += [("real", *each) for each in data.reals.items()]
    vectors += [("double", *each) for each in data.doubles.items()]
    for name, program in data.programs.items():
        for part, values in program._asdict().items():
            vectors.append(("short" if part == "slot" else "real", f"{name}_{part}", values))
    for kind, name, values in vectors:
        yield _Array(kind, name, list(map(_number, values.flat)) or ["0"])


def _number(value: Any) -> str:
    """It reads back exactly."""
    if np.isinf(value):
        return "INFINITY" if value > 0 else "-INFINITY"
    return repr(value.item()) if value else "0"


def _definitions(data: Data, arrays: list[_Array]) -> Iterator[str]:
    yield "enum {"
    yield ",\n".join(f"    {name} = {value:d}" for name, value in data.constants.items())
    yield "};"
    for kind, name, items in arrays:
        line = f"static const {kind} {name}[] = {{{', '.join(items)}}};"
        yield textwrap.fill(line, _WIDTH, subsequent_indent="    ", break_on_hyphens=False)
    for name, program in data.programs.items():
        parts = ", ".join(f"{name}_{part}" for part in program._fields)
        rows, variables = program.forced.shape
        yield f"static const Program {name} = {{{rows}, {variables},\n    {parts}}};"


def _fields(data: Data) -> list[_Field]:
    plan, target = data.programs["plan"], data.programs["target"]
    states, slots = len(data.reals["start"]), len(data.reals["exported_lower"])
    rows, variables = max(len(plan.slot), len(target.slot)), plan.forced.shape[1]
    # DAQP holds a row for each variable and each soft row, and one more on trial.
    active = 1 + variables + max(np.count_nonzero(each.softness) for each in (plan, target))
    covaried = max(data.constants["COVARIED"], 1)
    lost = "samples in a row with no reading: for each output, then load, then applied input"
    return [
        _Field("long", "missing", (len(data.doubles["origin"]),), lost),
        _Field("long", "counters", (2,)),
        _Field(
            "double", "bounds", (2, len(data.shorts["bounded"])), "the limits, in the plant's units"
        ),
        _Field("real", "lower", (slots,)),
        _Field("real", "upper", (slots,)),
        _Field("real", "state", (states,), "the estimate"),
        _Field("real", "setpoints", ((1 + data.sizes["preview"]) * data.sizes["outputs"],)),
        _Field("real", "loads", (max(data.sizes["loads"], 1),)),
        _Field("real", "covariance", (2, covaried, covaried)),
        _Field("int", "plan_sense", (len(plan.slot),), "the warm starts"),
        _Field("int", "target_sense", (max(len(target.slot), 1),)),
        _Field("int", "active", (active,), "scratch, from here on"),
        _Field("real", "p", (states,)),
        *(_Field("real", name, (variables,)) for name in ("v", "residual")),
        *(_Field("real", name, (rows,)) for name in ("below", "above", "values")),
        _Field("real", "vectors", (5, active)),
        _Field("real", "factor", (active * (active + 1) // 2,)),
    ]


def _declaration(prefix: str, field: _Field) -> str:
    kind = f"{prefix}_real" if field.type == "real" else field.type
    comment = f"    /* {field.comment} */\n" if field.comment else ""
    return f"{comment}    {kind} {field.name}{''.join(f'[{size}]' for size in field.shape)};"


def _memory(prefix: str, arrays: list[_Array], fields: list[_Field]) -> str:
    clauses = []
    for k, precision in enumerate(("double", "single")):
        ram = sum(math.prod(field.shape) * _BYTES[field.type][k] for field in fields)
        constants = sum(len(array.items) * _BYTES[array.type][k] for array in arrays)
        clauses.append(
            f"in {precision} precision, about {ram} bytes for each {prefix}_controller and"
            f" {constants} of constants"
        )
    return f"Memory: {'; '.join(clauses)}."


def _signals(array: str, origin: Iterable[float], names: Labels, units: Labels) -> Iterator[str]:
    for k, value in enumerate(origin):
        name, unit = (labels[k] if labels and k < len(labels) else "" for labels in (names, units))
        yield f"{array}[{k}]: {f'{name}, ' if name else ''}working point {value:.12g} {unit}"


def _comment(paragraphs: Iterable[str]) -> str:
    """Lines of a block comment, in which no text can end it or be read as anything else."""
    lines = []
    for paragraph in paragraphs:
        text = "".join(letter if letter.isprintable() else " " for letter in paragraph)
        text = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", text)
        lines += textwrap.wrap(text.strip(), _WIDTH, initial_indent=" * ", subsequent_indent=" * ")
    return "\n".join(lines)
