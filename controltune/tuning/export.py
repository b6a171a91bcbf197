"""Tuned controllers as JSON, MATLAB and C files."""

from __future__ import annotations

import hashlib
import io
import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from controltune.mpc.c_export import c_files, check_stem
from controltune.mpc.linear import LinearMPC
from controltune.mpc.tracking import TrackingMPC
from controltune.problems.design import Design
from oocopula.toolkit import checks
from oocopula.toolkit.storage import FilePath, Format, locked, parse_json, write_whole

_FORMAT = Format("controltune tuning", 3)
_FOR_MATLAB = ("Q", "R", "P", "certified", "threshold", "probability", "confidence", "statement")
_CONTROLLERS: dict[str, Any] = {"regulator": LinearMPC, "tracking": TrackingMPC}
# An export says what its controller is twice, and then what was certified. Each part has a digest,
# which shows an edit made in good faith. It is no signature.
_PARTS = {
    "design": ("Q", "R", "P", "settings"),
    "controller": ("controller",),
    "certificate": ("statement", "certified", "threshold", "probability", "confidence"),
}


def check_destination(path: FilePath, *, overwrite: bool = False) -> Path:
    """Refuse now what `write_export` would refuse, before a long run is spent on it."""
    path = Path(path)
    if path.suffix.lower() not in (".json", ".mat", ".c"):
        raise ValueError(f"{path} must end in .json, .mat or .c")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {path.parent}")
    files = [path]
    if path.suffix.lower() == ".c":
        check_stem(path.stem)
        files.append(path.with_suffix(".h"))
    for file in files:
        if file.exists() and file.stat().st_size and not overwrite:
            raise FileExistsError(
                f"{file} exists and is not overwritten; remove it or name another"
            )
    return path


def write_export(path: FilePath, fields: Mapping[str, Any], *, overwrite: bool = False) -> None:
    """Write a `Tuning`'s fields, `statement`, `labels` and `controller`, each file whole."""
    path = check_destination(path, overwrite=overwrite)
    if path.suffix.lower() == ".c":
        files = _as_c(path, fields)
    else:
        document = _FORMAT.document(fields)
        text = json.dumps(document | {"digests": _digests(document)}, indent=1)
        is_matlab = path.suffix.lower() == ".mat"
        files = {path: _as_matlab(fields, text) if is_matlab else text.encode() + b"\n"}
    with locked(path):
        check_destination(path, overwrite=overwrite)
        for file, content in files.items():
            write_whole(file, content)


def _as_c(path: Path, fields: Mapping[str, Any]) -> dict[Path, bytes]:
    labels = dict(fields["labels"])
    for what in ("names", "units"):
        # A regulator reads the states.
        labels[f"output_{what}"] = labels.pop(f"state_{what}") or labels[f"output_{what}"]
    texts = c_files(fields["controller"], path.stem, notes=fields["statement"], **labels)
    return {path.with_suffix(".h"): texts[".h"].encode(), path: texts[".c"].encode()}


def _as_matlab(fields: Mapping[str, Any], text: str) -> bytes:
    from scipy.io import savemat

    variables = {name: fields[name] for name in _FOR_MATLAB}
    variables["controller"] = _as_struct(fields["controller"].to_dict())
    variables["labels"] = {
        name: given if isinstance(given, str) else np.array(given, object)
        for name, given in fields["labels"].items()
    }
    # A .mat file cannot tell a vector from a matrix or hold None, so we read the JSON back.
    savemat(content := io.BytesIO(), variables | {"json": text}, do_compression=True)
    return content.getvalue()


def _as_struct(value: Any) -> Any:
    """A controller's description as MATLAB holds it, without what is not set."""
    if isinstance(value, Mapping):
        return {name: _as_struct(item) for name, item in value.items() if item is not None}
    if isinstance(value, tuple | list) and len(value) == 2 and np.ndim(value[0]):
        return {"matrix": np.asarray(value[0], float), "bound": np.asarray(value[1], float)}
    return value if isinstance(value, str) else np.asarray(value, float)


def read_design(path: FilePath) -> Design:
    """Read the weights and settings of an export, or of any MATLAB or JSON file with Q and R.

    Parameters
    ----------
    path : str or path
        A .json or .mat file. Its weights and settings may have been edited, so test them again.

    Returns
    -------
    Design
    """
    fields = _read(Path(path))
    if not {"Q", "R"} <= fields.keys():
        raise ValueError(f'{path} must hold "Q" and "R", as in {{"Q": [[1, 0], [0, 1]], "R": 1}}')
    if not isinstance(settings := fields.get("settings") or {}, dict):
        raise ValueError(f"{path} is damaged: its settings must be named")
    if _edited(fields) - {"certificate"} == {"controller"}:
        raise ValueError(
            f"the controller in {path} was edited, so its weights and settings no longer describe"
            " it; ct.load_controller(path) gives it as edited, with no certificate"
        )
    Q, R = (checks.array(f"{name} in {path}", fields[name]) for name in "QR")
    return Design(Q, R, settings)


