"""The videos under a folder, and which of them a label file means."""

import os
import re
import unicodedata
from collections import defaultdict
from pathlib import Path

from fedclip.errors import FedclipError, listing

SUFFIXES = tuple(
    f".{suffix}"
    for suffix in "3gp asf avi dv flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts vob webm wmv y4m".split()  # noqa: SIM905
)


def is_video(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def list_videos(root: Path) -> list[str]:
    """Paths from `root`, sorted, without hidden files and folders."""
    if not root.is_dir():
        raise FedclipError(f"{root} is not a folder")
    names = []
    for folder, inner, files in os.walk(root, followlinks=True):
        here = Path(folder)
        above = {path.resolve() for path in (here, *here.parents)}  # a link to one of them would never end
        inner[:] = [name for name in inner if name[0] != "." and (here / name).resolve() not in above]
        prefix = here.relative_to(root)
        names += [(prefix / file).as_posix() for file in files if file[0] != "." and is_video(file)]
    return sorted(names)


def _parts(name: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", unicodedata.normalize("NFC", name).casefold()) if part not in "."]


class VideoFinder:
    """Takes a name with or without its extension, in any letter case, or a path from another computer."""

    def __init__(self, root: Path) -> None:
        self._root, self._names = root, set(list_videos(root))
        self._folders: set[str] = set()
        self._by_file: dict[str, list[tuple[list[str], str]]] = defaultdict(list)
        for name in sorted(self._names):
            *folders, file = _parts(name)
            self._folders.update(folders)
            for key in (file, file.rpartition(".")[0]):
                self._by_file[key].append((folders, name))

    def find(self, written: str, origin: str) -> str:
        if written in self._names:
            return written
        *folders, file = _parts(written) or [""]
        # Label Studio puts eight hexadecimal digits before the name of an upload.
        candidates = self._by_file.get(file) or self._by_file.get(re.sub(r"^[0-9a-f]{8}-", "", file), [])
        agreeing = defaultdict(list)
        for own, name in candidates:
            shared = min(len(own), len(folders))
            if own[len(own) - shared :] == folders[len(folders) - shared :]:
                agreeing[own == folders, shared].append(name)
            elif folders[-1] not in self._folders and re.match(r"[/\\]|\w+:", written):  # another computer's layout
                agreeing[False, -1].append(name)
        if not agreeing:
            raise FedclipError(f"{origin}: there is no video {written!r} under {self._root}")
        if len(best := agreeing[max(agreeing)]) > 1:
            raise FedclipError(f"{origin}: {written!r} could be {listing(best)}; give its folder and extension")
        return best[0]
