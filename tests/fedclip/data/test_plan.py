import random
from collections import Counter
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest

from fedclip import FedclipError
from fedclip.data.dataset import load_dataset
from fedclip.data.order import deal, memory_plan, through_buffer
from fedclip.data.plan import plan_epoch
from fedclip.pixels import frame_bytes
from fedclip.runs.prepare import prepare
from fedclip.settings import ClipSettings
from fedclip.video.index import VideoIndex
from tests.helpers import table_config, write_numbered


def dataset_of(folder, rows, **keys):
    text = "video,start_frame,end_frame,label,who\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
    return load_dataset(table_config(folder, text, **{"data__val_share": 0, **keys}), labels_only=True)


def clips_of(plan, dataset):
    return [
        (plan.videos[video].name, tuple(frames), dataset.classes[label])
        for video, frames, label in zip(plan.video, plan.frames.tolist(), plan.label, strict=True)
    ]


@pytest.mark.parametrize("seed", range(25))
def test_every_order_gives_the_clips_of_the_rule_once(tmp_path, seed):
    draw, rows, labels = random.Random(seed), [], {}
    frames, stride, short = draw.randint(1, 5), draw.randint(1, 3), draw.choice(["loop", "drop"])
    for video in "uvw":
        labels[video] = []
        for _ in range(8):
            label, length = draw.choice(["a", "b", None]), draw.randint(1, 40)
            rows += [(video, len(labels[video]), len(labels[video]) + length - 1, label)] if label else []
            labels[video] += [label] * length
    expected = []
    for video, line in labels.items():
        for label, group in groupby(range(len(line)), line.__getitem__):
            run = list(group)
            for clip in range(max(len(run) // (frames * stride), short == "loop") if label else 0):
                expected.append(
                    (video, tuple(run[(clip * frames + n) * stride % len(run)] for n in range(frames)), label)
                )
    draw.shuffle(rows)
    for order in ("sequential", "mixed", "shuffled"):
        keys = {"frames": frames, "stride": stride, "short": short, "order": order, "buffer": 7, "streams": 2}
        dataset = dataset_of(tmp_path, rows, **{f"clips__{key}": value for key, value in keys.items()})
        plan = plan_epoch(dataset, "train", seed)
        clips = clips_of(plan, dataset)
        assert sorted(clips) == sorted(expected)
        assert clips == clips_of(plan_epoch(dataset, "train", seed), dataset)
        assert (plan.read_rank < np.arange(len(plan)) + plan.buffer).all()
        if order == "sequential":
            assert len(list(groupby(video for video, *_ in clips))) == len({video for video, *_ in clips})
            assert sorted(clips, key=lambda clip: clip[0]) == expected


def test_random_takes_one_clip_from_every_interval(tmp_path):
    rows = [("v", 0, 299, "a"), ("v", 300, 599, "a"), ("v", 600, 603, "b")]
    dataset = dataset_of(tmp_path, rows, clips__order="random", clips__span=2.0, clips__short="drop")
    epochs = [sorted(plan_epoch(dataset, "train", epoch).frames.tolist()) for epoch in range(20)]
    for first, second, short in epochs:
        assert first[-1] < 300 <= second[0] and np.diff(first).tolist() == [15] * 3 and short == [600, 601, 602, 603]
    assert len({clips[0][0] for clips in epochs}) > 10


def test_fitted_clips_spread_over_their_run(tmp_path):
    dataset = dataset_of(tmp_path, [("v", 0, 59, "a"), ("v", 60, 139, "b"), ("v", 140, 147, "a")], clips__stride="fit")
    assert dataset.clips.span == 2
    expected = [[7, 22, 37, 52], [70, 90, 110, 130], [141, 143, 145, 147]]
    assert plan_epoch(dataset, "train", augment=False).frames.tolist() == expected


def test_background_is_asked_about_capped_anew_and_whole_in_validation(tmp_path):
    rows = [("v", 0, 79, "a"), ("v", 880, 959, "b")]
    assert "83% of the frames have no label" in next(dataset_of(tmp_path, rows).open_questions())
    dataset = dataset_of(tmp_path, rows, data__background="idle")
    first, second = (clips_of(plan_epoch(dataset, "train", epoch), dataset) for epoch in (0, 1))
    assert Counter(label for *_, label in first) == {"a": 10, "b": 10, "idle": 20}
    assert set(first) != set(second) and len(second) == 40
    assert len(plan_epoch(dataset, "train", augment=False)) == 120


def test_mirroring_is_off_by_default_and_swaps_labels(tmp_path):
    rows = [("v", 0, 799, "left"), ("v", 800, 807, "right")]
    assert not plan_epoch(dataset_of(tmp_path, rows), "train").views[:, 3].any()
    plan = plan_epoch(dataset_of(tmp_path, rows, clips__mirror=0.5, clips__mirror_swap=[["left", "right"]]), "train")
    assert 30 < plan.views[:, 3].sum() < 70
    assert (plan.label == (plan.frames[:, 0] >= 800) ^ (plan.views[:, 3] > 0)).all()


@pytest.mark.parametrize("group", ["who", r"^(p\d+)_"])
def test_held_out_videos_cover_the_classes_and_keep_people_apart(tmp_path, group):
    rows = [(f"p{who}_{label}", 0, 20, label, who) for who in range(10) for label in "abc" if label != "c" or who < 2]
    for seed in range(5):
        dataset = dataset_of(tmp_path, rows, data__val_share=0.2, data__group=group, train__seed=seed)
        train, val = (
            {(run.video.name[:2], run.label) for run in dataset.splits[name].runs} for name in ("train", "val")
        )
        assert not {who for who, _ in train} & {who for who, _ in val}
        assert {label for _, label in train} == {label for _, label in val} == set("abc")
        assert "videos are held out" in dataset.problems[0]


def test_one_video_cannot_validate_itself(tmp_path):
    write_numbered(tmp_path / "v.mp4", 21)
    dataset = dataset_of(tmp_path, [("v", 0, 20, "a")], data__val_share=0.2)
    with pytest.raises(FedclipError, match="no video can be held out"):
        prepare(dataset.config)


def test_a_class_that_holding_out_takes_from_training_is_named(tmp_path):
    dataset = dataset_of(tmp_path, [("u", 0, 20, "a"), ("v", 0, 20, "b")], data__val_share=0.2)
    (run,) = dataset.splits["val"].runs
    assert f"that leaves nothing of {run.label!r} to train on" in dataset.problems[1]


def test_dealing():
    assert deal(6, 2, 6, 0, 0) == [[0, 2, 4], [1, 3, 5]]
    assert deal(1, 3, 6, 0, 0) == [[0], [], []]
    deals = [deal(8, 3, 8, 0, step) for step in range(30)]
    assert all(sorted(shares) == [[0, 3, 6], [1, 4, 7], [2, 5]] for shares in deals)
    assert {shares.index([2, 5]) for shares in deals} == {0, 1, 2}


def test_the_buffer_mixes_within_its_memory():
    out = through_buffer(np.zeros(1000, int), 50, 1, np.random.default_rng(0))
    assert sorted(out) == [*range(1000)] and 8 < np.abs(out - np.arange(1000)).mean() < 25
    for pixels, frames in ((160 * 120, 900_000), (1280 * 720, 1500), (3840 * 2160, 90_000)):
        streams, buffer, room = memory_plan(ClipSettings(), [replace(VideoIndex.assumed(frames, 25), pixels=pixels)])
        assert buffer < room and streams * (pixels * 24 + frames * 40) + room * 16 * frame_bytes(224) <= 1200 * 2**20


@pytest.mark.parametrize("seed", range(5))
def test_no_clip_leaves_the_buffer_before_it_can_have_been_read(seed):
    draw = np.random.default_rng(seed)
    labels, size = draw.integers(0, 9, 40).repeat(draw.integers(1, 30, 40)), int(draw.integers(1, 700))
    out = through_buffer(labels, size, seed + 1, draw)
    assert sorted(out) == [*range(len(labels))] and (out < np.arange(len(out)) + size).all()


def test_mixed_order_spreads_the_classes_more_evenly_than_a_full_shuffle(tmp_path):
    rows = [(f"v{n}", 0, 79, "aaaabbcd"[n % 8]) for n in range(320)]

    def unevenness(order):
        labels = plan_epoch(dataset_of(tmp_path, rows, clips__order=order), "train").label
        return np.eye(4)[labels].reshape(-1, 32, 4).sum(1).std(0).mean()

    assert unevenness("mixed") < unevenness("shuffled") / 2


def test_only_training_clips_are_warped(tmp_path):
    dataset = dataset_of(tmp_path, [("v", 0, 799, "a"), ("v", 800, 1599, "b")], clips__warp=1)
    plan, plain = plan_epoch(dataset, "train"), plan_epoch(dataset, "train", augment=False)
    angles = np.degrees([plan.view(clip).angle for clip in range(len(plan))])
    assert -15 < angles.min() < -13 and 13 < angles.max() < 15
    assert not any(plain.view(clip).is_warped for clip in range(len(plain)))


@pytest.mark.parametrize(
    ("keys", "first"),
    [({"clips__stride": 6}, [0, 6, 12, 18]), ({"clips__stride": "fit"}, [1, 7, 13, 19])],
)
def test_samplings_are_staggered_within_the_same_clips(tmp_path, keys, first):
    dataset = dataset_of(tmp_path, [("v", 0, 23, "a"), ("v", 24, 47, "b")], **keys)
    frames = plan_epoch(dataset, "train", augment=False, samplings=3).frames
    assert [frames[0, n::3].tolist() for n in range(3)] == [[frame + 2 * n for frame in first] for n in range(3)]
    assert (frames[1] == frames[0] + 24).all() and len(frames) == 2
