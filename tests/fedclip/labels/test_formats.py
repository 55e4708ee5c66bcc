import json
import random

import pytest

from fedclip import FedclipError
from fedclip.labels import read_labels
from fedclip.labels.timeline import DISPUTED, UNLABELLED, flatten
from fedclip.video.finder import VideoFinder
from tests.helpers import configured


def write(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def read(kind, path, fields="video label split", **keys):
    where = {"data__videos" if kind == "folders" else "data__labels": path}
    intervals = read_labels(configured(data__format=kind, **where, **keys).data)
    return [tuple(getattr(item, field) for field in fields.split()) for item in intervals]


def test_folders_with_and_without_splits_and_with_stray_files(tmp_path):
    write(
        tmp_path, dict.fromkeys(["train/a/1.MP4", "train/a/._1.MP4", "Val/b/2.avi", "train/.DS_Store", "Thumbs.db"], "")
    )
    assert read("folders", tmp_path) == [("Val/b/2.avi", "b", "val"), ("train/a/1.MP4", "a", "train")]
    assert read("folders", tmp_path / "train") == [("a/1.MP4", "a", None)]
    write(tmp_path, {"loose.mp4": ""})
    with pytest.raises(FedclipError, match=r"loose\.mp4 is not inside"):
        read("folders", tmp_path)


def test_ucf101_and_hmdb51_split_files(tmp_path):
    write(tmp_path, {"trainlist02.txt": "B/v1.avi 1\r\n", "testlist02.txt": "A/v2.avi\r\n"})
    assert read("ucf101", tmp_path, data__fold=2) == [("B/v1.avi", "B", "train"), ("A/v2.avi", "A", "val")]
    write(tmp_path, {"sit_up_test_split1.txt": "a[1]#&;!.avi 1 \nb.avi 0 \nc.avi 2 \n"})
    assert read("hmdb51", tmp_path) == [("sit_up/a[1]#&;!.avi", "sit_up", "train"), ("sit_up/c.avi", "sit_up", "val")]


def test_mpii_splits_by_subject(tmp_path):
    write(tmp_path, {"gt.csv": "17,s17,5,9,1, Background activity\n16,s16,1,4,2,open/close\n"})
    assert read("mpii", tmp_path / "gt.csv", "start end label split") == [
        (4, 9, "Background activity", "val"),
        (0, 4, "open/close", "train"),
    ]


def test_one_label_per_frame(tmp_path):
    texts = {"groundTruth/x.txt": "take\ntake\n1\n\n", "groundTruth/y.txt": "take\n", "mapping.txt": "0 take\n1 put\n"}
    write(tmp_path, texts | {"splits/train.split1.bundle": "x.txt\n", "splits/test.split1.bundle": "y.txt\n"})
    assert read("frame-labels", tmp_path, "video start end label split") == [
        ("x", 0, 2, "take", "train"),
        ("x", 2, 3, "put", "train"),
        ("y", 0, 1, "take", "val"),
    ]


def test_elan_applies_the_offset_and_follows_references(tmp_path):
    document = """<ANNOTATION_DOCUMENT><HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///x/a.wav"/>
    <MEDIA_DESCRIPTOR MEDIA_URL="file:///x/my%20film.mp4" TIME_ORIGIN="500"/></HEADER><TIME_ORDER>
    <TIME_SLOT TIME_SLOT_ID="1" TIME_VALUE="1000"/><TIME_SLOT TIME_SLOT_ID="2"/>
    <TIME_SLOT TIME_SLOT_ID="3" TIME_VALUE="3000"/></TIME_ORDER><TIER TIER_ID="hands">
    <ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a" TIME_SLOT_REF1="1" TIME_SLOT_REF2="2">
    <ANNOTATION_VALUE>wave</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>
    <ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="b" TIME_SLOT_REF1="2" TIME_SLOT_REF2="3">
    <ANNOTATION_VALUE/></ALIGNABLE_ANNOTATION></ANNOTATION></TIER><TIER TIER_ID="kind">
    <ANNOTATION><REF_ANNOTATION ANNOTATION_ID="c" ANNOTATION_REF="b"><ANNOTATION_VALUE>beat</ANNOTATION_VALUE>
    </REF_ANNOTATION></ANNOTATION></TIER></ANNOTATION_DOCUMENT>"""
    write(tmp_path, {"x.eaf": document})
    fields = "video start end label"
    assert read("elan", tmp_path, fields, data__tier="hands") == [("file:///x/my film.mp4", 1.5, 2.5, "wave")]
    assert read("elan", tmp_path, fields, data__tier="kind") == [("file:///x/my film.mp4", 2.5, 3.5, "beat")]
    with pytest.raises(FedclipError, match=r"hands, kind.*data\.tier"):
        read("elan", tmp_path)


def test_label_studio_counts_frames_at_its_own_rate(tmp_path):
    result = [{"type": "timelinelabels", "value": {"ranges": [{"start": 25, "end": 48}], "timelinelabels": ["x"]}}]
    annotations = [{"result": result}, {"result": result, "was_cancelled": True}]
    write(
        tmp_path,
        {"e.json": json.dumps([{"data": {"video": "/data/upload/1/0a1b2c3d-f.mp4"}, "annotations": annotations}])},
    )
    assert read("label-studio", tmp_path, "start end unit") == [(1, 2, "seconds")]
    assert read("label-studio", tmp_path, "start end", data__label_fps=12) == [(2, 4)]


def test_videos_are_found_by_any_fair_name_and_never_by_a_guess(tmp_path):
    write(tmp_path, dict.fromkeys(["day1/cam.mp4", "day2/cam.mp4", "day2/only.MOV", "v1.2.avi"], ""))
    finder = VideoFinder(tmp_path)
    for written, name in {
        "only": "day2/only.MOV",
        "v1.2": "v1.2.avi",
        "C:\\lab\\day1\\cam.mp4": "day1/cam.mp4",
        "/data/upload/1/0a1b2c3d-only.mov": "day2/only.MOV",
    }.items():
        assert finder.find(written, "here") == name
    for written, message in {
        "cam": "could be day1/cam.mp4, day2/cam.mp4",
        "day1/only": "t.csv:4: there is no video",
    }.items():
        with pytest.raises(FedclipError, match=message):
            finder.find(written, "t.csv:4")


@pytest.mark.parametrize("seed", range(30))
def test_overlaps_follow_the_rule_in_any_row_order(seed):
    draw = random.Random(seed)
    spans = [(start := draw.randrange(20), start + draw.randint(1, 6), draw.choice("ab")) for _ in range(12)]
    pieces, _ = flatten(spans, 30)
    found = [spans[owner][2] if owner >= 0 else owner for start, end, owner in pieces for _ in range(start, end)]
    for frame in range(30):
        covering = [(start, -end, label) for start, end, label in spans if start <= frame < end]
        winners = {label for *span, label in covering if tuple(span) == max(covering)[:2]}
        assert found[frame] == (DISPUTED if len(winners) > 1 else winners.pop() if winners else UNLABELLED)
