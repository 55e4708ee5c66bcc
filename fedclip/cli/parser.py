"""The commands' arguments. Nothing heavy is imported here, so that --help answers at once."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from fedclip import __version__


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a whole number from 1, not {text!r}")
    return int(text)


def _share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError(f"expected a number between 0 and 1, not {text!r}")
    return float(text)


_CONFIG = {"metavar": "CONFIG", "help": "a recipe file, or the name of a shipped recipe"}
_SHARED: dict[str, dict[str, Any]] = {
    "config": _CONFIG,
    "model": {"metavar": "MODEL", "help": "a model file, a run folder, or a name such as x3d_m for Kinetics-400"},
    "--set": {"action": "append", "default": [], "metavar": "KEY=VALUE", "help": "change a key of the recipe"},
    "--out": {"type": Path, "metavar": "RUN", "help": "the run folder (default: a new one under runs/)"},
    "--superlink": {"metavar": "NAME", "help": "train on this connection of your Flower config"},
    "--json": {"action": "store_true", "help": "print JSON"},
    "--factory": {"metavar": "MODULE:NAME", "help": "the function that builds your own network"},
    "--weights": {"metavar": "FILE", "help": "the Kinetics-400 checkpoint, in place of its download"},
    "--device": {"help": "such as cpu or cuda:1 (default: a GPU when there is one)"},
    "--threshold": {"type": _share, "default": 0.0, "help": "below this score there is no label (default: 0)"},
}
_MODEL = ("model", "--factory", "--weights")


def build_parser() -> ArgumentParser:
    parser = ArgumentParser("fedclip", description="Train action and gesture recognisers from long, uncut videos.")
    parser.add_argument("--version", action="version", version=f"fedclip {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, *shared: str) -> Any:
        own = commands.add_parser(name, help=purpose, description=purpose)
        for argument in shared:
            own.add_argument(argument, **_SHARED[argument])
        return own.add_argument

    command("demo", "draw some videos and train on them", "--out", "--set")
    command("train", "train a recipe", "config", "--set", "--out", "--superlink")

    add = command("resume", "go on from a run's checkpoint", "--set", "--superlink")
    add("run", type=Path, metavar="RUN")

    add = command("inspect", "show what a recipe's data holds", "config", "--set", "--json")
    add("--labels-only", action="store_true", help="work without the videos")
    add("--sheet", type=Path, metavar="FILE.png", help="draw training clips as the model will see them")

    add = command("extract", "write the labelled intervals as videos in class folders", "config", "--set")
    add("folder", type=Path, metavar="DIR")

    add = command("evaluate", "score a model on labelled videos", *_MODEL, "--set", "--json", "--device")
    add("config", nargs="?", metavar="CONFIG", help="the recipe with the data (default: that of the model's run)")
    add("--split", choices=("train", "val", "test"), default="val")
    add("--picture", type=Path, metavar="FILE.svg", help="the confusion matrix (default: beside the model)")

    add = command("predict", "label videos", *_MODEL, "--json", "--device", "--threshold")
    add("videos", nargs="+", type=Path, metavar="VIDEO", help="files, or folders of them")
    add("--timeline", action="store_true", help="give labelled segments")
    add("--clips", type=_count, default=10, metavar="N", help="clips per video, without --timeline (default: 10)")
    add("--format", choices=("table", "json", "csv", "vtt"), help="default: table, or json with --out")
    add("--out", type=Path, metavar="DIR", help="write one file per video, and skip finished ones")

    add = command(
        "live", "show the running label of a camera, stream or file", *_MODEL, "--json", "--device", "--threshold"
    )
    add("source", metavar="SOURCE", help="a camera's number, a stream's address or a file")

    add = command("export", "write a model as ONNX", *_MODEL)
    add("file", type=Path, metavar="FILE.onnx")

    add = command("sweep", "train every combination of some values, and tabulate", "--set", "--superlink")
    add("configs", nargs="+", **_CONFIG)
    add("--vary", action="append", default=[], metavar="KEY=A,B,...")
    add("--seeds", type=_count, default=1, metavar="N", help="runs of each combination (default: 1)")
    add("--out", type=Path, metavar="DIR", help="default: runs/sweep-NAME; the same command again completes it")

    add = command("report", "compare runs, or write one run's page again")
    add("runs", nargs="+", type=Path, metavar="RUN")
    add("--out", type=Path, metavar="FILE.html", help="the comparison (default: comparison.html)")
    return parser
