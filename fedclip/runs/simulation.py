"""The environment and the flags that Flower's programs are started with."""

import os
import socket
import sysconfig
from pathlib import Path

from platformdirs import user_cache_path

from fedclip.machine import SHARED_CORES, gpu_share, host_gpus

NO_OUTSIDE_CALLS = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def federation_flags(clients: int, gpus: int | None = None) -> str:
    """What makes a simulation run all its clients at once, sharing the GPUs."""
    gpus = host_gpus() if gpus is None else gpus
    flags = f"num-supernodes={clients} client-resources-num-cpus=1 init-args-num-cpus={clients}"
    return f"{flags} client-resources-num-gpus={gpu_share(clients, gpus)}" if gpus else flags


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def flower_environment() -> dict[str, str]:
    """Flower finds its programs through PATH, and they must be this Python's."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    return {**os.environ, **NO_OUTSIDE_CALLS, "PATH": path, "PYTHONUNBUFFERED": "1", "NO_COLOR": "1"}


def private_environment(scratch: Path, port: int) -> dict[str, str]:
    """For a simulation that shares nothing with any other, and whose SuperLink `local` is on `port`."""
    (home := scratch / "home").mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray would probe for cloud metadata
    (home / "config.toml").write_text(f'[superlink.local]\naddress = "127.0.0.1:{port}"\ninsecure = true\n')
    caches = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    kept = SHARED_CORES | {
        "XDG_CACHE_HOME": caches,
        "FEDCLIP_CACHE": str(user_cache_path("fedclip")),
        "PYTHONUSERBASE": sysconfig.get_config_var("userbase"),
    }
    environment = kept | flower_environment()
    environment.pop("RAY_ADDRESS", None)
    return environment | {
        "HOME": str(home),
        "FLWR_HOME": str(home),
        "RAY_worker_niceness": "0",  # by default the clients would give way to every other process
        "RAY_prestart_worker_first_driver": "0",  # Flower's actors cannot use those workers
        "RAY_enable_worker_prestart": "0",
        "RAY_TMPDIR": str(scratch),
        "FLWR_SUPEREXEC_TASK_POLL_INTERVAL": "0.25",
        "HF_HUB_OFFLINE": "1",  # the command has already fetched the weights
        "NO_PROXY": "127.0.0.1,localhost",
        "no_proxy": "127.0.0.1,localhost",
    }
