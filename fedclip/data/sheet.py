"""A contact sheet of training clips as the model will see them."""

from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from fedclip.data.dataset import Dataset
from fedclip.data.plan import plan_epoch
from fedclip.errors import FedclipError
from fedclip.files import replacing
from fedclip.tables import printable
from fedclip.video.source import ClipSource

ROWS, COLUMNS, CELL, CAPTION = 24, 8, 128, 20


def draw_sheet(dataset: Dataset, path: Path) -> None:
    """One row per clip, going round the classes."""
    plan = plan_epoch(dataset, "train")
    if not len(plan):
        raise FedclipError("the train split has no clips to draw")
    chosen = sorted((turn, int(clip)) for label in set(plan.label.tolist()) for turn, clip in _first(plan.label, label))
    clips = sorted((clip for _, clip in chosen[:ROWS]), key=lambda clip: plan.label[clip])
    shown = np.unique(np.linspace(0, plan.clips.frames - 1, COLUMNS).round().astype(int))
    sheet = Image.new("RGB", (COLUMNS * CELL, len(clips) * (CELL + CAPTION)), "white")
    pen = ImageDraw.Draw(sheet)
    for row, clip in enumerate(clips):
        video, top = plan.videos[plan.video[clip]], row * (CELL + CAPTION)
        caption = f"{dataset.classes[plan.label[clip]]}   ({video.name}, frame {plan.frames[clip, 0]})"
        pen.text((4, top + 3), printable(caption), "black", font_size=13)
        with closing(ClipSource(video, plan.clips, rgb=True)) as source:
            for column, frame in enumerate(source.read(plan.frames[clip, shown], plan.view(clip)).data):
                sheet.paste(Image.fromarray(frame).resize((CELL, CELL)), (column * CELL, top + CAPTION))
    try:
        with replacing(path) as scratch:
            sheet.save(scratch, Image.registered_extensions().get(path.suffix.lower(), "PNG"))
    except OSError as error:
        raise FedclipError(f"cannot write {path}: {error.strerror or error}") from None


def _first(labels: np.ndarray, label: int) -> enumerate[int]:
    return enumerate(np.flatnonzero(labels == label)[:ROWS].tolist())
