"""Files are written whole or not at all, and commands that meet lose nothing."""

import errno
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from controltune import online
from controltune.commands import main
from controltune.tuning.export import read_weights, write_export
from oocopula.toolkit.storage import Format, locked, write_whole
from tests.files import RELEASED

FIRST = RELEASED / "0.1.0"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


def fill_the_disk(patch, after=0):
    writes = iter(range(after))

    def fsync(_):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    patch.setattr(os, "fsync", fsync)


@pytest.fixture
def record(tmp_path):
    return shutil.copy(FIRST / "online_record.json", tmp_path)


def costs(record):
    return online.Optimiser.load(record).progress().costs[2:].tolist()


@posix_only
def test_permissions_and_links_are_kept(tmp_path):
    (real := tmp_path / "real").write_text("old")
    real.chmod(0o640)
    (link := tmp_path / "link").symlink_to(real)
    write_whole(link, b"new")
    assert link.is_symlink() and real.read_text() == "new"
    assert stat.S_IMODE(real.stat().st_mode) == 0o640


def test_a_full_disk_leaves_the_old_file_and_is_blamed_on_its_name(tmp_path, monkeypatch):
    (path := tmp_path / "kept").write_text("old")
    fill_the_disk(monkeypatch)
    with pytest.raises(OSError, match=r"No space left.*kept"):
        write_whole(path, b"new")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_failed_export_does_not_block_the_retry(tmp_path, monkeypatch):
    path, fields = tmp_path / "weights.json", {"Q": [[2.0]], "R": [[0.5]]}
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        fill_the_disk(patch)
        write_export(path, fields)
    assert not list(tmp_path.iterdir())
    path.touch()
    write_export(path, fields)
    assert read_weights(path) == ([[2.0]], [[0.5]])


def test_a_lock_excludes_others_and_leaves_nothing(tmp_path):
    (path := tmp_path / "count").write_text("0")

    def add_one(_):
        with locked(path, wait=60):
            write_whole(path, b"%d" % (int(path.read_text()) + 1))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_one, range(100)))
    assert path.read_text() == "100"
    with locked(path), pytest.raises(TimeoutError, match="in use"), locked(path, wait=0):
        pass
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("depth", [200, 1000, 100_000])
@pytest.mark.parametrize("brackets", [("[", "]"), ('{"a":', "}")])
def test_json_that_nests_too_deep_is_refused_and_left_alone(tmp_path, depth, brackets):
    nested = brackets[0] * depth + "0" + brackets[1] * depth
    (path := tmp_path / "deep.json").write_text(f'{{"format": "f", "version": 1, "x": {nested}}}')
    with pytest.raises(ValueError, match=r"deep\.json.*nested over 100 deep"):
        Format("f", 1).load(path, dict)
    with pytest.raises(FileExistsError, match="not overwritten"):
        Format("f", 1).save(path, {})


def test_four_costs_at_once_are_all_kept(record):
    command = [sys.executable, "-m", "controltune", "online", record, "--cost"]
    runs = [subprocess.Popen([*command, cost], stdout=subprocess.DEVNULL) for cost in "1234"]
    assert [run.wait() for run in runs] == [0] * 4
    assert sorted(costs(record)) == [1, 2, 3, 4]


def test_a_failed_plot_says_what_was_saved(record, tmp_path, monkeypatch, capsys):
    fill_the_disk(monkeypatch, after=1)
    assert main(["online", record, "--cost", "7", "--plot", str(tmp_path / "costs.png")]) == 2
    message = capsys.readouterr().err
    assert "the plot was not saved" in message and "The cost 7 is saved" in message
    assert costs(record) == [7] and list(tmp_path.iterdir()) == [Path(record)]


def test_a_lost_connection_has_its_own_exit_status(record, monkeypatch, capsys):
    def lose(_):
        raise ConnectionError("every worker was lost")

    monkeypatch.setattr("controltune.commands.online._run", lose)
    assert main(["online", record]) == 3
    assert capsys.readouterr().err == "controltune: error: every worker was lost\n"


@pytest.mark.parametrize("kept", [0, 10, 127, 130, 140, 200, 330])
def test_a_damaged_matlab_file_is_named_in_one_line(tmp_path, capsys, kept):
    (path := tmp_path / "weights.mat").write_bytes((FIRST / "weights.mat").read_bytes()[:kept])
    assert main(["online", str(tmp_path / "record.json"), "--start", str(path)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "weights.mat" in line
