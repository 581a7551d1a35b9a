"""Reading users' files, and writing results so that a crash or a full disk never damages an earlier one."""

import contextlib
import hashlib
import io
import math
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from jaxbugs.errors import InputError

type PathLike = str | os.PathLike[str]

LOCK = ".lock"


def read_bytes(path: PathLike) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def read_text(path: PathLike) -> str:
    """UTF-8, UTF-16 with a byte-order mark, or Windows-1252, with any line endings turned to newlines."""
    import charset_normalizer

    # The sample is one byte and no oddness is too much, so the first encoding that fits the whole file is taken.
    # Judged by how natural they look, short or numeric files in UTF-8 are misread. Latin-1 fits any bytes.
    matches = charset_normalizer.from_bytes(
        read_bytes(path),
        cp_isolation=["utf_8", "utf_16", "cp1252", "latin_1"],
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    return io.StringIO(str(matches.best()), newline=None).read()


def require_writable(path: PathLike, overwrite: bool) -> None:
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if target.exists() and not overwrite:
        raise InputError(f"{path} exists already. Choose another name, or ask to overwrite it.")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write in the folder {target.parent}: {error.strerror}.") from None


@contextlib.contextmanager
def replacing(path: PathLike, overwrite: bool) -> Iterator[Path]:
    """A scratch path that takes the place of `path` once it has been written whole."""
    require_writable(path, overwrite)
    target = Path(path).resolve()
    scratch = target.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make a folder, and keep other runs out of it. The claim ends with the process, however that ends."""
    import filelock

    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / LOCK).acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(f"Another run is writing to {folder}.") from None
    except OSError as error:
        raise InputError(f"Cannot write in the folder {folder}: {error.strerror}.") from None
    with lock:
        for left_by_a_crash in folder.rglob(f".{'?' * 16}.partial"):
            left_by_a_crash.unlink()
        yield


def write_text(path: PathLike, text: str, overwrite: bool) -> None:
    with replacing(path, overwrite) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def safe_name(name: str) -> str:
    """A file name for any text, which differs from any other text's even where case is ignored."""
    readable = re.sub(r"\W+", "_", name).strip("_")[:40]
    return f"{readable}-{hashlib.sha256(name.encode()).hexdigest()[:12]}".lstrip("-")
