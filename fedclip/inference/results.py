"""A folder of results, one file per video, that a later command can complete."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from fedclip.errors import FedclipError
from fedclip.files import write_file
from fedclip.inference.formats import SUFFIXES
from fedclip.models.model import Model
from fedclip.video.container import video_errors


class ResultFolder:
    """A result is finished only if it was made from this very file, by this model, with these options."""

    def __init__(self, folder: Path, inputs: list[Path], model: Model, kind: str, options: dict[str, Any]) -> None:
        self._folder, self._suffix = folder, SUFFIXES[kind]
        self._root = os.path.commonpath([os.path.abspath(path if path.is_dir() else path.parent) for path in inputs])
        digest = hashlib.sha256(repr((model.info, options)).encode())
        for tensor in model.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        self._maker = digest.hexdigest()

    def is_finished(self, video: Path) -> bool:
        result, receipt = self._files(video)
        if not result.exists():
            return False
        recorded, current = json.loads(receipt.read_bytes()) if receipt.exists() else {}, self._receipt(video)
        if recorded.get("video") != current["video"]:
            raise FedclipError(f"{result} exists and is not a result for {video}; choose another --out")
        return recorded == current

    def write(self, video: Path, text: str) -> None:
        result, receipt = self._files(video)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        result.parent.mkdir(parents=True, exist_ok=True)
        facts = self._receipt(video)
        write_file(receipt, json.dumps({"video": facts["video"]}))  # a claim, in case the command is killed here
        write_file(result, text)
        write_file(receipt, json.dumps(facts))

    def _files(self, video: Path) -> tuple[Path, Path]:
        name = os.path.relpath(video, self._root) + self._suffix
        return self._folder / name, self._folder / ".finished" / f"{name}.receipt"

    def _receipt(self, video: Path) -> dict[str, Any]:
        with video_errors(video):
            status = video.stat()
        return {"video": os.path.abspath(video), "file": [status.st_size, status.st_mtime_ns], "maker": self._maker}
