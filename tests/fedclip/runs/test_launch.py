import csv
import json
import os
import subprocess
import sys
import zipfile

import psutil
import pytest
import torch
from hatchling.builders.wheel import WheelBuilder

from fedclip import FedclipError, load_config
from fedclip.models.registry import ARCHITECTURES
from fedclip.models.tsm import download
from fedclip.runs import flower
from fedclip.runs.simulation import private_environment
from tests.helpers import ROOT, cli, train_all, write_numbered


def test_the_environment_turns_off_every_outside_call(tmp_path, monkeypatch):
    switches = {
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    for name in switches:
        monkeypatch.delenv(name)
    environment = private_environment(tmp_path, 1234)
    assert switches.items() <= environment.items()
    assert (tmp_path / environment["HOME"] / "ray_bootstrap_config.yaml").read_text() == "{}"
    assert environment["FLWR_HOME"].startswith(str(tmp_path))


def test_a_missing_ray_is_one_line(monkeypatch):
    monkeypatch.setattr(flower, "find_spec", lambda _: None)
    with pytest.raises(FedclipError, match="needs Ray"), flower.start_flower(None):
        pass


def test_the_demo_learns_from_a_wheel_outside_the_checkout(tmp_path, capsys):
    wheel = next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"]))
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"fedclip"}
    before = set(psutil.Process().children(recursive=True))
    code = "import sys, fedclip.cli; assert 'site' in fedclip.__file__; sys.exit(fedclip.cli.main(['demo']))"
    environment = {**os.environ, "PYTHONPATH": str(site)}
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "clips/s" in done.stderr and "INFO" not in done.stderr, done.stderr
    assert set(psutil.Process().children(recursive=True)) <= before
    run = tmp_path / "runs/demo"
    assert {"config.toml", "metrics.jsonl", "model.safetensors", "best.safetensors", "report.html"} < set(
        os.listdir(run)
    )
    val, again = (
        json.loads((run / "summary.json").read_text())["val"],
        json.loads(cli(capsys, "evaluate", run, "--json")[1]),
    )
    assert val["clip_top1"] >= 0.9 and again["confusion"] == val["confusion"] and again["frame_accuracy"] > 0.8


def test_a_sweep_makes_its_table_and_repeats_nothing(numbered, tmp_path, capsys, monkeypatch):
    arguments = ("sweep", numbered, "--vary", "federation.alpha_schedule=[0],[0,0.5]", "--seeds", 2, "--out", tmp_path)
    status, table, _ = cli(capsys, *arguments)
    rows = list(csv.DictReader((tmp_path / "table.csv").open()))
    assert status == 0 and [(row["federation.alpha_schedule"], row["seeds"]) for row in rows] == [
        ("[0]", "2"),
        ("[0,0.5]", "2"),
    ]
    runs = sorted(tmp_path.glob("recipe_[[]0]_*"))
    scores = [json.loads((run / "summary.json").read_text())["val"]["clip_top1"] for run in runs]
    assert float(rows[0]["clip accuracy %"]) == pytest.approx(50 * sum(scores)) and (tmp_path / "plot.svg").exists()
    monkeypatch.setattr("fedclip.runs.sweep.run_all", None)
    assert cli(capsys, *arguments)[:2] == (0, table)
    assert "train.seed" in cli(capsys, "report", *runs, "--out", tmp_path / "both.html")[1]


def test_every_recipe_takes_real_steps_on_data_laid_out_like_its_own(tmp_path):
    videos, lists = tmp_path / "videos", tmp_path / "lists"
    lists.mkdir()
    for label in "ab":
        for number in (1, 2, 3):
            write_numbered(videos / label / f"{label}{number}.avi", 40)
        (lists / f"{label}_test_split1.txt").write_text(f"{label}1.avi 1 \n{label}2.avi 1 \n{label}3.avi 2 \n")
    (lists / "trainlist01.txt").write_text("a/a1.avi 1\r\na/a2.avi 1\r\nb/b1.avi 2\r\nb/b2.avi 2\r\n")
    (lists / "testlist01.txt").write_text("a/a3.avi\r\n")
    (lists / "gt.csv").write_text(
        "8,a1,1,20,1, Background activity\n8,a1,20,40,2,cut\n9,b1,1,40,2,cut\n17,a2,1,40,2,cut\n"
    )
    for name in ("x3d_m", "slowfast_r50"):
        torch.save({"model_state": ARCHITECTURES[name].build(400).state_dict()}, tmp_path / f"{name}.pyth")
    configs = {}
    for file in sorted((ROOT / "configs").glob("*.toml")):
        recipe = load_config(file.stem)
        keys = {"data.videos": videos, "train.steps": 2, "clips.size": 48}
        if recipe.data.format != "folders":
            keys["data.labels"] = lists / "gt.csv" if recipe.data.format == "mpii" else lists
        if recipe.model.name in ("x3d_m", "slowfast_r50"):
            keys["model.pretrained"] = tmp_path / f"{recipe.model.name}.pyth"
        elif file.stem == "cpu":
            keys["model.pretrained"] = False
        else:
            continue
        configs[file.stem] = load_config(file.stem, keys)
    assert len(configs) == 8
    for name, run in train_all(tmp_path, configs).items():
        assert (run.summary()["status"], run.summary()["steps"]) == ("completed", 2), name


def test_the_cpu_recipe_starts_from_published_weights():
    from fedclip.models.initial import initial_replicas

    config = load_config("cpu")
    try:
        published = download(config.model.name.removeprefix("tsm:"))
    except FedclipError as error:
        pytest.skip(f"the weights are not in the cache: {error}")
    _, (state, *_) = initial_replicas(config, ["a", "b"], config.clips, None)
    assert all(torch.equal(state[key], value) for key, value in published.items())
