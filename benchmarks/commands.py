"""Every command, start-up included, and the Python entries, on inputs that were not tuned on."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np

from benchmarks import inputs
from benchmarks.timing import Table, module_seconds, seconds
from fedclip import SlidingClassifier, load_config, load_model, resume, train
from fedclip.inference.live import watch
from fedclip.runs.folder import RunFolder
from fedclip.settings import ClipSettings
from fedclip.tables import csv_text


def _hevc(path: Path) -> Path:
    with av.open(path, "w") as container:
        stream = container.add_stream("libx265", inputs.FPS, {"preset": "ultrafast", "x265-params": "log-level=none"})
        stream.codec_context.width, stream.codec_context.height = 1920, 1080
        for picture in inputs.scene(1920, 1080, 10 * inputs.FPS):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    return path


def _push_a_minute(run: Path) -> None:
    classifier, frame = SlidingClassifier(load_model(run)), np.zeros((1080, 1920, 3), np.uint8)
    for number in range(60 * inputs.FPS):
        classifier.push(frame, number / inputs.FPS)


def _live_delay(model: Path, video: Path) -> float:
    """The longest time from a window's last frame to its answer."""
    answers, began = watch(load_model(model), str(video)), time.perf_counter()
    return max(time.perf_counter() - began - answer.seconds for answer in answers)


def run() -> Table:
    table: Table = [["Command", "seconds"]]

    def record(title: str, spent: float) -> None:
        table.append([title, f"{spent:.2f}"])

    def measure(title: str, *arguments: object) -> None:
        record(title, module_seconds("fedclip", *arguments))

    def measure_training(title: str, recipe: Path, out: Path, choice: str) -> None:
        spent = module_seconds("fedclip", "train", recipe, "--set", choice, "--out", out)
        record(f"{title} ({RunFolder(out).summary()['clips_per_second']:.3g} clips/s)", spent)

    with TemporaryDirectory() as name:
        scratch, hour = Path(name), inputs.video(160, 120, 3600)
        short = inputs.recipe(scratch / "short", inputs.video(320, 240, 2), 3000, 2, "tiny", {"train.epochs": 1})
        long = inputs.recipe(scratch / "long", hour, 1, 3600, "tiny", {"train.epochs": 1})
        rows = [(number // 1000, start := number % 1000 * 3, start + 2, number % 50) for number in range(100_000)]
        (many := scratch / "many.csv").write_text(csv_text([("video", "start", "end", "label"), *rows]))
        demo, hevc = scratch / "demo", _hevc(scratch / "hevc.mp4")
        measure("--help", "--help")
        measure("demo", "demo", "--out", demo)
        measure("evaluate the demo", "evaluate", demo)
        measure("extract the demo", "extract", demo, scratch / "extracted")
        measure("report the demo", "report", demo)
        measure("export the demo", "export", demo, scratch / "demo.onnx")
        measure("resume the demo for one more epoch", "resume", demo, "--set", "train.epochs=7")
        measure(
            "sweep the demo, 4 runs of an epoch",
            "sweep",
            demo,
            "--set",
            "train.epochs=1",
            "--seeds",
            4,
            "--out",
            scratch / "sweep",
        )
        again = scratch / "again"
        record("the demo through Python's train", seconds(lambda: train(load_config(demo, {"train.epochs": 6}), again)))
        record("one more epoch through Python's resume", seconds(lambda: resume(again, {"train.epochs": 7})))
        record("load_model, and a minute of 1080p into SlidingClassifier", seconds(lambda: _push_a_minute(demo)))
        measure("inspect 100,000 intervals", "inspect", long, "--labels-only", "--set", f"data.labels={many}")
        measure("inspect 3,000 short files", "inspect", short)
        measure("the same, indexed", "inspect", short)
        measure("predict 3,000 short files, tiny", "predict", demo, short.parent, "--out", scratch / "results")
        measure("timeline of an hour at 160 × 120, tiny", "predict", demo, hour, "--timeline")
        large = inputs.recipe(scratch / "large", hevc, 8, 10, "mpii-sequential", {"train.steps": 8})
        for number, network in enumerate(("x3d_m", "slowfast_r50", "tsm:resnet18")):
            model = inputs.untrained_model(scratch / "m.safetensors", network, ClipSettings(fps=inputs.FPS))
            measure(f"timeline of 10 s of 1080p HEVC, {network}", "predict", model, hevc, "--timeline")
            measure(f"live on those 10 s, {network}", "live", model, hevc)
            record(f"the longest delay of a live answer, {network}", _live_delay(model, hevc))
            title = f"train 8 steps on such files, M = 2, {network}"
            measure_training(title, large, scratch / f"n{number}", f"model.name={network}")
        for clients in (1, 2, 4, 8):
            title = f"train tiny for an epoch of that hour, M = {clients}"
            measure_training(title, long, scratch / f"m{clients}", f"federation.clients={clients}")
    return table
