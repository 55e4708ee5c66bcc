import copy
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from pytorchvideo.models.hub import slowfast_r50, x3d_xs
from torch import nn

from fedclip import FedclipError, load_model
from fedclip.models.fast_layers import use_fast_layers
from fedclip.models.initial import initial_replicas
from fedclip.models.registry import ARCHITECTURES, find_architecture
from fedclip.models.store import save_model
from tests.helpers import OWN_CODE, cli, configured, write_numbered


def start(classes="abc", **keys):
    config = configured(**keys)
    return initial_replicas(config, list(classes), config.clips, None)


@pytest.mark.parametrize("name", [*ARCHITECTURES, "tsm:resnet18", "tsm:mobilenetv3_small_100"])
def test_logits_at_any_length_and_size(name):
    network = find_architecture(name).build(7).eval()
    for frames, size in ((1, 32), (7, 45)):
        logits = network(torch.randn(2, 3, frames, size, size))
        assert logits.shape == (2, 7) and not torch.allclose(logits.sum(1), torch.ones(2))


@pytest.mark.parametrize(
    ("kernel", "stride", "groups"),
    [
        ((1, 1, 1), 1, 1),
        ((1, 1, 1), (1, 2, 2), 1),
        ((1, 3, 3), (1, 2, 2), 1),
        ((5, 1, 1), 1, 6),
        ((7, 1, 1), (4, 1, 1), 1),
        ((3, 3, 3), 1, 6),
        ((3, 3, 3), (1, 2, 2), 6),
        ((5, 7, 7), (1, 2, 2), 1),
    ],
)
@pytest.mark.parametrize("shape", [(5, 9, 8), (1, 4, 7)])
def test_fast_layers_equal_the_stock_ones(kernel, stride, groups, shape):
    stock = nn.Sequential(nn.Conv3d(6, 6, kernel, stride, [size // 2 for size in kernel], groups=groups, bias=False))
    clips, results = torch.randn(2, 6, *shape, requires_grad=True), []
    for layer in (stock, use_fast_layers(copy.deepcopy(stock))):
        output = layer(clips)
        results.append([output, *torch.autograd.grad(output.sin().sum(), [clips, layer[0].weight])])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


def test_x3d_equals_the_stock_network_in_outputs_and_gradients():
    stock, ours = x3d_xs(head_activation=None).double(), ARCHITECTURES["x3d_xs"].build(400).double()
    ours.load_state_dict(stock.state_dict())
    clips, results = torch.randn(2, 3, 4, 160, 160).double(), []
    for network in (stock, ours):
        torch.manual_seed(0)
        logits = network(clips)
        results.append([logits, *torch.autograd.grad(logits.square().sum(), [*network.parameters()])])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)


def test_slowfast_equals_the_stock_network():
    stock, ours = (
        slowfast_r50(head_pool_kernel_sizes=((2, 2, 2), (8, 2, 2))).eval(),
        ARCHITECTURES["slowfast_r50"].build(400),
    )
    ours.load_state_dict(stock.state_dict())
    clips = torch.randn(1, 3, 8, 64, 64)
    torch.testing.assert_close(ours.eval()(clips), stock([clips[:, :, [0, 7]], clips]), rtol=1e-3, atol=1e-4)


def test_temporal_shift_sees_direction_and_has_true_gradients():
    from fedclip.models.tsm import _Shift

    assert torch.autograd.gradcheck(_Shift.apply, (torch.randn(6, 8, 2, 2, dtype=torch.float64, requires_grad=True), 3))
    network, clips = find_architecture("tsm:mobilenetv3_small_100").build(4), torch.randn(2, 3, 4, 64, 64)
    network.dropout.eval()
    assert not torch.allclose(network(clips), network(clips.flip(2)), atol=1e-4)


def test_kinetics_weights_download_once_and_classify_untrained(tmp_path, monkeypatch, capsys):
    state = x3d_xs().state_dict()
    state["blocks.5.proj.bias"][0] = 50
    torch.save({"model_state": state, "epoch": 1}, tmp_path / "X3D_XS.pyth")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("FEDCLIP_KINETICS_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
        _, (first, second) = start(model__name="x3d_xs")
        with pytest.raises(FedclipError, match=r"cannot download .*X3D_S\.pyth"):
            start(model__name="x3d_s")
        server.shutdown()
    assert all(torch.equal(first[key], state[key]) == ("5.proj" not in key) for key in state if "bias" not in key)
    assert not torch.equal(first["blocks.5.proj.weight"], second["blocks.5.proj.weight"])
    assert "abseiling" in cli(capsys, "predict", "x3d_xs", write_numbered(tmp_path / "v.mp4", 9))[1]
    with pytest.raises(FedclipError, match="do not fit the network"):
        start(model__name="x3d_l", model__pretrained=tmp_path / "X3D_XS.pyth")


def test_fine_tuning_keeps_the_head_only_for_the_same_classes(tmp_path):
    model, (state, _) = start(model__name="tiny")
    save_model(file := tmp_path / "m.safetensors", state, model.info)
    same, other = (
        start(classes, model__name="tiny", model__pretrained=file, train__seed=1)[1][0] for classes in ("abc", "xyz")
    )
    assert all(torch.equal(same[key], state[key]) for key in state)
    assert all(torch.equal(other[key], state[key]) != key.startswith("head") for key in state)


def test_opening_a_model_runs_no_code_that_it_names(tmp_path):
    model, (state, _) = start(model__name="nets:Small", code=OWN_CODE)
    save_model(file := tmp_path / "m.safetensors", state, model.info)
    with pytest.raises(FedclipError, match="pass it with --factory"):
        load_model(file)
    assert load_model(file, factory=type(model.network)).classes == [*"abc"]
    torch.save(model, pickled := tmp_path / "m.pt")
    with pytest.raises(FedclipError, match="is not a model file"):
        load_model(pickled)
    with pytest.raises(FedclipError, match="not a checkpoint of plain tensors"):
        start(model__name="tiny", model__pretrained=pickled)
    file.write_bytes(file.read_bytes().replace(b'format_version\\": 1', b'format_version\\": 9'))
    with pytest.raises(FedclipError, match="format version 9"):
        load_model(file)
