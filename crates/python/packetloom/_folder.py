"""A temporary folder that belongs to one object."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path

AnyPath = str | os.PathLike[str]


class TemporaryFolder:
    """It is removed with the last reference to it, or when the interpreter ends."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="packetloom-"))
        weakref.finalize(self, _remove, self.path, os.getpid())


def _remove(path: Path, owner: int) -> None:
    # A forked process has a copy of the object, but the folder is still its parent's.
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)
