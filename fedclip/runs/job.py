"""What a `fedclip` command asks of the ServerApp."""

import json
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from fedclip.errors import FedclipError
from fedclip.runs.folder import is_locked


@dataclass(frozen=True)
class Job:
    """The command holds a lock for as long as it wants the job done, so Ctrl-C and its death both cancel it."""

    runs: list[Path]
    file: Path | None = None

    @classmethod
    def open(cls, file: Path) -> "Job":
        if not file.exists():
            raise FedclipError(f"{file} is not here; run fedclip on the SuperLink's machine, and as the same user")
        return cls([Path(run) for run in json.loads(file.read_text())], file)

    def post(self) -> FileLock:
        """Write the job. Releasing the returned lock cancels it."""
        assert self.file is not None
        self.file.write_text(json.dumps([str(run) for run in self.runs]))
        lock = FileLock(self.file.with_suffix(".lock"))
        lock.acquire()
        return lock

    def is_cancelled(self) -> bool:
        return self.file is not None and not (self.file.exists() and is_locked(self.file.with_suffix(".lock")))
