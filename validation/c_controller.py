"""A controller's C export, built with DAQP's sources and called through ctypes."""

import ctypes
import os
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from oocopula.toolkit.checks import Floats

# It names the folder of DAQP's unpacked source distribution, which holds csrc/.
VARIABLE = "DAQP_SOURCE"
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror"]
_POINTER = ctypes.POINTER(ctypes.c_double)


def daqp_sources() -> Path | None:
    return Path(os.environ[VARIABLE], "csrc") if os.environ.get(VARIABLE) else None


def _compile(folder: Path, *arguments: Any) -> None:
    include = f"-I{daqp_sources()}/include"
    command = [os.environ.get("CC", "cc"), "-fPIC", include, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)


@cache
def _daqp_objects(folder: Path, flags: tuple[str, ...]) -> list[Path]:
    names, built = ("daqp", "auxiliary", "factorization"), folder / "".join(("daqp", *flags))
    built.mkdir()
    _compile(built, *flags, "-c", *(f"{daqp_sources()}/src/{name}.c" for name in names))
    return [built / f"{name}.o" for name in names]


def build(sources: list[Path], folder: Path, *flags: str) -> ctypes.CDLL:
    """One library of these sources and DAQP, which is compiled once in `folder` for these flags."""
    library = sources[0].with_name(f"{sources[0].stem}{''.join(flags)}.so")
    objects = _daqp_objects(folder, flags)
    _compile(folder, *STRICT, *flags, "-shared", "-o", library, *sources, *objects, "-lm")
    return ctypes.CDLL(str(library))


def pointer(values: Any) -> Any:
    """To a copy of them as doubles, or null for None."""
    if values is None:
        return None
    return np.array(values, float, ndmin=1, order="C").ctypes.data_as(_POINTER)


class CController:
    """The functions `name`_step and so on, with memory to spare for their controller."""

    def __init__(self, library: ctypes.CDLL, name: str, inputs: int) -> None:
        self._library, self._name, self._inputs = library, name, inputs
        self.memory, self.fallbacks = np.full(1_000_000, 0xAB, np.uint8), 0
        self.call("reset", None, None)

    def call(self, function: str, *arrays: Any) -> int:
        arguments = [each if isinstance(each, _POINTER) else pointer(each) for each in arrays]
        memory = ctypes.c_void_p(self.memory.ctypes.data)
        return int(getattr(self._library, f"{self._name}_{function}")(memory, *arguments))

    def step(self, y: Any, setpoint: Any, measured_load: Any = None, applied: Any = None) -> Floats:
        u = np.empty(self._inputs)
        signals = y, setpoint, measured_load, applied, u.ctypes.data_as(_POINTER)
        self.fallbacks += self.call("step", *signals)
        return u
