"""One function per command, which imports only what it needs. Each may return the causes of partial failures."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedclip.config import load_config
from fedclip.errors import FedclipError
from fedclip.files import write_file
from fedclip.machine import keep_freed_memory, loading_libraries
from fedclip.tables import printable, text_table

if TYPE_CHECKING:
    from fedclip.models.model import Model
    from fedclip.settings import ClipSettings


def demo(options: Namespace) -> None:
    from fedclip.files import app_folder

    train(Namespace(**vars(options), config=app_folder() / "configs" / "demo.toml", superlink=None))


def train(options: Namespace) -> None:
    from fedclip.runs import launch

    _show_run(launch.train(load_config(options.config, options.set), options.out, superlink=options.superlink))


def resume(options: Namespace) -> None:
    from fedclip.runs import launch

    _show_run(launch.resume(options.run, options.set, superlink=options.superlink))


def _show_run(summary: dict[str, Any]) -> None:
    rows = [["steps", f"{summary['steps']}, at {summary['clips_per_second']:.1f} clips/s"]]
    if val := summary["val"]:
        scores = "{clip_top1:.1%} of clips, {segment_top1:.1%} of segments (majority class: {majority_baseline:.1%})"
        rows.append(["validation", scores.format(**val)])
    rows += [["model", summary["run"] / "model.safetensors"], ["report", summary["run"] / "report.html"]]
    print(text_table(rows), end="")


def inspect(options: Namespace) -> None:
    from fedclip.data import inspection
    from fedclip.data.dataset import load_dataset

    if options.sheet and options.labels_only:
        raise FedclipError("--sheet needs the videos, so it cannot go with --labels-only")
    dataset = load_dataset(load_config(options.config, options.set), labels_only=options.labels_only)
    found = inspection.inspect(dataset)
    print(json.dumps(found) + "\n" if options.json else inspection.as_text(found), end="")
    if options.sheet:
        from fedclip.data.sheet import draw_sheet

        draw_sheet(dataset, options.sheet)


def extract(options: Namespace) -> list[str]:
    from fedclip.data import extract as extraction
    from fedclip.data.dataset import load_dataset

    count, failures = extraction.extract(load_dataset(load_config(options.config, options.set)), options.folder)
    print(printable(f"{count} videos are in {options.folder}"))
    return failures


def _model(options: Namespace) -> "Model":
    keep_freed_memory()
    with loading_libraries():
        from fedclip.models.store import load_model

        device = getattr(options, "device", "cpu")
        return load_model(options.model, factory=options.factory, weights=options.weights, device=device)


def evaluate(options: Namespace) -> None:
    with loading_libraries():
        from fedclip.evaluation import evaluate as evaluation
        from fedclip.evaluation.metrics import headline
        from fedclip.report.charts import confusion_chart
        from fedclip.report.page import class_rows

    if options.picture and options.picture.suffix.lower() != ".svg":
        raise FedclipError(f"{options.picture} must end in .svg")
    model, file = _model(options), Path(options.model)
    file = file / "model.safetensors" if file.is_dir() else file
    if options.config is None and not file.with_name("config.toml").is_file():
        raise FedclipError(f"{file} is not in a run folder; name a recipe with the data after it")
    config = load_config(options.config or file.parent, options.set)
    metrics = {"model": str(file), **evaluation.evaluate(model, config, options.split)}
    if options.json:
        print(json.dumps(metrics))
    else:
        facts = [[key, metrics[key]] for key in ("model", "step", "split", "clips", "segments")]
        facts += [
            [key, f"{value:.3f}" if key == "loss" else f"{value:.1%}"] for key, value in headline(metrics).items()
        ]
        print(text_table(facts), text_table(class_rows(metrics)), sep="\n", end="")
    notes = list(metrics["problems"])
    picture = options.picture or file.with_name(f"{file.stem}-{options.split}-confusion.svg")
    try:
        write_file(picture, confusion_chart(metrics["confusion"]))
        notes.append(f"the confusion matrix is in {picture}")
    except FedclipError as error:
        if options.picture:
            raise
        notes.append(f"{error}; choose a place for the confusion matrix with --picture")
    print(*map(printable, notes), sep="\n", file=sys.stderr)


def predict(options: Namespace) -> list[FedclipError]:
    with loading_libraries():
        from tqdm import tqdm

        from fedclip.inference import predict as prediction
        from fedclip.inference.formats import render
        from fedclip.inference.results import ResultFolder
        from fedclip.inference.workers import for_each_video

    kind = "json" if options.json else options.format or ("json" if options.out else "table")
    videos = list(dict.fromkeys(_videos(options.videos)))
    if kind == "vtt" and not (options.timeline and (options.out or len(videos) == 1)):
        raise FedclipError("subtitles need --timeline, and --out DIR for more than one video")
    model, settings = _model(options), {key: getattr(options, key) for key in ("clips", "timeline", "threshold")}
    folder = ResultFolder(options.out, options.videos, model, kind, settings) if options.out else None

    def answer(video: Path, reading: "ClipSettings") -> dict[str, Any] | None:
        if folder and folder.is_finished(video):
            return None
        found = prediction.predict(model, video, reading, **settings)
        if folder:
            folder.write(video, render(found, kind))
        return found

    failures, done = [], 0
    with closing(for_each_video(answer, videos, model.info.clips, brief=not options.timeline)) as answers:
        for result in tqdm(answers, None, len(videos), False, unit="video", delay=2, disable=None if folder else True):
            try:
                found = result()
            except FedclipError as error:
                failures.append(error)
                continue
            if found and not folder:
                print(render(found, kind, first=not done), end="", flush=True)
            done += found is not None
    if folder:
        print(printable(f"{done} written to {options.out}, {len(videos) - done - len(failures)} already there"))
    return failures


def _videos(paths: list[Path]) -> Iterator[Path]:
    from fedclip.video.finder import list_videos

    for path in paths:
        if not (files := [path / name for name in list_videos(path)] if path.is_dir() else [path]):
            raise FedclipError(f"there are no videos in {path}")
        yield from files


def live(options: Namespace) -> None:
    with loading_libraries():
        from fedclip.inference.live import watch

    in_place = sys.stdout.isatty() and not options.json
    try:
        for found in watch(_model(options), options.source, threshold=options.threshold):
            line = f"{found.seconds:8.2f} s  {found.score:.2f}  {printable(found.label or '(no label)')}"
            line = json.dumps(asdict(found)) if options.json else line
            print(f"\r{line}\x1b[K" if in_place else f"{line}\n", end="", flush=True)
    finally:
        if in_place:
            print()


def export(options: Namespace) -> None:
    with loading_libraries():
        from fedclip.inference.export import export_onnx

    export_onnx(_model(options), options.file)
    print(printable(options.file))


def sweep(options: Namespace) -> list[str]:
    from fedclip.runs import sweep as sweeping
    from fedclip.runs.progress import say

    configs = [load_config(config, options.set) for config in options.configs]
    out = (options.out or Path("runs", f"sweep-{Path(configs[0].name).name}")).absolute()
    table, failures = sweeping.sweep(configs, options.vary, options.seeds, out, options.superlink)
    print(table, end="")
    say(f"table.md, table.csv and plot.svg are in {out}")
    return failures


def report(options: Namespace) -> None:
    from fedclip.report import page
    from fedclip.runs.folder import RunFolder

    folders = {str(run): RunFolder.open(run) for run in options.runs}
    print(text_table(page.comparison_rows(folders)), end="")
    if len(folders) == 1 and not options.out:
        (folder,) = folders.values()
        page.write_report(folder, folder.summary())
        out = folder.path / "report.html"
    else:
        write_file(out := options.out or Path("comparison.html"), page.comparison_page(folders))
    print(printable(f"the page is {out}"), file=sys.stderr)
