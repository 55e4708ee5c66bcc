"""With a network whose answer is known: it names the brightest colour."""

import json
import socket
import threading
import time

import av
import numpy as np
import pytest
import torch

from fedclip import SlidingClassifier, load_model
from fedclip.inference.live import watch
from fedclip.labels import read_labels
from fedclip.models.initial import initial_replicas
from fedclip.models.model import ModelInfo
from fedclip.models.store import save_model
from fedclip.settings import ClipSettings
from fedclip.video.writer import write_video
from tests.helpers import cli, configured, table_config

CLASSES = ["=red", "<b>green</b> & -->", "blue"]
FACTORY = ("--factory", f"{__name__}:Brightest")


class Brightest(torch.nn.Module):
    def __init__(self, _classes):
        super().__init__()

    def forward(self, clips):
        return 8 * clips.mean((2, 3, 4))


def colours(seconds, fps):
    return [np.full((32, 32, 3), 255 * np.eye(3)[colour], np.uint8) for colour in seconds for _ in range(fps)]


@pytest.fixture
def model(tmp_path):
    info = ModelInfo("own:Brightest", CLASSES, ClipSettings(frames=4, stride=2, fps=20.0, size=16), [0] * 3, [1] * 3)
    save_model(tmp_path / "model.safetensors", {}, info)
    write_video(tmp_path / "v.mp4", colours([0, 0, 1, 2, 2, 2], 40), 40)
    return tmp_path / "model.safetensors"


def predict(capsys, model, *arguments):
    return cli(capsys, "predict", model, *arguments, *FACTORY)


def test_predict_loops_short_videos_and_goes_on_after_a_bad_one(model, tmp_path, capsys):
    write_video(tmp_path / "short.mp4", colours([1], 1), 25)
    (tmp_path / "bad.mp4").write_text("no video")
    status, out, error = predict(capsys, model, tmp_path, "--json")
    assert [json.loads(line)["label"] for line in out.splitlines()] == [CLASSES[1], "blue"]
    assert status == 1 and "bad.mp4" in error
    assert json.loads(predict(capsys, model, tmp_path / "v.mp4", "--json", "--threshold", 0.9)[1])["label"] is None


