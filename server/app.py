"""The ServerApp. It trains the run folders of a `fedclip` command's job, or one recipe for plain `flwr run`."""

import logging
import shlex
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedclip.config import load_config
from fedclip.errors import FedclipError
from fedclip.machine import loading_libraries
from fedclip.runs.folder import Interrupted, RunFolder
from fedclip.runs.job import Job
from fedclip.runs.prepare import new_run
from server.nodes import Nodes

app = ServerApp()

# Flower's simulation, which shares this process, would run at most cores + 4 clients at once.
if engine := sys.modules.get("flwr.server.superlink.fleet.vce.vce_api"):
    engine.ThreadPoolExecutor = partial(ThreadPoolExecutor, 256)  # type: ignore[attr-defined]


@app.main()
def main(grid: Grid, context: Context) -> None:
    settings = {key: str(value) for key, value in context.run_config.items()}
    job = Job.open(Path(settings["job"])) if settings["job"] else _job_of(settings)
    failures, stopped = [], threading.Event()
    if threading.current_thread() is threading.main_thread():  # in deployment, where `flwr stop` arrives as SIGINT
        signal.signal(signal.SIGINT, lambda *_: stopped.set())

    def is_cancelled() -> bool:
        return stopped.is_set() or job.is_cancelled()

    with closing(Nodes(grid, patient=bool(settings["job"]))) as nodes:
        for folder in map(RunFolder, job.runs):
            if is_cancelled():
                break
            try:
                with folder.training():
                    nodes.open(folder.config().federation, folder.note)
                    # In Python 3.11, a collection while torch and Flower's threads both parse source also breaks `ast`.
                    with loading_libraries():
                        from server.trainer import Trainer  # torch loads while the nodes start

                        trainer = Trainer(folder, nodes, is_cancelled)
                    trainer.run()
            except Interrupted:
                break
            except Exception as error:
                logging.getLogger("flwr").exception(
                    "%s failed", folder.path, exc_info=not isinstance(error, FedclipError)
                )
                failures.append(str(error))
                nodes.close()
    if failures:
        raise FedclipError(failures[0])


def _job_of(settings: dict[str, str]) -> Job:
    config = load_config(settings["config"], shlex.split(settings["set"]))
    say = logging.getLogger("flwr").info
    with loading_libraries():
        folder = new_run(config, Path(settings["out"]) if settings["out"] else None, say)
    say(f"the results go to {folder.path}")
    return Job([folder.path])
