import pytest

from fedclip.runs import checkpoint
from tests.helpers import cli, configured, logged, train_all


@pytest.fixture(autouse=True)
def _marks(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_MARKS", str(tmp_path))


@pytest.mark.parametrize(("network", "reason"), [("Dying", "connection was lost"), ("Hanging", "no answer within")])
def test_a_lost_clients_clips_go_to_the_others(numbered, tmp_path, network, reason):
    config = configured(numbered, model__name=f"nets:{network}", federation__step_seconds=2)
    run = train_all(tmp_path, {"run": config})["run"]
    summary = run.summary()
    (event,) = summary["events"]
    assert (summary["status"], event["step"], event["event"]) == ("completed", 3, "lost") and reason in event["reason"]
    assert sum(entry.get("clips", 0) for entry in logged(run.path)) == 2 * 27
    assert len(checkpoint.load(run).replicas) == 2


def test_below_min_clients_the_run_checkpoints_and_stops(numbered, tmp_path, capsys):
    from fedclip.runs.folder import RunFolder

    settings = ("--set", "model.name=nets:Dying", "--set", "federation.min_clients=2")
    status, _, error = cli(capsys, "train", numbered, *settings, "--out", tmp_path / "run")
    run = RunFolder(tmp_path / "run")
    assert status == 1 and "fewer than federation.min_clients" in error
    assert checkpoint.load(run).progress["step"] == 3 and run.summary()["events"][0]["event"] == "lost"
