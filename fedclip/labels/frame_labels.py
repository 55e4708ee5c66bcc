"""One text file per video with one label per line, as in GTEA, 50 Salads and Breakfast."""

from itertools import groupby
from pathlib import Path

from fedclip.errors import FedclipError
from fedclip.files import read_text
from fedclip.labels.benchmarks import lines_of
from fedclip.labels.interval import Interval, frame_span, label_files, required_path
from fedclip.settings import DataSettings


def read(data: DataSettings) -> list[Interval]:
    root = required_path(data, "labels")
    root = root.parent if root.name == "groundTruth" else root
    folder = root / "groundTruth" if (root / "groundTruth").is_dir() else root
    mapping = root / "mapping.txt"
    pairs = [line.split(maxsplit=1) for _, line in lines_of(mapping)] if mapping.is_file() else []
    names = {pair[0]: pair[-1] for pair in pairs}
    files: list[tuple[Path, str | None]] = [(file, None) for file in label_files(folder, ".txt") if file != mapping]
    if (root / "splits").is_dir():
        bundles = {"train": f"train.split{data.fold}.bundle", "val": f"test.split{data.fold}.bundle"}
        files = [
            (folder / Path(line).name, split)
            for split, bundle in bundles.items()
            for _, line in lines_of(root / "splits" / bundle)
        ]
    intervals = []
    for file, split in files:
        video = file.relative_to(folder).with_suffix("").as_posix() if folder.is_dir() else file.stem
        first = 0
        for label, lines in groupby(map(str.strip, read_text(file).rstrip().splitlines())):
            origin, count = f"{file}:{first + 1}", sum(1 for _ in lines)
            if not label:
                raise FedclipError(f"{origin}: the line is blank, and each line must be one frame's label")
            span = frame_span(origin, first, first + count - 1, 0, data.label_fps)
            intervals.append(Interval(origin, video, names.get(label, label), *span, split=split))
            first += count
    return intervals
