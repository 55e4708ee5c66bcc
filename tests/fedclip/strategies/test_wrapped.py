import numpy as np
import pytest

from fedclip import FedclipError
from fedclip.runs import checkpoint
from fedclip.runs.folder import RunFolder
from fedclip.strategies import WrappedStrategy
from fedclip.strategies.choice import build_strategy, remarks_on
from tests.helpers import OWN_CODE, ROOT, configured

pytestmark = pytest.mark.usefixtures("flower_identity")
LAYERS = {"weight": (2, 3), "bias": (2,)}  # and then two buffers


def config_for(name, clients=5, code=OWN_CODE, **arguments):
    return configured(
        federation__strategy=name, federation__strategy_args=arguments, federation__clients=clients, code=code
    )


def wrap(name, **arguments):
    wrapped = WrappedStrategy(build_strategy(config_for(name, **arguments)), LAYERS)
    wrapped.mean = np.ones(10, np.float32)
    return wrapped


def synchronise(wrapped, number):
    """Near-equal replicas, and client 3 an outlier."""
    replicas = wrapped.mean + np.random.default_rng(number).normal(0, 1e-4, (5, 10)).astype(np.float32)
    replicas[3] += 0.5
    wrapped.configure(number, [*range(5)])
    return replicas, wrapped.aggregate(number, dict(enumerate(replicas)), {client: {} for client in range(5)})


def by_formula(name, replicas, previous, state, number):
    delta = replicas.mean(0) - previous
    state["m"] = 0.9 * state.get("m", 0) + (1 if name == "FedAvgM" else 0.1) * delta
    v = state.get("v", 0)
    state["v"] = {"FedYogi": v - 0.01 * delta**2 * np.sign(v - delta**2), "FedAdagrad": v + delta**2}.get(
        name, 0.99 * v + 0.01 * delta**2
    )
    distances = np.square(replicas[:, None] - replicas).sum(2)
    nearest = np.argsort(np.sort(distances)[:, 1:3].sum(1))
    adaptive = state["m"] / (np.sqrt(state["v"]) + 1e-3)
    return {
        "FedAvgM": previous + state["m"],
        "FedAdam": previous + 0.1 * np.sqrt(1 - 0.99 ** (number + 1)) / (1 - 0.9 ** (number + 1)) * adaptive,
        "FedYogi": previous + 0.01 * adaptive,
        "FedAdagrad": previous + 0.1 * delta / (np.sqrt(state["v"]) + 1e-3),
        "FedMedian": np.median(replicas, 0),
        "FedTrimmedAvg": np.sort(replicas, 0)[1:4].mean(0),
        "Krum": replicas[nearest[0]],
        "MultiKrum": replicas[nearest[:2]].mean(0),
        "easgd:ElasticAveraging": previous + 0.1 * 5 * delta,
    }.get(name, replicas.mean(0))


STRATEGIES = {
    **{name: {} for name in ("FedAvg", "FedAdam", "FedYogi", "FedAdagrad", "FedMedian", "FedTrimmedAvg")},
    "FedAvgM": {"server_momentum": 0.9},
    "FedProx": {"proximal_mu": 0.1},
    "Krum": {"num_malicious_nodes": 1},
    "MultiKrum": {"num_malicious_nodes": 1, "num_nodes_to_select": 2},
    "easgd:ElasticAveraging": {"code": ROOT / "configs"},
}


@pytest.mark.parametrize("name", STRATEGIES)
def test_results_follow_the_formulas_across_checkpoints(name, tmp_path):
    wrapped, state, folder = wrap(name, **STRATEGIES[name]), {}, RunFolder.create(tmp_path, "")
    for number in (1, 2, 3):
        previous = wrapped.mean[:8].astype(np.float64)
        replicas, mean = synchronise(wrapped, number)
        assert mean.dtype == np.float32
        assert np.allclose(
            mean[:8], by_formula(name, replicas[:, :8].astype(np.float64), previous, state, number), 0, 5e-6
        )
        robust = any(word in name for word in ("Median", "Trimmed", "Krum"))
        assert np.allclose(mean[8:], (np.median if robust else np.mean)(replicas[:, 8:], 0))
        checkpoint.save(folder, checkpoint.Checkpoint({}, {}, wrapped.state_dict()))
        wrapped = wrap(name, **STRATEGIES[name])
        wrapped.load_state_dict(checkpoint.load(folder).strategy)


def test_a_strategy_can_see_layers():
    wrapped = wrap("rules:Layered")
    replicas, mean = synchronise(wrapped, 1)
    assert wrapped.strategy.seen == [(1000 + client, LAYERS) for client in range(5)]
    assert np.allclose(mean, replicas.mean(0))


@pytest.mark.parametrize(
    ("name", "clients", "remark"),
    [
        ("FedMedian", 2, "only the mean"),
        ("FedTrimmedAvg", 4, "only the mean"),
        ("rules:Forgetful", 2, "cannot be resumed"),
    ],
)
def test_remarks(name, clients, remark):
    config = config_for(name, clients)
    assert remark in remarks_on(build_strategy(config), config)[0]
    assert not remarks_on(build_strategy(config := config_for("FedMedian")), config)


def test_wrong_arguments_and_state_are_named():
    with pytest.raises(FedclipError, match=r"cannot make the strategy FedAdam.*speed"):
        wrap("FedAdam", speed=1)
    with pytest.raises(FedclipError, match="but no set"):
        checkpoint.to_tree({"seen": {1}}, {})


def test_the_replicas_of_past_rounds_are_freed(most_bytes):
    wrapped = WrappedStrategy(build_strategy(config_for("FedAvg")), {"weight": (250_000,)})
    wrapped.mean = np.ones(250_001, np.float32)
    for number in range(1, 31):
        wrapped.configure(number, [0, 1])
        wrapped.aggregate(number, {0: wrapped.mean, 1: wrapped.mean}, {0: {}, 1: {}})
    assert most_bytes() < 20e6
