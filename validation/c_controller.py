"""A controller's C export, built with DAQP's sources and called through ctypes."""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from controltune.mpc.c_export import c_files
from oocopula.toolkit.checks import Floats

# It names the folder of DAQP's unpacked source distribution, which holds csrc/.
VARIABLE = "DAQP_SOURCE"
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror"]
_DAQP_FILES = "daqp", "auxiliary", "factorization"
_POINTER = ctypes.POINTER(ctypes.c_double)


def daqp_sources() -> Path | None:
    return Path(os.environ[VARIABLE], "csrc") if os.environ.get(VARIABLE) else None


class Builder:
    """Builds exports in a folder, where it compiles DAQP once for each set of flags."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._daqp: dict[Sequence[str], list[Path]] = {}

    def build(
        self,
        controller: Any,
        stem: str,
        flags: Sequence[str] = (),
        *,
        extra: Sequence[Any] = (),
        **labels: Any,
    ) -> ctypes.CDLL:
        """One library of the export, DAQP, and any `extra` sources and flags of their own."""
        if flags not in self._daqp:
            sources = [f"{daqp_sources()}/src/{name}.c" for name in _DAQP_FILES]
            _compile(folder := self._new_folder(), *flags, "-c", *sources)
            self._daqp[flags] = list(folder.glob("*.o"))
        folder = self._new_folder()
        for suffix, text in c_files(controller, stem, **labels).items():
            (folder / f"{stem}{suffix}").write_text(text, encoding="utf-8")
        inputs = *extra, f"{stem}.c", *self._daqp[flags]
        _compile(folder, *STRICT, *flags, "-I.", "-shared", "-o", "built.so", *inputs, "-lm")
        return ctypes.CDLL(str(folder / "built.so"))

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._folder))


def _compile(folder: Path, *arguments: Any) -> None:
    options = "-fPIC", "-fno-semantic-interposition", f"-I{daqp_sources()}/include"
    command = ["cc", *options, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)


def pointer(values: Any) -> Any:
    """To them as doubles, copied only if they must be, or null for None."""
    return None if values is None else np.ascontiguousarray(values, float).ctypes.data_as(_POINTER)


class CController:
    """The functions `name`_step and so on, with memory to spare for their controller."""

    def __init__(self, library: ctypes.CDLL, name: str, inputs: int) -> None:
        self._library, self._name, self._inputs = library, name, inputs
        self.memory, self.fallbacks = np.full(1_000_000, 0xAB, np.uint8), 0
        self.call("reset", None, None)

    def call(self, function: str, *arrays: Any) -> int:
        memory = ctypes.c_void_p(self.memory.ctypes.data)
        return int(
            getattr(self._library, f"{self._name}_{function}")(memory, *map(pointer, arrays))
        )

    def step(self, y: Any, setpoint: Any, measured_load: Any = None, applied: Any = None) -> Floats:
        u = np.empty(self._inputs)
        self.fallbacks += self.call("step", y, setpoint, measured_load, applied, u)
        return u
