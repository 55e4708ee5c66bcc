"""What every label format is read into."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fedclip.errors import FedclipError
from fedclip.settings import DataSettings

SPLITS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


@dataclass(slots=True)
class Interval:
    """`start` counts from 0 and `end` is exclusive. By default an interval is the whole video."""

    origin: str  # file and line, for messages
    video: str
    label: str
    start: float = 0
    end: float = math.inf
    unit: Literal["frames", "seconds"] = "frames"
    split: str | None = None
    group: str | None = None

    def __post_init__(self) -> None:
        if not self.label.strip() or not self.video.strip():
            raise FedclipError(f"{self.origin}: the {'video name' if self.label.strip() else 'label'} is empty")
        if self.end < self.start:
            raise FedclipError(f"{self.origin}: the interval ends before it starts")


def frame_span(
    origin: str, first: int, last: int, base: int, fps: float | None
) -> tuple[float, float, Literal["frames", "seconds"]]:
    """An inclusive range of frame numbers as `start`, `end` and `unit`. With `fps`, they count at that rate."""
    if last < first:
        raise FedclipError(f"{origin}: the interval ends at frame {last}, before its start at {first}")
    if first < base:
        raise FedclipError(f"{origin}: frame {first} comes before the first frame, {base}; check data.frame_base")
    start, end = first - base, last - base + 1
    return (start / fps, end / fps, "seconds") if fps else (start, end, "frames")


def required_path(data: DataSettings, key: Literal["videos", "labels"]) -> Path:
    path: Path | None = getattr(data, key)
    if path is None:
        raise FedclipError(f"data.{key} is not set; give it in the recipe or with --set data.{key}=PATH")
    if not path.exists():
        raise FedclipError(f"data.{key}: {path} does not exist")
    return path


def label_files(path: Path, suffix: str) -> list[Path]:
    """The file itself, or the visible files under a folder that end in `suffix`."""
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.rglob("[!.]*") if file.suffix.lower() == suffix and file.is_file())
