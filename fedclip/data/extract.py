"""Writing the labelled intervals as videos in class folders."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain, count, groupby
from pathlib import Path

from tqdm import tqdm

from fedclip.data.dataset import Dataset
from fedclip.data.runs import Run
from fedclip.errors import FedclipError, VideoError
from fedclip.machine import cores
from fedclip.tables import safe_name
from fedclip.video.decoder import Decoder
from fedclip.video.framing import orientation, upright
from fedclip.video.writer import write_video


def extract(dataset: Dataset, folder: Path) -> tuple[int, list[str]]:
    """Write SPLIT/CLASS/VIDEO_START-END.mp4. Returns how many files were written, and why any others were not."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FedclipError(f"{folder} is not empty; choose a new folder")
    pieces = [(name, run) for name, split in dataset.splits.items() for run, _ in split.pieces]
    classes = _distinct_names((name, name) for name in dataset.classes)
    videos = _distinct_names((run.video.name, Path(run.video.name).stem) for _, run in pieces)
    files = [
        (run, folder / split / classes[run.label] / f"{videos[run.video.name]}_{run.start:06}-{run.end - 1:06}.mp4")
        for split, run in pieces
    ]
    for parent in {path.parent for _, path in files}:
        parent.mkdir(parents=True, exist_ok=True)
    by_video = [list(group) for _, group in groupby(files, lambda file: file[0].video)]
    with ThreadPoolExecutor(cores()) as pool:
        done = tqdm(pool.map(_write, by_video), "extracting", len(by_video), unit="video", leave=False, disable=None)
        failures = [cause for causes in done for cause in causes]
    return len(files) - len(failures), [*dataset.damaged.values(), *failures]


def _distinct_names(texts: Iterable[tuple[str, str]]) -> dict[str, str]:
    """For each key, a file name from its text that no other key has."""
    names, taken = {}, set[str]()
    for key, text in dict(texts).items():
        tries = (safe_name(text) + (f"_{number}" if number > 1 else "") for number in count(1))
        names[key] = next(name for name in tries if name.casefold() not in taken)
        taken.add(names[key].casefold())
    return names


def _write(files: list[tuple[Run, Path]]) -> list[str]:
    video, failures = files[0][0].video, []
    with closing(Decoder(video.path, video.index)) as decoder:
        for run, path in files:
            try:
                decoded = decoder.frames(range(run.start, run.end))
                turn = orientation(first := next(decoded))
                frames = (upright(frame.to_ndarray(format="rgb24"), turn) for frame in chain([first], decoded))
                times = (video.index.times[run.start : run.end] - video.index.times[run.start]).tolist()
                aspect = video.index.pixel_aspect ** (-1 if turn[0] else 1)
                write_video(path, frames, video.index.rate, times=times, pixel_aspect=aspect)
            except VideoError as error:
                failures.append(str(error))
    return failures
