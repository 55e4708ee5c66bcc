"""`flwr run` in the checkout, with no fedclip command."""

import subprocess

import pytest

from fedclip.runs.flower import start_flower
from fedclip.runs.folder import RunFolder
from tests.helpers import ROOT


@pytest.fixture(scope="module")
def flwr_run():
    with start_flower(None) as flower:
        flower.wait_for_superlink()

        def run(settings):
            command = ["flwr", "run", ".", "local", "--stream", "--run-config", settings]
            command += ["--federation-config", "init-args-num-cpus=2"]  # one actor, as by default on two cores
            done = subprocess.run(
                command, cwd=ROOT, env=flower.environment, capture_output=True, text=True, timeout=200
            )
            return done.stdout + done.stderr

        yield run


def test_too_few_nodes_stop_with_the_command_to_use(flwr_run, numbered, tmp_path):
    output = flwr_run(f"config='{numbered}' set='federation.clients=3' out='{tmp_path}'")
    assert '--federation-config "num-supernodes=3 client-resources-num-cpus=1 init-args-num-cpus=3' in output
    assert "needs 3 nodes and there are 2" in RunFolder(tmp_path).summary()["error"]


def test_nodes_that_cannot_run_at_once_use_the_stock_grid(flwr_run, numbered, tmp_path):
    output = flwr_run(f"config='{numbered}' set='train.steps=2' out='{tmp_path}'")
    summary = RunFolder(tmp_path).summary()
    assert (summary["status"], summary["transport"]) == ("completed", "flower")
    assert "for the fast path, run: flwr run" in output
