"""A run's folder."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fedclip.config import load_config
from fedclip.errors import FedclipError, describe
from fedclip.files import check_version, read_text, write_json
from fedclip.settings import Config

FORMAT_VERSION = 1
LOCK_WAIT = 10.0  # seconds for a run that was just killed to let go


class Interrupted(Exception):
    """The user asked the run to stop."""


def is_locked(path: Path, wait: float = 0.0) -> bool:
    try:
        with FileLock(path, timeout=wait):
            return False
    except Timeout:
        return True


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def create(cls, path: Path | None, name: str) -> "RunFolder":
        """Claim `path`, which must be new or empty, or else the first free one of runs/NAME, runs/NAME-2, ..."""
        numbered = (Path("runs", name if number == 1 else f"{name}-{number}") for number in count(1))
        try:
            for candidate in [path] if path else numbered:
                candidate.mkdir(parents=True, exist_ok=True)
                with suppress(FileExistsError):
                    if not any(candidate.iterdir()):
                        (candidate / "checkpoint").mkdir()  # of two commands, only one succeeds in this
                        return cls(candidate.absolute())
        except OSError as error:
            raise FedclipError(f"cannot make the run folder {error.filename}: {error.strerror}") from None
        raise FedclipError(f"{path} is not empty; choose another --out, or go on with `fedclip resume {path}`")

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        if not (path / "config.toml").is_file() or not (path / "checkpoint").is_dir():
            raise FedclipError(f"{path} is not a run folder")
        return cls(path.absolute())

    def config(self) -> Config:
        return load_config(self.path / "config.toml")

    def read(self, name: str) -> dict[str, Any]:
        """One of the folder's JSON files; empty if it is not there yet."""
        if not (file := self.path / name).exists():
            return {}
        try:
            content = dict(json.loads(read_text(file)))
        except (ValueError, TypeError) as error:
            raise FedclipError(f"{file} is damaged: {error}") from None
        check_version(content.get("format_version"), FORMAT_VERSION, file)
        return content

    def write(self, name: str, content: dict[str, Any]) -> None:
        write_json(self.path / name, {**content, "format_version": FORMAT_VERSION})

    def summary(self) -> dict[str, Any]:
        return self.read("summary.json")

    def set_status(self, status: str, error: str | None = None) -> None:
        self.write("summary.json", {**self.summary(), "status": status, "error": error})

    def note(self, text: str) -> None:
        """Tell the user, who follows either the folder or Flower's log."""
        logging.getLogger("flwr").info("%s", text)
        with (self.path / "notes.log").open("a", encoding="utf-8", errors="replace") as file:
            print(" ".join(text.splitlines()), file=file)

    def is_training(self, wait: float = 0.0) -> bool:
        return is_locked(self.path / "checkpoint" / "lock", wait)

    @contextmanager
    def training(self) -> Iterator[None]:
        """Hold the folder, and record in its summary how the block ended, unless it ended well."""
        with FileLock(self.path / "checkpoint" / "lock", timeout=LOCK_WAIT):
            self.set_status("running")
            try:
                yield
            except Interrupted:
                self.set_status("interrupted")
                raise
            except Exception as error:
                with suppress(FedclipError):  # a full disk must not hide the cause
                    self.set_status("failed", describe(error))
                raise
