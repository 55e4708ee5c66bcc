"""Runs through real Flower against the paper's equations in plain PyTorch. All share one simulation."""

import copy
import json
import re
import tomllib

import pytest
import torch
from safetensors.torch import load_file

from fedclip import load_model
from fedclip.data.order import deal
from fedclip.data.plan import plan_epoch
from fedclip.data.reader import read_all
from fedclip.evaluation.evaluate import evaluate
from fedclip.models.initial import initial_replicas
from fedclip.pixels import Batch
from fedclip.runs.prepare import prepare
from tests.helpers import ROOT, configured, logged, same_weights, train_all

PLAIN = {
    **{f"M={m} α={a}": {"federation__clients": m, "federation__alpha": a} for m in (1, 2, 3) for a in (0, 0.3, 1)},
    "B=8 M=3": {"federation__clients": 3, "train__batch_size": 8},
    "idle clients": {"federation__clients": 3, "train__batch_size": 13},
    "α per client": {"federation__alpha": [0.1, 0.9]},
    "α schedule": {"federation__alpha_schedule": [0, 0.8]},
    "sync_every": {"federation__sync_every": 3},
    "frozen late": {"train__freeze_batchnorm_after": 0.6},
    # Before a live BatchNorm a bias has no gradient but rounding errors, which AdamW would magnify.
    "AdamW": {
        "train__freeze_batchnorm_after": 0,
        "train__optimizer": "adamw",
        "train__weight_decay": 0.5,
        "train__lr": 1e-3,
        "federation__clients": 3,
    },
    "FedAvg": {"federation__strategy": "FedAvg"},
    "FedProx": {
        "federation__strategy": "FedProx",
        "federation__strategy_args": {"proximal_mu": 2},
        "federation__alpha": 0.5,
    },
}
ROBUST = {"FedMedian": "A", "FedTrimmedAvg": "B", "Krum": "C", "mean": ""}


