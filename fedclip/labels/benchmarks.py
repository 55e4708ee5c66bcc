"""UCF101, HMDB51 and MPII Cooking as published. As in the paper, their test lists serve for validation."""

from collections.abc import Iterator
from pathlib import Path

from fedclip.errors import FedclipError
from fedclip.files import read_text
from fedclip.labels.interval import Interval, frame_span, required_path
from fedclip.labels.table import rows_of
from fedclip.settings import DataSettings

MPII_LAST_TRAINING_SUBJECT = 16


def lines_of(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after its origin."""
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if line.strip():
            yield f"{path}:{number}", line.strip()


def read_ucf101(data: DataSettings) -> list[Interval]:
    intervals = []
    for split, stem in (("train", "trainlist"), ("val", "testlist")):
        for origin, line in lines_of(required_path(data, "labels") / f"{stem}{data.fold:02}.txt"):
            video = line.split()[0]
            if "/" not in video:
                raise FedclipError(f"{origin}: expected CLASS/VIDEO, not {line!r}")
            intervals.append(Interval(origin, video, video.split("/")[0], split=split))
    return intervals


def read_hmdb51(data: DataSettings) -> list[Interval]:
    ending, intervals = f"_test_split{data.fold}.txt", []
    for file in sorted(required_path(data, "labels").glob(f"[!.]*{ending}")):
        label = file.name.removesuffix(ending)
        for origin, line in lines_of(file):
            video, tag = line[:-1].strip(), line[-1]
            if tag not in "012":
                raise FedclipError(f"{origin}: expected a video and then 0, 1 or 2, not {line!r}")
            if tag != "0":
                intervals.append(Interval(origin, f"{label}/{video}", label, split="train" if tag == "1" else "val"))
    return intervals


def read_mpii(data: DataSettings) -> list[Interval]:
    path, intervals = required_path(data, "labels"), []
    for line, cells in rows_of(path, read_text(path), ","):
        origin = f"{path}:{line}"
        try:
            subject, video, first, last, _, label = cells
            span = frame_span(origin, int(first), int(last), 1, data.label_fps)
            split = "train" if int(subject) <= MPII_LAST_TRAINING_SUBJECT else "val"
        except ValueError:
            raise FedclipError(f"{origin}: expected subject, video, start, end, class id, class name") from None
        intervals.append(Interval(origin, video, label, *span, split=split))
    return intervals
