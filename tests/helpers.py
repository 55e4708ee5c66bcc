import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil

from fedclip.cli import main
from fedclip.config import load_config, override
from fedclip.settings import Config
from fedclip.video.writer import write_video

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
OWN_CODE = ROOT / "tests" / "own_code"
FEDCLIP = [sys.executable, "-m", "fedclip"]
# Video, first frame, last frame, label, split. At 4 frames and stride 2: 27 training clips, 10 for validation.
INTERVALS = [
    (0, 0, 34, "a", "train"),
    (0, 35, 59, "b", "train"),
    (0, 60, 79, "b", "train"),
    (1, 0, 25, "c", "train"),
    (1, 26, 30, "b", "train"),
    (1, 31, 79, "a", "train"),
    (2, 8, 47, "c", "train"),
    (2, 48, 79, "b", "train"),
    (3, 0, 23, "a", "val"),
    (3, 24, 55, "b", "val"),
    (3, 56, 79, "c", "val"),
]
SMALL = {"clips.frames": 4, "clips.stride": 2, "clips.size": 16, "clips.scale": [1.0, 1.0]}


def numbered_frames(count, video=0):
    """Four by four black or white squares: twelve bits of the frame's number, four of the video's."""
    for number in range(count):
        bits = ((number + (video << 12)) >> np.arange(16) & 1).reshape(4, 4)
        yield (255 * bits).astype(np.uint8).repeat(8, 0).repeat(8, 1)[..., None].repeat(3, 2)


def write_numbered(path, count, fps=25, video=0, key_every=12, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_video(path, numbered_frames(count, video), fps, key_every=key_every, **options)
    return path


def read_numbers(frames):
    """(video, frame) of each RGB frame."""
    cell = frames.shape[1] // 4
    bits = frames[:, cell // 2 :: cell, cell // 2 :: cell, 1].reshape(-1, 16) > 127
    return [divmod(int(code), 4096) for code in bits @ (1 << np.arange(16))]


def make_numbered_set(folder):
    for video in range(4):
        write_numbered(folder / f"v{video}.mp4", 80, video=video)
    rows = "".join(f"v{video},{first},{last},{label},{split}\n" for video, first, last, label, split in INTERVALS)
    (folder / "labels.csv").write_text("video,start_frame,end_frame,label,split\n" + rows)
    (folder / "recipe.toml").write_text(
        f"code = {json.dumps(str(OWN_CODE))}\n"
        '[data]\nformat = "intervals"\nvideos = "."\nlabels = "labels.csv"\nbackground = false\n'
        '[clips]\nframes = 4\nstride = 2\nsize = 16\nscale = [1, 1]\nshort = "drop"\nstreams = 3\nbuffer = 5\n'
        '[model]\nname = "nets:Small"\n[train]\nepochs = 2\nbatch_size = 6\nlr = 0.01\n[federation]\nthreads = 1\n'
    )
    return folder / "recipe.toml"


def configured(base=None, **keys):
    """Keys are written as section__key."""
    keys = {key.replace("__", "."): value for key, value in keys.items()}
    return load_config(base, keys) if base else override(Config(), {**SMALL, **keys})


def table_config(folder, text, **keys):
    (folder / "labels.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return configured(data__format="intervals", data__videos=folder, data__labels=folder / "labels.csv", **keys)


def cli(capsys, *arguments):
    status = main([str(argument) for argument in arguments])
    return status, *capsys.readouterr()


def start_cli(*arguments, **options):
    command = [*FEDCLIP, *map(str, arguments)]
    # A shell's background jobs ignore Ctrl-C, and would pass that on.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} did not come true in {seconds} s"
        time.sleep(0.02)
    return result


def logged(run):
    file = Path(run) / "metrics.jsonl"
    text = file.read_text() if file.exists() else ""
    return [json.loads(line) for line in text[: text.rfind("\n") + 1].splitlines()]


def steps_logged(run):
    return [entry["step"] for entry in logged(run) if "val" not in entry]


def living(processes):
    def lives(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if lives(process)]


def same_weights(first, second):
    from safetensors.numpy import load_file

    one, other = (load_file(Path(run) / "model.safetensors") for run in (first, second))
    return one.keys() == other.keys() and all(np.array_equal(one[key], other[key]) for key in one)


def train_all(folder, configs):
    """Train named recipes in one Flower run. Returns each one's folder."""
    from fedclip.runs.flower import start_flower
    from fedclip.runs.launch import run_all
    from fedclip.runs.prepare import new_run

    runs = {name: new_run(config, folder / str(number), print) for number, (name, config) in enumerate(configs.items())}
    with start_flower(None) as flower:
        run_all(flower, [*runs.values()], folder / "flower.log")
    return runs
