import re
import subprocess
import sys

import pytest

from fedclip import FedclipError, load_config
from fedclip.config import dump_config
from fedclip.schema import keys_of
from fedclip.settings import Config
from fedclip.tables import csv_text, markdown_table, safe_name, text_table
from tests.helpers import ROOT, cli


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("train.epoch=3", "did you mean 'train.epochs'"),
        ("federation.alpha=1.5", "between 0 and 1"),
        ("federation.alpha=[0.1]", "one per client"),
        ("federation.clients=7", "fewer clips than the 7"),
        ("train.lr=nan", "train.lr must be"),
        ("clips.order=suffled", '"shuffled"'),
        ("data.labels=absent.csv", "absent.csv does not exist"),
        ("clips.stride=20", "train split has no clips"),
        ("data.format=interval", "did you mean 'intervals'"),
        ("model.name=x3d_n", "unknown model"),
        ("model.pretrained=absent.pyth", "there is no file"),
        ("federation.strategy=FedAdan", "did you mean 'FedAdam'"),
        ("train.class_weights={z=2}", "no class is called 'z'"),
    ],
)
def test_bad_input_gives_one_line_and_leaves_nothing(numbered, tmp_path, capsys, setting, message):
    status, out, error = cli(capsys, "train", numbered, "--set", setting, "--out", tmp_path / "run")
    assert (status, out, error.count("\n")) == (1, "", 1)
    assert message in error
    assert not list(tmp_path.iterdir())


def test_a_run_never_overwrites_another(numbered, tmp_path, capsys):
    (tmp_path / "model.safetensors").write_text("mine")
    status, _, error = cli(capsys, "train", numbered, "--out", tmp_path)
    assert status == 1 and "is not empty" in error
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_paths_start_from_the_file_and_overrides_from_the_working_directory(numbered, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = load_config(numbered, ["data.videos=2024", "data.where={day=1}"])
    assert config.data.where == {"day": 1}
    assert (config.data.videos, config.data.labels) == (tmp_path / "2024", numbered.parent / "labels.csv")
    (tmp_path / "saved.toml").write_text("\ufeff" + dump_config(config), newline="\r\n")
    assert load_config("saved.toml") == config


def test_a_missing_or_broken_recipe_is_named(tmp_path):
    (tmp_path / "bad.toml").write_text("[train\n")
    with pytest.raises(FedclipError, match=r"bad\.toml is not valid TOML"):
        load_config(tmp_path / "bad.toml")
    with pytest.raises(FedclipError, match="did you mean 'demo'"):
        load_config("demos")


def test_the_reference_names_every_key():
    documented = set(re.findall(r"^\| `([\w.]+)` \|", (ROOT / "docs" / "keys.md").read_text(), re.MULTILINE))
    assert documented == set(keys_of(Config))


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("fedclip.cli", "numpy torch av flwr"),
        ("fedclip.training.replica, fedclip.models.store, benchmarks.step", "av flwr ray"),
        ("fedclip.inference.predict, fedclip.inference.live, fedclip.evaluation.evaluate", "flwr ray"),
    ],
)
def test_imports_stay_light(modules, absent):
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, cwd=ROOT).stdout
    assert not set(loaded.split()) & set(absent.split())


def test_text_stays_text():
    assert text_table([["\x1b[2Jx\n", 1]]) == "\\x1b[2Jx\\n  1\n"
    assert csv_text([["=1+1", -1.5, "a,b"]]) == '\'=1+1,-1.5,"a,b"\n'
    assert markdown_table([["a|<b>"]]).startswith(r"| a\|\<b\> |")
    assert [safe_name(name) for name in ("..", "../x", "a/b:c", "CON")] == ["__", "_._x", "a_b_c", "_CON"]
