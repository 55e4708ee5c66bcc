import os
from fractions import Fraction

import av
import numpy as np
import pytest
import torch

from fedclip import ClipReader, FedclipError
from fedclip.data.dataset import load_dataset
from fedclip.errors import VideoError
from fedclip.models.model import Model, ModelInfo
from fedclip.settings import ClipSettings
from fedclip.video import container
from fedclip.video import index as indexing
from fedclip.video.framing import View
from fedclip.video.index import load_index
from fedclip.video.source import ClipSource, Video
from tests.helpers import numbered_frames, read_numbers, table_config, write_numbered


def encode(path, frames, codec="libx264", options=None, first_pts=0, prepare=None, convert=None, muxer=None):
    frames = list(frames)
    with av.open(path, "w", options=muxer) as file:
        stream = file.add_stream(codec, 25, {"g": "9", "qmax": "4", **(options or {})})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = "yuv420p"
        if prepare:
            prepare(stream)
        for number, picture in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame = frame.reformat(format=stream.codec_context.pix_fmt, **convert or {})
            frame.pts, frame.time_base = first_pts + number, Fraction(1, 25)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def source_of(path, rgb=True, **clips):
    return ClipSource(Video("v", path, load_index(path), None), ClipSettings(**{"size": 16, **clips}), rgb=rgb)


@pytest.mark.parametrize(
    ("name", "codec", "options", "first_pts"),
    [
        ("b-frames.mp4", "libx264", {"bf": "3"}, 0),
        ("open-gop.mp4", "libx264", {"x264-params": "open-gop=1"}, 0),
        ("late.mkv", "libx264", {}, 200),
        ("stream.ts", "libx264", {}, 0),
        ("unordered.avi", "libx264", {"bf": "2"}, 0),
        ("b-frames.avi", "mpeg4", {"bf": "2"}, 0),
        ("hevc.mp4", "libx265", {"x265-params": "log-level=none"}, 0),
        ("vp8.webm", "libvpx", {"qmin": "2", "qmax": "20", "b": "500k"}, 0),
    ],
)
def test_any_seek_gives_the_right_frames(tmp_path, name, codec, options, first_pts):
    source = source_of(encode(tmp_path / name, numbered_frames(60), codec, options, first_pts))
    assert np.allclose(source.video.index.times, np.arange(61) / 25)
    assert len(source.video.index.keys) > 3
    for first in np.random.default_rng(0).integers(0, 54, 20):
        wanted = first + np.array([0, 3, 6])
        assert [frame for _, frame in read_numbers(source.read(wanted, View(1)).data)] == wanted.tolist()


def test_an_edit_list_hides_frames(tmp_path):
    source = source_of(encode(tmp_path / "v.mp4", numbered_frames(30), first_pts=-5))
    assert [frame for _, frame in read_numbers(source.read(np.arange(25), View(1)).data)] == [*range(5, 30)]
    assert len(source.video.index) == 25


