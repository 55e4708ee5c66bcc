"""One round with X3D-M's 12 MB of weights each way and idle clients, on loopback."""

import json
import multiprocessing
import shutil
import socket
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import tomli_w

from benchmarks import round_app
from benchmarks.timing import Table, seconds
from fedclip.link.wire import LOOPBACK_BUFFER
from fedclip.runs import guard
from fedclip.runs.simulation import federation_flags, free_port, private_environment
from fedclip.strategies.averaging import mean_of


def _through_flower(simulated: bool) -> dict[str, float]:
    scratch, port = Path(mkdtemp()), free_port()
    environment = private_environment(scratch, port)
    (app := scratch / "app").mkdir()
    shutil.copy(round_app.__file__, app)
    settings = {
        "publisher": "fedclip",
        "components": {"serverapp": "round_app:server", "clientapp": "round_app:client"},
        "config": {"out": str(scratch / "results.json"), "rounds": 15 if simulated else 3},
    }
    project = {"project": {"name": "rounds", "version": "1"}, "tool": {"flwr": {"app": settings}}}
    (app / "pyproject.toml").write_text(tomli_w.dumps(project))
    del environment["FLWR_SUPEREXEC_TASK_POLL_INTERVAL"]  # the stock Grid as users have it
    services = [f"flower-superlink --insecure --host 127.0.0.1 --port {port}" + " --simulation" * simulated]
    if not simulated:
        services += [f"flower-supernode --insecure --superlink 127.0.0.1:{port} --port {free_port()}" for _ in range(4)]
    with ExitStack() as stack:
        for service in services:
            command = [sys.executable, "-P", guard.__file__, str(scratch), *service.split()]
            log = stack.enter_context((scratch / "services.log").open("a"))
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment)
            stack.callback(process.communicate)
        flags = ["--federation-config", federation_flags(4, 0)] if simulated else []
        for _ in range(20):  # until the SuperLink is up
            done = subprocess.run(
                ["flwr", "run", app, "local", "--stream", *flags], env=environment, capture_output=True
            )
            if not done.returncode:
                break
        if not (scratch / "results.json").exists():
            raise RuntimeError((done.stdout + done.stderr).decode())
        return dict(json.loads((scratch / "results.json").read_text()))


def _tuned(peer: socket.socket) -> socket.socket:
    """With the link's own buffers, which make bare sockets faster too."""
    for option in (socket.SO_SNDBUF, socket.SO_RCVBUF):
        peer.setsockopt(socket.SOL_SOCKET, option, LOOPBACK_BUFFER)
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return peer


def _echo(port: int) -> None:
    buffer = bytearray(4 * round_app.VALUES)
    with _tuned(socket.create_connection(("127.0.0.1", port))) as peer:
        while peer.recv_into(buffer, 0, socket.MSG_WAITALL):
            peer.sendall(buffer)


def _bare_sockets(count: int) -> float:
    with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as stack:
        for _ in range(count):
            multiprocessing.get_context("spawn").Process(target=_echo, args=[listener.getsockname()[1]]).start()
        peers = [stack.enter_context(_tuned(listener.accept()[0])) for _ in range(count)]
        vectors = [np.zeros(round_app.VALUES, np.float32) for _ in peers]

        def one_round() -> None:
            mean = mean_of(vectors)
            for peer in peers:
                peer.sendall(mean.data)
            for peer, vector in zip(peers, vectors, strict=True):
                peer.recv_into(vector.data, 0, socket.MSG_WAITALL)

        return statistics.median(seconds(one_round) for _ in range(60))


def run() -> Table:
    table: Table = [["Round, ms", "stock Grid", "link", "lead", "encrypted", "lead", "bare sockets", "link over bare"]]
    floors = {count: _bare_sockets(count) for count in (2, 4)}
    for runtime in ("simulation", "deployment"):
        results = _through_flower(runtime == "simulation")
        for count, floor in floors.items():
            stock, link, encrypted = (results[f"{name} {count}"] for name in ("stock", "link", "encrypted"))
            figures = (
                1e3 * stock,
                1e3 * link,
                stock / link,
                1e3 * encrypted,
                stock / encrypted,
                1e3 * floor,
                link / floor,
            )
            table.append([f"{runtime}, M = {count}", *(f"{figure:.1f}" for figure in figures)])
    return table