@pytest.fixture(scope="module")
def runs(numbered, tmp_path_factory):
    folder = tmp_path_factory.mktemp("method")
    example = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/strategies.md").read_text(), re.DOTALL)[-1]
    short = {"model__name": "nets:Dropping", "train__steps": 3}
    cases = {
        **PLAIN,
        **{
            name: {"model__name": f"nets:Outlying{kind}", "federation__clients": 5, "federation__strategy": name}
            for name, kind in ROBUST.items()
        },
        "recording": {"model__name": "nets:Recording", "clips__order": "sequential", "train__epochs": 1},
        "easgd": {**tomllib.loads(example), "code": ROOT / "configs", "model__name": "tiny", "train__epochs": 8},
        "by loss": {"train__best": "loss", "train__best_after": 11, "train__epochs": 4},
        "sampled": {"model__name": "tiny", "clips__samplings": 2},
        "first": short,
        "second": short,
        "stock": {**short, "federation__transport": "flower"},
        "raising": {"model__name": "nets:Raising"},
        "diverging": {"model__name": "nets:Diverging"},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEST_MARKS", str(folder))
        return train_all(folder, {name: configured(numbered, **keys) for name, keys in cases.items()})


def by_the_paper(config):
    dataset, train, federation = prepare(config).dataset, config.train, config.federation
    model, states = initial_replicas(config, dataset.classes, dataset.clips, None)
    replicas = [copy.deepcopy(model.network) for _ in states]
    for replica, state in zip(replicas, states, strict=True):
        replica.load_state_dict(state)
    gain = len(replicas) ** 0.5
    optimisers = [
        torch.optim.SGD(r.parameters(), train.lr, train.momentum, weight_decay=train.weight_decay)
        if train.optimizer == "sgd"
        else torch.optim.AdamW(r.parameters(), train.lr * gain, weight_decay=train.weight_decay / gain, fused=True)
        for r in replicas
    ]

    def mean():
        weights = [replica.state_dict() for replica in replicas]
        return {k: sum(w[k] for w in weights) / len(weights) for k, v in weights[0].items() if v.is_floating_point()}

    step, centre, mu = 0, mean(), federation.strategy_args.get("proximal_mu", 0)
    for epoch in range(train.epochs):
        plan = plan_epoch(dataset, "train", epoch)
        everything = Batch.of(list(read_all(plan)))
        inputs, labels = model.inputs(torch.from_numpy(everything.data), everything.colours), torch.tensor(plan.label)
        alpha = federation.alpha_schedule[epoch] if federation.alpha_schedule else federation.alpha
        alpha = (0.3 if federation.strategy == "mean" else 0) if alpha is None else alpha
        for x, y in zip(inputs.split(train.batch_size), labels.split(train.batch_size), strict=True):
            shares = deal(len(x), len(replicas), train.batch_size, train.seed, step)
            for replica, optimiser, share in zip(replicas, optimisers, shares, strict=True):
                replica.train(step < 10 * train.freeze_batchnorm_after)
                if share:
                    proximal = sum((w - centre[k]).square().sum() for k, w in replica.named_parameters()) * mu / 2
                    (torch.nn.functional.cross_entropy(replica(x[share]), y[share]) + proximal).backward()
                    optimiser.step()
                    optimiser.zero_grad()
            if (step := step + 1) % federation.sync_every == 0:
                centre = mean()
                for replica, own in zip(replicas, alpha if isinstance(alpha, list) else [alpha] * 3, strict=False):
                    for key, value in centre.items():
                        replica.state_dict()[key].copy_((1 - own) * value + own * replica.state_dict()[key])
    return {**replicas[0].state_dict(), **mean()}


@pytest.mark.parametrize("name", PLAIN)
def test_a_run_equals_the_papers_equations(runs, name):
    run = runs[name]
    assert (run.summary()["status"], run.summary()["transport"]) == ("completed", "link")
    torch.testing.assert_close(
        load_file(run.path / "model.safetensors"), by_the_paper(run.config()), rtol=1e-4, atol=1e-5
    )


def test_each_client_gets_every_mth_clip(runs):
    plan = plan_epoch(prepare(runs["recording"].config()).dataset, "train")
    stream = [
        int(plan.videos[video].name[1]) * 4096 + first
        for video, first in zip(plan.video, plan.frames[:, 0], strict=True)
    ]
    seen = [
        [json.loads(line) for line in file.read_text().splitlines()]
        for file in runs["recording"].path.parent.glob("seen-*")
    ]
    assert sorted(seen) == sorted(
        [stream[start : start + 6][client::2] for start in range(0, 27, 6)] for client in (0, 1)
    )


def test_one_seed_gives_identical_weights_on_both_transports(runs):
    assert runs["stock"].summary()["transport"] == "flower"
    assert same_weights(runs["first"].path, runs["second"].path) and same_weights(
        runs["first"].path, runs["stock"].path
    )


@pytest.mark.parametrize("name", ROBUST)
def test_a_robust_rule_keeps_an_outlier_out_of_the_saved_model(runs, name):
    state = load_file(runs[name].path / "model.safetensors")
    assert (state["conv.bias"].abs().max() < 5) == (state["norm.running_mean"].abs().max() < 5) == (name != "mean")


def test_the_documented_strategy_trains(runs):
    losses = [entry["loss"] for entry in logged(runs["easgd"].path) if "loss" in entry]
    assert runs["easgd"].summary()["status"] == "completed" and sum(losses[-5:]) < sum(losses[:5])


def test_validation_and_the_best_model(runs):
    summary, entries = runs["M=2 α=0.3"].summary(), logged(runs["M=2 α=0.3"].path)
    scores = {entry["step"]: entry["val"]["macro_f1"] for entry in entries if "val" in entry}
    assert [*scores] == [5, 10] and (summary["val"]["clips"], summary["val"]["segments"]) == (10, 3)
    assert summary["best"]["step"] == max(scores, key=scores.get)
    assert summary["seconds"].keys() == {"waiting", "computing", "exchanging", "validating"}
    steps = [entry for entry in logged(runs["by loss"].path) if "loss" in entry]
    losses = {end: sum(entry["loss"] * entry["clips"] for entry in steps[end - 5 : end]) / 27 for end in (15, 20)}
    best = runs["by loss"].summary()["best"]
    assert best["loss"] == pytest.approx(min(losses.values())) == losses[best["step"]]


def test_every_round_of_a_later_validation_uses_the_saved_model(runs):
    folder = runs["sampled"]
    assert sum("val" in entry for entry in logged(folder.path)) == 2
    expected = evaluate(load_model(folder.path), folder.config())["loss"]
    assert folder.summary()["val"]["loss"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "cause"), [("raising", "step 3: ValueError: out of cheese"), ("diverging", "step 2: the loss is nan")]
)
def test_a_clients_failure_names_client_step_and_cause(runs, name, cause):
    summary = runs[name].summary()
    assert summary["status"] == "failed" and re.match(rf"client \d failed while taking {cause}", summary["error"])