def test_many_videos_side_by_side_give_the_answers_of_each_alone(model, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("fedclip.inference.workers.cores", lambda: 3)
    videos = [tmp_path / f"{number}.mp4" for number in range(30)]
    for number, video in enumerate(videos):
        write_video(video, colours([number % 3], 1 + number * 7 % 20), 25)
    videos[4].write_text("no video")
    status, together, error = predict(capsys, model, *videos, "--json")
    assert together == "".join(predict(capsys, model, video, "--json")[1] for video in videos)
    assert status == 1 and "4.mp4" in error and len(together.splitlines()) == 29
    assert predict(capsys, model, *videos, "--out", tmp_path / "out")[1].startswith("29 written")


def test_a_timeline_in_every_format(model, tmp_path, capsys):
    segments = json.loads(predict(capsys, model, tmp_path / "v.mp4", "--timeline", "--json")[1])["segments"]
    assert [segment["label"] for segment in segments] == CLASSES
    assert [segment["end"] for segment in segments] == pytest.approx([2, 3, 6], abs=0.1)
    table = predict(capsys, model, tmp_path / "v.mp4", "--timeline", "--format", "csv")[1]
    read_back = [(item.start, item.end, item.label) for item in read_labels(table_config(tmp_path, table).data)]
    assert read_back == [(item["start"], item["end"], item["label"]) for item in segments] and ",=red" not in table
    subtitles = predict(capsys, model, tmp_path / "v.mp4", "--timeline", "--format", "vtt")[1]
    assert subtitles.startswith("WEBVTT\n\n00:00:00.000 --> 00:00:0") and subtitles.count("-->") == 3
    assert "&lt;b&gt;green" in subtitles


def test_finished_results_are_skipped_and_stale_ones_are_not(model, tmp_path, capsys):
    for day in ("a", "b"):
        (tmp_path / "in" / day).mkdir(parents=True)
        write_video(tmp_path / "in" / day / "cam.mp4", colours([0], 9), 25)
    arguments = (tmp_path / "in", "--out", tmp_path / "out")
    assert predict(capsys, model, *arguments)[1].startswith("2 written")
    write_video(tmp_path / "in/b/cam.mp4", colours([2], 9), 25)
    assert predict(capsys, model, *arguments)[1].endswith("1 already there\n")
    assert json.loads((tmp_path / "out/b/cam.mp4.json").read_text())["label"] == "blue"
    assert predict(capsys, model, *arguments, "--timeline")[1].startswith("2 written")
    assert predict(capsys, model, tmp_path / "in/a", "--out", tmp_path / "flat")[0] == 0
    assert "is not a result for" in predict(capsys, model, tmp_path / "in/b", "--out", tmp_path / "flat")[2]


def test_evaluate_matches_classes_by_name(model, tmp_path, capsys):
    (recipe := tmp_path / "r.toml").write_text('[data]\nformat="intervals"\nvideos="."\nlabels="l.csv"')
    table = "video,start,end,label,split\nv,0,1.7,=red,val\nv,2,3,=red,test\nv,3.3,5,Blue,val\nv,5,6,=red,val\n"
    (tmp_path / "l.csv").write_text(table)
    metrics = json.loads(cli(capsys, "evaluate", model, recipe, "--json", *FACTORY)[1])
    assert (metrics["clips"], metrics["segments"], metrics["clip_top1"]) == (10, 3, 0.8)
    assert (metrics["segment_top1"], metrics["majority_baseline"], metrics["edit"]) == pytest.approx(
        (2 / 3, 0.6, 2 / 3)
    )
    assert (metrics["frame_accuracy"], metrics["f1@50"]) == pytest.approx((3.4 / 4.4, 0.8))
    assert "=red as blue: 2" in (tmp_path / "model-val-confusion.svg").read_text()
    (tmp_path / "l.csv").write_text(table.replace("Blue", "teal"))
    assert "the model has no class 'teal'" in cli(capsys, "evaluate", model, recipe, *FACTORY)[2]


@pytest.mark.parametrize(("samplings", "right"), [(1, 0), (3, 1)])
def test_a_clip_is_scored_by_the_mean_of_its_samplings(tmp_path, capsys, samplings, right):
    clips = ClipSettings(frames=4, stride=3, fps=24.0, size=16, samplings=samplings)
    save_model(model := tmp_path / "m.safetensors", {}, ModelInfo("own:Brightest", CLASSES, clips, [0] * 3, [1] * 3))
    write_video(tmp_path / "v.mp4", colours([0, 2, 2] * 8, 1), 24)
    (recipe := tmp_path / "r.toml").write_text('[data]\nformat="intervals"\nvideos="."\nlabels="l.csv"')
    (tmp_path / "l.csv").write_text("video,start,end,label,split\nv,0,1,blue,val\n")
    metrics = json.loads(cli(capsys, "evaluate", model, recipe, "--json", *FACTORY)[1])
    assert (metrics["clips"], metrics["clip_top1"]) == (2, right)


@pytest.mark.parametrize("fps", [5, 20, 60])
def test_the_sliding_classifier_samples_by_time(model, fps):
    classifier = SlidingClassifier(load_model(model, factory=Brightest))
    found = [item for n, frame in enumerate(colours([0, 2], fps)) if (item := classifier.push(frame, n / fps))]
    assert 8 <= len(found) <= 9 and found[0].seconds == pytest.approx(0.35, abs=0.06)
    assert {item.label for item in found if item.seconds < 1} == {"=red"}
    assert {item.label for item in found if item.seconds > 1.4} == {"blue"}


def test_live_on_a_stream_skips_windows_when_the_model_is_slow(model):
    class Slow(Brightest):
        def forward(self, clips):
            time.sleep(0.6)
            return super().forward(clips)

    def send(listener):
        with listener.accept()[0] as peer, av.open(peer.makefile("wb", 0), "w", "mpegts") as file:
            stream = file.add_stream("libx264", 20, {"tune": "zerolatency"}, width=32, height=32)
            for picture in colours([0, 0, 2], 20):
                file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
                time.sleep(0.05)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=send, args=[listener], daemon=True).start()
        found = list(watch(load_model(model, factory=Slow), f"tcp://127.0.0.1:{listener.getsockname()[1]}"))
    assert 2 <= len(found) < 10 and (found[0].label, found[-1].label) == ("=red", "blue")


def test_live_on_a_short_file_and_a_camera_that_is_not_there(model, tmp_path, capsys):
    write_video(tmp_path / "short.mp4", colours([2], 3), 25)
    assert cli(capsys, "live", model, tmp_path / "short.mp4", *FACTORY)[1].endswith("blue\n")
    status, _, error = cli(capsys, "live", model, 99, *FACTORY)
    assert status == 1 and "cannot open camera 99" in error


@pytest.mark.parametrize("name", ["tiny", "x3d_xs", "slowfast_r50", "tsm:resnet18"])
def test_onnx_gives_the_same_logits(name, tmp_path, capsys):
    onnxruntime = pytest.importorskip("onnxruntime")
    config = configured(model__name=name, model__pretrained=False, clips__size=32)
    start, (state, _) = initial_replicas(config, CLASSES, config.clips, None)
    generator = torch.Generator().manual_seed(0)
    for key in (key for key in state if state[key].ndim == 1 and key.endswith("weight")):
        state[key] = 0.5 + torch.rand(state[key].shape, generator=generator) / 2  # so that no branch starts at zero
    save_model(tmp_path / "model.safetensors", state, start.info)
    assert cli(capsys, "export", tmp_path, tmp_path / "m.onnx")[0] == 0
    clips = torch.randint(0, 256, (3, 4, 32, 32, 3), dtype=torch.uint8, generator=generator)
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    expected = load_model(tmp_path)(clips).detach().numpy()
    assert np.allclose(session.run(None, {"clips": clips.numpy()})[0], expected, atol=1e-4 * np.abs(expected).max())
    assert json.loads(session.get_modelmeta().custom_metadata_map["fedclip"])["classes"] == CLASSES
