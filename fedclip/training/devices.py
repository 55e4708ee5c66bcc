"""Which device a replica gets, and what it can do."""

import os

import torch

from fedclip.errors import FedclipError
from fedclip.machine import gpu_share, host_gpus


def choose_device(wanted: str, *, simulated: bool, clients: int) -> torch.device:
    """`wanted` is `auto`, `cpu` or a CUDA device. `auto` never takes the CPU on a host that has a GPU."""
    if wanted != "auto":
        device = torch.device(wanted)
        if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
            raise FedclipError(f"the node asks for {wanted}, but torch sees {torch.cuda.device_count()} GPUs")
        return device
    if torch.cuda.is_available():
        return torch.device("cuda")
    if gpus := host_gpus():
        if simulated and torch.version.cuda and os.environ.get("CUDA_VISIBLE_DEVICES", "") == "":
            fix = f"add client-resources-num-gpus={gpu_share(clients, gpus)} to --federation-config"
        else:
            fix = "check the driver, CUDA_VISIBLE_DEVICES and that torch is a CUDA build"
        raise FedclipError(
            f"this host has a GPU but the client sees none; {fix}, or set federation.device=cpu to train on the CPU"
        )
    return torch.device("cpu")


def low_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that the device computes in natively, if any."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None
