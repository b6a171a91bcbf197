"""Long runs recorded in SQLite, so that they survive being killed.

A run is resumed by replaying it: each task is looked up by a digest of its inputs, and only the
missing ones are computed. docs/files.md describes the file.
"""

from __future__ import annotations

import hashlib
import json
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats, Seed
from oocopula.toolkit.results import plain
from oocopula.toolkit.seeds import root_seed
from oocopula.toolkit.storage import FilePath, locked, parse_json

Record = dict[str, Floats]

VERSION = 1
_APPLICATION_ID = 0x6374756E  # "ctun"
_SCHEMA = (
    "CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE evaluations (stage TEXT NOT NULL, task TEXT NOT NULL, name TEXT NOT NULL,"
    " shape TEXT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (stage, task, name))",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)
# Results that come faster than this, in seconds, share a commit.
_COMMIT_INTERVAL = 0.05


class Study:
    """A file that records a run. Use it in a `with` block, from one thread.

    The file is locked while it is open. One that is damaged, or that was started with another
    identity, is refused and left as it is.

    Parameters
    ----------
    path : str or path
        The study is opened, or started.
    identity : mapping
        Everything that the results depend on. A field that is None counts as absent, so a
        setting added in a later release should be None at the value that earlier ones assumed.
    seed : int, Generator or None
        If given, it must be the seed that the study was started with.

    Attributes
    ----------
    seed : int
        The study's seed.
    refused : bool
        Whether `confirm` found that the study is of something else.
    """

    def __init__(self, path: FilePath, identity: Mapping[str, Any], seed: Seed = None) -> None:
        self.path, self.refused, self._committed_at = Path(path), False, 0.0
        if not self.path.parent.is_dir():
            raise FileNotFoundError(f"there is no folder {self.path.parent} for the study")
        with ExitStack() as stack, _explained(self.path):
            stack.enter_context(locked(self.path, wait=1))
            self._database = sqlite3.connect(self.path, timeout=60, isolation_level=None)
            stack.callback(self._database.close)
            self.seed = self._start(plain(identity), seed)
            self._resources = stack.pop_all()

    def _start(self, identity: dict[str, Any], seed: Seed) -> int:
        entropy, database = root_seed(seed), self._database
        database.execute("BEGIN")
        # Reading first lets SQLite undo a write that was killed, which may leave the file empty.
        database.execute("SELECT count(*) FROM sqlite_master")
        if not self.path.stat().st_size:
            for statement in _SCHEMA:
                database.execute(statement)
            self._keep("identity", identity)
            self._keep("seed", entropy)
            database.commit()
        meta = _read_meta(database, self.path)
        _check_whole(database, self.path)
        database.commit()
        changed = list(_differences(meta["identity"], identity))
        if seed is not None and entropy != meta["seed"]:
            changed.append(f"seed (it was {meta['seed']})")
        if changed:
            self._refuse(", ".join(changed))
        return int(meta["seed"])

    def _refuse(self, difference: str) -> None:
        self.refused = True
        raise ValueError(
            f"{self.path} is a study of something else, so it is left as it is. What differs:"
            f" {difference}. Undo that to resume, or name a new study file."
        )

    def __enter__(self) -> Study:
        return self

    def __exit__(self, *_: object) -> None:
        with self._resources:
            self.commit()

    def _keep(self, name: str, value: Any) -> None:
        self._database.execute(
            "INSERT OR IGNORE INTO meta VALUES (?, ?)", (name, json.dumps(value))
        )

    def find(self, stage: str, task: str) -> Record | None:
        """The arrays recorded for a task, if any are.

        Parameters
        ----------
        stage : str
            The part of the computation that the task belongs to.
        task : str
            A key that is the same whenever the task's inputs are.

        Returns
        -------
        dict of ndarray, or None
        """
        query = "SELECT name, shape, data FROM evaluations WHERE stage = ? AND task = ?"
        with _explained(self.path):
            rows = self._database.execute(query, (stage, task)).fetchall()
        return {name: _decode(shape, data) for name, shape, data in rows} or None

    def record(self, stage: str, task: str, record: Record) -> None:
        """Store all of a task's arrays or none. What is already stored stays.

        Parameters
        ----------
        stage : str
            The part of the computation that the task belongs to.
        task : str
            A key that is the same whenever the task's inputs are.
        record : dict of ndarray
            The task's results, by name.
        """
        cells = [
            cell
            for name, array in as_record(record).items()
            for cell in (stage, task, name, json.dumps(array.shape), array.astype("<f8").tobytes())
        ]
        rows = ", ".join(["(?, ?, ?, ?, ?)"] * len(record))
        with _explained(self.path):
            if not self._database.in_transaction:
                self._database.execute("BEGIN")
            self._database.execute(f"INSERT OR IGNORE INTO evaluations VALUES {rows}", cells)
        if time.monotonic() - self._committed_at > _COMMIT_INTERVAL:
            self.commit()

    def commit(self) -> None:
        """Put everything recorded so far on the disk."""
        if self._database.in_transaction:
            with _explained(self.path):
                self._database.commit()
            self._committed_at = time.monotonic()

    def confirm(self, name: str, recorded: Floats, again: Floats) -> None:
        """Refuse the study unless a recorded result came out the same again, but for rounding.

        Parameters
        ----------
        name : str
            What was computed again, for the error's message.
        recorded, again : ndarray
            The stored values and the new ones.
        """
        sizes = np.abs(recorded[np.isfinite(recorded)])
        rounding = 1e-9 * np.median(sizes) if sizes.size else 0.0
        if not np.allclose(again, recorded, rtol=1e-7, atol=rounding, equal_nan=True):
            self._refuse(
                f"the {name} of work that it recorded, on running that again. A function was"
                " edited, or it has randomness that does not come from its rng"
            )

    @property
    def result(self) -> dict[str, Any] | None:
        """What `finish` stored, or None."""
        with _explained(self.path):
            return _read_meta(self._database, self.path).get("result")

    def finish(self, result: Mapping[str, Any]) -> None:
        """Store the result, unless there is one already.

        Parameters
        ----------
        result : mapping
            Named values, which are stored as JSON.
        """
        with _explained(self.path):
            self._keep("result", plain(result))
        self.commit()


