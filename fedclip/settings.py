"""Every setting of a recipe, one dataclass per section. `docs/keys.md` describes them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


def _within(default: Any, low: float, high: float = float("inf")) -> Any:
    """A setting whose numbers lie between `low` and `high`, both included."""
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class DataSettings:
    format: str = "folders"
    videos: Path | None = None
    labels: Path | None = None
    frame_base: int | None = _within(None, 0, 1)
    label_fps: float | None = _within(None, 0.01, 10_000)
    columns: dict[str, str] = field(default_factory=dict)
    where: dict[str, str | int | list[str | int]] = field(default_factory=dict)
    tier: str | None = None
    fold: int = _within(1, 1)
    background: str | Literal[False] | None = None
    background_share: float = _within(0.5, 0.01, 1)
    group: str | None = None
    val_share: float = _within(0.2, 0, 0.9)
    seed: int | None = _within(None, 0, 2**32 - 1)
    max_lost: float = _within(0.05, 0, 1)


@dataclass(frozen=True)
class ClipSettings:
    frames: int = _within(16, 1, 1024)
    stride: int | Literal["fit"] = _within(4, 1, 10_000)
    span: float | None = _within(None, 0.01, 3600)
    fps: float | Literal["auto", "native"] = _within("auto", 0.01, 1000)
    size: int = _within(224, 8, 2048)
    framing: Literal["whole", "crop", "random-crop", "centre-crop"] = "whole"
    scale: list[float] | None = _within(None, 1, 10)
    warp: float = _within(0.0, 0, 3)
    mirror: float = _within(0.0, 0, 1)
    mirror_swap: list[list[str]] = field(default_factory=list)
    samplings: int = _within(1, 1, 16)
    order: Literal["sequential", "mixed", "shuffled", "random"] = "mixed"
    short: Literal["loop", "drop"] = "loop"
    streams: int = _within(256, 1, 512)
    buffer: int = _within(4096, 1)
    memory_mb: int = _within(1200, 16)
    threads: int | None = _within(None, 1, 256)


@dataclass(frozen=True)
class ModelSettings:
    name: str = "x3d_m"
    pretrained: bool | Path | None = None
    freeze: Literal["backbone"] | list[str] = field(default_factory=list)
    freeze_batchnorm: bool = False


@dataclass(frozen=True)
class TrainSettings:
    epochs: int = _within(5, 1)
    steps: int | None = _within(None, 1)
    batch_size: int = _within(8, 1, 4096)
    optimizer: Literal["sgd", "adamw"] = "sgd"
    lr: float = _within(1e-3, 0)
    momentum: float = _within(0.9, 0, 0.9999)
    weight_decay: float = _within(5e-5, 0)
    decay_norms_and_biases: bool = True
    schedule: Literal["constant", "cosine", "restarts"] = "constant"
    min_lr: float = _within(0.0, 0)
    cycles: list[int] | None = _within(None, 1)
    warmup_steps: int = _within(0, 0)
    label_smoothing: float = _within(0.0, 0, 1)
    class_weights: Literal["none", "balanced"] | dict[str, float] = _within("none", 0)
    freeze_batchnorm_after: float = _within(1.0, 0, 1)
    best: Literal["macro_f1", "loss"] = "macro_f1"
    best_after: int = _within(0, 0)
    validate_every: int = _within(1, 1)
    checkpoint_seconds: float = _within(300.0, 0)
    precision: Literal["auto", "float32", "mixed"] = "auto"
    gpu_speedups: list[Literal["channels-last", "pinned", "fused", "compile"]] = field(default_factory=list)
    seed: int = _within(0, 0, 2**32 - 1)


@dataclass(frozen=True)
class FederationSettings:
    clients: int = _within(2, 1, 256)
    alpha: float | list[float] | None = _within(None, 0, 1)
    alpha_schedule: list[float] | None = _within(None, 0, 1)
    sync_every: int = _within(1, 1)
    strategy: str = "mean"
    strategy_args: dict[str, Any] = field(default_factory=dict)
    transport: Literal["link", "flower"] = "link"
    device: Literal["auto", "cpu"] = "auto"
    threads: int | None = _within(None, 1, 1024)
    min_clients: int = _within(1, 1)
    join_seconds: float = _within(300.0, 1)
    step_seconds: float = _within(1800.0, 1)


@dataclass(frozen=True)
class Config:
    data: DataSettings = field(default_factory=DataSettings)
    clips: ClipSettings = field(default_factory=ClipSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    federation: FederationSettings = field(default_factory=FederationSettings)
    name: str = "run"
    code: Path | None = None
