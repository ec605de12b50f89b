"""A directory in memory for the files of a test run: creating and dropping a database there costs half as much."""

import atexit
import contextlib
import fcntl
import os
import shutil
import tempfile
from pathlib import Path
from typing import Iterator

MEMORY = Path("/dev/shm")
PREFIX = "outboxd-tests-"
ROOM = 6 << 30


def _usable() -> bool:
    """A container's /dev/shm is small and runs no program. TMPDIR is the caller's choice, and wins."""
    if "TMPDIR" in os.environ or not os.access(MEMORY, os.W_OK):
        return False
    facts = os.statvfs(MEMORY)
    return facts.f_bavail * facts.f_frsize >= ROOM and not facts.f_flag & os.ST_NOEXEC


@contextlib.contextmanager
def _locked(directory: Path, flags: int) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, flags)
        yield
    finally:
        os.close(descriptor)


def _remove_abandoned() -> None:
    """A live run holds the lock on its directory. One that was killed would keep its memory until the next boot."""
    for directory in MEMORY.glob(PREFIX + "*"):
        with contextlib.suppress(OSError), _locked(directory, fcntl.LOCK_EX | fcntl.LOCK_NB):
            shutil.rmtree(directory)


def use_memory() -> None:
    """From now on this process makes its temporary files in memory, if there is room."""
    if not _usable():
        return
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    with _locked(MEMORY, fcntl.LOCK_EX):  # a new directory is not yet locked, and looks abandoned
        _remove_abandoned()
        directory = Path(tempfile.mkdtemp(prefix=PREFIX, dir=MEMORY))
        stack.enter_context(_locked(directory, fcntl.LOCK_EX))
    stack.callback(shutil.rmtree, directory, ignore_errors=True)
    directory.chmod(0o755)  # PostgreSQL may run as another user
    tempfile.tempdir = str(directory)
