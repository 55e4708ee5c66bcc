"""The right answers of the real data that may lie beside the checkout."""

import numpy as np
import pytest

from fedclip.data.dataset import load_dataset
from fedclip.data.inspection import inspect
from fedclip.labels import read_labels
from fedclip.settings import ClipSettings
from fedclip.video.framing import View
from fedclip.video.index import load_index
from fedclip.video.source import ClipSource, Video
from tests.helpers import configured

PAPER = {"clips__frames": 16, "clips__stride": 1, "clips__short": "drop", "data__background_share": 1}


def found(kind, videos=None, labels=None, **keys):
    paths = {key: path for key, path in {"data__videos": videos, "data__labels": labels}.items() if path}
    return inspect(load_dataset(configured(data__format=kind, **paths, **PAPER, **keys), labels_only=not videos))


def counts(facts, key):
    return [split[key] for split in facts["splits"].values()]


def test_sets_with_videos(shared):
    facts = found("folders", shared / "gestures/folders")
    assert (len(facts["classes"]), counts(facts, "videos")) == (17, [654, 226])
    facts = found("intervals", shared / "gestures/untrimmed", shared / "gestures/untrimmed/intervals.csv")
    assert (counts(facts, "videos"), sum(counts(facts, "intervals")), counts(facts, "clips")) == (
        [16, 4],
        232,
        [2446, 842],
    )
    facts = found("folders", shared / "ut-interaction")
    assert (len(facts["classes"]), counts(facts, "videos"), facts["damaged"]) == (6, [83, 37], {})
    facts = found("intervals", shared / "kth", shared / "kth/intervals.csv", data__frame_base=1, data__val_share=0)
    assert (counts(facts, "intervals"), counts(facts, "clips")) == ([24, 0], [131, 0])


def test_mpii(shared):
    facts = found("mpii", labels=next((shared / "labels/mpii").glob("*.csv")), data__background=False)
    assert (len(facts["classes"]), counts(facts, "videos")) == (65, [33, 11])
    assert (counts(facts, "intervals"), counts(facts, "clips")) == ([3774, 1835], [34271, 17104])
    assert round(facts["splits"]["val"]["clips_by_class"][facts["background"]] / 17104, 3) == 0.224


@pytest.mark.parametrize(
    ("kind", "folder", "classes", "videos"),
    [
        ("ucf101", "ucf101", 101, [9537, 3783]),
        ("hmdb51", "hmdb51", 51, [3570, 1530]),
        ("frame-labels", "gtea", 11, [21, 7]),
    ],
)
def test_official_splits(shared, kind, folder, classes, videos):
    facts = found(kind, labels=shared / "labels" / folder)
    assert (len(facts["classes"]), counts(facts, "videos")) == (classes, videos)


def test_tables_with_their_own_columns(shared):
    columns = {"start_frame": "t_start", "end_frame": "t_end"}
    facts = found(
        "intervals", labels=shared / "labels/ipn-hand/Annot_List.txt", data__columns=columns, data__frame_base=1
    )
    assert (len(facts["classes"]), sum(counts(facts, "videos")), sum(counts(facts, "intervals"))) == (14, 200, 5649)
    columns = {"video": "video_id", "start": "start_timestamp", "end": "stop_timestamp", "label": "verb"}
    facts = found("intervals", labels=shared / "labels/epic100/EPIC_100_validation.csv", data__columns=columns)
    assert (sum(counts(facts, "videos")), sum(counts(facts, "intervals"))) == (138, 9668)


def test_annotation_tools(shared):
    elan = shared / "labels/elan"
    (file,) = elan.glob("*.eaf")
    tier = file.read_text().split('TIER_ID="gestures"')[1].split("</TIER>")[0]
    intervals = read_labels(configured(data__format="elan", data__labels=elan, data__tier="gestures").data)
    assert len(intervals) == tier.count("<ANNOTATION_VALUE>") - tier.count("<ANNOTATION_VALUE></") > 0
    folder = shared / "labels/label-studio"
    config = configured(data__format="label-studio", data__labels=folder, data__videos=folder, data__val_share=0)
    runs = load_dataset(config).splits["train"].runs
    assert [run[1:] for run in runs] == [(0, 5, "Car"), (5, 18, "croquet_ball")]  # 4 / 25 s and 15 / 25 s at 29.97 fps


FRAMES = {
    "unordered_timestamps.avi": 164,
    "Golf_Tips_*.avi": 89,
    "video_0.mov": 3,
    "video_90.mov": 3,
    "flipping_a_pancake.mkv": 310,
    "av1_video.mkv": 125,
    "testsrc2_vp8.webm": 30,
    "discard_first_keyframe.mp4": 25,
    "test_non_zero_start.mp4": 12,
    "nasa_13013.mp4": 390,
    "h265_10bits.mp4": 30,
    "bt709_full_range.mp4": 30,
    "testsrc2_odd_height_and_width_vp9.mp4": 25,
    "demo.mp4": 280,
    "testsrc2_mpeg4.mp4": 1,
    "0_1_4.avi": 108,
}


@pytest.mark.parametrize(("name", "frames"), FRAMES.items())
def test_awkward_videos(shared, name, frames):
    path = next(shared.rglob(name))
    video = Video(name, path, load_index(path), None)
    assert (len(video.index), video.index.times[0]) == (frames, 0)
    source = ClipSource(video, ClipSettings(size=24))
    whole = source.read(np.arange(frames), View(1)).data
    for wanted in (np.arange(frames - 1, frames), np.arange(frames // 2, frames, 7)):
        assert np.array_equal(source.read(wanted, View(1)).data, whole[wanted])
