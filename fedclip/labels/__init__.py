"""Label files. Each format is a function from the data settings to intervals."""

from collections.abc import Callable

from fedclip.errors import FedclipError, suggest
from fedclip.labels import benchmarks, elan, folders, frame_labels, label_studio, table
from fedclip.labels.interval import Interval
from fedclip.settings import DataSettings

FORMATS: dict[str, Callable[[DataSettings], list[Interval]]] = {
    "folders": folders.read,
    "intervals": table.read,
    "frame-labels": frame_labels.read,
    "ucf101": benchmarks.read_ucf101,
    "hmdb51": benchmarks.read_hmdb51,
    "mpii": benchmarks.read_mpii,
    "elan": elan.read,
    "label-studio": label_studio.read,
}


def read_labels(data: DataSettings) -> list[Interval]:
    if data.format not in FORMATS:
        raise FedclipError(f"unknown data.format {data.format!r}; {suggest(data.format, FORMATS)}")
    if data.format == "folders" and data.labels:
        raise FedclipError('data.labels is set, but data.format is "folders"; for a table, set it to "intervals"')
    if not (intervals := FORMATS[data.format](data)):
        raise FedclipError(f"{data.labels or data.videos} holds no labels in the format {data.format!r}")
    return intervals
