"""What this machine offers a process."""

import ctypes
import gc
import math
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# By default torch's threads spin while they wait for each other, on the cores that the reader needs.
# OpenMP reads this when torch is imported.
SHARED_CORES = {"OMP_WAIT_POLICY": "PASSIVE"}


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def loading_libraries() -> Iterator[None]:
    """Keep Python's cycle collector off what is imported here, which saves a third of the time that torch takes.

    Cycles that exist by then are never freed, so this is for fedclip's own processes, not for a user's program.
    """
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            gc.freeze()
        gc.enable()


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks, where it would hand them back and fault them in again on every step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_max = -1, -2, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(top_pad, 2**26)  # or threads other than the main one would still give back their heaps


def allow_open_files(count: int) -> None:
    """Raise the process's limit to `count`, as far as the system lets it."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if soft < count:
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(count, hard), hard))


def gpu_share(clients: int, gpus: int) -> float:
    """The share of a GPU per simulated client, rounded down to what Ray can count."""
    return math.floor(10_000 / math.ceil(clients / gpus)) / 10_000


def host_gpus() -> int:
    """How many NVIDIA GPUs the host has, whether or not this process may see them."""
    if not (program := shutil.which("nvidia-smi")):
        return 0
    listed = subprocess.run([program, "-L"], capture_output=True, text=True, check=False).stdout
    return sum(line.startswith("GPU ") for line in listed.splitlines())
