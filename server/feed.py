"""The batches of a run, step by step, across its epochs."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice

from fedclip.data.dataset import Dataset
from fedclip.data.order import deal
from fedclip.data.plan import plan_epoch
from fedclip.data.reader import read_clips
from fedclip.errors import VideoError
from fedclip.pixels import Batch, Pixels
from fedclip.settings import TrainSettings

Labelled = tuple[Pixels, int]


@dataclass
class StepClips:
    clips: list[Labelled | None] = field(default_factory=list)  # None where a clip is unreadable
    unreadable: list[tuple[str, str]] = field(default_factory=list)  # the video and the cause


def batches(dataset: Dataset, first_step: int, last_step: int, per_epoch: int) -> Generator[StepClips, None, None]:
    """Steps count from 0. Nothing before `first_step` is decoded."""
    size, step = dataset.config.train.batch_size, first_step
    while step < last_step:
        epoch, done = divmod(step, per_epoch)
        plan = plan_epoch(dataset, "train", epoch)
        with closing(read_clips(plan, done * size)) as reader:
            numbered = enumerate(reader, done * size)
            for _ in range(min(per_epoch - done, last_step - step)):
                batch = StepClips()
                for number, pixels in islice(numbered, size):
                    if isinstance(pixels, VideoError):
                        batch.unreadable.append((plan.videos[plan.video[number]].name, str(pixels)))
                    batch.clips.append((pixels, int(plan.label[number])) if isinstance(pixels, Pixels) else None)
                step += 1
                yield batch


def shares_of(
    clips: list[Labelled | None], clients: list[int], train: TrainSettings, step: int
) -> dict[int, list[Labelled]]:
    """The clips of each client that gets any."""
    dealt = deal(len(clips), len(clients), train.batch_size, train.seed, step)
    shares = {client: [c for n in places if (c := clips[n])] for client, places in zip(clients, dealt, strict=True)}
    return {client: share for client, share in shares.items() if share}


def batch_of(share: list[Labelled]) -> Batch:
    return Batch.of([pixels for pixels, _ in share], [label for _, label in share])