def read_weights(path: FilePath) -> tuple[Any, Any]:
    """Read only Q and R from a file that `read_design` takes.

    Parameters
    ----------
    path : str or path
        A .json or .mat file.

    Returns
    -------
    Q, R : array or list
        If they were tuned with settings, a problem refuses to run them alone.
    """
    design = read_design(path)
    return (design.Q, design.R) if design.settings else (design.Q.tolist(), design.R.tolist())


def load_controller(path: FilePath) -> LinearMPC | TrackingMPC:
    """Rebuild a tuned controller from its export, with nothing else.

    Parameters
    ----------
    path : str or path
        A .json or .mat file from `Tuning.export` or `controltune tune --export`.

    Returns
    -------
    LinearMPC or TrackingMPC
        A new one, at rest.

    Warns
    -----
    UserWarning
        If the controller was not certified, or the file was edited since.
    """
    fields = _read(Path(path))
    if fields.get("version") not in (None, *range(1, _FORMAT.version + 1)):
        raise ValueError(f"{path} has version {fields['version']!r}, which needs a later release")
    if "controller" not in fields:
        raise ValueError(
            f"{path} holds no whole controller. If it holds weights, as a version-1 export does,"
            " use problem.controller(ct.read_design(path))"
        )
    if "design" in (edited := _edited(fields)):
        raise ValueError(
            f"the weights or settings in {path} were edited, so it has lost its certificate and its"
            " controller is out of date. Build the edited one with"
            " problem.controller(ct.read_design(path)), and test it with fleet_test"
        )
    if edited:
        warnings.warn(f"{path} was edited, so it is NOT certified", stacklevel=2)
    elif fields.get("certified") is False:
        warnings.warn(f"{path} is {fields.get('statement', 'NOT certified')}", stacklevel=2)
    try:
        return _CONTROLLERS[fields["controller"]["kind"]].from_dict(fields["controller"])
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks {error}") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def _read(path: Path) -> dict[str, Any]:
    """A file's fields. A MATLAB file's variables, which a user may edit, replace its JSON's."""
    content: bytes | str = path.read_bytes()
    variables = _load_matlab(path) if path.suffix.lower() == ".mat" else None
    try:
        fields = parse_json(content if variables is None else str(variables.pop("json", "{}")))
    except ValueError as error:
        raise ValueError(f"{path} cannot be read: {error}") from None
    if not isinstance(fields, dict):
        return {}
    if variables is None:
        return fields
    struct, controller = variables.pop("controller", None), fields.get("controller")
    if struct is not None and controller and _numbers(struct) != _numbers(controller):
        raise ValueError(
            f"the struct controller in {path} was edited, so it has lost its certificate. It is a"
            " copy for MATLAB, and is not read back; edit Q and R, or a JSON export"
        )
    for name, value in variables.items():
        if _numbers(value) != _numbers(fields.get(name)):
            fields[name] = value
    return fields


def _load_matlab(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat

    names = ["Q", "R", "P", "controller", "json"]
    content = io.BytesIO(path.read_bytes())
    try:
        variables = loadmat(content, variable_names=names, simplify_cells=True)
    except Exception as error:  # damage surfaces as almost any type, such as zlib.error
        raise ValueError(
            f"{path} is damaged, or is not a MATLAB file saved with -v7: {error}"
        ) from None
    return {name: variables[name] for name in names if name in variables}


def _edited(fields: Mapping[str, Any]) -> set[str]:
    """The `_PARTS` of an export that are not as they were written."""
    if isinstance(stored := fields.get("digests"), dict):
        return {part for part, digest in _digests(fields).items() if stored.get(part) != digest}
    if not isinstance(controller := fields.get("controller"), dict):
        return set()
    if fields.get("version") == _FORMAT.version:
        return {"certificate"}
    # Version 2 has no digests, but holds its weights twice.
    try:
        inner = {name: np.array(controller[name]) for name in "QRP"}
        if controller["kind"] == "tracking":
            outputs, inputs = len(controller["C"]), len(controller["R"])
            errors = slice(-2 * outputs - inputs, -outputs - inputs)
            inner["Q"] = inner["Q"][errors, errors]
    except (KeyError, IndexError, TypeError, ValueError):
        return {"controller"}
    return {"design" for name in inner if _numbers(inner[name]) != _numbers(fields.get(name))}


def _digests(fields: Mapping[str, Any]) -> dict[str, str]:
    return {
        part: hashlib.sha256(repr([_entries(fields.get(n)) for n in names]).encode()).hexdigest()
        for part, names in _PARTS.items()
    }


def _entries(value: Any) -> list[str]:
    """A value's keys and entries in a row, the same whichever program last saved it."""
    if isinstance(value, Mapping):
        return [entry for name in sorted(value) for entry in (name, *_entries(value[name]))]
    if isinstance(value, list | tuple | np.ndarray):
        items = value.ravel().tolist() if isinstance(value, np.ndarray) else value
        return [entry for item in items for entry in _entries(item)]
    return [f"{value + 0.0:.12g}" if isinstance(value, int | float) else str(value)]


def _numbers(value: Any) -> list[str]:
    """`_entries` without what MATLAB does not keep: the keys and their order, and what is unset."""
    if isinstance(value, Mapping):
        return sorted(entry for item in value.values() for entry in _numbers(item))
    return [entry for entry in _entries(value) if entry not in ("None", "nan")]
