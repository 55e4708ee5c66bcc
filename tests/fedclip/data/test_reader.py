import json
import threading
from itertools import islice

import numpy as np
import psutil
import pytest
from PIL import Image

from fedclip import ClipReader
from fedclip.data.dataset import load_dataset
from fedclip.data.plan import plan_epoch
from fedclip.data.reader import read_clips
from fedclip.video.index import load_index
from fedclip.video.source import ClipSource
from tests.helpers import INTERVALS, cli, configured, read_numbers, table_config, write_numbered


@pytest.mark.parametrize("order", ["sequential", "mixed", "shuffled", "random"])
def test_pixels_are_those_of_the_plan_with_any_number_of_threads(numbered, order):
    labels = {(video, frame): label for video, first, last, label, _ in INTERVALS for frame in range(first, last + 1)}
    one, four = (list(ClipReader(configured(numbered, clips__order=order, clips__threads=n), "train")) for n in (1, 4))
    assert len(one) == (8 if order == "random" else 27)
    for clip, twin in zip(one, four, strict=True):
        numbers = read_numbers(clip.frames)
        assert clip.frames.shape == (4, 16, 16, 3) and np.array_equal(clip.frames, twin.frames)
        assert {labels[number] for number in numbers} == {clip.label} and clip.video == f"v{numbers[0][0]}.mp4"
        assert order == "random" or [frame for _, frame in numbers] == [clip.start_frame + 2 * n for n in range(4)]


def test_augmentation_is_drawn_once_per_clip(tmp_path):
    write_numbered(tmp_path / "v.mp4", 64, video=6)
    table = "video,start_frame,end_frame,label\nv,0,63,x\n"
    config = table_config(
        tmp_path, table, data__val_share=0, clips__framing="crop", clips__scale=[1.2, 1.5], clips__mirror=0.5
    )
    bottoms = np.stack([clip.frames[:, -1] > 127 for clip in ClipReader(config)])  # the video's bits never change
    assert (bottoms == bottoms[:, :1]).all() and not (bottoms == bottoms[:1]).all()


def test_one_long_recording_is_mixed(tmp_path):
    write_numbered(tmp_path / "v.mp4", 4000, key_every=100)
    config = table_config(tmp_path, "video,start,end,label\nv,0,160,x\n", data__val_share=0, clips__buffer=20)
    starts = [clip.start_frame for clip in islice(ClipReader(config), 40)]
    assert len({start // 500 for start in starts}) >= 7


def test_a_resumed_epoch_decodes_only_what_is_left(numbered, monkeypatch):
    plan = plan_epoch(load_dataset(configured(numbered)), "train")
    whole, read, calls = list(read_clips(plan)), ClipSource.read, []
    monkeypatch.setattr(ClipSource, "read", lambda *arguments: calls.append(1) or read(*arguments))
    assert all(np.array_equal(a.data, b.data) for a, b in zip(read_clips(plan, 20), whole[20:], strict=True))
    assert len(calls) == 7


def test_an_abandoned_reader_leaves_no_threads_or_files(numbered):
    before = threading.active_count(), psutil.Process().num_fds()
    clips = iter(ClipReader(configured(numbered)))
    next(clips)
    clips.close()
    assert threading.active_count() <= before[0] and psutil.Process().num_fds() <= before[1]


def test_inspect_reports_what_is_amiss(tmp_path, capsys):
    write_numbered(tmp_path / "v.mp4", 100)
    rows = "v,0,1,a,train\nv,1,2,b,train\nv,1,2,c,train\nv,2,2.1,b,train\nv,3,9,a,val\n"
    (tmp_path / "l.csv").write_text("video,start,end,label,split\n" + rows)
    (recipe := tmp_path / "r.toml").write_text(
        '[data]\nformat="intervals"\nvideos="."\nlabels="l.csv"\n[clips]\nframes=2'
    )
    found = json.loads(cli(capsys, "inspect", recipe, "--json", "--sheet", tmp_path / "sheet.png")[1])
    train = found["splits"]["train"]
    assert (train["videos"], train["intervals"], train["clips"], train["short_runs_looped"]) == (1, 4, 4, 1)
    text = cli(capsys, "inspect", recipe)[1]
    for expected in (
        "l.csv:6: the interval goes past the end",
        "so it is left out",
        "more than one split",
        "no clips of 'b'",
    ):
        assert expected in " ".join(found["problems"]) and expected in text
    assert Image.open(tmp_path / "sheet.png").height > 4 * 128


def test_extract_stays_inside_its_folder(tmp_path, capsys):
    write_numbered(tmp_path / "v.mp4", 75)
    (tmp_path / "l.csv").write_text("video,start,end,label\nv,0,1,../x\nv,1,2,open/close\nv,2,3,open:close\n")
    (recipe := tmp_path / "r.toml").write_text('[data]\nformat="intervals"\nvideos="."\nlabels="l.csv"\nval_share=0')
    out = tmp_path / "out"
    assert cli(capsys, "extract", recipe, out)[0] == 0
    assert [len(load_index(file)) for file in out.glob("train/*/*.mp4")] == [25] * 3
    clips = ClipReader(configured(data__videos=out, data__val_share=0, clips__stride=6))
    assert {clip.label: read_numbers(clip.frames)[1][1] for clip in clips} == {
        "_._x": 6,
        "open_close": 31,
        "open_close_2": 56,
    }
    assert "is not empty" in cli(capsys, "extract", recipe, out)[2]
