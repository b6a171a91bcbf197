"""Writing files whole, locking them, and saving models as versioned JSON."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import stat
import sys
import time
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

from oocopula.toolkit.results import plain

FilePath = str | os.PathLike[str]
Model = TypeVar("Model")

# Our files nest under 20 deep, and Python can walk a few hundred.
MAX_DEPTH = 100


@dataclass(frozen=True)
class Format:
    """A kind of file. Every release must go on reading each version up to `version`."""

    name: str
    version: int

    def document(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {"format": self.name, "version": self.version, **plain(fields)}

    def save(self, path: FilePath, document: Mapping[str, Any]) -> None:
        """Write the whole file or none of it. Only an earlier file of this kind is replaced."""
        path = Path(path).resolve()
        if not path.parent.is_dir():
            raise FileNotFoundError(f"there is no folder {path.parent}")
        if path.exists() and path.stat().st_size:
            try:
                self._read(path)
            except ValueError as error:
                raise FileExistsError(f"{error}, so it is not overwritten") from None
        write_whole(path, json.dumps(document, indent=1, allow_nan=False).encode())

    def load(self, path: FilePath, build: Callable[[dict[str, Any]], Model]) -> Model:
        """Read a file, and `build` the model from its fields."""
        document = self._read(Path(path))
        try:
            return build(document)
        except KeyError as error:
            raise ValueError(f"{path} is damaged: it lacks {error}") from None
        except (TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
            raise ValueError(f"{path} is damaged: {error}") from None

    def _read(self, path: Path) -> dict[str, Any]:
        try:
            document = parse_json(path.read_bytes())
        except ValueError as error:
            raise ValueError(f"{path} is not a saved {self.name} ({error})") from None
        found = document.get("format") if isinstance(document, dict) else None
        if found != self.name:
            other = f" but a {found}" if isinstance(found, str) else ""
            raise ValueError(f"{path} is not a saved {self.name}{other}")
        if document.get("version") not in range(1, self.version + 1):
            raise ValueError(
                f"{path} has version {document.get('version')!r}, which needs a later release"
                f" (this one reads up to version {self.version})"
            )
        return document


def parse_json(content: bytes | str) -> Any:
    """A JSON document. A ValueError says why it is not one, or that it nests too deep to use."""
    too_deep = ValueError(f"its JSON is nested over {MAX_DEPTH} deep")
    try:
        document = json.loads(content)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise ValueError(f"not JSON: {error}") from None
    if _is_deeper(document, MAX_DEPTH):
        raise too_deep
    return document


def _is_deeper(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_is_deeper(item, depth - 1) for item in items)


def write_whole(path: FilePath, content: bytes) -> None:
    """Write a file so that a crash or a full disk leaves all of the old content or all of the new.

    A symbolic link is followed, and a file that is replaced keeps its permissions.
    """
    given = Path(path)
    if given.exists() and not given.is_file():  # a pipe or a device cannot be replaced
        given.write_bytes(content)
        return
    target = given.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    with _blaming(given):
        try:
            with draft.open("xb") as file:
                if target.exists():
                    _copy_permissions(target, draft)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()


def _copy_permissions(original: Path, draft: Path) -> None:
    if not os.access(original, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only")
    status = original.stat()
    if sys.platform != "win32":
        for owner in (-1, status.st_uid):  # the group, and then the owner too if we may
            with contextlib.suppress(OSError):
                os.chown(draft, owner, status.st_gid)
    with contextlib.suppress(OSError):  # some file systems have no permissions
        draft.chmod(stat.S_IMODE(status.st_mode))


@contextlib.contextmanager
def _blaming(path: FilePath) -> Iterator[None]:
    """Report a failure under the name of the user's file, not that of our draft or lock."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None


@contextlib.contextmanager
def locked(path: FilePath, wait: float = 10.0) -> Iterator[None]:
    """Keep other commands from changing a file until the block ends, waiting `wait` seconds.

    Read, change and write the file inside the block. The lock is not re-entrant. It ends with
    its process, however that ends, and workers that the process forks do not hold it.
    """
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {target.parent}")
    deadline = time.monotonic() + wait
    while True:
        with _blaming(path):
            release = _try_lock(target.with_name(f".{target.name}.lock"))
        if release:
            break
        if time.monotonic() >= deadline:
            raise TimeoutError(f"{path} is in use by another command")
        time.sleep(0.02)
    try:
        yield
    finally:
        release()


def _try_lock(marker: Path) -> Callable[[], None] | None:
    """Take the lock, and return the function that releases it, or None if another holds it."""
    if sys.platform == "win32":
        from filelock import FileLock, Timeout

        lock = FileLock(marker, thread_local=False)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            return None
        return lock.release

    # Here filelock would leave its file behind. Removing it is safe only if the holder does so
    # before unlocking, and everyone checks that the file they locked is still the one in place.
    import fcntl

    _markers.add(file := marker.open("ab", buffering=0))

    def release() -> None:
        if not file.closed:
            with contextlib.suppress(OSError):
                marker.unlink()
        file.close()

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(file.fileno()), marker.stat()):
            return release
    except OSError as error:
        if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            return release  # this file system has no locks, which must not stop all work on it
    file.close()
    return None


def _close_markers() -> None:
    for file in list(_markers):
        file.close()


# A forked worker shares its parent's open files, and would keep their locks if it outlived it.
_markers: weakref.WeakSet[IO[bytes]] = weakref.WeakSet()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_markers)
