"""Clocks."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

Table = list[list[object]]
ROOT = Path(__file__).parent.parent


def seconds(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    began = clock()
    work()
    return clock() - began


def module_seconds(module: str, *arguments: object) -> float:
    """Of `python -m`, start-up included."""
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)], capture_output=True, cwd=ROOT, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - began
