"""One folder per class, directly under `data.videos` or under its `train`, `val` and `test`."""

from fedclip.errors import FedclipError
from fedclip.labels.interval import SPLITS, Interval, required_path
from fedclip.settings import DataSettings
from fedclip.video.finder import list_videos


def read(data: DataSettings) -> list[Interval]:
    root = required_path(data, "videos")
    paths = [name.split("/") for name in list_videos(root)]
    # A class may be called "train"; a split holds class folders.
    has_splits = any(len(parts) > 2 and parts[0].lower() in SPLITS for parts in paths)
    intervals = []
    for parts in paths:
        name, split = "/".join(parts), SPLITS.get(parts[0].lower()) if has_splits else None
        if len(parts) < 2 + has_splits or (has_splits and not split):
            layout = "train/CLASS/, val/CLASS/ or test/CLASS/" if has_splits else "a folder named after its class"
            raise FedclipError(f"{root / name} is not inside {layout}; move it, or choose another data.format")
        intervals.append(Interval(str(root / name), name, parts[has_splits], split=split))
    return intervals
