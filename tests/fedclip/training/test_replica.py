"""These need only torch and pytorchvideo, so they also run on a bare GPU host: pytest --noconftest THIS_FILE."""

import numpy as np
import pytest
import torch

from fedclip import FedclipError
from fedclip.machine import gpu_share
from fedclip.models.model import ModelInfo
from fedclip.pixels import Batch, frame_bytes
from fedclip.settings import ClipSettings, FederationSettings, ModelSettings, TrainSettings
from fedclip.training import devices
from fedclip.training.replica import Replica, ReplicaSpec
from fedclip.training.schedule import alpha_in, learning_rate

BATCH = Batch(np.random.default_rng(0).integers(0, 255, (4, 4, frame_bytes(32)), np.uint8), [0] * 4, [0, 1, 1, 2])


def replica(name="tiny", model=None, class_weights=None, device="cpu", **train):
    torch.manual_seed(0)
    info = ModelInfo(name, [*"abc"], ClipSettings(frames=4, size=32), [0.45] * 3, [0.225] * 3)
    spec = ReplicaSpec(0, info, model or ModelSettings(), TrainSettings(**train), class_weights)
    return Replica(spec, torch.device(device))


def losses(own, steps=1, lr=0.01, **options):
    return [own.step(own.upload(BATCH), step=step, lr=lr, **options)[0] for step in range(steps)]


def changed_by_a_step(own):
    before = own.snapshot()
    losses(own)
    return {key.removeprefix("model/") for key, value in before.items() if not torch.equal(value, own.snapshot()[key])}


def test_frozen_tensors_neither_change_nor_travel():
    own = replica("x3d_xs", ModelSettings(freeze="backbone"))
    assert changed_by_a_step(own) == {"blocks.5.proj.weight", "blocks.5.proj.bias"}
    assert len(own.vector()) == 2049 * 3
    changed = changed_by_a_step(replica("x3d_xs", ModelSettings(freeze_batchnorm=True)))
    assert "blocks.0.norm.weight" in changed and not any("running" in key for key in changed)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_decay_can_spare_norms_and_biases(optimizer):
    own = replica(class_weights=[0.0] * 3, optimizer=optimizer, weight_decay=0.1, decay_norms_and_biases=False)
    layers = own.weights.layers
    assert changed_by_a_step(own) & layers.keys() == {name for name, shape in layers.items() if len(shape) > 1}


def test_frozen_norms_stay_so_through_validation_and_can_thaw():
    own = replica()
    own.weights.freeze_norms(True)
    own.probabilities(own.vector().copy(), BATCH)
    changed = changed_by_a_step(own)
    assert "features.1.weight" in changed and not any("running" in key for key in changed)
    own.weights.freeze_norms(False)
    assert "features.1.running_mean" in changed_by_a_step(own)


def test_class_weights_scale_the_loss():
    assert losses(replica(class_weights=[2.0] * 3))[0] == pytest.approx(2 * losses(replica())[0])


def test_the_proximal_term_pulls_towards_the_anchor():
    plain, pulled = replica(), replica()
    pulled.mix(pulled.vector() + 1, 1.0, keep=True)
    losses(plain), losses(pulled, proximal_mu=0.5)
    assert np.allclose((pulled.vector() - plain.vector())[: plain.weights.parameter_count], 0.01 * 0.5, atol=1e-6)


def test_mixed_precision_keeps_float32_weights_and_follows_float32():
    exact, mixed = replica(precision="float32"), replica(precision="mixed")
    assert losses(mixed, 3) == pytest.approx(losses(exact, 3), rel=0.02)
    assert mixed.vector().dtype == np.float32
    assert np.array_equal(mixed.vector(), exact.vector()) == (devices.low_precision(torch.device("cpu")) is None)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
@pytest.mark.parametrize("speedups", [[], ["channels-last", "pinned", "fused"], ["channels-last", "compile"]])
def test_cuda_follows_the_cpu(speedups):
    on_gpu, on_cpu = replica(device="cuda", precision="mixed", gpu_speedups=speedups), replica()
    assert losses(on_gpu, 4) == pytest.approx(losses(on_cpu, 4), rel=0.05)
    assert np.allclose(on_gpu.vector(), on_cpu.vector(), atol=0.01)


def test_a_client_never_takes_the_cpu_unnoticed(monkeypatch):
    monkeypatch.setattr(devices, "host_gpus", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(FedclipError, match=r"client-resources-num-gpus=0\.5 "):
        devices.choose_device("auto", simulated=True, clients=3)
    assert devices.choose_device("cpu", simulated=True, clients=3).type == "cpu"
    assert [gpu_share(clients, 2) for clients in (1, 2, 4, 5)] == [1, 1, 0.5, 0.3333]


def test_schedules():
    restarts = TrainSettings(lr=1e-3, min_lr=1e-4, schedule="restarts", cycles=[100, 200, 300])
    rates = [learning_rate(restarts, step, 600) for step in (0, 50, 100, 200, 300, 599)]
    assert rates == pytest.approx([1e-3, 5.5e-4, 1e-3, 5.5e-4, 1e-3, 1e-4], rel=1e-3)
    assert learning_rate(TrainSettings(lr=1, schedule="cosine"), 5, 10) == pytest.approx(0.5)
    assert [alpha_in(FederationSettings(alpha_schedule=[0, 0.2]), epoch) for epoch in range(3)] == [0, 0.2, 0.2]
    assert (alpha_in(FederationSettings(), 0), alpha_in(FederationSettings(strategy="FedAdam"), 0)) == (0.3, 0)
