"""The kernel cache, in fresh processes."""

import os
import subprocess
import sys

import pytest

from oocopula.toolkit.jit import kernel

HEADER = "from oocopula.toolkit.jit import kernel\n"
CALLER = f"""{HEADER}from callee import value
from constants import FACTOR
@kernel
def twice():
    return FACTOR * value()
print(twice(), sum(twice.stats.cache_hits.values()))
"""


def run(folder, returned, factor=2, **environment):
    (folder / "constants.py").write_text(f"FACTOR = {factor}")
    (folder / "callee.py").write_text(f"{HEADER}@kernel\ndef value():\n    return {returned}\n")
    (folder / "caller.py").write_text(CALLER)
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", str(folder / "caller.py")]
    return subprocess.check_output(command, env=inherited | environment, text=True).split()


def test_a_changed_callee_is_never_stale(tmp_path):
    assert [run(tmp_path, value) for value in (1, 1, 5)] == [["2", "0"], ["2", "1"], ["10", "0"]]
    assert run(tmp_path, 5, factor=3) == ["15", "0"]


def test_with_nowhere_to_write(tmp_path):
    """A file in place of each folder blocks writing even for an administrator."""
    (blocked := tmp_path / "__pycache__").touch()
    home = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"], str(blocked))
    assert run(tmp_path, 1, **home) == ["2", "0"]


@pytest.mark.parametrize(
    "damage", [lambda code: b"", lambda code: code[:900] + bytes(400) + code[1300:]]
)
def test_a_damaged_cache_is_compiled_again_and_mended(tmp_path, damage):
    run(tmp_path, 1)
    for file in (tmp_path / "__pycache__").glob("*.nbc"):
        file.write_bytes(damage(file.read_bytes()))
    assert [run(tmp_path, 1), run(tmp_path, 1)] == [["2", "0"], ["2", "1"]]


@pytest.mark.parametrize("gone", ["FunctionCache", "CompileResultCacheImpl.reduce"])
def test_a_numba_whose_private_classes_differ(monkeypatch, tmp_path, gone):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(f"numba.core.caching.{gone}", None)

    @kernel
    def one():
        return 1

    assert one() == 1
    assert not list(tmp_path.rglob("*.nbc"))


def test_disabling_the_jit_spares_our_kernels_only(tmp_path):
    (tmp_path / "script.py").write_text(f"""{HEADER}import numba, numpy as np
from oocopula.numerics.special import normal_quantile
@kernel
def total(x):
    return np.sort(x).sum() + normal_quantile(0.5)
assert total(np.ones(3)) == 3
assert not numba.extending.is_jitted(numba.njit(lambda: 1))
""")
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, tmp_path / "script.py"], env=environment, check=True)
