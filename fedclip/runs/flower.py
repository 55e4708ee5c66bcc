"""Flower's processes for one job. None of them outlives the command."""

import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from shutil import which

import psutil
import tomli_w
from filelock import FileLock

from fedclip.errors import FedclipError
from fedclip.runs.bundle import stage_bundle
from fedclip.runs.folder import RunFolder
from fedclip.runs.job import Job
from fedclip.runs.simulation import federation_flags, flower_environment, free_port, private_environment

START_SECONDS = 120
LONGEST_SCRATCH_PATH = 20  # Ray puts sockets under it, and their paths may have 107 bytes


class Flower:
    """A private simulation or, with `superlink`, the way to that connection of the user's Flower config."""

    def __init__(self, scratch: Path, superlink: str | None, stack: ExitStack) -> None:
        self._scratch, self._superlink, self._stack = scratch, superlink, stack
        self._early_log = scratch / "superlink.log"
        command = []
        if superlink:
            self.environment = flower_environment()
        else:
            self._port = free_port()
            self.environment = private_environment(scratch, self._port)
            command = [self._program("flower-superlink"), "--insecure", "--simulation"]
            command += ["--host", "127.0.0.1", "--port", str(self._port)]
        with self._early_log.open("ab") as log:
            self._guard = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("guard.py"), scratch, *command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=self.environment,
                cwd=scratch,
                start_new_session=True,  # Ctrl-C is for the command alone, which then asks for a checkpoint
            )
        stack.callback(self._guard.communicate)

    def submit(self, folders: list[RunFolder], log: Path) -> tuple["subprocess.Popen[bytes]", FileLock]:
        """Start training. Returns `flwr run`, which ends with Flower's run, and the lock whose release cancels it."""
        configs = [folder.config() for folder in folders]
        stage_bundle(app := self._scratch / "app", configs)
        job = Job([folder.path for folder in folders], self._scratch / "job.json")
        self._stack.callback((lock := job.post()).release)
        (run_config := self._scratch / "run.toml").write_text(tomli_w.dumps({"job": str(job.file)}), encoding="utf-8")
        command = [self._program("flwr"), "run", str(app), self._superlink or "local", "--stream"]
        command += ["--run-config", str(run_config)]
        if not self._superlink:
            clients = max(config.federation.clients for config in configs)
            command += ["--federation-config", federation_flags(clients, _usable_gpus())]
            self.wait_for_superlink()
        with log.open("ab") as file:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                env=self.environment,
                start_new_session=True,
            )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        assert self._guard.stdin is not None
        self._guard.stdin.write(b"%d\n" % process.pid)
        self._guard.stdin.flush()
        return process, lock

    def _program(self, name: str) -> str:
        if not (path := which(name, path=self.environment["PATH"])):
            raise FedclipError(f"Flower's program {name} is missing; install fedclip again")
        return path

    def wait_for_superlink(self) -> None:
        began, guard = time.monotonic(), psutil.Process(self._guard.pid)
        while time.monotonic() - began < START_SECONDS:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self._port)) == 0:
                    return
            if any(child.status() == psutil.STATUS_ZOMBIE for child in guard.children()):
                break
            time.sleep(0.05)
        raise FedclipError(f"Flower's SuperLink did not start: {last_words(self._early_log)}")


@contextmanager
def start_flower(superlink: str | None) -> Iterator[Flower]:
    if not superlink and find_spec("ray") is None:
        raise FedclipError('a local run needs Ray, which is not installed; run: pip install "flwr[simulation]"')
    short = sys.platform == "win32" or len(tempfile.gettempdir()) <= LONGEST_SCRATCH_PATH
    with ExitStack() as stack:
        yield Flower(Path(tempfile.mkdtemp(prefix="fedclip", dir=None if short else "/tmp")), superlink, stack)


def last_words(log: Path) -> str:
    text = re.sub(r"\x1b\[\d+m", "", log.read_text(encoding="utf-8", errors="replace"))
    lines = [line.strip(" │╭╮╰╯─") for line in text.splitlines()]
    return " ".join([line for line in lines if line][-3:])


def _usable_gpus() -> int:
    import torch

    return torch.cuda.device_count()
