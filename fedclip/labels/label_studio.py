"""Label Studio's timeline labels, from a JSON export or a webhook's payload."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from fedclip.errors import FedclipError
from fedclip.files import read_text
from fedclip.labels.interval import Interval, frame_span, label_files, required_path
from fedclip.settings import DataSettings
from fedclip.video.finder import is_video

DEFAULT_FPS = 24.0  # Label Studio counts frames at its labelling config's rate, whatever the file's


def read(data: DataSettings) -> list[Interval]:
    intervals: list[Interval] = []
    for file in label_files(required_path(data, "labels"), ".json"):
        try:
            content = json.loads(read_text(file))
            for task in content if isinstance(content, list) else [content]:
                intervals += _read_task(file, task, data.label_fps)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            cause = f"{type(error).__name__}: {error}"
            raise FedclipError(f"{file} is not Label Studio's full JSON export ({cause})") from None
    return intervals


def _read_task(file: Path, content: dict[str, Any], fps: float | None) -> Iterator[Interval]:
    task = content.get("task", content)
    origin = f"{file}, task {task.get('id', '?')}"
    annotations = [content["annotation"]] if "annotation" in content else task.get("annotations", [])
    project = content.get("project")
    config = project.get("label_config", "") if isinstance(project, dict) else ""
    if stated := re.search(r"""framerate\s*=\s*["']([^"']+)""", config, re.IGNORECASE):
        fps = fps or float(task["data"][stated[1][1:]] if stated[1].startswith("$") else stated[1])
    kept = [annotation for annotation in annotations if not annotation.get("was_cancelled")]
    for result in (result for annotation in kept for result in annotation["result"]):
        if result.get("type") == "timelinelabels":
            for frames in result["value"]["ranges"]:
                span = frame_span(origin, frames["start"], frames["end"], 1, fps or DEFAULT_FPS)
                for label in result["value"].get("timelinelabels", []):
                    yield Interval(origin, _video(task["data"], origin), label, *span)


def _video(fields: dict[str, Any], origin: str) -> str:
    for value in fields.values():
        address = urlsplit(str(value))
        path = parse_qs(address.query).get("d", [unquote(address.path)])[0]  # local storage puts the file in ?d=
        if is_video(path):
            return "/" + path.lstrip("/")
    raise FedclipError(f"{origin}: its data names no video file")
