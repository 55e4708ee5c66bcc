"""docs/deploy.md as printed, with the server and three nodes in network namespaces of their own."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from fedclip.config import dump_config
from fedclip.runs import guard
from fedclip.runs.folder import RunFolder
from fedclip.runs.simulation import flower_environment
from tests.helpers import OWN_CODE, ROOT, configured, living, logged, same_weights, steps_logged, train_all, wait_for

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ["ip", "nsenter", "openssl", "ssh-keygen"]))
    or subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode != 0,
    reason="it needs root on Linux, iproute2, openssl and ssh-keygen",
)
STEPS = re.findall(r"```sh\n# (?:server|node)\n(.*?)```", (ROOT / "docs/deploy.md").read_text(), re.DOTALL)


class Machine:
    """A shell in a network namespace. All that it starts ends with it."""

    def __init__(self, home):
        self.home = home
        (home / ".fedclip/nodes").mkdir(parents=True)
        (home / "fedclip").symlink_to(ROOT)
        os.mkfifo(home / "commands")
        shell = ["unshare", "--net", "--mount", "bash", home / "commands"]
        command = [sys.executable, "-P", guard.__file__, home / "scratch", *shell]
        environment = {**flower_environment(), "HOME": str(home)}
        self.log = home / "shell.log"
        with self.log.open("w") as log:
            self.guard = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment)
        self.commands = (home / "commands").open("w", buffering=1)
        self.run("ip link set lo up")
        self.pid = psutil.Process(self.guard.pid).children()[0].pid

    def start(self, script):
        (self.home / "status").unlink(missing_ok=True)
        self.commands.write(f"(set -e; cd ~\n{script}\n); echo $? > ~/status\n")

    def wait(self):
        return int(wait_for(lambda: (self.home / "status").exists() and (self.home / "status").read_text(), 200))

    def run(self, script):
        self.start(script)
        assert self.wait() == 0, self.log.read_text()

    def processes(self, word):
        found = []
        for process in psutil.Process(self.guard.pid).children(recursive=True):
            with suppress(psutil.Error):
                found += [process] if any(Path(part).name == word for part in process.cmdline()[:2]) else []
        return living(found)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    server, *nodes = machines = [Machine(tmp_path_factory.mktemp("machine")) for _ in range(4)]
    try:
        server.run("ip link add lan type bridge; ip address add 10.77.0.1/24 dev lan; ip link set lan up")
        server.run(STEPS[0])
        for number, node in enumerate(nodes, 2):
            server.run(f"ip link add to{number} master lan up type veth peer name eth0 netns {node.pid}")
            node.run(f"ip address add 10.77.0.{number}/24 dev eth0; ip link set eth0 up")
            node.run(f"mount -t tmpfs none {OWN_CODE}")  # the user's code must come through Flower
            for name in ("ca.crt", "settings"):
                shutil.copy(server.home / ".fedclip" / name, node.home / ".fedclip")
            node.run(STEPS[1])
            shutil.copy(node.home / ".fedclip/node0.pub", server.home / f".fedclip/nodes/{number}.pub")
        server.run("until (: </dev/tcp/10.77.0.1/8000) 2>/dev/null; do sleep 0.2; done")
        server.run(STEPS[2])
        for node in nodes:
            node.run(STEPS[3])
        yield machines
    finally:
        for machine in machines:
            machine.guard.communicate()
            machine.commands.close()


def start_training(server, name, config):
    (server.home / "recipe.toml").write_text(dump_config(config))
    server.start(STEPS[4].replace("runs/first", f"runs/{name}"))
    return RunFolder(server.home / "runs" / name)


def test_the_page_leads_to_the_model_of_a_simulation(lab, numbered, tmp_path):
    config = configured(numbered, federation__clients=3, federation__device="cpu")
    run = start_training(lab[0], "first", config)
    assert lab[0].wait() == 0, lab[0].log.read_text()
    assert run.summary()["transport"] == "link"
    assert same_weights(run.path, train_all(tmp_path, {"run": config})["run"].path)
    wait_for(lambda: not any(node.processes("flwr-clientapp") for node in lab[1:]), 60)


def test_too_few_nodes_give_a_wait_and_an_error(lab, numbered):
    start_training(lab[0], "few", configured(numbered, federation__clients=4, federation__join_seconds=2))
    assert lab[0].wait() == 1
    assert "3 of 4 are connected" in lab[0].log.read_text() and "only 3 of 4 SuperNodes" in lab[0].log.read_text()


def test_a_node_is_cut_off_and_rejoins_and_flwr_stop_frees_all(lab, numbered):
    server, *nodes = lab
    run = start_training(
        server, "long", configured(numbered, federation__clients=3, model__name="nets:Dropping", train__epochs=10**5)
    )
    notes = run.path / "notes.log"
    wait_for(lambda: len(steps_logged(run.path)) > 10)
    nodes[0].run("ip link set eth0 down")
    wait_for(lambda: "is lost" in notes.read_text(), 30)
    nodes[0].run("ip link set eth0 up")
    wait_for(lambda: "rejoins" in notes.read_text())
    run_id = re.search(r"started run (\d+)", (run.path / "flower.log").read_text())[1]
    environment = {**flower_environment(), "HOME": str(server.home)}
    subprocess.run(
        ["nsenter", "--net", "--target", str(server.pid), "flwr", "stop", run_id, "lab"], env=environment, check=True
    )
    assert server.wait() == 1
    wait_for(lambda: not any(node.processes("flwr-clientapp") for node in nodes), 60)
    assert [event["event"] for event in run.summary()["events"]] == ["lost", "rejoined"]
    assert run.summary()["status"] == "interrupted"
    assert {entry["clips"] for entry in logged(run.path) if "clips" in entry} == {6, 3}


def test_clients_exit_when_the_server_dies(lab, numbered):
    server, *nodes = lab
    run = start_training(server, "killed", configured(numbered, federation__clients=1, train__epochs=10**5))
    wait_for(lambda: steps_logged(run.path))
    (app,) = server.processes("flwr-serverapp")
    app.kill()
    assert server.wait() == 1 and run.summary()["status"] == "failed"
    wait_for(lambda: not any(node.processes("flwr-clientapp") for node in nodes), 30)
