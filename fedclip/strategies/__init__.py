"""The rule that pulls the replicas together, and the Flower strategies that it can wrap."""

from fedclip.strategies.partial_momentum import PartialMomentum
from fedclip.strategies.wrapped import WrappedStrategy

__all__ = ["PartialMomentum", "WrappedStrategy"]
