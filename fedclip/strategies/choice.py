"""The strategy that a recipe names."""

from flwr.serverapp import strategy as flower

from fedclip.errors import FedclipError, suggest
from fedclip.plugins import load_object
from fedclip.settings import Config
from fedclip.strategies.wrapped import can_be_saved


def build_strategy(config: Config) -> flower.Strategy | None:
    """None for the plain mean."""
    name, arguments = config.federation.strategy, config.federation.strategy_args
    if name == "mean":
        return None
    stock = {key.lower(): key for key in flower.__all__ if key not in ("Strategy", "Result")}
    if ":" not in name and name.lower() not in stock:
        raise FedclipError(f"unknown strategy {name!r}; {suggest(name, ['mean', *stock.values(), 'module:Class'])}")
    kind = load_object(name, config.code) if ":" in name else getattr(flower, stock[name.lower()])
    try:
        strategy = kind(**arguments)
    except Exception as error:
        raise FedclipError(f"cannot make the strategy {name} with federation.strategy_args: {error}") from error
    if not isinstance(strategy, flower.Strategy):
        raise FedclipError(f"{name} is not a flwr.serverapp.strategy.Strategy")
    return strategy


def remarks_on(strategy: flower.Strategy | None, config: Config) -> list[str]:
    """What the user should know before the run starts."""
    if strategy is None:
        return []
    name, clients, remarks = type(strategy).__name__, config.federation.clients, []
    is_mean = (
        (type(strategy) is flower.FedMedian and clients <= 2)
        or (type(strategy) is flower.FedTrimmedAvg and int(strategy.beta * clients) == 0)
        or (type(strategy) is flower.FedAvgM and not strategy.server_opt)
        or (type(strategy) is flower.FedProx and not strategy.proximal_mu)
        or (type(strategy) is flower.MultiKrum and strategy.num_nodes_to_select >= clients)
    )
    if is_mean:
        remarks.append(f"with {clients} clients and these arguments, {name} is only the mean")
    if isinstance(strategy, flower.MultiKrum) and clients < (needed := 2 * strategy.num_malicious_nodes + 3):
        remarks.append(f"{name} needs at least {needed} clients to tell an outlier, and there are {clients}")
    federation = config.federation
    pulled_fully = not federation.alpha and not federation.alpha_schedule and federation.sync_every == 1
    if type(strategy) is flower.FedProx and strategy.proximal_mu and pulled_fully:
        remarks.append("with α = 0 and sync_every = 1, every step starts at w̄, so FedProx is only the mean")
    if not can_be_saved(strategy):
        remarks.append(f"{name} has no state_dict and load_state_dict, so this run cannot be resumed")
    return remarks
