"""Every command, start-up included, and the Python entries, on inputs that were not tuned on."""

from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np

from benchmarks import inputs
from benchmarks.timing import Table, module_seconds, seconds
from fedclip import SlidingClassifier, load_model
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


def run() -> Table:
    table: Table = [["Command", "seconds"]]

    def measure(title: str, *arguments: object) -> None:
        table.append([title, f"{module_seconds('fedclip', *arguments):.2f}"])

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
        table.append(
            ["load_model, and a minute of 1080p into SlidingClassifier", f"{seconds(lambda: _push_a_minute(demo)):.2f}"]
        )
        measure("inspect 100,000 intervals", "inspect", long, "--labels-only", "--set", f"data.labels={many}")
        measure("inspect 3,000 short files", "inspect", short)
        measure("the same, indexed", "inspect", short)
        measure("predict 3,000 short files, tiny", "predict", demo, short.parent, "--out", scratch / "results")
        measure("timeline of an hour at 160 × 120, tiny", "predict", demo, hour, "--timeline")
        for network in ("slowfast_r50", "tsm:resnet18"):
            model = inputs.untrained_model(scratch / "m.safetensors", network, ClipSettings(fps=inputs.FPS))
            measure(f"timeline of 10 s of 1080p HEVC, {network}", "predict", model, hevc, "--timeline")
        for clients in (1, 2, 4, 8):
            out = scratch / f"m{clients}"
            measure("", "train", long, "--set", f"federation.clients={clients}", "--out", out)
            rate = RunFolder(out).summary()["clips_per_second"]
            table[-1][0] = f"train tiny for an epoch of that hour, M = {clients} ({rate:.0f} clips/s)"
    return table