@dataclass(frozen=True)
class StudyContents:
    """What a study file holds.

    Attributes
    ----------
    identity : dict
        The problem and the settings.
    seed : int
        The seed of the run.
    evaluations : dict
        For each stage, the arrays of each of its tasks.
    result : dict or None
        None until the run has finished.
    """

    identity: dict[str, Any]
    seed: int
    evaluations: dict[str, list[Record]]
    result: dict[str, Any] | None

    def __repr__(self) -> str:
        stages = ", ".join(f"{len(tasks)} {stage}" for stage, tasks in self.evaluations.items())
        return f"<{'Finished' if self.result else 'Unfinished'} study; tasks: {stages or 'none'}>"


def read_study(path: FilePath) -> StudyContents:
    """Everything in a study file, finished or not.

    Parameters
    ----------
    path : str or path
        The study's file.

    Returns
    -------
    StudyContents
    """
    path = Path(path).resolve(strict=True)
    stages: dict[str, dict[str, Record]] = {}
    with _explained(path), closing(sqlite3.connect(path, timeout=60)) as database:
        database.execute("BEGIN")
        meta = _read_meta(database, path)
        _check_whole(database, path)
        rows = database.execute("SELECT * FROM evaluations ORDER BY rowid")
        for stage, task, name, shape, data in rows:
            stages.setdefault(stage, {}).setdefault(task, {})[name] = _decode(shape, data)
    evaluations = {stage: list(tasks.values()) for stage, tasks in stages.items()}
    return StudyContents(meta["identity"], meta["seed"], evaluations, meta.get("result"))


def as_record(result: Mapping[str, Any]) -> Record:
    """A task's results as arrays, with NaN for what is missing."""
    return {name: checks.floats(name, value) for name, value in result.items()}


def task_key(task: tuple[Any, ...]) -> str:
    """The digest of a task's inputs that its results are recorded under."""
    return hashlib.sha256(json.dumps(task, default=plain).encode()).hexdigest()[:32]


def _read_meta(database: sqlite3.Connection, path: Path) -> dict[str, Any]:
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise ValueError(f"{path} is not a study, so it is left as it is")
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise ValueError(f"{path} is a version {version} study, which needs a later release")
    try:
        return {name: parse_json(value) for name, value in database.execute("SELECT * FROM meta")}
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def _check_whole(database: sqlite3.Connection, path: Path) -> None:
    """SQLite reads the missing end of a last page as zeros, which would pass for results."""
    pages, size, check = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "page_size", "quick_check")
    )
    if check != "ok" or path.stat().st_size < pages * size:
        raise ValueError(
            f"{path} cannot be used as a study: it is damaged or cut short. Restore it from a copy,"
            " or name a new study file."
        )


def _decode(shape: str, data: bytes) -> Floats:
    return np.frombuffer(data, "<f8").reshape(json.loads(shape)).astype(np.float64)


def _differences(stored: Any, given: Any, name: str = "") -> Iterator[str]:
    """The names of what differs, beyond the rounding that may vary between machines."""
    if isinstance(stored, dict) and isinstance(given, dict):
        for key in sorted(stored.keys() | given.keys()):
            yield from _differences(stored.get(key), given.get(key), f"{name}.{key}".lstrip("."))
    elif isinstance(stored, list) and isinstance(given, list) and len(stored) == len(given):
        if any(any(_differences(a, b, name)) for a, b in zip(stored, given, strict=True)):
            yield name
    elif isinstance(stored, float) and isinstance(given, float):
        if abs(stored - given) > 1e-9 * abs(stored):
            yield name
    elif stored != given:
        yield name


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise ValueError(f"{path} cannot be used as a study: {error}") from None
