"""Reading users' text files and writing files atomically."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fedclip.errors import FedclipError

MAX_TEXT_BYTES = 256 * 2**20


def read_bytes(path: Path) -> bytes:
    try:
        if (size := path.stat().st_size) > MAX_TEXT_BYTES:
            raise FedclipError(f"{path} has {size >> 20} MB; the limit for such a file is {MAX_TEXT_BYTES >> 20} MB")
        return path.read_bytes()
    except OSError as error:
        raise FedclipError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: Path, encoding: str = "utf-8-sig") -> str:
    try:
        return read_bytes(path).decode(encoding)
    except UnicodeError:
        raise FedclipError(f"{path} is not {encoding.removesuffix('-sig')} text; save it as UTF-8") from None


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds.

    With `durable`, the new content is on the disk before the old one goes.
    """
    scratch = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        yield scratch
        if durable:
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    try:
        with replacing(path, durable=durable) as scratch:
            scratch.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
    except OSError as error:
        raise FedclipError(f"cannot write {path}: {error.strerror}") from None


def write_json(path: Path, value: Any) -> None:
    write_file(path, json.dumps(value, indent=2) + "\n")


def check_version(found: object, supported: int, path: Path) -> None:
    if found != supported:
        raise FedclipError(f"{path} has format version {found}, and this fedclip reads {supported}; upgrade fedclip")


def app_folder() -> Path:
    """Where `server/`, `clients/` and `configs/` are: inside the installed package, or in the checkout."""
    package = Path(__file__).parent
    return package / "_app" if (package / "_app").is_dir() else package.parent