def test_metadata_that_is_not_utf8(tmp_path):
    path = encode(
        tmp_path / "v.avi", numbered_frames(5), "mpeg4", prepare=lambda s: s.container.metadata.update(title="ZZZZ")
    )
    path.write_bytes(path.read_bytes().replace(b"ZZZZ", b"\xe9\xff\xfe\xe9"))
    assert read_numbers(source_of(path).read(np.arange(5), View(1)).data) == [(0, frame) for frame in range(5)]


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_rotated_video_is_upright(tmp_path, degrees):
    stored = (np.rot90(frame, -degrees // 90) for frame in numbered_frames(8, video=5))
    path = encode(tmp_path / "v.mov", stored, prepare=lambda stream: stream.set_display_rotation(degrees))
    assert read_numbers(source_of(path).read(np.array([7]), View(1)).data) == [(5, 7)]


def test_a_crop_has_true_proportions_and_whole_keeps_all(tmp_path):
    picture = np.zeros((32, 32, 3), np.uint8)
    picture[:, 8:24] = 255  # shown twice as wide, it is the square in the middle

    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    path = encode(tmp_path / "v.mp4", [picture], prepare=widen)
    assert source_of(path, framing="centre-crop").read(np.array([0]), View(1)).data.min() > 240
    assert source_of(path).read(np.array([0]), View(1)).data.mean() == pytest.approx(127, abs=4)


@pytest.mark.parametrize(
    ("layout", "matrix", "space", "span"), [("yuv420p", "ITU709", 1, 2), ("yuv444p10le", "ITU601", 6, 1)]
)
def test_colours_are_true_for_the_reader_and_the_model(tmp_path, layout, matrix, space, span):
    def tag(stream):
        stream.codec_context.pix_fmt, stream.codec_context.colorspace, stream.codec_context.color_range = (
            layout,
            space,
            span,
        )

    picture = np.full((32, 32, 3), (200, 60, 30), np.uint8)
    path = encode(
        tmp_path / "v.mp4", [picture], prepare=tag, convert={"dst_colorspace": matrix, "dst_color_range": span}
    )
    assert np.abs(source_of(path).read(np.array([0]), View(1)).data - picture[0, 0].astype(int)).max() <= 3
    pixels = source_of(path, rgb=False, size=15).read(np.array([0]), View(1))
    model = Model(torch.nn.Identity(), ModelInfo("", [], ClipSettings(size=15), [0] * 3, [1 / 255] * 3))
    rgb = model.inputs(torch.from_numpy(pixels.data[None]), [pixels.colour])
    assert np.abs(rgb.permute(0, 2, 3, 4, 1).numpy() - picture[0, 0]).max() <= 3


def test_seconds_follow_real_timestamps_at_a_variable_rate(tmp_path):
    times = [*np.arange(10) / 10, *(1 + np.arange(60) / 30)]
    write_numbered(tmp_path / "v.mp4", 70, 30, times=times)
    config = table_config(
        tmp_path, "video,start,end,label\nv,0.5,1.5,x\n", data__val_share=0, clips__stride=1, clips__order="sequential"
    )
    clips = [[frame for _, frame in read_numbers(clip.frames)] for clip in ClipReader(config, "train")]
    assert clips[:2] == [[5, 5, 5, 6], [6, 6, 7, 7]]
    assert (len(clips), clips[-1]) == (7, [19, 20, 21, 22])


def test_rates_are_brought_to_the_commonest(tmp_path):
    for number, fps in enumerate([30, 30, 60]):
        write_numbered(tmp_path / f"v{number}.mp4", fps, fps, video=number)
    table = "video,start,end,label\n" + "".join(f"v{number},0,1,x\n" for number in range(3))
    for fps, expected in (("auto", [0, 4, 8, 12]), ("native", [0, 2, 4, 6])):
        clips = ClipReader(table_config(tmp_path, table, data__val_share=0, clips__fps=fps), "train")
        (first,) = (clip for clip in clips if (clip.video, clip.start_frame) == ("v2.mp4", 0))
        assert read_numbers(first.frames) == [(2, frame) for frame in expected]


def test_the_index_is_cached_elsewhere_and_renewed(tmp_path, monkeypatch):
    path = write_numbered(tmp_path / "v.mp4", 10)
    with monkeypatch.context() as patch:
        patch.setattr(indexing, "_decode_all", None)
        assert len(load_index(path)) == 10
        patch.setattr(indexing, "build_index", None)
        assert len(load_index(path)) == 10
    assert os.listdir(tmp_path) == ["v.mp4"]
    assert len(load_index(write_numbered(path, 12))) == 12


def test_damaged_files_are_named_and_skipped_up_to_a_share(tmp_path):
    write_numbered(tmp_path / "good.mp4", 40)
    (tmp_path / "empty.mp4").touch()
    whole = encode(tmp_path / "cut.mp4", numbered_frames(400), muxer={"movflags": "faststart"}).read_bytes()
    (tmp_path / "cut.mp4").write_bytes(whole[: len(whole) * 3 // 4])
    table = "video,start,end,label\ngood,0,1,x\nempty,0,1,x\ncut,0,1,x\n"
    dataset = load_dataset(table_config(tmp_path, table, data__val_share=0))
    assert dataset.damaged.keys() == {"empty.mp4", "cut.mp4"} and "cut short" in dataset.damaged["cut.mp4"]
    with pytest.raises(FedclipError, match=r"67% of the data is unreadable, over data\.max_lost"):
        dataset.check_lost()
    with pytest.warns(UserWarning, match="it is skipped"):
        assert len(list(ClipReader(table_config(tmp_path, table, data__val_share=0, data__max_lost=0.7)))) == 3


def test_damage_inside_a_file_costs_only_its_own_clips(tmp_path):
    path = write_numbered(tmp_path / "v.mp4", 96)
    content, place = bytearray(path.read_bytes()), load_index(path).keys[3, 2]
    content[place : place + 12] = b"\xff" * 12
    path.write_bytes(content)
    config = table_config(
        tmp_path, "video,start_frame,end_frame,label\nv,0,95,x\n", data__val_share=0, data__max_lost=0.3
    )
    with pytest.warns(UserWarning, match=r"v\.mp4"):
        clips = list(ClipReader(config))
    assert 9 <= len(clips) < 12
    assert all(read_numbers(clip.frames) == [(0, clip.start_frame + 2 * n) for n in range(4)] for clip in clips)


def test_frames_over_the_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(container, "MAX_PIXELS", 31 * 31)
    with pytest.raises(VideoError, match="32 × 32 are over the limit"):
        load_index(write_numbered(tmp_path / "v.mp4", 2))


@pytest.mark.parametrize("shape", [(24, 32), (200, 300)])
@pytest.mark.parametrize(
    ("warp", "centre", "area"),
    [
        ({"angle": 1e-6}, (12, 12), 64),
        ({"shift_x": -0.25, "shift_y": 0.125}, (20, 8), 64),
        ({"angle": np.pi / 2}, (12, 20), 64),
        ({"growth": np.log(1.5)}, (10, 10), 144),
        ({"stretch": np.log(2)}, (14, 8), 64),
    ],
)
def test_a_warp_moves_the_picture_and_leaves_black_around_it(tmp_path, shape, warp, centre, area):
    picture = np.zeros((*shape, 3), np.uint8)
    picture[shape[0] // 4 : shape[0] // 2, shape[1] // 4 : shape[1] // 2] = 255
    source = source_of(encode(tmp_path / "v.mp4", [picture]), size=32)
    light = source.read(np.array([0]), View(1, **warp)).data[0].mean(-1) / 255
    assert [np.average(np.arange(32) + 0.5, weights=light.sum(axis)) for axis in (0, 1)] == pytest.approx(
        centre, abs=0.3
    )
    assert light.sum() == pytest.approx(area, rel=0.1)
